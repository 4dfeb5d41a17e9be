"""COCO: instances with polygons, RLE or boxes, and panoptic JSON with its segment-id PNGs."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from posixpath import join
from typing import Any

import numpy as np

from datasets.formats import metadata, syntax
from datasets.formats.class_names import IGNORE, NamedClass
from datasets.formats.file_source import FileSource, get_stem
from datasets.formats.inbound import geometry, pixel_maps, splits
from datasets.formats.inbound.batch import ReadTask
from datasets.formats.inbound.path_resolver import PathResolver
from datasets.formats.inbound.raw_annotations import (
    AnnotationEntry,
    LazyMask,
    OrderSemantics,
    RawAnnotation,
    RawObject,
    ScanContext,
    parse_image_shape,
    parse_label,
)
from datasets.formats.inbound.transforms import has_same_aspect_ratio
from datasets.formats.metadata import parse_flag
from datasets.formats.outbound.export_item import ClassCatalog, ExportItem, Sink
from datasets.formats.prediction_digest import SOFTWARE_NAME
from datasets.formats.rotation import rotate_polygon
from datasets.masks import rle
from datasets.scene import BACKGROUND, Kind
from ftsite.errors import UserError

PHOTO_PREFIX = "images/"

_SIGNATURE = re.compile(rb'"(images|annotations)"\s*:\s*\[')
_CVAT_DEFAULT_LICENSES = [{"name": "", "id": 0, "url": ""}]
# If several files annotate one image, the one with the most complete segmentation is read.
_PANOPTIC_RANK, _INSTANCES_RANK, _KEYPOINTS_RANK = range(3)


@dataclass(frozen=True, slots=True)
class _PackedAnnotation:
    """An annotation kept as JSON text, which needs far less memory than its parsed lists."""

    image_id: str
    category_ids: list[str]
    rank: int
    png_name: str
    has_geometry: bool
    crowd_count: int
    is_rle: bool
    json_text: str


def scan(context: ScanContext) -> Iterator[AnnotationEntry]:
    png_resolver, skip_log = PathResolver(context.get_unclaimed_files(".png")), context.skip_log

    def scan_file(file: str, data: bytes) -> Iterator[AnnotationEntry]:
        document = syntax.parse_json(data, _pack_annotation)
        if not isinstance(document, dict):
            context.claimed_files.remove(file)
            return
        records = document.get("annotations") or []
        packed = [record for record in records if isinstance(record, _PackedAnnotation)]
        if packed and not any(annotation.has_geometry for annotation in packed):
            raise UserError("The file has captions or tags, but no segmentations or boxes.")
        if not (document["categories"] or records):
            return
        category_names = {
            _normalize_id(category["id"]): parse_label(category["name"])
            for category in document["categories"]
        }
        context.classes += map(_parse_category, _list_classes(document["categories"], packed))
        annotations_by_image = defaultdict(list)
        for number, annotation in enumerate(records, 1):
            if isinstance(annotation, _PackedAnnotation):
                annotations_by_image[annotation.image_id].append(annotation)
            else:
                skip_log.add_entry(file, "The field 'image_id' is missing.", f"annotation {number}")
        if "annotations" not in document:
            return  # The images of a bare list, such as COCO's test set, are not negatives.
        tool = _detect_tool(document)
        rank = min((annotation.rank for annotation in packed), default=_INSTANCES_RANK)
        crowd_count = _count_crowds(packed, tool)
        if crowd_count and tool != SOFTWARE_NAME:
            reason = f"Regions ignored as crowds, because they have `iscrowd`: {crowd_count:,}."
            skip_log.add_entry(file, reason)
        # CVAT lists every frame, and a file without annotations is a mere list of images.
        has_negatives = tool == SOFTWARE_NAME or (tool != "cvat" and bool(packed))
        image_ids = set()
        for number, image in enumerate(document["images"], 1):
            with skip_log.catch_errors(file, f"image {number}"):
                if (image_id := _normalize_id(image["id"])) in image_ids:
                    raise UserError(f"An earlier image also has the id {image_id}.")
                image_ids.add(image_id)
                annotations = annotations_by_image.get(image_id, [])
                category_ids = [id for annotation in annotations for id in annotation.category_ids]
                label_by_id = {id: category_names.get(id, "") for id in category_ids}
                payload = {"image": image, "labels": label_by_id, "tool": tool}
                payload["has_crowds"] = crowd_count > 0
                payload["is_reviewed"] = has_negatives or bool(annotations)
                payload["annotations"] = [annotation.json_text for annotation in annotations]
                if annotations and (png_name := annotations[0].png_name):
                    payload["png"] = _resolve_panoptic_png(png_name, file, png_resolver)
                    context.claimed_files.add(payload["png"])
                path = image.get("file_name") or image.get("coco_url") or image["file_name"]
                labels = [label_by_id[id] for id in category_ids]
                split = splits.parse_split_name(get_stem(file))
                yield AnnotationEntry(
                    file, str(path), labels, payload, split, is_per_image=False, rank=rank
                )
        for image_id in sorted(annotations_by_image.keys() - image_ids):
            skip_log.add_entry(
                file, f"Annotations refer to an image {image_id} that is not listed."
            )

    return context.scan_files(".json", _SIGNATURE, scan_file)


def read(task: ReadTask, source: FileSource, shared_data: dict[str, Any]) -> RawAnnotation:
    payload, image = task.payload, task.payload["image"]
    shape = parse_image_shape(image.get("height"), image.get("width"))
    annotation = RawAnnotation(
        task.file, OrderSemantics.UNKNOWN, shape, is_exif_applied=True if payload["tool"] else None
    )
    annotation.apply_metadata(image)
    annotation.is_reviewed = payload["is_reviewed"]
    records = [json.loads(json_text) for json_text in payload["annotations"]]
    segment_masks = None
    # Some tools swap the image's width and height, whereas an RLE's size is always right.
    if shape and any(_get_rle_size(record) == list(shape[::-1]) for record in records):
        annotation.declared_shape = shape[1], shape[0]
    if "png" in payload:
        id_map = pixel_maps.read_image(source.read_file(payload["png"]), channels="BGR")
        annotation.order_semantics = OrderSemantics.VISIBLE_ONLY
        annotation.declared_shape = id_map.shape
        records = records[0]["segments_info"]
        segment_ids = {int(record["id"]) for record in records}
        segment_masks = pixel_maps.extract_regions(id_map.values, segment_ids)
    for number, record in enumerate(records, 1):
        label = payload["labels"][_normalize_id(record.get("category_id"))]
        prefix = f"{image.get('file_name')}: annotation"
        raw_object = RawObject.from_label(prefix, record.get("id", number), label)
        with annotation.catch_errors(raw_object):
            attributes = record.get("attributes")
            fields = dict(attributes) if isinstance(attributes, dict) else {}
            degrees = metadata.pop_number(fields, "rotation")
            if segment_masks is None:
                _read_geometry(raw_object, record, annotation, degrees)
            elif (mask := segment_masks.get(int(record["id"]))) is not None:
                raw_object.masks = [mask]
            is_cvat_mask = payload["tool"] == "cvat" and _get_rle_size(record) is not None
            is_crowd = payload["has_crowds"] and _is_crowd(record) and not is_cvat_mask
            raw_object.ignore = is_crowd or parse_flag(record.get("ignore"))
            metadata.add_object(annotation, raw_object, {"score": record.get("score")} | fields)
    metadata.resolve_inferred_order(annotation)
    return annotation


def write(item: ExportItem, catalog: ClassCatalog, sink: Sink) -> dict[str, Any]:
    scene, annotations = item.scene, []
    for layer, scene_object in enumerate(scene.objects):
        mask = scene.compute_mask(scene_object)
        fields = metadata.create_object_fields(scene, layer, item.digest) | {"layer": layer}
        fields.pop("ignored_class", None)
        segmentation: object = [points.ravel().tolist() for points in scene_object.polygons]
        if scene_object.rle:
            # Loaders that call `frPyObjects`, such as DETR's, fail on compressed counts.
            run_lengths = rle.decompress_counts(scene_object.rle).tolist()
            segmentation = {"size": scene.shape, "counts": run_lengths}
        else:
            fields |= metadata.create_geometry_field(scene_object)
        annotation = {
            "category_id": _get_category_id(scene_object.label, catalog),
            "segmentation": segmentation,
            "area": mask.area,
            "bbox": mask.box.xywh,
            "iscrowd": int(scene_object.ignore or scene_object.label not in catalog.id_by_name),
            "attributes": fields,
        }
        annotations.append(annotation | metadata.create_score_field(scene_object))
    image = {"file_name": item.name, "width": scene.width, "height": scene.height}
    return {"image": image | item.image_metadata, "annotations": annotations}


def finish(iterate_results: Callable[[], Iterable[Any]], catalog: ClassCatalog, sink: Sink) -> None:
    used_category_ids = set()

    def iterate_annotations() -> Iterator[dict[str, Any]]:
        for image_id, result in enumerate(iterate_results(), 1):
            for annotation in result["annotations"]:
                used_category_ids.add(annotation["category_id"])
                yield {"image_id": image_id} | annotation

    def iterate_categories() -> Iterator[dict[str, Any]]:
        for scene_class in catalog.classes:
            is_thing = scene_class.kind == Kind.THING
            yield {"id": scene_class.id, "name": scene_class.name, "isthing": int(is_thing)}
        for name in (BACKGROUND, IGNORE):
            if (category_id := _get_category_id(name, catalog)) in used_category_ids:
                yield {"id": category_id, "name": name, "isthing": 0}

    def iterate_chunks() -> Iterator[str]:
        yield f'{{"info": {json.dumps({"contributor": SOFTWARE_NAME})}, "licenses": []'
        sections = {
            "images": (result["image"] for result in iterate_results()),
            "annotations": iterate_annotations(),
            "categories": iterate_categories(),
        }
        for name, records in sections.items():
            yield f',\n"{name}": ['
            for number, record in enumerate(records, 1):
                yield ("\n" if number == 1 else ",\n") + json.dumps({"id": number} | record)
            yield "]"
        yield "}\n"

    sink("annotations/instances_default.json", map(str.encode, iterate_chunks()))


def _pack_annotation(fields: dict[str, Any]) -> object:
    """Return a `_PackedAnnotation` if the JSON object `fields` is an annotation, else `fields`."""
    if "image_id" not in fields or ("file_name" in fields and "width" in fields):
        return fields
    is_panoptic = isinstance(fields.get("segments_info"), list)
    segments = fields["segments_info"] if is_panoptic else [fields]
    instance_rank = _KEYPOINTS_RANK if "keypoints" in fields else _INSTANCES_RANK
    return _PackedAnnotation(
        image_id=_normalize_id(fields["image_id"]),
        category_ids=[_normalize_id(segment.get("category_id")) for segment in segments],
        rank=_PANOPTIC_RANK if is_panoptic else instance_rank,
        png_name=str(fields.get("file_name")) if is_panoptic else "",
        has_geometry=is_panoptic or "segmentation" in fields or "bbox" in fields,
        crowd_count=sum(map(_is_crowd, segments)),
        is_rle=_get_rle_size(fields) is not None,
        json_text=json.dumps(fields, separators=(",", ":")),
    )


def _get_rle_size(record: dict[str, Any]) -> Any:
    """Return the `size` of the record's segmentation, or None if that is not an RLE."""
    segmentation = record.get("segmentation")
    return segmentation.get("size") if isinstance(segmentation, dict) else None


