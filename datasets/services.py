"""Services that curate, export and delete datasets. Imports are in `datasets.importing`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import PurePosixPath
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from datasets import selectors
from datasets.class_creation import create_classes, create_missing_classes
from datasets.formats.class_names import IGNORE, normalize_name, sanitize_text
from datasets.models import (
    MAX_NAME_LENGTH,
    MOVABLE_SPLITS,
    Dataset,
    ExportedPrediction,
    Image,
    ObjectClass,
    Split,
)
from datasets.scene import BACKGROUND, Kind
from datasets.snapshots import create_snapshot
from datasets.statistics import update_statistics
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import submit_job
from ftsite.scope import FULL_SCOPE, use_scope

DELETED_IMAGE_TTL = timedelta(days=30)
MUTABLE_IMAGE_FIELDS = [
    "name",
    "annotation",
    "version",
    "split",
    "stated_split",
    "split_chosen",
    "perceptual_hash",
    "deleted_at",
    "expires_at",
]


class DatasetInUse(UserError):
    """An active job depends on the dataset."""


@contextmanager
def edit_dataset(dataset_id: int) -> Iterator[Dataset]:
    """Yield the locked dataset in a transaction, then update its statistics and save it."""
    with transaction.atomic():
        dataset = selectors.lock_dataset(dataset_id)
        yield dataset
        update_statistics(dataset)
        dataset.save()


def validate_dataset_name(name: str) -> str:
    """Return `name` without surrounding whitespace, or raise `UserError` if it is invalid."""
    name = name.strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise UserError(
            f"Invalid dataset name {name!r}: expected 1 to {MAX_NAME_LENGTH} printable characters."
        )
    return name


def update_dataset(
    dataset: Dataset, name: str | None = None, background: bool | None = None
) -> None:
    """Update the fields that are not None."""
    with edit_dataset(dataset.pk) as locked_dataset:
        if name is not None:
            locked_dataset.name = validate_dataset_name(name)
            other_datasets = Dataset.objects.exclude(pk=dataset.pk)
            with use_scope(FULL_SCOPE):
                if other_datasets.filter(name=locked_dataset.name).exists():
                    raise UserError(f"A dataset named {locked_dataset.name!r} already exists.")
        if background is not None:
            locked_dataset.background, locked_dataset.background_proposed = background, False
            locked_dataset.background_decided = True


def create_class(dataset: Dataset, name: str, kind: Kind = Kind.THING) -> ObjectClass:
    name = sanitize_text(name)
    alias = normalize_name(name)
    if alias in ("", IGNORE, BACKGROUND):
        raise UserError(
            f"Invalid class name {name!r}: it must not be empty, {IGNORE!r} or {BACKGROUND!r}."
        )
    with edit_dataset(dataset.pk) as locked_dataset:
        if other_class := locked_dataset.classes.filter(aliases__contains=[alias]).first():
            raise UserError(f"The name {name!r} already belongs to class {other_class}.")
        return create_classes(locked_dataset, [name], {name: kind})[0]


def update_class(
    object_class: ObjectClass,
    name: str | None = None,
    kind: Kind | None = None,
    ignored: bool | None = None,
) -> None:
    """Update the fields that are not None, in one transaction."""
    with edit_dataset(object_class.dataset_id) as dataset:
        queryset = dataset.classes.filter(pk=object_class.pk)
        if name is not None:
            _rename_class(dataset, _reload_class(object_class), name)
        if kind is not None:
            set_kind(queryset, kind)
        if ignored is not None:
            set_ignored(queryset, ignored)


def _rename_class(dataset: Dataset, object_class: ObjectClass, name: str) -> None:
    """Rename a class and keep its aliases. The name `background` makes its objects background."""
    name = BACKGROUND if normalize_name(name) == BACKGROUND else sanitize_text(name)
    alias = normalize_name(name)
    if alias in ("", IGNORE):
        raise UserError(f"Invalid class name {name!r}: it must not be empty or {IGNORE!r}.")
    for other_class in dataset.classes.exclude(pk=object_class.pk):
        if name == other_class.name or alias in other_class.aliases:
            raise UserError(
                f"The name {name!r} already belongs to class {other_class}. "
                "Merge the two classes instead."
            )
    object_class.name = name
    if name != BACKGROUND and alias not in object_class.aliases:
        object_class.aliases.append(alias)
    object_class.save()


def merge_classes(classes: Sequence[ObjectClass], target: ObjectClass) -> None:
    """Move the aliases of `classes` to `target`, which keeps its name, id and kind."""
    for source in classes:
        if source.dataset_id != target.dataset_id:
            raise UserError(
                f"Cannot merge class {source} into {target}: they belong to different datasets."
            )
    with edit_dataset(target.dataset_id) as dataset:
        target = _reload_class(target)
        class_ids = [source.pk for source in classes]
        sources = dataset.classes.filter(pk__in=class_ids).exclude(pk=target.pk)
        target.aliases += [alias for source in sources for alias in source.aliases]
        sources.delete()
        target.save()


def set_kind(classes: QuerySet[ObjectClass], kind: Kind) -> int:
    return _update_rows(classes, kind=kind, kind_proposed=False, kind_chosen=True)


def set_ignored(classes: QuerySet[ObjectClass], ignored: bool) -> int:
    return _update_rows(classes, ignored=ignored)


def move_images(images: QuerySet[Image], split: Split) -> int:
    """Return the number of images moved. Unannotated and predicted images are skipped."""
    return _update_rows(images.filter(split__in=MOVABLE_SPLITS), split=split, split_chosen=True)


def delete_images(images: QuerySet[Image]) -> int:
    """Delete `images`, which can be restored for `DELETED_IMAGE_TTL`. Return their count."""
    now = timezone.now()
    return _update_rows(images, deleted_at=now, expires_at=now + DELETED_IMAGE_TTL)


def restore_images(images: QuerySet[Image]) -> int:
    """Restore the deleted images among `images` and return their count."""
    restored_count = 0
    for dataset_id in get_dataset_ids(images):
        with edit_dataset(dataset_id) as dataset:
            deleted_images = list(
                Image.with_deleted.filter(dataset=dataset, pk__in=images, deleted_at__isnull=False)
            )
            used_names = set(dataset.images.values_list("name", flat=True))
            for image in deleted_images:
                image.name = reserve_image_name(image.name, used_names)
                image.deleted_at = image.expires_at = None
            create_missing_classes(dataset, [image.annotation_id for image in deleted_images])
            save_images(deleted_images)
            restored_count += len(deleted_images)
    return restored_count


@transaction.atomic
def purge_images(images: QuerySet[Image]) -> Job:
    """Expire the deleted images among `images`. Return the job that deletes their data."""
    _update_rows(images.filter(deleted_at__isnull=False), expires_at=timezone.now())
    return submit_job("remove_unused", {}, title="Remove the files of deleted images")


def reserve_image_name(name: str, used_names: set[str]) -> str:
    """Return `name`, numbered if it is in `used_names`, and add the result to `used_names`."""
    path, suffix_number = PurePosixPath(name), 1
    while name in used_names:
        suffix_number += 1
        name = str(path.with_stem(f"{path.stem} ({suffix_number})"))
    used_names.add(name)
    return name


def save_images(images: Iterable[Image]) -> None:
    """Insert or update `images` in bulk. An image may be listed more than once."""
    Image.with_deleted.bulk_create(
        {id(image): image for image in images}.values(),
        batch_size=1000,
        update_conflicts=True,
        unique_fields=["id"],
        update_fields=MUTABLE_IMAGE_FIELDS,
    )


@transaction.atomic
def delete_dataset(dataset: Dataset) -> Job:
    """Delete `dataset` with its models and evaluations. Return the job that deletes its files."""
    dataset = selectors.lock_dataset(dataset.pk)
    if job := selectors.get_active_jobs(dataset).first():
        raise DatasetInUse(
            f"Dataset {dataset} is in use by job {job.pk} ({job.title}). "
            "Cancel the job or wait for it to finish."
        )
    if dataset.restricted:
        _delete_jobs_and_fingerprints(dataset)
    name = "a restricted dataset" if dataset.restricted else dataset.name
    dataset.delete()
    return submit_job("remove_unused", {}, title=f"Remove the files of {name}")


@use_scope(FULL_SCOPE)
def _delete_jobs_and_fingerprints(dataset: Dataset) -> None:
    """Delete the jobs and fingerprints of `dataset`, which would otherwise become public."""
    ExportedPrediction.objects.filter(dataset=dataset).delete()
    Job.objects.filter_by_resource(dataset.resource).delete()
    # A dry run or failed import that preceded the dataset has only its name.
    for job in Job.objects.filter(params__name=dataset.name, ended_at__isnull=False):
        if not job.dataset_resources:
            job.delete()


@transaction.atomic
def start_export(dataset: Dataset, format: str, user: Any = None, masks: str | None = None) -> Job:
    """Submit a job that writes a snapshot of the annotations and photos to a zip file.

    `masks` is one of `MASK_MODES`. By default, they are exported as they were annotated.
    """
    snapshot = create_snapshot(dataset)
    if not snapshot.size:
        raise UserError(f"Dataset {dataset} has no annotated images to export.")
    return submit_job(
        "export",
        {
            "snapshot": snapshot.pk,
            "format": format,
            "dataset": dataset.name,
            "masks": masks or "amodal",
        },
        title=f"Export {dataset} as {format}",
        owner=user,
        uses=[dataset.resource],
    )


def _reload_class(object_class: ObjectClass) -> ObjectClass:
    if current_class := ObjectClass.objects.filter(pk=object_class.pk).first():
        return current_class
    raise UserError(f"Class {object_class} no longer exists: it was merged into another class.")


def get_dataset_ids(rows: QuerySet) -> list[int]:
    return list(rows.order_by("dataset_id").values_list("dataset_id", flat=True).distinct())


def _update_rows(rows: QuerySet, **values: object) -> int:
    """Set `values` on `rows`, locking one dataset at a time. Return the number of rows updated."""
    row_count = 0
    for dataset_id in get_dataset_ids(rows):
        with edit_dataset(dataset_id):
            row_count += rows.filter(dataset=dataset_id).order_by().update(**values)
    return row_count
