"""Export a model as one file, and import such a file into a dataset."""

import uuid
from typing import IO

from django.contrib.auth.models import User
from django.core.files import File
from django.utils.text import slugify

from datasets.access import find_import_target
from datasets.formats.limits import check_limit
from datasets.services import validate_dataset_name
from datasets.storage.uploads import UPLOAD_PREFIX
from ftsite import storage
from ftsite.jobs.models import Job
from ftsite.jobs.services import submit_job
from parsing.model_file import (
    MAX_MODEL_FILE_BYTES,
    MODEL_FILE_SUFFIX,
    ExportMetadata,
    add_export_metadata,
)
from parsing.models import TrainedModel


def export_model(model: TrainedModel) -> bytes:
    """Return the portable model file, with the current class names."""
    resolution = model.class_resolution
    export = ExportMetadata(
        preset=model.preset,
        classes=list(resolution.classes),
        class_map=list(resolution.id_map.items()),
        earlier_photos=model.earlier_photos,
    )
    return add_export_metadata(storage.read_file(model.file), export)


def get_export_filename(model: TrainedModel) -> str:
    return slugify(f"{model.dataset} {model}") + MODEL_FILE_SUFFIX


def start_model_import(
    file: IO[bytes] | File,
    dataset_name: str,
    *,
    activate: bool = False,
    encoder: str | None = None,
    user: User | None = None,
) -> Job:
    """Submit a job that validates the model `file` and adds it to a new or existing dataset.

    `encoder` replaces the encoder that the file names; it must not come from a remote client. The
    job's result has the keys `model`, `dataset`, `dataset_id` and `active`.
    """
    dataset_name = validate_dataset_name(dataset_name)
    check_limit(File(file).size, MAX_MODEL_FILE_BYTES, "model file size")
    dataset = find_import_target(user, dataset_name)
    location = f"{UPLOAD_PREFIX}/{uuid.uuid4().hex}{MODEL_FILE_SUFFIX}"
    storage.write_file(location, file)
    params = {
        "location": location,
        "name": dataset_name,
        "dataset": dataset and dataset.pk,
        "activate": activate,
        "encoder": encoder,
    }
    return submit_job(
        "import_model",
        params,
        title=f"Import a model into {dataset_name}",
        owner=user,
        quick=True,
        uses=[location, *([dataset.resource] if dataset else [])],
    )
