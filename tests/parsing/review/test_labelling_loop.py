"""From unannotated photos to an improved model, without leaving the dashboard."""

import re

import numpy as np
from playwright.sync_api import expect

from datasets.generated.collection import write_collection
from datasets.generated.street import generate
from datasets.importing import start_import
from datasets.masks.mask import Mask
from datasets.models import Dataset
from datasets.photo import decode
from parsing.jobs.model_cache import load_parser
from parsing.review.outlines import find_interior_point
from tests.model_fixtures import FAST_TRAINING_OVERRIDES, IMAGE_SHAPE, generate_png

PHOTO_COUNT, UNSEEN_SEEDS = 3, range(100, 106)
TIMEOUT_MS = 180_000
TRAINING_OVERRIDES = FAST_TRAINING_OVERRIDES | {"learned.effort": 0.2}


def compute_true_mask(seed, class_name):
    """Return where `class_name` is visible in a generated photo."""
    scene, pixels = generate(seed, IMAGE_SHAPE)[1], np.zeros(IMAGE_SHAPE, bool)
    for scene_object in scene.objects:
        scene.compute_mask(scene_object).paint(pixels, scene_object.label == class_name)
    return pixels


def wait_until_idle(page):
    expect(page.locator("#viewer")).to_have_attribute("aria-busy", "false", timeout=TIMEOUT_MS)


def add_object(page, class_name):
    """Click the middle of the visible region of `class_name` with the add tool."""
    seed = int(re.search(r"\d+", page.get_by_role("heading", level=1).inner_text())[0])
    x, y = find_interior_point(Mask.from_array(compute_true_mask(seed, class_name)))
    object_count = page.locator("#objects li").count()
    page.keyboard.press("c")
    page.get_by_role("combobox").fill(class_name)
    page.get_by_role("dialog").get_by_role("option").last.click()
    page.keyboard.press("a")
    wait_until_idle(page)
    pane, (height, width) = page.locator("#draft-pane"), IMAGE_SHAPE
    box = pane.bounding_box()
    scale = min(box["width"] / width, box["height"] / height)
    offset_x, offset_y = (x - width / 2) * scale, (y - height / 2) * scale
    pane.click(position={"x": box["width"] / 2 + offset_x, "y": box["height"] / 2 + offset_y})
    page.keyboard.press("Enter")
    expect(page.locator("#objects li")).to_have_count(object_count + 1, timeout=TIMEOUT_MS)


def accept_photo(page):
    with page.expect_navigation():
        page.keyboard.press("Control+Enter")


def wait_for_model(page, model_count):
    expect(page.locator("#models > section:not(#latest-comparison) h2")).to_have_count(
        model_count, timeout=TIMEOUT_MS
    )


def compute_mean_iou(model):
    """Return the mean IoU of sky and road on unseen photos, against the generator's scenes."""
    class_ids = {scene_class.name: scene_class.id for scene_class in model.scene_classes}
    parses = [load_parser(model).parse(decode(generate_png(seed))) for seed in UNSEEN_SEEDS]
    ious = []
    for name in "sky", "road":
        actual = np.stack([parse.labels == class_ids.get(name, -1) for parse in parses])
        expected = np.stack([compute_true_mask(seed, name) for seed in UNSEEN_SEEDS])
        ious.append((actual & expected).sum() / (actual | expected).sum())
    return np.mean(ious)


def test_clicks_training_review_and_update_give_a_better_model(
    open_page, page, wait_for_job, tmp_path
):
    photos = write_collection(tmp_path / "photos", 0, 0, PHOTO_COUNT, IMAGE_SHAPE)
    wait_for_job(start_import(photos / "default", name="photos"))
    open_page("/")
    page.get_by_role("link", name="photos").first.click()
    page.get_by_role("link", name="Label next").click()
    page.get_by_role("link", name="Start reviewing").click()
    for _ in range(2):
        wait_until_idle(page)
        add_object(page, "sky")
        accept_photo(page)

    page.get_by_role("link", name="Train a model").click()
    page.get_by_text("All other settings").click()
    for name, value in TRAINING_OVERRIDES.items():
        page.locator(f"[name='{name}']").fill(str(value))
    page.get_by_role("button", name="Train", exact=True).click()
    wait_for_model(page, 1)

    page.get_by_role("link", name="Label next").click()
    page.get_by_role("link", name="Start reviewing").click()
    expect(page.locator("#viewer > header")).to_contain_text("parse by", timeout=TIMEOUT_MS)
    wait_until_idle(page)
    # A model of one training photo gives no mask worth keeping.
    for _ in range(page.locator("#objects li").count()):
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Delete")
    expect(page.locator("#objects li")).to_have_count(0)
    add_object(page, "sky")
    accept_photo(page)
    expect(page.get_by_text("Every photo is annotated")).to_be_visible()

    for index in range(PHOTO_COUNT):
        page.get_by_role("navigation").get_by_role("link", name="Images").click()
        page.locator(".tile").nth(index).click()
        page.get_by_role("link", name="Review", exact=True).click()
        wait_until_idle(page)
        add_object(page, "road")
        accept_photo(page)

    page.get_by_role("link", name="Models").click()
    page.get_by_text("More", exact=True).click()
    page.get_by_role("button", name="Update with new images").click()
    wait_for_model(page, 2)

    updated_model, first_model = Dataset.objects.get().models.all()
    assert updated_model.previous == first_model
    first_iou, updated_iou = map(compute_mean_iou, (first_model, updated_model))
    assert updated_iou > first_iou + 0.1
