"""Reading a collection: call `survey` once, then `read_batch` for each batch, in any process."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby, pairwise
from pathlib import Path

from datasets import photo
from datasets.formats.class_names import IGNORE, NamedClass, normalize_name, sanitize_text
from datasets.formats.file_source import FileSource, open_source
from datasets.formats.inbound.batch import ReadBatch, ReadTask
from datasets.formats.inbound.extents import compute_extents
from datasets.formats.inbound.order import Order, OrderInference, sort_topologically
from datasets.formats.inbound.raw_annotations import OrderSemantics, RawAnnotation, RawObject
from datasets.formats.inbound.surveying import Survey, survey
from datasets.formats.inbound.transforms import infer_transform
from datasets.formats.prediction_digest import compute_scene_digest
from datasets.formats.registry import FORMATS
from datasets.formats.report import SkipLog
from datasets.masks import rle
from datasets.masks.mask import Box, Mask, Shape
from datasets.scene import BACKGROUND, Scene, SceneObject

__all__ = ["ImportItem", "NamedClass", "Order", "Survey", "read_batch", "survey"]


@dataclass
class ImportItem:
    """One photo: its file's `data` (None if unreadable) and its upright `shape`.

    `scene` is None if the photo is unannotated. `areas` (in pixels) and `boxes` are parallel to
    `scene.objects`, and `covered_area` is the area of the union of the non-background objects.

    `mark_matches` is whether the scene still has the digest of an exported prediction, or None if
    the files carry no digest. `is_prediction` is true if it has, or if the format says so.
    `is_order_from_file` is false if any part of the order was inferred by this read, and
    `has_stated_layers` is true if the order follows at least two distinct layers of the file.
    See `RawAnnotation` for `is_reviewed` and `warnings`, and `ReadTask` for `is_known_photo`.
    """

    name: str
    data: bytes | None = None
    shape: Shape = (0, 0)
    scene: Scene | None = None
    split: str | None = None
    is_prediction: bool = False
    mark_matches: bool | None = None
    is_reviewed: bool = True
    is_label_map: bool = False
    is_order_from_file: bool = True
    has_stated_layers: bool = False
    is_known_photo: bool = False
    warnings: list[str] = field(default_factory=list)
    areas: list[int] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    covered_area: int = 0
    skip_log: SkipLog = field(default_factory=SkipLog)


@dataclass(frozen=True)
class _ConvertedObject:
    raw_object: RawObject
    scene_object: SceneObject
    area: int
    box: Box


def read_batch(
    path: Path, serialized_batch: bytes, read_known_photo: Callable[[str], bytes] | None = None
) -> Iterator[ImportItem]:
    """Yield the photos of `serialized_batch`, an element of `survey(path).batches`.

    `read_known_photo` returns the file for one of the `known_photo_names` passed to `survey`.
    """
    batch = ReadBatch.from_bytes(serialized_batch)
    source = _open_cached_source(path, batch.survey_id, os.getpid())
    spellings = {normalize_name(name): name for name in (*batch.class_names, BACKGROUND, IGNORE)}
    for task in batch.tasks:
        read_photo = read_known_photo if task.is_known_photo else None
        yield _read_item(task, batch, source, read_photo or source.read_photo, spellings)


@lru_cache(maxsize=1)
def _open_cached_source(path: Path, survey_id: str, process_id: int) -> FileSource:
    """Open `path` once per survey and process: indexing it per batch would take quadratic time."""
    return open_source(path)


def _read_item(
    task: ReadTask,
    batch: ReadBatch,
    source: FileSource,
    read_photo: Callable[[str], bytes],
    spellings: dict[str, str],
) -> ImportItem:
    item = ImportItem(
        task.photo_name,
        is_known_photo=task.is_known_photo,
        is_label_map=task.format == "label-maps",
    )
    annotation = header = None
    if task.format:
        with item.skip_log.catch_errors(task.file):
            annotation = FORMATS[task.format].read(task, source, batch.shared_data)
    if task.is_embedded and annotation is None:
        return item
    with item.skip_log.catch_errors(task.file if task.is_embedded else task.photo_name):
        if annotation and task.is_embedded:
            data = annotation.embedded_image or b""
        else:
            data = read_photo(task.photo_name)
        header = photo.verify_image(data)
        item.data, item.shape = data, header.shape
        if header.missing_row_count:
            reason = f"The file is truncated; its last {header.missing_row_count} rows are grey."
            item.skip_log.add_entry(task.photo_name, reason)
    if annotation is None or header is None:
        return item
    if task.exported_digest:
        annotation.exported_digests.add(task.exported_digest)
    object_name = "" if task.payload is None else task.photo_name
    with annotation.skip_log.catch_errors(task.file, object_name):
        objects = _convert_objects(item, annotation, header, spellings)
        _assemble_scene(item, annotation, objects, Order(batch.order))
        item.split, item.is_reviewed = task.split, annotation.is_reviewed
    item.warnings += annotation.warnings
    item.skip_log += annotation.skip_log
    return item


def _convert_objects(
    item: ImportItem,
    annotation: RawAnnotation,
    header: photo.ImageHeader,
    spellings: dict[str, str],
) -> list[_ConvertedObject]:
    """Return the non-empty objects in upright pixel coordinates and set `item.covered_area`.

    The objects are in file order. `spellings` maps normalised class names to canonical ones.
    """
    annotation.check_readable()
    transform = infer_transform(annotation, header)
    raw_objects = annotation.merge_groups()
    polygons = list(map(transform.transform_polygons, raw_objects))
    counts: list[str] = []

    def iterate_masks() -> Iterator[Mask | None]:
        for mask in map(transform.transform_mask, raw_objects):
            counts.append(rle.encode(mask, header.shape) if mask else "")
            yield mask

    labels = [
        spellings.get(normalize_name(raw_object.label) or IGNORE) or sanitize_text(raw_object.label)
        for raw_object in raw_objects
    ]
    is_foreground = [label != BACKGROUND for label in labels]
    extents = compute_extents(polygons, iterate_masks(), is_foreground, header.shape)
    objects = []
    for index, (raw_object, label) in enumerate(zip(raw_objects, labels, strict=True)):
        area, box = extents.areas[index], extents.boxes[index]
        if not area:
            annotation.log_issue("The shape has no area in the image.", raw_object)
            continue
        if not normalize_name(raw_object.label):
            annotation.log_issue("The shape has no class, so its region is ignored.", raw_object)
        scene_object = SceneObject(
            label,
            polygons[index],
            counts[index],
            ignore=raw_object.ignore or label == IGNORE,
            score=raw_object.score,
            attributes=raw_object.attributes,
            is_box=raw_object.is_box,
        )
        objects.append(_ConvertedObject(raw_object, scene_object, area, box))
    item.covered_area = extents.covered_area
    return objects


def _assemble_scene(
    item: ImportItem, annotation: RawAnnotation, objects: list[_ConvertedObject], order: Order
) -> None:
    """Sort `objects` back to front and set `scene` and the fields that describe it."""

    def build_scene(indices: list[int], ordered: bool = True) -> Scene:
        scene_objects = [objects[index].scene_object for index in indices]
        return Scene(item.shape[1], item.shape[0], scene_objects, ordered)

    raw_objects = [converted.raw_object for converted in objects]
    file_order = list(range(len(objects)))
    layered = [index for index in file_order if raw_objects[index].layer is not None]
    layered.sort(key=lambda index: raw_objects[index].layer or 0)
    has_all_layers = len(layered) == len(objects)
    index_by_id = {raw.id: index for index, raw in enumerate(raw_objects) if raw.id is not None}
    part_pairs = [
        (index_by_id[raw.parent_id], index)
        for index, raw in enumerate(raw_objects)
        if raw.parent_id in index_by_id
    ]

    inference = OrderInference(
        build_scene(file_order),
        [converted.area for converted in objects],
        [converted.box for converted in objects],
        item.data or b"",
    )
    inferred_orders = []
    semantics = annotation.order_semantics
    if semantics is OrderSemantics.VISIBLE_ONLY:
        indices = file_order
    elif order is Order.FILE or (order is Order.AUTO and semantics is OrderSemantics.BACK_TO_FRONT):
        indices = sort_topologically(file_order, part_pairs)
    else:
        layer_order = []
        stated = layered if order is Order.AUTO else []
        item.has_stated_layers = len({raw_objects[index].layer for index in stated}) > 1
        for _, group in groupby(stated, key=lambda index: raw_objects[index].layer):
            ties = list(group)
            if len(ties) > 1 and (inferred := inference.infer_order(ties)).has_overlaps:
                inferred_orders.append(inferred)
                ties = inferred.indices
            layer_order += ties
        if layer_order and has_all_layers:
            indices = sort_topologically(layer_order, part_pairs)
        else:
            inferred = inference.infer_order(file_order, [*part_pairs, *pairwise(layer_order)])
            inferred_orders.append(inferred)
            indices = inferred.indices
    if any(inferred.is_approximate for inferred in inferred_orders):
        annotation.log_issue("Too many objects overlap, so most were ordered by area alone.")
    item.is_order_from_file = not inferred_orders
    is_stated = semantics is not OrderSemantics.VISIBLE_ONLY and not annotation.is_order_inferred
    ordered = is_stated and item.is_order_from_file

    if annotation.exported_digests:
        exported_order = layered if has_all_layers else file_order
        digest = annotation.digest or compute_scene_digest(build_scene(exported_order))
        item.mark_matches = digest in annotation.exported_digests
    item.is_prediction = annotation.is_prediction or bool(item.mark_matches)
    item.areas = [objects[index].area for index in indices]
    item.boxes = [objects[index].box for index in indices]
    item.scene = build_scene(indices, ordered)
