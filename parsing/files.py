"""Stored model files and uploaded photos. They are content-addressed, so rows can share one."""

from collections.abc import Iterable
from typing import Any

from django.db import transaction

from ftsite import storage
from parsing.models import Parse, TrainedModel

MODEL_PREFIX = "models"
UPLOAD_PREFIX = "parse-uploads"


def find_unreferenced_files(storage_names: Iterable[str]) -> set[str]:
    """Return the `storage_names` that no `TrainedModel` or `Parse` row references."""
    names = set(storage_names)
    names -= set(TrainedModel.objects.filter(file__in=names).values_list("file", flat=True))
    return names - set(Parse.objects.filter(upload__in=names).values_list("upload", flat=True))


def delete_files_on_commit(storage_names: Iterable[str]) -> None:
    """After the transaction commits, delete the `storage_names` that are then unreferenced."""
    names = set(storage_names) - {""}
    transaction.on_commit(lambda: storage.delete_unreferenced(names, find_unreferenced_files))


def delete_model_files(instance: TrainedModel, **_: Any) -> None:
    """Handle `pre_delete`: schedule the deletion of the model's file and its parses' uploads."""
    uploads = instance.parses.exclude(upload="").values_list("upload", flat=True)
    delete_files_on_commit([instance.file, *uploads])
