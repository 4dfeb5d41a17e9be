"""CVAT for images 1.1: one XML file for all images."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import batched
from posixpath import join
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from datasets.formats import syntax
from datasets.formats.class_names import NamedClass
from datasets.formats.file_source import FileSource, get_stem
from datasets.formats.inbound import splits
from datasets.formats.inbound.batch import ReadTask
from datasets.formats.inbound.raw_annotations import (
    AnnotationEntry,
    OrderSemantics,
    RawAnnotation,
    ScanContext,
    parse_image_shape,
)
from datasets.formats.outbound.export_item import ClassCatalog, ExportItem, Sink
from datasets.formats.prediction_digest import find_export_files
from datasets.formats.syntax import create_element, get_child_text
from datasets.formats.tools import cvat_shapes
from datasets.formats.tools.cvat_shapes import REGION_TYPES, ZERO_AREA_TYPES, CvatShape

PHOTO_PREFIX = "images/"
LABELS_NAME = "labels.json"
# If no frame has an image's name, CVAT uses its id as a frame number. With ids that no task has,
# the upload fails instead of putting the shapes on another photo.
FIRST_IMAGE_ID = 1_000_000_000

_SIGNATURE = re.compile(rb"<annotations[\s/>]")
_BOX_FIELDS = ("xtl", "ytl", "xbr", "ybr")


def scan(context: ScanContext) -> Iterator[AnnotationEntry]:
    def scan_file(file: str, data: bytes) -> Iterator[AnnotationEntry]:
        has_tracks, task_subset = False, ""
        for element in syntax.iterate_xml_elements(data):
            if element.tag == "meta":
                context.classes += [
                    NamedClass(get_child_text(label, "name"))
                    for label in element.iterfind(".//labels/label")
                    if get_child_text(label, "type") not in ZERO_AREA_TYPES
                    and not get_child_text(label, "parent")
                ]
                task_subset = element.findtext("task/subset") or element.findtext("job/subset", "")
            elif element.tag == "image":
                yield _create_entry(file, element, task_subset)
                element.clear()
            elif element.tag == "track":
                has_tracks = True
                element.clear()
        if has_tracks:
            reason = "Video tracks are not supported. Export as CVAT for images 1.1."
            context.skip_log.add_entry(file, reason)

    context.claimed_files.update(find_export_files(context.source, LABELS_NAME))
    return context.scan_files(".xml", _SIGNATURE, scan_file)


def read(task: ReadTask, source: FileSource, shared_data: dict[str, Any]) -> RawAnnotation:
    image, elements = json.loads(task.payload)
    image_shape = parse_image_shape(image.get("height"), image.get("width"))
    annotation = RawAnnotation(task.file, OrderSemantics.UNKNOWN, image_shape, is_exif_applied=True)
    annotation.apply_metadata(image)
    # CVAT lists every frame, annotated or not, and drops the `reviewed` flag of an export.
    annotation.is_reviewed = image.get("reviewed") == "true"
    shapes = [_parse_shape(*element) for element in elements]
    cvat_shapes.add_shapes(annotation, shapes, f"{image.get('name')}: ")
    annotation.is_reviewed |= any(shape["type"] in REGION_TYPES for shape in shapes)
    return annotation


def write(item: ExportItem, catalog: ClassCatalog, sink: Sink) -> dict[str, Any]:
    scene = item.scene
    fields = {"name": item.name, "width": scene.width, "height": scene.height} | item.image_metadata
    if not item.is_prediction:
        fields["reviewed"] = "true"
    image = Element("image", _stringify_values(fields))
    # CVAT's project import reads no <mask> element.
    shapes = cvat_shapes.convert_scene_to_shapes(scene, item.digest, allow_masks=False)
    image.extend(map(_create_shape_element, shapes))
    image.text = "\n"
    return {
        "xml": syntax.serialize_xml(image),
        "labels": sorted({shape["label"] for shape in shapes}),
        "attributes": sorted({name for shape in shapes for name in shape["attributes"]}),
    }


def finish(iterate_results: Callable[[], Iterable[Any]], catalog: ClassCatalog, sink: Sink) -> None:
    labels = cvat_shapes.create_labels(*catalog.collect_names(iterate_results()))
    image_count = sum(1 for _ in iterate_results())
    label_list = create_element("labels", *map(_create_label_element, labels))
    task = create_element("task", label_list, size=image_count, mode="annotation")

    def iterate_chunks() -> Iterator[str]:
        yield '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>\n'
        yield syntax.serialize_xml(create_element("meta", task))
        for image_id, result in enumerate(iterate_results(), FIRST_IMAGE_ID):
            yield result["xml"].replace("<image ", f'<image id="{image_id}" ', 1)
        yield "</annotations>\n"

    sink("annotations.xml", map(str.encode, iterate_chunks()))
    sink(LABELS_NAME, [json.dumps(labels, indent=2, ensure_ascii=False).encode()])


def _create_entry(file: str, image: Element, task_subset: str) -> AnnotationEntry:
    elements = [
        (
            "rectangle" if shape.tag == "box" else shape.tag,
            shape.attrib,
            {attribute.get("name"): attribute.text for attribute in shape.findall("attribute")},
        )
        for shape in image
    ]
    subset = image.get("subset", "")
    return AnnotationEntry(
        file=file,
        photo_path=join(subset, image.get("name", "")),
        labels=[fields.get("label", "") for tag, fields, _ in elements if tag in REGION_TYPES],
        payload=json.dumps([image.attrib, elements]),
        split=splits.parse_split_name(subset or task_subset)
        or splits.parse_split_name(get_stem(file)),
        is_per_image=False,
    )


def _parse_shape(shape_type: str, fields: dict[str, str], attributes: dict[str, str]) -> CvatShape:
    """Return a shape element, given its XML attributes as `fields`, in the layout of the API."""
    shape: CvatShape = {"type": shape_type, "group": fields.get("group_id")}
    shape |= {name: fields.get(name) for name in ("label", "z_order", "rotation", "occluded")}
    # A generator, so that an invalid number is reported for its shape alone.
    return shape | {"attributes": attributes, "points": _iterate_points(shape_type, fields)}


def _iterate_points(shape_type: str, fields: dict[str, str]) -> Iterator[float]:
    def parse_floats(*names: str) -> list[float]:
        return [float(fields[name]) for name in names]

    if shape_type == "rectangle":
        yield from parse_floats(*_BOX_FIELDS)
    elif shape_type == "ellipse":
        x, y, radius_x, radius_y = parse_floats("cx", "cy", "rx", "ry")
        yield from (x, y, x + radius_x, y - radius_y)
    elif shape_type == "mask":
        left, top, width, height = parse_floats("left", "top", "width", "height")
        yield from map(float, fields["rle"].replace(",", " ").split())
        yield from (left, top, left + width - 1, top + height - 1)
    else:
        yield from map(float, re.findall(r"[^,;\s]+", fields["points"]))


def _create_shape_element(shape: CvatShape) -> Element:
    fields = {name: shape[name] for name in ("label", "source", "z_order")}
    fields["occluded"] = int(shape["occluded"])
    if shape["group"]:
        fields["group_id"] = shape["group"]
    if is_box := shape["type"] == "rectangle":
        fields |= zip(_BOX_FIELDS, shape["points"], strict=True)
    else:
        fields["points"] = ";".join(f"{x},{y}" for x, y in batched(shape["points"], 2, strict=True))
    element = Element("box" if is_box else "polygon", _stringify_values(fields))
    for name, text in shape["attributes"].items():
        SubElement(element, "attribute", name=name).text = text
    return element


def _create_label_element(label: dict[str, Any]) -> Element:
    attributes = (
        create_element("attribute", **attribute | {"values": ""})
        for attribute in label["attributes"]
    )
    attribute_list = create_element("attributes", *attributes)
    return create_element("label", attribute_list, name=label["name"], type=label["type"])


def _stringify_values(fields: dict[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in fields.items()}
