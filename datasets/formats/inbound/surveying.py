"""The first pass of an import, which indexes a collection and partitions it into batches."""

import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path
from posixpath import basename, dirname, join

from datasets import photo
from datasets.formats import unsupported
from datasets.formats.class_names import NamedClass, merge_classes, normalize_name
from datasets.formats.class_tables import CSV_PATH_PATTERN, read_tables
from datasets.formats.file_source import get_stem, get_suffix, open_source
from datasets.formats.inbound import matching, splits
from datasets.formats.inbound.batch import ReadBatch, ReadTask
from datasets.formats.inbound.maps.files import warn_of_suspect_photos
from datasets.formats.inbound.order import Order
from datasets.formats.inbound.raw_annotations import AnnotationEntry, ScanContext
from datasets.formats.prediction_digest import MANIFEST_NAME, ExportManifest
from datasets.formats.registry import FORMATS
from datasets.formats.report import SkipLog, SkipRecord
from datasets.scene import BACKGROUND
from ftsite.errors import UserError

PHOTOS_PER_BATCH = 64
# A background label on more than this fraction of the images is a convention, not an outlier.
BACKGROUND_USAGE_THRESHOLD = 0.1

_UNSUPPORTED_IMAGE_SUFFIXES = (
    *(".gif", ".jp2", ".jxl", ".ppm", ".pgm", ".psd", ".exr", ".dcm", ".npz", ".nii", ".nrrd"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"),
)
_MAX_REPORTED_ERRORS = 5
_SIGNATURE_BYTES = 2**16


@dataclass(frozen=True)
class Survey:
    """A summary of a collection, and the serialised `batches` for `reading.read_batch`.

    `format` is the most frequent format, or None if there are no annotations. `background` is
    whether uncovered pixels are background, or None if the files do not specify it.
    `warnings` describe probable misreads. `is_own_export` is true if there is an export manifest.
    """

    format: str | None
    classes: list[NamedClass]
    skipped: list[SkipRecord]
    annotated_count: int
    unannotated_count: int
    has_splits: bool
    background: bool | None
    batches: list[bytes]
    warnings: list[str]
    is_own_export: bool


def survey(
    path: Path,
    order: Order = Order.AUTO,
    report_progress: Callable[[float], None] | None = None,
    known_photo_names: Sequence[str] = (),
) -> Survey:
    """Index the directory or zip at `path`. `report_progress` receives fractions in [0, 1].

    Annotations whose photos are absent are matched to `known_photo_names`, those of the dataset.
    Raises `UserError` if the collection is empty, or has annotations and none is readable.
    """
    source = open_source(path)
    # Unlike entries in `context.skip_log`, these do not fail a collection without annotations.
    auxiliary_log = SkipLog(source.skip_log)
    class_tables = read_tables(source, CSV_PATH_PATTERN, auxiliary_log)
    context = ScanContext(source, SkipLog(), class_tables, report_progress or (lambda _: None))
    context.known_photo_names = known_photo_names
    context.classes += [row for rows in class_tables.values() for row in rows]
    for format_name, format_module in FORMATS.items():
        for entry in list(format_module.scan(context)):
            entry.format = format_name
            context.entries.append(entry)
    photo_names = [name for name in source.image_names if name not in context.claimed_files]
    entry_by_photo = matching.match_photos(context, photo_names)
    _log_unrecognized_files(context, photo_names)
    warn_of_suspect_photos(context, (name for name in photo_names if name not in entry_by_photo))
    for name in context.get_unclaimed_files(*_UNSUPPORTED_IMAGE_SUFFIXES):
        auxiliary_log.add_entry(name, "This image format is not supported. Save it as JPEG or PNG.")
    if not entry_by_photo and (context.skip_log or not photo_names):
        raise UserError(_format_failure_message([*context.skip_log, *auxiliary_log]))

    split_by_photo = {}
    if entry_by_photo:
        split_by_photo = matching.assign_splits(source, photo_names, entry_by_photo, auxiliary_log)
    manifest = _merge_manifests(context)
    existing_names = set(photo_names)
    tasks = [
        ReadTask(
            photo_name=name,
            split=split_by_photo.get(name),
            file=entry.file,
            format=entry.format,
            payload=entry.payload,
            is_embedded=entry.is_embedded,
            exported_digest=manifest.digests.get(name, ""),
            is_known_photo=name not in existing_names and not entry.is_embedded,
        )
        for name, entry in sorted(entry_by_photo.items())
    ]
    tasks += [ReadTask(name) for name in photo_names if name not in entry_by_photo]
    entries = list(entry_by_photo.values())
    label_counts = Counter(label for entry in entries for label in entry.labels)
    ignored_names = set(map(normalize_name, manifest.ignored_classes))
    classes = [
        replace(named_class, ignored=normalize_name(named_class.name) in ignored_names)
        for named_class in merge_classes(context.classes, label_counts)
    ]
    survey_id, class_names = uuid.uuid4().hex, [named_class.name for named_class in classes]
    format_counts = Counter(entry.format for entry in entries)
    return Survey(
        format=format_counts.most_common(1)[0][0] if format_counts else None,
        classes=classes,
        skipped=[*auxiliary_log, *context.skip_log],
        annotated_count=len(entries),
        unannotated_count=len(tasks) - len(entries),
        has_splits=bool(split_by_photo),
        background=_infer_background(context, manifest, entries),
        batches=[
            ReadBatch(survey_id, order, class_names, context.shared_data, list(chunk)).to_bytes()
            for chunk in batched(tasks, PHOTOS_PER_BATCH, strict=False)
        ],
        warnings=context.warnings,
        is_own_export=any(basename(name) == MANIFEST_NAME for name in source.names),
    )


def _log_unrecognized_files(context: ScanContext, photo_names: list[str]) -> None:
    """Log the files that are probably annotations but that no format claimed."""
    photo_stems = {get_stem(name) for name in photo_names}
    for file in context.get_unclaimed_files(*unsupported.SUFFIXES):
        if splits.get_list_split(file) or file in context.class_tables:
            continue
        format_name, suffix = None, get_suffix(file)
        with suppress(UserError), context.source.open_file(file) as content:
            format_name = unsupported.identify_format(file, content.read(_SIGNATURE_BYTES))
        if format_name:
            reason = (
                f"{format_name} is not supported. Export the annotations as COCO or CVAT instead."
            )
            context.skip_log.add_entry(file, reason)
            if reason not in context.warnings:
                context.warnings.append(reason)
        elif suffix in (".xml", ".json") or (suffix == ".txt" and get_stem(file) in photo_stems):
            reason = f"The file is in none of the formats {', '.join(FORMATS)}."
            context.skip_log.add_entry(file, reason)


def _format_failure_message(records: list[SkipRecord]) -> str:
    if not records:
        return f"The collection contains no photos ({photo.FORMAT_NAMES}) and no annotations."
    lines = [f"{record.file}: {record.reason}" for record in records[:_MAX_REPORTED_ERRORS]]
    if omitted_count := len(records) - len(lines):
        lines.append(f"and {omitted_count:,} more")
    return "\n  ".join(["No annotated photo could be read.", *lines])


def _merge_manifests(context: ScanContext) -> ExportManifest:
    """Return the union of all export manifests, with paths relative to the collection's root."""
    background = None
    digests: dict[str, str] = {}
    ignored_classes = []
    for file in context.source.names:
        if file.rpartition("/")[2] == MANIFEST_NAME:
            with context.skip_log.catch_errors(file):
                manifest = ExportManifest.from_bytes(context.source.read_file(file))
                for name, digest in manifest.digests.items():
                    digests[join(dirname(file), name)] = digest
                background = background or manifest.background
                ignored_classes += manifest.ignored_classes
    return ExportManifest(background, digests, ignored_classes)


def _infer_background(
    context: ScanContext, manifest: ExportManifest, entries: list[AnnotationEntry]
) -> bool | None:
    if manifest.background is not None:
        return manifest.background
    usage_count = sum(BACKGROUND in map(normalize_name, entry.labels) for entry in entries)
    return True if usage_count > BACKGROUND_USAGE_THRESHOLD * len(entries) else context.background
