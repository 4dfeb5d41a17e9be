"""Pascal VOC's per-pixel masks: `SegmentationClass` and `SegmentationObject`."""

import re
from collections.abc import Iterator, Sequence
from posixpath import dirname

import numpy as np

from datasets.formats.class_names import IGNORE, normalize_name
from datasets.formats.class_tables import TEXT_PATH_PATTERN, read_tables
from datasets.formats.file_source import FileSource
from datasets.formats.inbound import pixel_maps
from datasets.formats.inbound.pixel_maps import PixelMap
from datasets.formats.inbound.raw_annotations import (
    OrderSemantics,
    RawAnnotation,
    RawObject,
    ScanContext,
    defer_mask,
)
from datasets.masks.mask import Box, Mask
from datasets.scene import BACKGROUND
from ftsite.errors import UserError

type ClassRow = tuple[str, int, int | None]
"""A class's name, palette index and colour (0xRRGGBB)."""

# The boxes of a mask and of an XML object must have this IoU to be the same object.
MIN_BOX_IOU = 0.3

_VOID_INDEX, _VOID_COLOUR = 255, 0xE0E0C0
_STANDARD_DIRECTORY_PATTERN = re.compile(r"VOC20\d\d")
_STANDARD_NAMES = (
    *(BACKGROUND, "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair"),
    *("cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
)


def find_class_table(context: ScanContext, root_directory: str) -> list[ClassRow]:
    """Return the rows of the nearest class table at or above `root_directory`, if any."""
    tables = context.class_tables | read_tables(context.source, TEXT_PATH_PATTERN, context.skip_log)
    files = [file for file in tables if tables[file] and root_directory.startswith(dirname(file))]
    if not files:
        return []
    context.claimed_files.add(file := max(files, key=lambda name: name.count("/")))
    rows = [row for row in tables[file] if normalize_name(row.name) != IGNORE]
    first_index = int(all(normalize_name(row.name) != BACKGROUND for row in rows))
    return [
        (row.name, index if row.id is None else row.id, row.colour)
        for index, row in enumerate(rows, first_index)
    ]


def list_class_names(source: FileSource, class_file: str, rows: Sequence[ClassRow]) -> list[str]:
    """Return the names of the classes in a mask that has no XML file."""
    class_map = pixel_maps.read_image(source.read_file(class_file))
    name_by_value = _index_rows(rows, class_map)
    values = set(pixel_maps.find_unique_values(class_map.values)) - {0, _get_void_value(class_map)}
    return [
        name_by_value.get(value, "") if rows else _get_default_name(value, class_map, class_file)
        for value in sorted(values)
    ]


def replace_with_masks(
    annotation: RawAnnotation,
    source: FileSource,
    class_file: str,
    object_file: str | None,
    rows: Sequence[ClassRow],
) -> None:
    """Replace the XML objects in `annotation` with the masks' objects.

    A mask takes the attributes of the XML object with the most similar box. Its class comes from
    `rows`, else from the XML object that best matches any mask with the same class value.
    """
    class_map = pixel_maps.read_image(source.read_file(class_file))
    object_map = pixel_maps.read_image(source.read_file(object_file)) if object_file else None
    if object_map and object_map.shape != class_map.shape:
        raise UserError(f"{object_file} and {class_file} differ in size.")
    name_by_value = _index_rows(rows, class_map)
    skipped_values: set[int | None] = {0, _get_void_value(class_map)}
    skipped_values -= name_by_value.keys()
    skipped_values |= {
        key for key, name in name_by_value.items() if normalize_name(name) == BACKGROUND
    }
    xml_objects, matches = annotation.objects, []
    xml_boxes = [_compute_box(xml_object) for xml_object in xml_objects]
    for value, mask in _iterate_instances(class_map, object_map, skipped_values):
        ious = [_compute_box_iou(mask.box, box) for box in xml_boxes]
        best_iou = max(ious, default=0)
        xml_object = xml_objects[ious.index(best_iou)] if best_iou >= MIN_BOX_IOU else None
        matches.append((value, defer_mask(mask), best_iou, xml_object))
    for value, _, _, xml_object in sorted(matches, key=lambda match: -match[2]):
        if xml_object:
            name_by_value.setdefault(value, xml_object.label)
        elif not (xml_objects or rows):
            name_by_value[value] = _get_default_name(value, class_map, class_file)
    annotation.order_semantics = OrderSemantics.VISIBLE_ONLY
    annotation.declared_shape, annotation.objects = class_map.shape, []
    for number, (value, lazy_mask, _, xml_object) in enumerate(matches, 1):
        raw_object = RawObject.from_label("mask", number, name_by_value.get(value))
        raw_object.masks = [lazy_mask]
        raw_object.attributes = xml_object.attributes if xml_object else {}
        annotation.objects.append(raw_object)
    void_mask = Mask.from_array(class_map.values == _get_void_value(class_map))
    if void_mask.area and _get_void_value(class_map) not in name_by_value:
        annotation.objects.append(RawObject(IGNORE, IGNORE, masks=[void_mask]))


def _iterate_instances(
    class_map: PixelMap, object_map: PixelMap | None, skipped_values: set[int | None]
) -> Iterator[tuple[int, Mask]]:
    """Yield each object's class value and mask. Pixels of no object form connected components."""
    class_values = set(pixel_maps.find_unique_values(class_map.values)) - skipped_values
    for value, region in pixel_maps.extract_regions(class_map.values, class_values).items():
        object_ids = np.zeros(region.pixels.shape, np.int32)
        if object_map:
            object_ids[:] = object_map.values[region.box.slices]
            object_ids[object_ids == _get_void_value(object_map)] = 0
        for object_id in pixel_maps.find_unique_values(object_ids[region.pixels]):
            pixels = region.pixels & (object_ids == object_id)
            mask = Mask.from_array(pixels, region.top, region.left)
            for instance in [mask] if object_id else pixel_maps.find_connected_components(mask):
                yield value, instance


def _index_rows(rows: Sequence[ClassRow], class_map: PixelMap) -> dict[int | None, str]:
    return {colour if class_map.is_colour else index: name for name, index, colour in rows}


def _get_void_value(pixel_map: PixelMap) -> int:
    return _VOID_COLOUR if pixel_map.is_colour else _VOID_INDEX


def _get_default_name(value: int, class_map: PixelMap, class_file: str) -> str:
    if class_map.is_colour:
        return f"#{value:06x}"
    if _STANDARD_DIRECTORY_PATTERN.search(class_file) and value < len(_STANDARD_NAMES):
        return _STANDARD_NAMES[value]
    return f"class {value}"


def _compute_box(raw_object: RawObject) -> Box:
    points = np.concatenate(raw_object.polygons)[:, ::-1].round().astype(int)
    return Box(*points.min(axis=0).tolist(), *points.max(axis=0).tolist())


def _compute_box_iou(first: Box, second: Box) -> float:
    if (intersection := first.intersect(second)) is None:
        return 0.0
    shared_area, *areas = (box.shape[0] * box.shape[1] for box in (intersection, first, second))
    return shared_area / (sum(areas) - shared_area)
