"""The training job: the engine's training stages, then a stage that publishes the model."""

from collections.abc import Iterable
from dataclasses import replace

from django.db import transaction

from datasets.snapshots import SnapshotImage, load_snapshot
from ftsite.jobs.models import Job
from ftsite.jobs.services import complete_job
from ftsite.jobs.stage import BatchContext, Stage
from parsing import selectors
from parsing.cache import StorageCache, trim_cache
from parsing.engine.config import Config
from parsing.engine.model import Model
from parsing.engine.structures.collection import Collection, Example
from parsing.engine.training import TrainingRun
from parsing.jobs.model_cache import get_trained_model, load_model
from parsing.jobs.model_rows import create_model_rows
from parsing.models import TrainedModel
from parsing.services.evaluating import start_comparison
from parsing.services.training import activate_model, lock_dataset


def plan_stages(job: Job) -> list[Stage]:
    previous_model = get_trained_model(job.params["previous"]) if job.params["previous"] else None
    training_run = TrainingRun(
        load_collection(job.params["snapshot"], previous_model),
        Config().changed(job.params["settings"]),
        StorageCache(),
        load_model(previous_model) if previous_model else None,
    )

    def save_model(context: BatchContext) -> None:
        publish_model(job, training_run.build_model(), previous_model)
        trim_cache()

    return [*training_run.stages, Stage("Saving the model", save_model)]


def clean_up(job: Job) -> None:
    """Trim the cache. Defining this hook makes a retry rerun every stage, as eviction requires."""
    trim_cache()


def load_collection(snapshot_id: int, previous_model: TrainedModel | None = None) -> Collection:
    snapshot = load_snapshot(snapshot_id)
    examples = create_examples(snapshot.images)
    if previous_model:
        mapping = load_snapshot(previous_model.snapshot_id).class_mapping
        examples = [
            replace(example, previous_annotation_hash=image.compute_annotation_hash(mapping))
            for example, image in zip(examples, snapshot.images, strict=True)
        ]
    return Collection(snapshot.classes, examples)


def create_examples(images: Iterable[SnapshotImage]) -> list[Example]:
    """Return `images` as the engine's examples, which load their photos and scenes lazily."""
    return [
        Example(
            image.photo_hash, image.annotation_hash, image.shape, image.load_photo, image.load_scene
        )
        for image in images
    ]


@transaction.atomic
def publish_model(
    job: Job, model: Model, previous_model: TrainedModel | None = None
) -> TrainedModel:
    """Store the model and its rows, queue its comparison with the baseline, and complete `job`."""
    previous_hashes = (
        selectors.get_training_photo_hashes(previous_model) if previous_model else set()
    )
    dataset = lock_dataset(job.params["dataset"])
    # A repeated request may have set `activate` since the job was planned.
    params = Job.objects.get(pk=job.pk).params
    active_model = dataset.models.filter(active=True).first()
    row = TrainedModel(
        dataset=dataset,
        snapshot_id=params["snapshot"],
        previous=previous_model,
        updated=previous_model is not None,
        baseline=previous_model or active_model,
        job=job,
        owner_id=job.owner_id,
        preset=params["preset"],
        earlier_photos=sorted(previous_hashes - set(model.photo_hashes)),
    )
    create_model_rows(row, model)
    if params["activate"] or not active_model:
        activate_model(row)
    comparison_jobs = start_comparison(row, user=job.owner) if params.get("compare") else []
    result = {
        "model": row.pk,
        "active": row.active,
        "derived_masks": row.derived_mask_count,
        "comparison_jobs": [comparison_job.pk for comparison_job in comparison_jobs],
    }
    complete_job(job, result)
    return row
