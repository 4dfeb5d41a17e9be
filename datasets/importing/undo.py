"""Undoing an import. It appends versions, so the imported annotations remain in the history."""

from dataclasses import asdict, dataclass, field
from typing import Any

from django.db.models import Func, TextField
from django.utils import timezone

from datasets import selectors
from datasets.class_creation import create_missing_classes
from datasets.models import (
    GROUND_TRUTH_SPLITS,
    MOVABLE_SPLITS,
    AnnotationVersion,
    Dataset,
    ImageChange,
    ImportRecord,
    VersionSource,
)
from datasets.services import edit_dataset
from datasets.text_formatting import format_count, format_truncated_list
from datasets.versions import VersionWriter
from ftsite.errors import UserError


@dataclass
class UndoReport:
    """Names of the images that were `reverted`, `removed`, or `kept` for a later change."""

    dataset: str
    reverted: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def summary(self) -> str:
        text = (
            f"Undid the import into {self.dataset}: reverted "
            f"{format_count(len(self.reverted), 'image')} and removed {len(self.removed):,}."
        )
        if self.kept:
            text += f" Kept, since they were edited later: {format_truncated_list(self.kept)}."
        return text


def get_import_record(job_id: int) -> ImportRecord:
    if record := ImportRecord.objects.filter(job=job_id).first():
        return record
    raise UserError(
        f"Job {job_id} cannot be undone: expected a successful import into an existing dataset, "
        "made since versions are kept."
    )


def undo_import(record: ImportRecord, user: Any = None) -> UndoReport:
    """Revert the images that the import changed, and remove those that it added.

    An image whose annotation has been changed since is left as it is.
    """
    with edit_dataset(record.dataset_id) as dataset:
        pending_record = ImportRecord.objects.filter(pk=record.pk, undone_at=None)
        if not pending_record.update(undone_at=timezone.now()):
            raise UserError(f"Import {record.job_id} has already been undone.")
        record.refresh_from_db()
        versions = selectors.get_effective_versions().filter(
            image__in=record.image_changes.values("image")
        )
        latest_versions = {
            version.image_id: version
            for version in versions.order_by("image_id", "-number").distinct("image_id")
        }
        writer = VersionWriter(dataset, VersionSource.UNDO, str(record), user)
        report = UndoReport(dataset.name)
        for change in record.image_changes.select_related("image").order_by("image_id"):
            version = latest_versions.get(change.image_id)
            if version and version.number > change.version:
                report.kept.append(change.image.name)
            else:
                _revert_image(change, version, writer)
                (report.removed if change.is_added else report.reverted).append(change.image.name)
        create_missing_classes(dataset, [version.annotation_id for version in writer.versions])
        writer.save_changes()
        _revert_classes(dataset, record)
        if dataset.background_proposed and not dataset.images.filter(split__in=GROUND_TRUTH_SPLITS):
            dataset.background_decided = False
    return report


def _revert_image(
    change: ImageChange, version: AnnotationVersion | None, writer: VersionWriter
) -> None:
    """Give the image the content of `version`, its latest that remains in effect."""
    image = change.image
    if change.is_added:
        image.deleted_at = image.deleted_at or timezone.now()
    image.stated_split = change.previous_stated_split
    is_split_automatic = image.split == change.split and not image.split_chosen
    if is_split_automatic and {image.split, change.previous_split} <= set(MOVABLE_SPLITS):
        image.split = change.previous_split
    writer.modified_images.append(image)
    state = (version.annotation_id, version.is_prediction) if version else (None, False)
    if state != (image.annotation_id, image.is_predicted):
        writer.set_annotation(image, *state)


def _revert_classes(dataset: Dataset, record: ImportRecord) -> None:
    """Restore the kinds that no user has set since, and delete the new classes that are unused."""
    for class_id, (kind, is_proposed) in record.previous_kinds.items():
        dataset.classes.filter(pk=class_id, kind_chosen=False).update(
            kind=kind, kind_proposed=is_proposed
        )
    labels = Func(
        "annotation__label_counts", function="jsonb_object_keys", output_field=TextField()
    )
    used_labels = list(dataset.images.order_by().values_list(labels, flat=True).distinct())
    # A class with several aliases has been renamed or merged into, so it is the user's.
    new_classes = dataset.classes.filter(pk__in=record.created_class_ids, aliases__len=1)
    new_classes.exclude(aliases__overlap=used_labels).delete()
