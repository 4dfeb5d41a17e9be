"""The scene viewer's links, lists, versions and phone layout, in a real browser."""

import json
import re
import zipfile

import numpy as np
from playwright.sync_api import expect

from datasets import services
from datasets.models import Image, VersionSource
from datasets.scene import Scene, SceneObject
from datasets.versions import save_annotation
from parsing.dashboard.links import build_url
from parsing.models import Evaluation
from parsing.selectors import load_parse_result
from parsing.services.evaluating import start_evaluation


def capture_pane(page, view):
    """Return both canvases of pane `view` as data URLs, once rendering has finished."""
    expect(page.locator("#viewer")).to_have_attribute("aria-busy", "false")
    canvases = page.locator(f".pane[data-view={view}] canvas")
    return canvases.evaluate_all("canvases => canvases.map(canvas => canvas.toDataURL())")


def test_link_restores_the_view_and_download_is_the_evaluated_parse(
    open_page, page, model_evaluation, wait_for_job
):
    job = wait_for_job(start_evaluation(model_evaluation.model, changes={"crf.kind": "none"}))
    evaluation = Evaluation.objects.get(pk=job.result["evaluation"])
    row = evaluation.images.first()
    open_page(build_url("evaluated-image", evaluation.pk, row.image_id) + "#panel=why")
    page.get_by_role("button", name="Show the scores and rounds").click()
    page.get_by_label("each round").fill("0")
    page.get_by_label("score map").select_option(label="sky")
    page.get_by_role("button", name="Zoom in").click()
    expect(page).to_have_url(re.compile(r"zoom=1.5,0,0&round=0&scores=\d+$"))
    expected_canvases = capture_pane(page, "parse")
    page.reload()
    assert capture_pane(page, "parse") == expected_canvases
    expect(page.locator("#explanation-panel output")).to_have_text("Pixel labels alone")

    page.evaluate("location.hash = 'view=truth&panel=why&peel=2'")
    expect(page.get_by_role("radio", name="Truth")).to_be_checked()
    expect(page.get_by_label("Peel")).to_have_value("2")
    page.reload()
    expect(page.get_by_label("score map")).to_be_visible()
    expect(page.get_by_label("Peel")).to_have_value("2")

    page.get_by_text("Download", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("button", name="COCO").click()
    archive = zipfile.ZipFile(download.value.path())
    coco = json.loads(archive.read(next(n for n in archive.namelist() if n.endswith(".json"))))
    shown_scores, default_scores = (
        sorted(round(instance.score, 3) for instance in load_parse_result(parse).instances)
        for parse in (row.parse, model_evaluation.images.get(image=row.image).parse)
    )
    assert shown_scores != default_scores
    downloaded_scores = sorted(annotation["score"] for annotation in coco["annotations"])
    assert np.allclose(downloaded_scores, shown_scores, atol=1e-3)


def test_arrows_step_through_the_mistakes_under_current_names(
    open_page, page, page_paths, model_evaluation
):
    second_mistake = model_evaluation.mistakes.filter(kind="missed")[1]
    classes = model_evaluation.model.dataset.classes
    services.update_class(classes.get(number=second_mistake.class_id), name="renamed")
    open_page(page_paths["missed"])
    page.locator(".tile").first.click()
    capture_pane(page, "truth")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#viewer > header")).to_contain_text("2 of")
    expect(page.locator("#object-card h2")).to_contain_text("renamed")
    expect(page.locator("#object-card")).to_contain_text("Missed")
    page.get_by_role("link", name="Missed objects").click()
    expect(page).to_have_url(re.compile(f"{page_paths['missed']}$"))


def test_pair_and_ignored_class_are_highlighted(open_page, page, trained_model):
    sky = trained_model.dataset.classes.get(name="sky")
    services.update_class(sky, ignored=True)
    path = build_url("image", trained_model.dataset.images.first().pk)
    highlights = set()
    for fragment in "", "&object=truth-3", "&object=truth-3&pair=truth-2", f"&class={sky.number}":
        open_page(f"{path}?{len(highlights)}#view=truth{fragment}")
        highlights.add(capture_pane(page, "truth")[1])
    assert len(highlights) == 4
    expect(page.locator("#class-highlight")).to_contain_text("sky")


def test_image_page_restores_a_version_and_deletes_the_image(
    open_page, page, trained_model, editor
):
    image = trained_model.dataset.images.first()
    first_digest, scene = image.annotation_id, Scene(image.width, image.height)
    save_annotation(image, scene, base_version=1, source=VersionSource.REVIEW, user=editor)
    open_page(build_url("image", image.pk) + "#panel=versions")
    expect(page.locator(".versions li").first).to_contain_text("0 objects · the-editor")
    page.locator(".versions a").last.click()
    expect(page.locator("#viewer > header")).to_contain_text("earlier version 1")
    expect(page.locator("#graph .chip").first).to_be_attached()
    page.get_by_role("button", name="Restore version 1").click()
    expect(page.locator(".versions li")).to_have_count(3)
    assert Image.objects.get(pk=image.pk).annotation_id == first_digest

    page.get_by_text("More", exact=True).click()
    page.get_by_role("link", name="Similar photos").click()
    expect(page.get_by_role("heading", level=1)).to_be_visible()
    open_page(build_url("image", image.pk))
    page.evaluate("() => { window.confirm = () => true; }")
    page.get_by_text("More", exact=True).click()
    page.get_by_role("button", name="Delete this image").click()
    expect(page.locator(".notice.success")).to_have_text(f"Deleted {image.name}.")
    assert not Image.objects.filter(pk=image.pk).exists()


def test_panorama_and_object_card_are_visible_on_a_phone(open_page, page, trained_model):
    image = trained_model.dataset.images.last()
    image.width, image.height = 960, 96
    image.save()
    sky = SceneObject("sky", (np.array([[0.0, 0], [960, 0], [960, 96], [0, 96]]),))
    scene = Scene(960, 96, [sky])
    save_annotation(image, scene, base_version=image.version, source=VersionSource.API)
    page.set_viewport_size({"width": 360, "height": 640})
    open_page(build_url("image", image.pk))
    capture_pane(page, "truth")
    # The click is 60 pixels from the centre line; the unzoomed photo would be 34 pixels tall.
    pane = page.locator(".pane[data-view=truth]")
    pane.click(position={"x": 100, "y": pane.bounding_box()["height"] / 2 - 60})
    expect(page.locator("#object-card h2")).to_contain_text("sky")
    expect(page.locator("#object-card")).to_be_in_viewport(ratio=1)
