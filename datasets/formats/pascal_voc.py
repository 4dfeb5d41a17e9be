"""Pascal VOC: an XML file of boxes or polygons per image, with optional class and object masks."""

import re
from collections.abc import Iterator
from contextlib import suppress
from posixpath import splitext
from typing import Any
from xml.etree.ElementTree import Element

from datasets.formats import metadata, pascal_voc_masks, syntax
from datasets.formats.class_names import NamedClass
from datasets.formats.file_source import FileSource, get_suffix
from datasets.formats.inbound import geometry
from datasets.formats.inbound.batch import ReadTask
from datasets.formats.inbound.raw_annotations import (
    AnnotationEntry,
    OrderSemantics,
    RawAnnotation,
    RawObject,
    ScanContext,
    parse_image_shape,
)
from datasets.formats.report import MALFORMED_VALUE_ERRORS
from datasets.formats.rotation import rotate_polygon
from datasets.formats.syntax import get_child_text
from ftsite.errors import UserError

_SIGNATURE = re.compile(rb"<annotation[\s/>]")
_CLASS_MASK_PATTERN = re.compile(r"(.*/)?SegmentationClass/(.+)\.png", re.IGNORECASE)
_FLAG_TAGS = ("truncated", "difficult", "occluded")


def scan(context: ScanContext) -> Iterator[AnnotationEntry]:
    def scan_file(file: str, data: bytes) -> Iterator[AnnotationEntry]:
        root = syntax.parse_xml(data)
        labels = [get_child_text(element, "name") for element in root.iterfind("object")]
        yield AnnotationEntry(file, get_child_text(root, "filename"), labels)

    entry_by_key = {
        splitext(entry.file)[0].casefold(): entry
        for entry in context.scan_files(".xml", _SIGNATURE, scan_file)
    }
    png_files = {name.casefold(): name for name in context.get_unclaimed_files(".png")}
    for class_file in png_files.values():
        if not (match := _CLASS_MASK_PATTERN.fullmatch(class_file)):
            continue
        root_directory, name = match.groups("")
        key = f"{root_directory}Annotations/{name}".casefold()
        object_file = png_files.get(f"{root_directory}SegmentationObject/{name}.png".casefold())
        if not (object_file or key in entry_by_key):
            continue  # A class mask alone is an ordinary label map.
        context.claimed_files.update(filter(None, [class_file, object_file]))
        table_key = f"VOC classes of {root_directory}"
        if table_key not in context.shared_data:
            rows = pascal_voc_masks.find_class_table(context, root_directory)
            context.shared_data[table_key] = rows
            context.classes += [NamedClass(class_name) for class_name, *_ in rows]
        entry = entry_by_key.setdefault(key, AnnotationEntry(class_file, f"{name}.jpg"))
        entry.payload, context.background = [class_file, object_file, table_key], True
        if entry.file == class_file:
            with suppress(UserError, *MALFORMED_VALUE_ERRORS):  # `read` reports these.
                rows = context.shared_data[table_key]
                entry.labels = pascal_voc_masks.list_class_names(context.source, class_file, rows)
    return iter(entry_by_key.values())


def read(task: ReadTask, source: FileSource, shared_data: dict[str, Any]) -> RawAnnotation:
    annotation = RawAnnotation(task.file, OrderSemantics.UNKNOWN)
    has_xml = get_suffix(task.file) == ".xml"
    if has_xml:
        _add_xml_objects(annotation, syntax.parse_xml(source.read_file(task.file)))
    if task.payload:
        class_file, object_file, table_key = task.payload
        rows = shared_data[table_key]
        pascal_voc_masks.replace_with_masks(annotation, source, class_file, object_file, rows)
        # CVAT, whose table has colours, writes masks for every frame.
        is_cvat = any(colour is not None for *_, colour in rows)
        annotation.is_reviewed = bool(annotation.objects) or not is_cvat
    return annotation


def _add_xml_objects(annotation: RawAnnotation, root: Element) -> None:
    size = root.findtext("size/height"), root.findtext("size/width")
    annotation.declared_shape = parse_image_shape(*size)
    # The VOC datasets give 1-based, inclusive pixel indices. Annotation tools give box corners.
    is_one_based = "VOC" in get_child_text(root, "source/database")
    for number, element in enumerate(root.iterfind("object"), 1):
        raw_object = RawObject.from_label("object", number, element.findtext("name"))
        with annotation.catch_errors(raw_object):
            fields = _parse_attributes(element)
            _read_geometry(
                raw_object, element, is_one_based, metadata.pop_number(fields, "rotation")
            )
            metadata.add_object(annotation, raw_object, fields)
    # CVAT, which writes this placeholder, has a file for every frame.
    is_cvat = get_child_text(root, "source/annotation") == "Unknown"
    annotation.is_reviewed = bool(annotation.objects) or not is_cvat


def _parse_attributes(element: Element) -> dict[str, Any]:
    """Return the attributes of an <object> that differ from their defaults."""
    fields: dict[str, Any] = {
        tag: True for tag in _FLAG_TAGS if metadata.parse_flag(get_child_text(element, tag))
    }
    if (pose := get_child_text(element, "pose")) != "Unspecified":
        fields["pose"] = pose
    for attribute in element.iterfind("attributes/attribute"):
        value = metadata.parse_text_value(get_child_text(attribute, "value"))
        fields[get_child_text(attribute, "name")] = value
    return fields


def _read_geometry(
    raw_object: RawObject, element: Element, is_one_based: bool, degrees: float | None
) -> None:
    def parse_floats(parent: Element, *tags: str) -> list[float]:
        texts = {child.tag: child.text or "" for child in parent}
        return [float(texts[tag]) for tag in tags]

    for polygon in element.iterfind("polygon"):
        numbers = [child.tag[1:] for child in polygon if re.fullmatch(r"x\d+", child.tag)]
        coordinates = parse_floats(polygon, *(f"{axis}{n}" for n in numbers for axis in "xy"))
        raw_object.polygons += [geometry.parse_polygon(coordinates)] if coordinates else []
    if raw_object.polygons:
        return
    if (box := element.find("bndbox")) is None:
        raise UserError("The object has neither <polygon> nor <bndbox>.")
    left, top, right, bottom = parse_floats(box, "xmin", "ymin", "xmax", "ymax")
    rectangle = geometry.create_rectangle(left - is_one_based, top - is_one_based, right, bottom)
    raw_object.polygons, raw_object.is_box = [rotate_polygon(rectangle, degrees)], True
