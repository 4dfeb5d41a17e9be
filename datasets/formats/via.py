"""VGG Image Annotator (VIA) 1 and 2: a JSON export or a saved project, for all images."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from datasets.formats import metadata, syntax
from datasets.formats.class_names import normalize_name
from datasets.formats.file_source import FileSource, get_stem
from datasets.formats.inbound import geometry, splits
from datasets.formats.inbound.batch import ReadTask
from datasets.formats.inbound.raw_annotations import (
    AnnotationEntry,
    OrderSemantics,
    RawAnnotation,
    RawObject,
    ScanContext,
    parse_label,
)
from datasets.formats.rotation import rotate_polygon
from ftsite.errors import UserError

DEFAULT_LABEL = "object"

_SIGNATURE = re.compile(rb'"(shape_attributes|file_attributes|_via_img_metadata)"\s*:')
# VIA has no class field. In order of preference, the attributes that users define as one:
_CLASS_ATTRIBUTES = ("class", "label", "category", "type", "name", "names", "object")


def scan(context: ScanContext) -> Iterator[AnnotationEntry]:
    def scan_file(file: str, data: bytes) -> Iterator[AnnotationEntry]:
        document = syntax.parse_json(data)
        if isinstance(document, dict):
            document = document.get("_via_img_metadata", document)
        images = [(image, _list_values(image["regions"])) for image in _list_values(document)]
        name_counts = Counter(
            name for _, regions in images for region in regions for name in _get_attributes(region)
        )
        class_attribute = min(
            name_counts, key=lambda name: _rank_attribute(name, name_counts[name]), default=None
        )
        if class_attribute is None and any(regions for _, regions in images):
            reason = f"The regions have no attributes, so their class is `{DEFAULT_LABEL}`."
            context.skip_log.add_entry(file, reason)
        elif len(name_counts) > 1:
            reason = f"The class was taken from the region attribute `{class_attribute}`."
            context.skip_log.add_entry(file, reason)
        split = splits.parse_split_name(get_stem(file))
        for image, regions in images:
            rows = []
            for region in regions:
                attributes = _get_attributes(region)
                label = attributes.pop(class_attribute, "") if class_attribute else DEFAULT_LABEL
                rows.append((parse_label(label), region.get("shape_attributes"), attributes))
            labels, path = [label for label, *_ in rows], str(image["filename"])
            yield AnnotationEntry(file, path, labels, json.dumps(rows), split, is_per_image=False)

    return context.scan_files(".json", _SIGNATURE, scan_file)


def read(task: ReadTask, source: FileSource, shared_data: dict[str, Any]) -> RawAnnotation:
    rows = json.loads(task.payload)
    # VIA lists every image of the project, annotated or not.
    annotation = RawAnnotation(task.file, OrderSemantics.UNKNOWN, is_reviewed=bool(rows))
    for number, (label, shape, attributes) in enumerate(rows, 1):
        raw_object = RawObject.from_label(f"{task.photo_name}: region", number, label)
        with annotation.catch_errors(raw_object):
            _read_geometry(raw_object, shape or {})
            metadata.add_object(annotation, raw_object, attributes)
    return annotation


def _list_values(collection: Any) -> list[Any]:
    """Return the non-null elements of a JSON array or object, which VIA's versions interchange."""
    return list(filter(None, collection.values() if isinstance(collection, dict) else collection))


def _get_attributes(region: dict[str, Any]) -> dict[str, Any]:
    """Return the non-empty attributes. A checkbox's value becomes its ticked options."""
    attributes = {}
    for name, value in (region.get("region_attributes") or {}).items():
        if isinstance(value, dict):
            value = ", ".join(option for option, is_ticked in value.items() if is_ticked)
        if value not in ("", None):
            attributes[name] = value
    return attributes


def _rank_attribute(name: str, usage_count: int) -> tuple[int, int]:
    preferences = [*_CLASS_ATTRIBUTES, normalize_name(name)]
    return preferences.index(normalize_name(name)), -usage_count


def _read_geometry(raw_object: RawObject, shape: dict[str, Any]) -> None:
    def parse_floats(*names: str) -> list[float]:
        return [float(shape[name]) for name in names]

    shape_type = shape["name"]
    if shape_type == "polygon":
        if len(shape["all_points_x"]) != len(shape["all_points_y"]):
            raise UserError("'all_points_x' and 'all_points_y' differ in length.")
        points = list(zip(shape["all_points_x"], shape["all_points_y"], strict=True))
        raw_object.polygons = [geometry.parse_polygon(points)]
    elif shape_type == "rect":
        x, y, width, height = parse_floats("x", "y", "width", "height")
        raw_object.polygons = [geometry.create_rectangle(x, y, x + width, y + height)]
        raw_object.is_box = True
    elif shape_type == "circle":
        raw_object.polygons = [geometry.create_ellipse(*parse_floats("cx", "cy", "r", "r"))]
    elif shape_type == "ellipse":
        ellipse = geometry.create_ellipse(*parse_floats("cx", "cy", "rx", "ry"))
        raw_object.polygons = [rotate_polygon(ellipse, math.degrees(float(shape.get("theta", 0))))]
    elif shape_type not in ("point", "polyline"):
        raise UserError(f"Shapes of type `{shape_type}` are not supported.")
