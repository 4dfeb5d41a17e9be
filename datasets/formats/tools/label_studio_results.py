"""Label Studio's results: the list of regions and per-region fields in an annotation."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from datasets.formats import metadata
from datasets.formats.class_names import normalize_name
from datasets.formats.inbound import geometry
from datasets.formats.inbound.raw_annotations import (
    OrderSemantics,
    RawAnnotation,
    RawObject,
    defer_mask,
    parse_image_shape,
    parse_label,
)
from datasets.formats.outbound.export_item import get_export_label
from datasets.formats.outbound.outlines import trace_outlines
from datasets.formats.outbound.polygonization import merge_mixed_geometry
from datasets.formats.rotation import rotate_polygon
from datasets.formats.tools.label_studio_brush import decode_brush, encode_brush
from datasets.formats.tools.label_studio_config import LabelConfig
from datasets.formats.tools.scene_conversion import convert_to_scene
from datasets.masks.mask import Shape
from datasets.scene import Scene, SceneObject
from ftsite.errors import UserError

type Result = dict[str, Any]

METADATA_KEY = "findthings"

_BRUSH_TYPES = ("brush", "magicwand")
_REGION_TYPES = (*_BRUSH_TYPES, "polygon", "rectangle", "ellipse", "keypoint", "bitmask", "vector")
# A region has one ring, so its id identifies the object that it is a part of.
_PART_ID_PATTERN = re.compile(r"(object\d+)-\d+")
# The result type of a per-region field -> the key of its value.
_FIELD_KEYS = {"choices": "choices", "textarea": "text", "number": "number", "rating": "rating"}


def convert_scene_to_results(
    scene: Scene, config: LabelConfig | None = None, digest: str = ""
) -> list[Result]:
    """Return the results for `scene`, back to front. `digest` is that of a prediction.

    Each object is converted to the closest kind of region that `config` has for its class. An
    object whose class is not in `config` is omitted.
    """
    scene, config, results = merge_mixed_geometry(scene), config or LabelConfig(), []
    common_fields = {
        "to_name": config.image_name,
        "original_width": scene.width,
        "original_height": scene.height,
        "image_rotation": 0,
    }
    for layer, scene_object in enumerate(scene.objects):
        labels = {
            result_type: label
            for result_type, control in config.controls.items()
            if (label := control.find_label(get_export_label(scene_object)))
        }
        if not labels:
            continue
        result_type, values = _encode_geometry(scene, scene_object, labels)
        fields = metadata.create_object_fields(scene, layer, digest)
        if result_type == "polygonlabels":
            fields |= metadata.create_geometry_field(scene_object)
        fields = {name: fields[name] for name in fields if name not in scene_object.attributes}
        for part_index, value in enumerate(values):
            base = common_fields | {"id": f"object{layer}-{part_index}"}
            region = base | metadata.create_score_field(scene_object)
            region |= {"from_name": config.controls[result_type].name, "type": result_type}
            region["value"] = value | {result_type: [labels[result_type]]}
            results.append(region | ({"meta": {METADATA_KEY: fields}} if fields else {}))
            for name, attribute in scene_object.attributes.items():
                text_value = value | {"text": [metadata.format_text_value(attribute)]}
                results.append(base | {"from_name": name, "type": "textarea", "value": text_value})
    return results


def convert_results_to_scene(results: Sequence[Result], image_shape: Shape) -> Scene:
    """Return the scene in an upright image of `image_shape`. Raises `UserError` if invalid."""
    annotation = RawAnnotation("", OrderSemantics.BACK_TO_FRONT, image_shape)
    add_results(annotation, results)
    return convert_to_scene(annotation, image_shape)


def list_labels(results: Iterable[Result]) -> list[str]:
    """Return the label of each region."""
    return [_get_labels(group)[0] for group in _group_by_region(results)]


def add_results(
    annotation: RawAnnotation, results: Sequence[Result], name_prefix: str = ""
) -> None:
    """Append the regions in `results` to `annotation`, and set its size from theirs."""
    groups = _group_by_region(results)
    sizes = (
        parse_image_shape(region.get("original_height"), region.get("original_width"))
        for region, *_ in groups
    )
    annotation.declared_shape = next(filter(None, sizes), annotation.declared_shape)
    annotation.is_normalized = annotation.declared_shape is None
    for number, group in enumerate(groups, 1):
        label, *other_labels = _get_labels(group)
        region, raw_object = group[0], RawObject.from_label(f"{name_prefix}region", number, label)
        with annotation.catch_errors(raw_object):
            _read_geometry(raw_object, region, annotation.declared_shape)
            if match := _PART_ID_PATTERN.fullmatch(str(region.get("id"))):
                raw_object.group_id = match[1]
            meta = region.get("meta") or {}
            fields = {"score": region.get("score"), "other_labels": ", ".join(other_labels)}
            fields |= {"note": " ".join(meta.get("text") or [])} | _get_attributes(group)
            metadata.add_object(annotation, raw_object, fields | meta.get(METADATA_KEY, {}))
    metadata.resolve_inferred_order(annotation)


def _get_region_type(result: Result) -> str:
    return normalize_name(str(result.get("type"))).removesuffix("labels")


def _group_by_region(results: Iterable[Result]) -> list[list[Result]]:
    """Return each region's result, followed by the other results that share its id."""
    regions, others_by_id = [], defaultdict(list)
    for result in results:
        if _get_region_type(result) in _REGION_TYPES:
            regions.append(result)
        elif result.get("id") is not None:
            others_by_id[str(result["id"])].append(result)
    return [[region, *others_by_id.get(str(region.get("id")), [])] for region in regions]


