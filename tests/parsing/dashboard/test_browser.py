"""User workflows in a real browser. The `open_page` fixture fails on any console error."""

import csv
import re
import zipfile

from playwright.sync_api import expect

from datasets import services
from datasets.models import Image
from ftsite.jobs.models import Job
from parsing.dashboard.links import build_url
from parsing.dashboard.templatetags.dashboard import get_basename
from parsing.models import Evaluation
from parsing.selectors import select_suggestions
from parsing.services.evaluating import start_evaluation

expect.set_options(timeout=30_000)

INJECTION_PAYLOAD = '=1+1<img src=x onerror=alert(1)></script><a href="/">b</a>&amp;%{y}'


def capture_pane(page, view):
    """Return the base canvas of pane `view` as a data URL, once rendering has finished."""
    expect(page.locator("#viewer")).to_have_attribute("aria-busy", "false")
    return page.locator(f".pane[data-view={view}] canvas").first.evaluate(
        "canvas => canvas.toDataURL()"
    )


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def click_link(page, name):
    page.get_by_role("link", name=name).first.click()


def test_empty_install_links_to_import_form(open_page, page):
    open_page("/try/")
    click_link(page, "Go to the datasets")
    expect(page.get_by_role("heading", level=1)).to_have_text("Start with some photos")
    click_link(page, "Import")
    expect(page.locator("input[type=file]").first).to_be_attached()


def test_job_card_polls_status_and_supports_retry_and_cancel(open_page, page, trained_model):
    open_page("/")
    click_link(page, "Train")
    page.get_by_label("Training time").fill("0.5")
    click_button(page, "Train")
    job_card = page.locator(".job").first
    expect(job_card).to_contain_text("Waiting for a worker")

    # No worker runs in this test, so the test sets the job's status directly.
    job_queryset = Job.objects.filter(pk=Job.objects.filter_active().get().pk)
    job_queryset.update(status="running", stage="Encoding", progress=0.4, seconds_left=75)
    expect(job_card).to_contain_text("Encoding · 40% · about 1 min 15 s left")
    job_queryset.update(
        status="failed", error="The disk is full.", ended_at=job_queryset.get().created_at
    )
    expect(job_card).to_contain_text("The disk is full.")
    click_button(page, "Try again")
    click_button(page, "Cancel")
    expect(job_card.locator(".badge")).to_have_text("cancelled")
    assert job_queryset.get().params["settings"]["learned.effort"] == 0.5


def test_image_grid_and_class_page_link_to_viewer(open_page, page, page_paths):
    open_page(page_paths["images"])
    page.get_by_role("combobox", name="Split").select_option("test")
    expect(page.locator(".tile")).to_have_count(4)
    assert "split=test" in page.url
    second_image_name = page.locator(".tile").nth(1).get_attribute("title")
    page.locator(".tile").first.click()
    capture_pane(page, "truth")
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("heading", level=1)).to_have_text(second_image_name)
    expect(page.get_by_role("radio", name="Truth")).to_be_checked()

    open_page(page_paths["class"])
    expect(page.locator(".chart .heatmaplayer image")).to_be_attached()
    page.locator(".crops .tile").first.click()
    expect(page.locator("#object-card h2")).to_contain_text("car")


def test_evaluation_metrics_link_to_images(open_page, page, page_paths):
    open_page("/")
    page.locator(".metric-summary").click()
    expect(page.locator(".chart .main-svg .point").first).to_be_attached()
    page.get_by_role("columnheader", name="Class").get_by_role("link").last.click()
    expect(page.locator("th[aria-sort=ascending]")).to_have_text("Class")
    names = page.locator("#classes tbody th").all_inner_texts()
    assert names == sorted(names)

    click_link(page, "Confusion")
    expect(page.locator(".heatmaplayer image")).to_be_attached()
    # The most frequent class, parsed as itself.
    with page.expect_navigation(url=re.compile(r"true=(\d+)&parsed=\1$")):
        page.locator(".nsewdrag").click(position={"x": 8, "y": 8}, delay=100)
    page.locator(".comparison").first.click()
    assert len({capture_pane(page, view) for view in ("photo", "truth", "parse", "errors")}) == 4

    open_page(page_paths["missed"])
    page.locator(".tile").first.click()
    expect(page.locator("#object-card")).to_contain_text("Missed")


