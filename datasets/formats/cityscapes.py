"""Cityscapes: a `_polygons.json` file per image, with its objects from back to front."""

import re
from collections.abc import Iterator
from posixpath import basename
from typing import Any

from datasets.formats import syntax
from datasets.formats.class_names import IGNORE, NamedClass
from datasets.formats.file_source import FileSource
from datasets.formats.inbound import geometry
from datasets.formats.inbound.batch import ReadTask
from datasets.formats.inbound.raw_annotations import (
    AnnotationEntry,
    OrderSemantics,
    RawAnnotation,
    RawObject,
    ScanContext,
    parse_image_shape,
    parse_label,
)
from datasets.formats.metadata import parse_flag
from datasets.scene import Kind

# A coordinate is a pixel's index, whose centre is 0.5 further in a `Scene`.
COORDINATE_OFFSET = 0.5

_SIGNATURE = re.compile(rb'"imgHeight"\s*:')
_SUFFIX_PATTERN = re.compile(r"_gt(Fine|Coarse)_[A-Za-z]+\.(json|png)$")
_VOID_LABELS = {
    *("unlabeled", "ego vehicle", "rectification border", "out of roi"),
    *("static", "dynamic", "ground"),
}
_THING_LABELS = {
    *("person", "rider", "car", "truck", "bus"),
    *("caravan", "trailer", "train", "motorcycle", "bicycle"),
}
# Cityscapes' own label maps omit this label, so that a plate's pixels belong to its vehicle.
_UNDRAWN_LABEL = "license plate"


def scan(context: ScanContext) -> Iterator[AnnotationEntry]:
    annotated_prefixes, files_with_plates = set(), []

    def scan_file(file: str, data: bytes) -> Iterator[AnnotationEntry]:
        annotated_prefixes.add(_SUFFIX_PATTERN.sub("", file))
        labels = [label for _, label, _ in _iterate_objects(syntax.parse_json(data))]
        if _UNDRAWN_LABEL in labels:
            files_with_plates.append(file)
        if labels and _VOID_LABELS.issuperset(labels):
            return  # The test set's files hold only the void regions.
        labels = [_parse_label(label)[0] for label in labels if label != _UNDRAWN_LABEL]
        photo_path = _SUFFIX_PATTERN.sub("_leftImg8bit.png", basename(file))
        yield AnnotationEntry(file, photo_path, labels, rank=int("_gtCoarse_" in file))

    entries = list(context.scan_files(".json", _SIGNATURE, scan_file))
    if annotated_prefixes:  # The maps beside a file are rendered from its polygons.
        context.claimed_files.update(
            name
            for name in context.source.image_names
            if _SUFFIX_PATTERN.sub("", name) in annotated_prefixes
        )
    used_labels = {label for entry in entries for label in entry.labels}
    context.classes += [
        NamedClass(label, kind=Kind.THING) for label in sorted(used_labels & _THING_LABELS)
    ]
    if files_with_plates:
        reason = f"`{_UNDRAWN_LABEL}` polygons are omitted, as in Cityscapes' own label maps."
        context.skip_log.add_entry(files_with_plates[0], reason)
    return iter(entries)


def read(task: ReadTask, source: FileSource, shared_data: dict[str, Any]) -> RawAnnotation:
    document = syntax.parse_json(source.read_file(task.file))
    shape = parse_image_shape(document.get("imgHeight"), document.get("imgWidth"))
    annotation = RawAnnotation(task.file, OrderSemantics.BACK_TO_FRONT, shape)
    for number, label, record in _iterate_objects(document):
        if label == _UNDRAWN_LABEL:
            continue
        class_name, is_ignored = _parse_label(label)
        raw_object = RawObject.from_label("object", number, class_name)
        with annotation.catch_errors(raw_object):
            raw_object.polygons = [geometry.parse_polygon(record["polygon"]) + COORDINATE_OFFSET]
            raw_object.ignore = is_ignored
            annotation.objects.append(raw_object)
    return annotation


def _iterate_objects(document: Any) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """Yield the 1-based number, the label and the record of each object that is not deleted."""
    for number, record in enumerate(document["objects"], 1):
        if not parse_flag(record.get("deleted")):
            yield number, parse_label(record.get("label")), record


def _parse_label(label: str) -> tuple[str, bool]:
    """Return the class name, and whether the region is void or a crowd such as `cargroup`."""
    if label in _VOID_LABELS:
        return IGNORE, True
    class_name = label.removesuffix("group").strip() or label
    return class_name, class_name != label