def _is_crowd(record: dict[str, Any]) -> bool:
    """Return `iscrowd`, except for an RLE with CVAT's `occluded` attribute: CVAT flags them all."""
    attributes = record.get("attributes")
    is_cvat = (
        isinstance(attributes, dict) and "occluded" in attributes and "layer" not in attributes
    )
    return parse_flag(record.get("iscrowd")) and not (is_cvat and _get_rle_size(record))


def _count_crowds(annotations: list[_PackedAnnotation], tool: str) -> int:
    """Return the number of crowds, which is 0 if another tool set `iscrowd` on every object."""
    crowd_count = sum(
        annotation.crowd_count
        for annotation in annotations
        if not (tool == "cvat" and annotation.is_rle)
    )
    object_count = sum(len(annotation.category_ids) for annotation in annotations)
    return crowd_count if crowd_count < object_count or tool == SOFTWARE_NAME else 0


def _list_classes(
    categories: list[dict[str, Any]], annotations: list[_PackedAnnotation]
) -> list[dict[str, Any]]:
    """Return `categories` without the unused parent of the others, which Roboflow lists."""
    used_ids = {id for annotation in annotations for id in annotation.category_ids}
    parent_names = {
        str(category.get("supercategory"))
        for category in categories
        if category.get("supercategory") != category["name"]
    }
    return [
        category
        for category in categories
        if _normalize_id(category["id"]) in used_ids
        or category.get("supercategory") != "none"
        or category["name"] not in parent_names
    ]


