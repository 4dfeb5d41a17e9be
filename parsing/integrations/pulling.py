"""The job that imports a tool's finished annotations, as one import that can be undone."""

import tempfile
from dataclasses import replace
from pathlib import Path

from django.db import transaction

from datasets.duplicates import compute_perceptual_hash
from datasets.importing.scenes import import_scenes
from datasets.importing.staging import serialize_skip_records
from datasets.locks import Lock, acquire_shared_transaction_lock
from datasets.models import Dataset, Image, Split, VersionSource
from datasets.predictions import get_fingerprints, remove_scores
from datasets.scene import Scene
from datasets.services import edit_dataset, reserve_image_name
from datasets.storage.photo_files import open_photo_writer
from datasets.text_formatting import format_count
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import complete_job
from ftsite.jobs.stage import BatchContext, Stage
from parsing.integrations.exchange import PulledAnnotations, get_job_connection, import_tool_module
from parsing.integrations.models import Connection
from parsing.integrations.services import find_active_model
from parsing.services.training import start_training, start_update


def plan_pull(job: Job) -> list[Stage]:
    connection = get_job_connection(job)

    def pull_annotations(context: BatchContext) -> None:
        with tempfile.TemporaryDirectory() as directory:
            pulled = PulledAnnotations(Path(directory))
            import_tool_module(connection).pull_annotations(connection, pulled, context)
            _publish_annotations(job, connection, pulled)

    return [Stage(f"Reading from {connection}", pull_annotations)]


@transaction.atomic
def _publish_annotations(job: Job, connection: Connection, pulled: PulledAnnotations) -> None:
    dataset, source = connection.dataset, VersionSource(connection.tool)
    added_images = _add_new_images(dataset, pulled)

    def get_saved_image(image: Image) -> Image:
        return image if image.pk else added_images[image.sha256]

    # With these rows, a later pull does not download the photo, and a push does not upload it.
    for task_id, image in pulled.task_images.items():
        connection.remote_images.get_or_create(
            task_id=task_id, defaults={"image": get_saved_image(image)}
        )
    scenes = [
        (get_saved_image(image), _remove_redundant_scores(image, scene))
        for image, scene in pulled.scenes
    ]
    report = import_scenes(job, dataset, scenes, source=source, description=pulled.description)
    skip_records = report.skip_records + serialize_skip_records(pulled.skip_records)
    result = replace(report, skip_records=skip_records).to_json()
    if added_images:
        result["notes"].append(f"Added {format_count(len(added_images), 'photo')} to the dataset.")
    if job.params["update_model"]:
        try:
            result["training_job"] = _start_model_update(job, dataset).pk
        except UserError as error:
            result["warnings"].append(f"No model was trained. {error}")
    complete_job(job, result)


def _add_new_images(dataset: Dataset, pulled: PulledAnnotations) -> dict[str, Image]:
    """Save the unsaved images of `pulled` as unannotated, and return them by SHA-256."""
    images = {image.sha256: image for image, _ in pulled.scenes if not image.pk}
    with edit_dataset(dataset.pk) as dataset, open_photo_writer() as write_photo:
        # The lock stops garbage collection from deleting a photo before its row is committed.
        acquire_shared_transaction_lock(Lock.CONTENT)
        used_names = set(dataset.images.values_list("name", flat=True))
        for sha256, image in images.items():
            data = (pulled.photo_directory / sha256).read_bytes()
            write_photo(sha256, data)
            image.split = Split.UNANNOTATED
            image.name = reserve_image_name(image.name, used_names)
            image.perceptual_hash = compute_perceptual_hash(data)
            image.save()
    return images


def _remove_redundant_scores(image: Image, scene: Scene) -> Scene:
    """Let the registry alone identify pre-labels, since an edited shape keeps its score."""
    return remove_scores(scene) if get_fingerprints(image.sha256) else scene


def _start_model_update(job: Job, dataset: Dataset) -> Job:
    if model := find_active_model(dataset):
        return start_update(model, activate=True, user=job.owner)
    return start_training(dataset, user=job.owner)
