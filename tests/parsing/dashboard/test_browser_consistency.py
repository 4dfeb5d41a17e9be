"""In a real browser: counts match their lists, input is kept, and actions use the shown model."""

import re

from playwright.sync_api import expect

from datasets import services
from ftsite.jobs.models import Job
from parsing.dashboard.links import build_url
from parsing.models import BatchParse, Evaluation, Parse
from parsing.services import evaluating, parses, training
from tests.model_fixtures import copy_row, generate_png
from tests.parsing.dashboard.test_browser import click_button, click_link


def add_better_model(evaluation):
    """Return a new model whose evaluation is `evaluation` with a mean IoU 5 points higher."""
    model = copy_row(evaluation.model, active=False, job=None, baseline=evaluation.model)
    measures = evaluation.measures | {"miou": evaluation.measures["miou"] + 5}
    copy_row(evaluation, model=model, job=None, measures=measures)
    return model


def test_job_card_drops_deleted_target_and_drop_rejects_too_many_files(
    open_page, page, model_evaluation
):
    open_page("/jobs/")
    expect(page.get_by_role("link", name="See the results")).to_be_visible()
    evaluating.delete_evaluation(model_evaluation)
    page.reload()
    expect(page.locator(".job").first).to_contain_text("Its evaluation has been deleted.")
    expect(page.get_by_role("link", name="See the results")).to_have_count(0)

    open_page("/try/")
    file_input = page.locator("[type=file]")
    file = {"name": "photo.png", "mimeType": "image/png", "buffer": b""}
    file_input.set_input_files([file] * 101)
    assert "the limit is 100" in file_input.evaluate("input => input.validationMessage")


def test_counts_and_sort_orders_match_their_lists(open_page, page, page_paths, model_evaluation):
    dataset = model_evaluation.model.dataset
    services.move_images(dataset.images.filter(name__contains="scene_00000"), "unused")
    for query in "", "?split=test":
        open_page(page_paths["images"] + query)
        chip = page.locator(".chip", has_text="sky")
        chip_count = int(chip.locator(".muted").inner_text())
        chip.click()
        expect(page.locator(".count")).to_have_text(f"{chip_count} images")
    open_page(page_paths["classes"])
    page.get_by_role("row", name="sky").get_by_role("link", name="15", exact=True).last.click()
    expect(page.locator(".count")).to_have_text("15 images")

    sort_label = page.get_by_role("combobox", name="First").locator("option:checked")
    open_page(page_paths["evaluation"])
    click_link(page, "Pixel recall")
    expect(sort_label).to_have_text("lowest: Pixel recall")
    texts = page.locator(".comparison").get_by_text("Pixel recall").all_inner_texts()
    expected = sorted(row.measures["pixel_recall"] for row in model_evaluation.images.all())
    assert texts == [f"Pixel recall {value:.1f}" for value in expected]
    page.get_by_role("combobox", name="True class").select_option(label="sky")
    expect(page.get_by_role("combobox", name="First")).to_contain_text("most marked pixels")


def test_train_form_and_model_list_keep_input(open_page, page, page_paths, model_evaluation):
    add_better_model(model_evaluation)
    open_page(page_paths["train"])
    expect(page.get_by_text("eq. 9").locator("visible=true")).to_have_count(0)
    training_time = page.get_by_label("Training time")
    training_time.fill("much")
    page.get_by_label("Make it the active model").check()
    page.get_by_role("radio", name="Paper").check()
    expect(training_time).to_be_hidden()
    page.get_by_role("radio", name="Default").check()
    click_button(page, "Train")
    expect(page.get_by_role("alert")).to_contain_text("much")
    expect(page.get_by_label("Make it the active model")).to_be_checked()
    training_time.fill("0.5")
    click_button(page, "Train")
    expect(page.locator(".job").first).to_contain_text("learned.effort=0.5")
    expect(page.locator(".job footer").first).to_contain_text("editor")

    checkbox = page.get_by_role("checkbox", name=f"Compare {model_evaluation}", exact=True)
    checkbox.check()
    Evaluation.objects.update(image_count=77)
    expect(page.locator("#models")).to_contain_text("77 test images")
    expect(checkbox).to_be_checked()
    expect(page.locator("#latest-comparison tr", has_text="Mean IoU")).to_contain_text("+5.0")


def test_home_and_try_it_follow_the_active_model(open_page, page, model_evaluation):
    old_model, new_model = model_evaluation.model, add_better_model(model_evaluation)
    source = model_evaluation.images.first().parse
    for model in new_model, old_model:
        parse = parses.start_parse(model, generate_png(0), "photo.png")
        Parse.objects.filter(pk=parse.pk).update(labels=source.labels, uncertainty=0.5)
    open_page("/")
    headline = page.locator(".metric-summary .metric-value").first
    expect(headline).to_have_text(f"{model_evaluation.measures['miou']:.1f}")
    click_button(page, "Make it active")
    expect(headline).to_have_text(f"{model_evaluation.measures['miou'] + 5:.1f}")
    expect(page.get_by_role("link", name="Parse", exact=True)).to_have_attribute(
        "href", build_url("parse-many", new_model.pk)
    )

    open_page("/try/")
    expect(page.get_by_label("Model")).to_have_value(str(new_model.pk))
    expect(page.locator("#uploads h3")).to_contain_text([str(old_model), str(new_model)])
    expect(page.get_by_text("Download", exact=True)).to_have_count(2)
    expect(page.locator(".tile").first).to_contain_text(str(parse.created.year))


def test_parse_form_has_options_and_label_next_needs_no_model(
    open_page, page, page_paths, trained_model
):
    dataset = trained_model.dataset
    services.update_class(dataset.classes.get(name="car"), name="automobile")
    open_page(page_paths["parse-many"])
    page.get_by_label("automobile").check()
    page.get_by_label("Masks").select_option("visible")
    click_button(page, "Parse")
    expect(page.locator(".job")).to_contain_text("Parse 3 photos")
    assert BatchParse.objects.get().class_ids == [dataset.classes.get(name="automobile").number]

    training.delete_model(trained_model)
    Job.objects.all().delete()
    dataset.images.filter(name__contains="scene_00000").update(split="predicted")
    open_page(page_paths["label-next"])
    expect(page.locator(".tile")).to_have_count(4)
    expect(page.locator("#ranking")).to_contain_text("1 photo has pre-labels that wait for review")
    response = page.request.get(page.get_by_text("Start reviewing").evaluate("link => link.href"))
    assert re.search(r"/images/\d+/review/", response.url)