def _normalize_id(value: object) -> str:
    """Return "7" for each of 7, 7.0 and "7", which tools use interchangeably."""
    return str(value).removesuffix(".0")


def _detect_tool(document: dict[str, Any]) -> str:
    """Return the tool that wrote `document` if it is known to apply EXIF orientation, else ""."""
    if document.get("licenses") == _CVAT_DEFAULT_LICENSES:
        return "cvat"
    return SOFTWARE_NAME if document.get("info") == {"contributor": SOFTWARE_NAME} else ""


def _parse_category(category: dict[str, Any]) -> NamedClass:
    kind = None
    if category.get("isthing") is not None:
        kind = Kind.THING if parse_flag(category["isthing"]) else Kind.STUFF
    id_text = _normalize_id(category["id"])
    class_id = int(id_text) if id_text.isdecimal() else None
    return NamedClass(parse_label(category["name"]), class_id, kind)


def _get_category_id(label: str, catalog: ClassCatalog) -> int:
    """Return the id of `label`. Reserved labels follow the classes, since CVAT reads 0 as none."""
    id_by_name = catalog.id_by_name
    return id_by_name.get(label) or max(id_by_name.values()) + (2 if label == BACKGROUND else 1)


def _resolve_panoptic_png(name: str, file: str, resolver: PathResolver) -> str:
    png_path = resolver.resolve_path(join(get_stem(file), name), file)
    if png_path is None:
        raise UserError(f"The id image {name} is not in the collection.")
    return png_path


