import re
import sys

import pytest

from datasets.models import Dataset, Split
from datasets.services import delete_dataset, move_images, set_ignored, update_class, update_dataset
from datasets.snapshots import load_snapshot
from ftsite import storage
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from parsing import selectors
from parsing.engine.config import PRESETS
from parsing.engine.model import Model
from parsing.management import reports
from parsing.models import Evaluation, Parse, TrainedModel
from parsing.services import evaluating, training
from tests.model_fixtures import FAST_TRAINING_OVERRIDES, TEST_COUNT, TRAIN_COUNT


def test_published_rows_match_model_file(trained_model):
    model = Model.from_bytes(storage.read_file(trained_model.file))
    assert (trained_model.active, trained_model.image_count) == (True, TRAIN_COUNT)
    assert trained_model.changes == FAST_TRAINING_OVERRIDES
    expected_config = PRESETS["default"].changed(FAST_TRAINING_OVERRIDES)
    assert trained_model.config == model.config == expected_config
    assert trained_model.scene_classes == model.classes
    labels = {scene_class.id: label for label, scene_class in enumerate(model.classes)}
    pairs = [
        (labels[pair.back], labels[pair.front], pair.co_occurrence, pair.overlaps)
        for pair in trained_model.pairs.all()
    ]
    assert pairs
    assert sorted(pairs) == sorted(map(tuple, model.statistics.list_class_pairs()))


def test_start_training_rejects_paper_preset_without_pygco(trained_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "gco", None)
    with pytest.raises(UserError, match="requires pyGCO"):
        training.start_training(trained_model.dataset, preset="paper")


def test_exemplar_rows_reference_objects_of_their_class(trained_model):
    snapshot = load_snapshot(trained_model.snapshot_id)
    names = {scene_class.id: scene_class.name for scene_class in trained_model.scene_classes}
    exemplars = list(trained_model.exemplars.all())
    assert exemplars
    for exemplar in exemplars[::5]:
        scene_object = snapshot.load_scene(exemplar.image_id).objects[exemplar.position]
        assert scene_object.label == names[exemplar.class_id]


def test_start_update_creates_model_that_inherits_training_hashes(trained_model, wait_for_job):
    update_class(trained_model.dataset.classes.get(name="sky"), name="heaven")
    with pytest.raises(UserError, match="have not changed"):
        training.start_update(trained_model)
    images = trained_model.dataset.images
    moved_image = images.filter(split=Split.TRAIN).first()
    move_images(images.filter(pk=moved_image.pk), Split.TEST)
    job = wait_for_job(training.start_update(trained_model))
    assert job.status == "succeeded", job.error

    updated_model = selectors.get_latest_model(trained_model.dataset)
    assert (job.result["model"], job.result["active"]) == (updated_model.pk, False)
    # The rename did not make the images new to the update.
    weights = Model.from_bytes(storage.read_file(updated_model.file)).weights
    assert (weights["ages.images"] > 0).sum() == TRAIN_COUNT - 1
    with pytest.raises(training.DuplicateTraining, match=f"Model {updated_model.pk} was already"):
        training.start_update(trained_model)

    for comparison_job in Job.objects.filter(pk__in=job.result["comparison_jobs"]):
        assert wait_for_job(comparison_job).status == "succeeded", comparison_job.error
    comparison = selectors.find_comparison(updated_model)
    assert [evaluation.model for evaluation in comparison] == [trained_model, updated_model]
    old_ids, new_ids = ({row.image_id for row in side.images.all()} for side in comparison)
    assert old_ids == new_ids and len(new_ids) == TEST_COUNT
    assert evaluating.start_comparison(updated_model) == []
    text = reports.format_comparison_report(reports.build_comparison_report(updated_model))
    old_miou, new_miou = (evaluation.measures["miou"] for evaluation in comparison)
    assert re.search(rf"Mean IoU +{old_miou:.1f} +{new_miou:.1f} +[+-]", text)

    assert (updated_model.previous, updated_model.image_count) == (trained_model, TRAIN_COUNT - 1)
    assert selectors.get_active_model(trained_model.dataset) == trained_model
    assert training.find_model(trained_model.dataset, trained_model.config) is None

    with pytest.raises(UserError, match="Activate another"):
        training.delete_model(trained_model)
    training.activate_model(updated_model)
    training.delete_model(trained_model)
    updated_model.refresh_from_db()
    assert list(TrainedModel.objects.filter(active=True)) == [updated_model]
    assert moved_image.sha256 in selectors.get_training_photo_hashes(updated_model)
    assert not storage.file_exists(trained_model.file)


def test_start_training_returns_identical_active_job(trained_model):
    job = training.start_training(trained_model.dataset, changes={"seed": "1"})
    assert training.start_training(trained_model.dataset, changes={"seed": 1}) == job
    assert training.start_training(trained_model.dataset, changes={"seed": 2}) != job
    assert training.find_model(trained_model.dataset, trained_model.config) == trained_model


def test_start_training_refuses_duplicate_even_after_rename(trained_model):
    dataset = trained_model.dataset
    update_class(dataset.classes.get(name="sky"), name="heaven")
    with pytest.raises(training.DuplicateTraining) as error_info:
        training.start_training(dataset, changes=FAST_TRAINING_OVERRIDES)
    assert error_info.value.model == trained_model
    job = training.start_training(dataset, changes={"seed": 5})
    assert job.title == "Train on generated (default, seed=5)"


def test_start_comparison_excludes_photos_that_baseline_was_trained_on(trained_model):
    test_images = list(trained_model.dataset.images.filter(split=Split.TEST))
    model = TrainedModel.objects.get(pk=trained_model.pk)
    model.pk, model.job, model.active, model.baseline = None, None, False, trained_model
    model.save()
    trained_model.earlier_photos = [test_images[0].sha256]
    old, new = (Evaluation.with_drafts.get(job=job) for job in evaluating.start_comparison(model))
    assert (old.image_count, old.images_digest) == (TEST_COUNT - 1, new.images_digest)
    assert new.excluded_image_ids == [test_images[0].pk]


def test_delete_model_cancels_jobs_and_deletes_results(model_evaluation):
    job = evaluating.start_evaluation(model_evaluation.model, changes={"crf.kind": "none"})
    training.delete_model(model_evaluation.model)
    job.refresh_from_db()
    assert job.status == "cancelled"
    assert not Evaluation.with_drafts.exists()
    assert not Parse.objects.exists()


def test_delete_dataset_deletes_models_and_model_files(model_evaluation, transactional_db):
    delete_dataset(model_evaluation.model.dataset)
    assert not TrainedModel.objects.exists()
    assert not storage.file_exists(model_evaluation.model.file)


def test_start_training_requires_two_classes(trained_model):
    dataset = trained_model.dataset
    set_ignored(dataset.classes.exclude(name="car"), True)
    with pytest.raises(UserError, match="only one class, 'car'"):
        training.start_training(dataset)
    update_dataset(dataset, background=True)
    assert training.start_training(dataset).status == "queued"


def test_start_training_requires_training_images(db):
    with pytest.raises(UserError, match="no annotated training images"):
        training.start_training(Dataset.objects.create(name="empty"))
