"""Per-object fields: the user's attributes, and what an export adds to survive a round trip.

A format stores both in one name-value mapping per shape. The reserved names are:

- `prediction`, `order`: the image's metadata, since some tools keep only per-shape attributes.
- `score`, `model_score`: a prediction's score.
- `layer`: the back-to-front index, in a format that has no order.
- `inferred_layer`: the index in an inferred order, which reveals a later correction.
- `ignored_class`: the class of an ignore region, in a format that has no ignore flag.
- `geometry`: `box` or `mask`, for such a shape that the format stores as polygons.
"""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from datasets import photo
from datasets.formats import limits
from datasets.formats.class_names import IGNORE, sanitize_text
from datasets.formats.inbound.raw_annotations import RawAnnotation, RawObject
from datasets.masks import raster
from datasets.scene import AttributeValue, Scene, SceneObject

type Fields = dict[str, AttributeValue]

_CROWD_NAMES = ("is_crowd", "iscrowd", "crowd")
_DIGEST_PATTERN = re.compile(r"p[0-9a-f]{16}")


def create_image_fields(scene: Scene, digest: str = "") -> Fields:
    """Return the image's metadata. `digest` is that of a prediction, or "" for ground truth."""
    fields = {"prediction": digest, "order": "" if scene.ordered else "inferred"}
    return {name: value for name, value in fields.items() if value}


def create_object_fields(scene: Scene, layer: int, digest: str = "") -> Fields:
    """Return the attributes and metadata of `scene.objects[layer]`, except score and geometry."""
    scene_object = scene.objects[layer]
    fields = dict(scene_object.attributes) | create_image_fields(scene, digest)
    if not scene.ordered:
        fields["inferred_layer"] = layer
    if scene_object.ignore and scene_object.label != IGNORE:
        fields["ignored_class"] = scene_object.label
    return fields


def create_score_field(scene_object: SceneObject, name: str = "score") -> Fields:
    return {} if scene_object.score is None else {name: round(float(scene_object.score), 4)}


def create_geometry_field(scene_object: SceneObject) -> Fields:
    """Return the field that restores a mask or a box that is written as polygons."""
    geometry = "mask" if scene_object.rle else "box" if scene_object.is_box else ""
    return {"geometry": geometry} if geometry else {}


def get_box_corners(scene_object: SceneObject) -> list[float] | None:
    """Return left, top, right and bottom if the object is an axis-aligned box, else None."""
    if not scene_object.is_box or len(scene_object.polygons) != 1:
        return None
    [points] = scene_object.polygons
    low, high = points.min(axis=0), points.max(axis=0)
    return [*low.tolist(), *high.tolist()] if ((points == low) | (points == high)).all() else None


def add_object(annotation: RawAnnotation, raw_object: RawObject, fields: Mapping[str, Any]) -> None:
    """Append `raw_object`, which has its geometry, to `annotation` and apply its `fields`.

    Call `resolve_inferred_order` after the last object.
    """
    if fields:
        _apply_fields(annotation, raw_object, fields)
    annotation.objects.append(raw_object)


def resolve_inferred_order(annotation: RawAnnotation) -> None:
    """Clear `annotation.is_order_inferred` if the order differs from the exported, inferred one."""
    layer_pairs = [
        (index if raw_object.layer is None else raw_object.layer, inferred_layer)
        for index, raw_object in enumerate(annotation.objects)
        if (inferred_layer := pop_number(raw_object.attributes, "inferred_layer")) is not None
    ]
    if any(back[1] > front[1] for back, front in pairwise(sorted(layer_pairs))):
        annotation.is_order_inferred = False


def pop_number(fields: dict[str, Any], name: str) -> float | None:
    """Remove and return the field `name` if it is a finite number, else return None."""
    if name not in fields:
        return None
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(fields[name], bool) and math.isfinite(float(fields[name])):
            return float(fields.pop(name))
    return None


def parse_flag(value: object) -> bool:
    return str(value).lower() in ("1", "1.0", "true", "yes")


def format_text_value(value: AttributeValue) -> str:
    """Return `value` for a format that stores only text. `parse_text_value` is the inverse."""
    return value if isinstance(value, str) else json.dumps(value)


def parse_text_value(text: str) -> AttributeValue:
    """Return `text` as a boolean or number if it is exactly the spelling of one, else unchanged."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for number_type in (int, float):
        with suppress(ValueError, OverflowError):
            if str(number := number_type(text)) == text and math.isfinite(number):
                return number
    return text


def _apply_fields(
    annotation: RawAnnotation, raw_object: RawObject, fields: Mapping[str, Any]
) -> None:
    attributes = {
        sanitize_text(str(name)): value
        for name, raw_value in fields.items()
        if (value := _convert_attribute(raw_value)) != ""
    }
    if _DIGEST_PATTERN.fullmatch(str(attributes.get("prediction"))):
        annotation.exported_digests.add(str(attributes.pop("prediction")))
    if attributes.get("order") == "inferred":
        annotation.is_order_inferred = bool(attributes.pop("order"))
    scores = [pop_number(attributes, name) for name in ("model_score", "score")]
    raw_object.score = next((score for score in scores if score is not None), None)
    if raw_object.layer is None:
        raw_object.layer = pop_number(attributes, "layer")
    if (ignored_class := attributes.pop("ignored_class", None)) and raw_object.label == IGNORE:
        raw_object.label, raw_object.ignore = str(ignored_class), True
    crowd_flags = [parse_flag(attributes.pop(name, False)) for name in _CROWD_NAMES]
    raw_object.ignore |= any(crowd_flags)
    if attributes.get("geometry") in ("box", "mask"):
        _restore_geometry(annotation, raw_object, str(attributes.pop("geometry")))
    if attributes.get("occluded") is False:  # CVAT writes this default on every shape.
        del attributes["occluded"]
    raw_object.attributes = attributes


def _convert_attribute(value: Any) -> AttributeValue:
    """Return a JSON `value` as a scalar that can be stored, or "" if it is empty."""
    if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if not value:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "\n".join(map(sanitize_text, text.splitlines())).strip()


def _restore_geometry(annotation: RawAnnotation, raw_object: RawObject, geometry: str) -> None:
    shape = annotation.declared_shape
    if geometry == "box":
        raw_object.is_box = [len(polygon) for polygon in raw_object.polygons] == [4]
    elif shape and all(np.array_equal(points, points.round()) for points in raw_object.polygons):
        limits.check_limit(shape[0] * shape[1], photo.MAX_PIXELS, "pixel")
        rings = raw_object.polygons
        raw_object.masks += [partial(raster.rasterize_polygon, ring, shape) for ring in rings]
        raw_object.polygons = []