def _read_geometry(
    raw_object: RawObject, record: dict[str, Any], annotation: RawAnnotation, degrees: float | None
) -> None:
    """Set the geometry of `raw_object` from the `segmentation` of `record`, else its `bbox`.

    A box is rotated by `degrees`.
    """
    segmentation = record.get("segmentation") or []
    if isinstance(segmentation, dict):
        raw_object.masks = [_decode_mask(segmentation, annotation)]
    elif segmentation and not isinstance(segmentation[0], list):
        raw_object.polygons = [geometry.parse_polygon(segmentation)]
    elif any(segmentation):
        raw_object.polygons = list(map(geometry.parse_polygon, segmentation))
    elif record.get("bbox"):
        x, y, width, height = map(float, record["bbox"])
        rectangle = geometry.create_rectangle(x, y, x + width, y + height)
        raw_object.polygons, raw_object.is_box = [rotate_polygon(rectangle, degrees)], True


def _decode_mask(segmentation: dict[str, Any], annotation: RawAnnotation) -> LazyMask:
    """Return the RLE mask at `annotation.declared_shape`, which defaults to the mask's size."""
    height, width = map(int, segmentation["size"])
    shape, counts = (height, width), segmentation["counts"]
    is_compressed = isinstance(counts, str)
    run_lengths = rle.decompress_counts(counts) if is_compressed else np.array(counts, np.int64)
    geometry.validate_run_lengths(run_lengths, shape)
    image_shape = annotation.declared_shape = annotation.declared_shape or shape
    if not has_same_aspect_ratio(shape, image_shape):
        raise UserError(
            f"The mask has {width}×{height} pixels; "
            f"expected the image's size, {image_shape[1]}×{image_shape[0]}."
        )
    compressed_counts = counts if is_compressed else rle.compress_counts(run_lengths, shape)
    return partial(rle.decode, compressed_counts, shape, image_shape)