def test_viewer_supports_hover_peel_explode_and_zoom(open_page, page, page_paths):
    open_page(page_paths["evaluated-image"] + "#view=truth")
    initial_image = capture_pane(page, "truth")
    pane = page.locator(".pane[data-view=truth]")
    pane_box = pane.bounding_box()
    # The photo is 3:2 and centred, and the sidewalk runs along its bottom edge.
    bottom = pane_box["height"] / 2 + min(pane_box["height"], pane_box["width"] / 1.5) / 2
    pane.hover(position={"x": pane_box["width"] / 2, "y": bottom - 3})
    expect(page.locator("#tooltip strong")).to_have_text("sidewalk")
    expect(page.locator("#object-card [data-field=occluders]")).to_contain_text("road")
    expect(page.locator("#graph .chip.highlighted")).to_contain_text("sidewalk")

    object_count = page.locator("#graph .chip").count()
    for key, undo_key in ("]", "["), ("e", "e"), ("+", "0"), ("n", "n"):
        page.keyboard.press(key)
        assert capture_pane(page, "truth") != initial_image, key
        expect(page.locator("#visible-count")).to_have_text(
            f"{object_count - (key == ']')} of {object_count}"
        )
        page.keyboard.press(undo_key)
        assert capture_pane(page, "truth") == initial_image, undo_key

    nearest_node = page.locator("#graph .chip").first
    nearest_node.press("Enter")
    name = nearest_node.locator(".class-label").inner_text()
    page.reload()
    expect(page.locator("#object-card h2")).to_contain_text(name)


def test_uploaded_photos_are_parsed_explained_and_downloaded(
    open_page, page, trained_model, worker, generated_directory, tmp_path
):
    (tmp_path / "notes.jpg").write_text("not a photo")
    open_page("/try/")
    page.locator("[type=file]").set_input_files(tmp_path / "notes.jpg")
    expect(page.locator(".notice.error")).to_contain_text("notes.jpg")

    photo_paths = sorted(generated_directory.glob("**/town/*.jpg"))[:2]
    page.locator("[type=file]").set_input_files([*photo_paths, tmp_path / "notes.jpg"])
    expect(page.locator("#viewer h1")).to_have_text(photo_paths[0].name)
    expect(page.locator("#viewer > header")).to_contain_text("1 of 2")
    parse_image = capture_pane(page, "parse")

    page.keyboard.press("w")
    expect(page.locator("#explanation-panel .tile").first).to_be_visible()
    click_button(page, "Show the scores and rounds")
    page.get_by_label("score map").select_option(label="sky")
    assert capture_pane(page, "parse") != parse_image
    page.get_by_label("each round").fill("0")
    expect(page.locator("#explanation-panel output")).to_have_text("Pixel labels alone")
    expect(page.locator("#graph .chip")).to_have_count(0)

    page.get_by_text("Download", exact=True).click()
    with page.expect_download() as download:
        click_button(page, "CVAT")
    assert "annotations.xml" in zipfile.ZipFile(download.value.path()).namelist()


def test_label_next_lists_photos_in_suggested_order(
    open_page, page, page_paths, trained_model, worker
):
    open_page(page_paths["label-next"])
    click_button(page, "Rank 3 photos")
    expect(page.locator(".tile small")).to_have_count(3)
    image_ids = select_suggestions(trained_model.dataset, trained_model)
    names = [get_basename(Image.objects.get(pk=image_id).name) for image_id in image_ids]
    expect(page.locator(".tile .truncate")).to_have_text(names)


