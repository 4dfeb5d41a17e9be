"""Review mode in a real browser, without SAM. `test_labelling_loop.py` covers the clicks."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from datasets import services
from datasets.masks import raster
from datasets.models import Split, VersionSource
from datasets.scene import Scene, SceneObject
from datasets.selectors import load_editable_scene
from datasets.versions import save_annotation
from parsing.dashboard.links import build_url
from parsing.review.links import build_review_url
from parsing.review.selectors import list_upcoming_ids


def make_rectangle(label, left, top, right, bottom, **fields):
    corners = [[left, top], [right, top], [right, bottom], [left, bottom]]
    return SceneObject(label, (np.array(corners, float),), **fields)


# Back to front. Only the first car and the person overlap each other.
OBJECTS = [
    make_rectangle("sky", 0, 0, 96, 10.125, attributes={"weather": "clear"}, is_box=True),
    make_rectangle("tree", 0, 12, 8, 20),
    make_rectangle("car", 10, 30, 40, 50, attributes={"occluded": True}),
    make_rectangle("car", 50, 30, 60, 50),
    make_rectangle("car", 60, 30, 70, 50),
    make_rectangle("person", 30, 25, 45, 55),
    make_rectangle("person", 80, 25, 90, 55),
]


@pytest.fixture
def image(trained_model, page):
    """An image annotated with `OBJECTS`. No worker runs, so the embedding request is skipped."""
    page.route("**/review/prepare/", lambda route: route.fulfill(json={}))
    image = trained_model.dataset.images.filter(split=Split.TRAIN).first()
    save_scene(image, OBJECTS)
    return image


def save_scene(image, objects, user=None):
    scene, source = Scene(image.width, image.height, objects), VersionSource.API
    save_annotation(image, scene, base_version=image.version, source=source, user=user)
    image.refresh_from_db()


def press_keys(page, *keys):
    for key in keys:
        expect(page.locator("#viewer")).to_have_attribute("aria-busy", "false")
        page.keyboard.press(key)


def expect_classes(page, front_to_back):
    expect(page.locator("#objects .class-label")).to_have_text(front_to_back.split())


def describe_object(scene_object):
    return vars(scene_object) | {"polygons": [ring.tolist() for ring in scene_object.polygons]}


def test_keyboard_edits_are_saved_and_other_objects_are_unchanged(open_page, page, image, editor):
    services.update_class(image.dataset.classes.get(name="tree"), ignored=True)
    page.route("**/review/parse/", lambda route: route.fulfill(json={"error": "No worker."}))
    open_page(build_url("image", image.pk) + "#view=truth&object=truth-6")
    press_keys(page, "r")
    expect(page.locator("#class-name")).to_have_text("person")
    press_keys(page, "Delete")
    expect_classes(page, "person car car car tree sky")

    press_keys(page, "ArrowDown", "[")
    expect_classes(page, "car car car person tree sky")
    press_keys(page, "[")
    expect(page.get_by_role("alert")).to_have_text("This object covers no other.")
    press_keys(page, "Control+z", "Control+z")
    expect_classes(page, "person person car car car tree sky")
    expect(page.locator("#unsaved")).to_be_hidden()
    press_keys(page, "Control+Shift+z", "Control+y")

    press_keys(page, "Escape", "ArrowDown", "m", "ArrowDown", "Enter")
    expect_classes(page, "car car person tree sky")
    press_keys(page, "c")
    page.get_by_role("combobox").fill("<b>Tram")
    page.keyboard.press("Enter")
    expect_classes(page, "<b>Tram car person tree sky")

    next_id = list_upcoming_ids(image.dataset)[0]
    press_keys(page, "Control+Enter")
    page.wait_for_url(f"**{build_review_url(next_id)}")
    image.refresh_from_db()
    scene = load_editable_scene(image)
    *untouched, tram = scene.objects
    expected = [OBJECTS[index] for index in (0, 1, 5, 2)]
    assert list(map(describe_object, untouched)) == list(map(describe_object, expected))
    assert tram.label == "<b>Tram"
    union = raster.compute_union([scene.compute_mask(car) for car in OBJECTS[3:5]])
    assert scene.compute_mask(tram).compute_iou(union) == 1
    version = image.versions.first()
    assert (version.source, version.user) == (VersionSource.REVIEW, editor)


def test_stale_save_shows_both_versions_and_leaving_asks(
    page, live_server, editor_client, image, admin
):
    # `open_page` would fail on the dialog and on the console message of status 409.
    session = {"name": "sessionid", "value": editor_client.cookies["sessionid"].value}
    page.context.add_cookies([session | {"url": live_server.url}])
    page.goto(live_server.url + build_review_url(image.pk, 0, back="/jobs/"))
    page.get_by_role("button", name="Delete").click()
    expect_classes(page, "person person car car car tree")
    page.once("dialog", lambda dialog: dialog.dismiss())
    with page.expect_event("dialog") as dialog:
        page.get_by_role("link", name="Close").click(no_wait_after=True)
    assert dialog.value.type == "beforeunload"

    save_scene(image, [replace(OBJECTS[0], label="road")], admin)
    page.get_by_role("button", name="Accept").click()
    conflict = page.get_by_role("dialog")
    expect(conflict).to_contain_text("by the-admin")
    expect(conflict.locator("h3")).to_have_text(["Theirs 1 object", "Yours 6 objects"])
    assert image.versions.first().user == admin

    conflict.get_by_role("button", name="Replace theirs with mine").click()
    page.wait_for_url("**/jobs/")
    assert [version.annotation.object_count for version in image.versions.all()[:3]] == [6, 1, 7]
