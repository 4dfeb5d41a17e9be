"""Start, find and delete evaluations of a model on its dataset's test set."""

from collections.abc import Collection, Mapping
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction

from datasets.models import Snapshot, Split
from datasets.snapshots import SnapshotImage, create_snapshot, load_snapshot
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import submit_job
from parsing import selectors
from parsing.class_resolution import resolve_classes, serialize_classes
from parsing.models import Evaluation, Parse, TrainedModel


def start_evaluation(
    model: TrainedModel,
    *,
    changes: Mapping[str, object] | None = None,
    by_round: bool = False,
    user: User | None = None,
) -> Job:
    """Submit an evaluation on the current test set, or return the identical active job.

    `changes` overrides inference settings. `by_round` also scores each round of alternation.
    """
    changes = _normalize_changes(model, changes or {})
    snapshot = create_snapshot(model.dataset, Split.TEST)
    images = list_unseen_images(model, snapshot.pk)
    _require_test_images(model, snapshot, images)
    return _submit_evaluation(model, snapshot, images, changes, by_round, user)


def start_comparison(model: TrainedModel, *, user: User | None = None) -> list[Job]:
    """Evaluate `model` and its baseline on the test images that neither was trained on.

    Return the active jobs. An evaluation that already exists needs none, so after they have
    succeeded `selectors.find_comparison` has a result, unless there is no baseline or no image.
    """
    if (baseline := model.baseline) is None:
        return []
    snapshot = create_snapshot(model.dataset, Split.TEST)
    baseline_hashes = selectors.get_training_photo_hashes(baseline)
    images = list_unseen_images(model, snapshot.pk)
    if not (images := [image for image in images if image.photo_hash not in baseline_hashes]):
        return []
    digest = selectors.compute_snapshot_digest(snapshot.pk, images)
    return [
        _submit_evaluation(candidate, snapshot, images, {}, False, user)
        for candidate in (baseline, model)
        if not candidate.evaluations.filter(images_digest=digest, changes={}).exists()
    ]


def find_evaluation(
    model: TrainedModel, changes: Mapping[str, object], by_round: bool = False
) -> Evaluation | None:
    """Return an existing evaluation on the current test set with these arguments, or None."""
    snapshot = create_snapshot(model.dataset, Split.TEST)
    matches = model.evaluations.filter(
        snapshot=snapshot, excluded_image_ids=[], changes=_normalize_changes(model, changes)
    )
    return (matches.filter(by_round=True) if by_round else matches).first()


@transaction.atomic
def delete_evaluation(evaluation: Evaluation) -> None:
    Parse.objects.filter(evaluated__evaluation=evaluation).only("pk").delete()
    evaluation.delete()


def list_unseen_images(
    model: TrainedModel, snapshot_id: int, excluded_image_ids: Collection[int] = ()
) -> list[SnapshotImage]:
    """Return the snapshot's images, excluding photos that `model` was trained on."""
    training_hashes, excluded_ids = (
        selectors.get_training_photo_hashes(model),
        {*excluded_image_ids},
    )
    return [
        image
        for image in load_snapshot(snapshot_id).images
        if image.photo_hash not in training_hashes and image.image_id not in excluded_ids
    ]


@transaction.atomic
def _submit_evaluation(
    model: TrainedModel,
    snapshot: Snapshot,
    images: list[SnapshotImage],
    changes: dict[str, Any],
    by_round: bool,
    user: User | None,
) -> Job:
    """Submit an evaluation on `images` of `snapshot`, or return the identical active job."""
    arguments = {
        "model": model,
        "snapshot": snapshot,
        "changes": changes,
        "by_round": by_round,
        "images_digest": selectors.compute_snapshot_digest(snapshot.pk, images),
    }
    drafts = Evaluation.with_drafts.filter(job__in=Job.objects.filter_active())
    if (duplicate := drafts.filter(**arguments).first()) and duplicate.job:
        return duplicate.job

    mapping = load_snapshot(snapshot.pk).class_mapping
    resolution = resolve_classes(model.trained_classes, mapping)
    # A class that is now ignored is retained, because the model still predicts it.
    classes = sorted({*mapping.classes, *resolution.classes}, key=lambda item: item.id)
    unseen_ids = {image.image_id for image in list_unseen_images(model, snapshot.pk)}
    evaluation = Evaluation.with_drafts.create(
        **arguments,
        classes=serialize_classes(classes),
        class_map=list(resolution.id_map.items()),
        image_count=len(images),
        left_out=snapshot.size - len(images),
        excluded_image_ids=sorted(unseen_ids - {image.image_id for image in images}),
    )
    job = evaluation.job = submit_job(
        "evaluate",
        {"evaluation": evaluation.pk},
        title=f"Evaluate {model} of {model.dataset}",
        owner=user,
        uses=model.resources,
    )
    evaluation.save(update_fields=["job"])
    return job


def _require_test_images(
    model: TrainedModel, snapshot: Snapshot, unseen_images: list[SnapshotImage]
) -> None:
    if not snapshot.size:
        raise UserError(
            f"Dataset '{model.dataset}' has no test images. Import more annotated photos, or move"
            " some to the test split in the admin and train again."
        )
    if not unseen_images:
        raise UserError(
            f"Model {model.pk} was trained on every test image of '{model.dataset}', so its metrics"
            " would be invalid. Train a new model, which will exclude the test images."
        )


def _normalize_changes(model: TrainedModel, changes: Mapping[str, object]) -> dict[str, Any]:
    """Validate `changes` and return the parsed values that differ from the model's settings."""
    config = model.config
    defaults, settings = config.flatten(), config.override_for_inference(changes).flatten()
    return {key: value for key, value in settings.items() if value != defaults[key]}
