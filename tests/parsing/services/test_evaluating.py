from collections import Counter

import numpy as np
import pytest

from datasets.models import Split
from datasets.scene import Kind, SceneClass
from datasets.services import merge_classes, move_images, update_class
from datasets.snapshots import load_snapshot
from ftsite.errors import UserError
from parsing import selectors
from parsing.engine.metrics import Tally
from parsing.engine.truth import draw_truth
from parsing.jobs.evaluation_rows import ImageResult, save_image_results
from parsing.models import Evaluation, Parse
from parsing.services import evaluating, parses
from tests.model_fixtures import TEST_COUNT


def run_evaluation(wait_for_job, model, **options):
    job = wait_for_job(evaluating.start_evaluation(model, **options))
    assert job.status == "succeeded", job.error
    return Evaluation.objects.get(pk=job.result["evaluation"])


def test_measures_match_stored_parses(model_evaluation):
    snapshot, classes = load_snapshot(model_evaluation.snapshot_id), model_evaluation.scene_classes
    class_ids, correct_masks = np.array([scene_class.id for scene_class in classes]), []
    for row in model_evaluation.images.all():
        true_labels = draw_truth(snapshot.load_scene(row.image_id), classes).labels
        predicted_ids = selectors.load_parse_result(row.parse).labels
        correct_masks.append((predicted_ids == class_ids[true_labels])[true_labels >= 0])
        assert row.per_pixel == pytest.approx(100 * correct_masks[-1].mean())
    assert len(correct_masks) == model_evaluation.image_count == TEST_COUNT
    expected_rate = 100 * np.concatenate(correct_masks).mean()
    assert model_evaluation.measures["per_pixel"] == pytest.approx(expected_rate)
    assert model_evaluation.measures["per_pixel"] > 60
    assert model_evaluation.measures["true_mask_order_accuracy"] > 75


def test_confusion_mistake_and_directory_rows_sum_to_total(model_evaluation):
    total, cells = Tally.from_json(model_evaluation.tally), Counter()
    for cell in model_evaluation.cells.all():
        cells[cell.true, cell.parsed] += cell.pixels
    assert cells == total.confusion
    object_count = sum(row.objects for row in total.by_class().values())
    false_negative_count = model_evaluation.mistakes.filter(kind="missed").count()
    assert 100 * (1 - false_negative_count / object_count) == pytest.approx(
        model_evaluation.measures["object_recall"]
    )
    assert len(model_evaluation.folders) > 1
    assert sum(measures["images"] for measures in model_evaluation.folders.values()) == TEST_COUNT


def test_save_image_results_is_idempotent(model_evaluation):
    row = model_evaluation.images.first()
    cell_count = model_evaluation.cells.count()
    row.pk = row.parse.pk = None
    save_image_results(model_evaluation, [ImageResult(row, Tally.from_json(row.tally))])
    assert (Parse.objects.count(), model_evaluation.cells.count()) == (TEST_COUNT, cell_count)


def test_evaluation_applies_class_edits_and_excludes_training_images(
    model_evaluation, wait_for_job
):
    model, before = model_evaluation.model, Tally.from_json(model_evaluation.tally).by_class()
    images, classes = model.dataset.images, {row.name: row for row in model.dataset.classes.all()}
    sky, road, building = classes["sky"], classes["road"], classes["building"]
    update_class(sky, name="renamed sky")
    merge_classes([building], target=road)
    move_images(images.filter(pk=images.filter(split="train")[0].pk), Split.TEST)

    new_evaluation = run_evaluation(wait_for_job, model, by_round=True)
    after = Tally.from_json(new_evaluation.tally).by_class()
    assert (new_evaluation.image_count, new_evaluation.left_out) == (TEST_COUNT, 1)
    assert after[sky.number].rate == before[sky.number].rate > 50
    assert building.number not in after
    assert after[road.number].pixels == before[road.number].pixels + before[building.number].pixels
    assert len(new_evaluation.rounds) == new_evaluation.config.instances.rounds + 1
    assert new_evaluation.rounds[0]["instances"] == 0
    assert new_evaluation.rounds[-1]["object_recall"] == new_evaluation.measures["object_recall"]
    assert Evaluation.objects.get(pk=model_evaluation.pk).measures == model_evaluation.measures
    assert new_evaluation.images_digest != model_evaluation.images_digest

    parse = new_evaluation.images.first().parse
    wait_for_job(parses.start_explanation(parse))
    parse.refresh_from_db()
    explanation = selectors.load_explanation(parse)
    assert building.number not in explanation.class_ids
    assert "renamed sky" in [scene_class.name for scene_class in explanation.rounds[-1].classes]
    assert parses.start_explanation(parse) is None


def test_rename_keeps_evaluations_comparable_under_current_names(model_evaluation):
    model, sky = model_evaluation.model, model_evaluation.model.dataset.classes.get(name="sky")
    update_class(sky, name="heaven")
    draft = Evaluation.with_drafts.get(job=evaluating.start_evaluation(model))
    assert draft.snapshot_id != model_evaluation.snapshot_id
    assert draft.images_digest == model_evaluation.images_digest
    parse = selectors.load_parse_result(model_evaluation.images.first().parse)
    for classes in (model.scene_classes, model_evaluation.scene_classes, parse.classes):
        assert SceneClass(sky.number, "heaven", Kind.STUFF) in classes


def test_size_warning_states_image_count_and_untested_classes(model_evaluation, monkeypatch):
    assert f"too small to judge by: {TEST_COUNT} images" in model_evaluation.size_warning
    monkeypatch.setattr("parsing.models.MIN_RELIABLE_IMAGE_COUNT", TEST_COUNT)
    assert "sky" not in model_evaluation.size_warning
    model_evaluation.cells.filter(true=1).delete()
    assert model_evaluation.size_warning.startswith("No test image has these classes: sky")


def test_draft_evaluation_is_hidden_and_its_job_is_reused(model_evaluation):
    model, changes = model_evaluation.model, {"crf.kind": "none"}
    job = evaluating.start_evaluation(model, changes=changes)
    assert list(model.evaluations.all()) == [model_evaluation]
    assert evaluating.start_evaluation(model, changes=changes) == job
    assert evaluating.find_evaluation(model, changes) is None
    assert (
        evaluating.find_evaluation(model, {"crf.kind": model.config.crf.kind}) == model_evaluation
    )


def test_start_evaluation_requires_unseen_test_images(trained_model):
    images = trained_model.dataset.images
    move_images(images.filter(split="test"), Split.UNUSED)
    with pytest.raises(UserError, match="has no test images"):
        evaluating.start_evaluation(trained_model)
    move_images(images.filter(split="train"), Split.TEST)
    with pytest.raises(UserError, match="trained on every test image"):
        evaluating.start_evaluation(trained_model)