def _get_labels(group: list[Result]) -> list[str]:
    """Return the labels of a region, or [""] if it has none."""
    labels = [
        parse_label(label)
        for result in group
        for key, values in (result.get("value") or {}).items()
        if key.endswith("labels")
        for label in (values if isinstance(values, list) else [values])
    ]
    return labels or [""]


def _get_attributes(group: list[Result]) -> dict[str, Any]:
    attributes = {}
    for result in group:
        if key := _FIELD_KEYS.get(result.get("type", "")):
            value = result["value"].get(key)
            if isinstance(value, list):
                value = metadata.parse_text_value(", ".join(map(str, value)))
            attributes[result["from_name"]] = value
    return attributes


def _read_geometry(raw_object: RawObject, region: Result, shape: Shape | None) -> None:
    """Set the geometry in pixels of `shape`, or in fractions of the image if that is None."""
    region_type, value = _get_region_type(region), region["value"]
    scale = np.array(shape[::-1] if shape else (1, 1)) / 100
    degrees = float(value.get("rotation") or 0)

    def parse_pair(x_key: str, y_key: str) -> np.ndarray:
        return (np.array([value[x_key], value[y_key]], float) * scale).round(6)

    if region_type == "polygon":
        raw_object.polygons = [(geometry.parse_polygon(value["points"]) * scale).round(6)]
    elif region_type == "rectangle" and (shape or not degrees):
        corner, size = parse_pair("x", "y"), parse_pair("width", "height")
        rectangle = geometry.create_rectangle(*corner, *(corner + size)).round(6)
        raw_object.polygons, raw_object.is_box = [rotate_polygon(rectangle, degrees, corner)], True
    elif region_type == "keypoint":
        return
    elif not shape:
        raise UserError("The fields 'original_width' and 'original_height' are missing.")
    elif region_type == "ellipse":
        ellipse = geometry.create_ellipse(*parse_pair("x", "y"), *parse_pair("radiusX", "radiusY"))
        raw_object.polygons = [rotate_polygon(ellipse, degrees)]
    elif region_type in _BRUSH_TYPES:
        raw_object.masks = [defer_mask(decode_brush(value["rle"], shape))]
    else:
        raise UserError(f"Regions of type `{region_type}` are not supported.")


def _encode_geometry(
    scene: Scene, scene_object: SceneObject, available_types: Mapping[str, str]
) -> tuple[str, list[dict[str, Any]]]:
    """Return the best of `available_types` for the object, and the value of each of its regions."""
    corners, scale = metadata.get_box_corners(scene_object), 100 / np.array(scene.shape[::-1])
    preferred_types = [
        *(["rectanglelabels"] if corners else []),
        *(["brushlabels"] if scene_object.rle else []),
        *("polygonlabels", "brushlabels", "rectanglelabels"),
    ]
    result_type = next(name for name in preferred_types if name in available_types)
    if result_type == "polygonlabels":
        rings = scene_object.polygons or trace_outlines(scene.compute_mask(scene_object))
        return result_type, [{"points": (ring * scale).tolist(), "closed": True} for ring in rings]
    mask = scene.compute_mask(scene_object)
    if result_type == "brushlabels":
        return result_type, [{"format": "rle", "rle": encode_brush(mask, scene.shape)}]
    left, top, right, bottom = corners or (mask.left, mask.top, mask.box.right, mask.box.bottom)
    (x, y), (width, height) = (
        np.array([[left, top], [right - left, bottom - top]]) * scale
    ).tolist()
    return result_type, [{"x": x, "y": y, "width": width, "height": height, "rotation": 0}]