def test_compare_page_shows_deltas_and_differing_settings(
    open_page, page, page_paths, model_evaluation, worker
):
    open_page(page_paths["evaluate"])
    page.get_by_text("All other settings").click()
    page.get_by_label("crf.kind").select_option("none")
    click_button(page, "Evaluate")
    expect(page.get_by_role("checkbox")).to_have_count(2)
    for checkbox in page.get_by_role("checkbox").all():
        checkbox.check()
    click_button(page, "Compare the ticked evaluations")
    expected_delta = (
        Evaluation.objects.first().measures["per_pixel"] - model_evaluation.measures["per_pixel"]
    )
    expect(page.get_by_role("row", name="Per-pixel rate").locator(".delta")).to_contain_text(
        f"{abs(expected_delta):.1f}"
    )
    expect(page.get_by_role("row", name="crf.kind dense none")).to_be_visible()
    expect(page.locator(".chart .point").first).to_be_attached()
    expect(page.locator(".comparison").first).to_be_visible()
    expect(page.locator(".notice.warning")).to_have_count(0)

    Evaluation.objects.filter(pk=model_evaluation.pk).update(images_digest="other images")
    page.reload()
    expect(page.locator(".notice.warning")).to_contain_text("not have the same test images")


def test_names_are_escaped_and_fit_mobile_viewport(
    open_page, page, page_paths, trained_model, wait_for_job, editor_client
):
    dataset = trained_model.dataset
    services.update_class(dataset.classes.get(name="sky"), name=INJECTION_PAYLOAD)
    services.update_dataset(dataset, name=INJECTION_PAYLOAD)
    trained_model.classes.filter(name="car").update(name=INJECTION_PAYLOAD[1:])
    for image in dataset.images.all():
        Image.objects.filter(pk=image.pk).update(name=f"<b>{image.pk}/{INJECTION_PAYLOAD}.jpg")
    job_result = wait_for_job(start_evaluation(trained_model)).result
    evaluation = Evaluation.objects.get(pk=job_result["evaluation"])
    image_id = evaluation.images.first().image_id

    page.set_viewport_size({"width": 360, "height": 740})
    chart_paths = [page_paths["overlaps"], build_url("evaluation", evaluation.pk)]
    viewer_path = (
        build_url("evaluated-image", evaluation.pk, image_id) + "#view=truth&object=truth-0"
    )
    for path in (
        "/",
        page_paths["images"],
        build_url("evaluated", evaluation.pk),
        *chart_paths,
        viewer_path,
    ):
        open_page(path)
        if path in chart_paths:
            expect(page.locator(".xtick text").filter(has_text="<img src=x").first).to_be_attached()
        else:
            expect(page.get_by_text("<img src=x").locator("visible=true").first).to_be_visible()
        expect(page.locator("img[src=x], main b, .chart a")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    expect(page.locator("#object-card h2 .class-label")).to_have_text(INJECTION_PAYLOAD)

    response = editor_client.get(build_url("evaluation-csv", evaluation.pk))
    names = [row[1] for row in csv.reader(response.getvalue().decode("utf-8-sig").splitlines())]
    assert f"'{INJECTION_PAYLOAD}" in names
    assert response["Content-Disposition"].endswith(f'"evaluation-{evaluation.pk}.csv"')


def test_downloaded_model_is_imported_into_new_dataset(open_page, page, page_paths, worker):
    open_page(page_paths["models"])
    page.get_by_text("More", exact=True).click()
    with page.expect_download() as download:
        click_link(page, "Download the model")
    click_link(page, "Import a model")
    page.get_by_label("Model file").set_input_files(download.value.path())
    page.get_by_role("textbox", name="Dataset").fill("copy")
    click_button(page, "Import")
    click_link(page, "See the model")
    expect(page.get_by_role("heading", level=1)).to_have_text("copy")
    expect(page.locator("#models .metadata")).to_contain_text("imported")
