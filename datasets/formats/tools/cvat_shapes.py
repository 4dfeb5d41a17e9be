"""CVAT's shapes and labels, as in its REST API.

Two fields differ from the API, whose ids only a server can assign: a shape has a `label` name
instead of `label_id`, and its `attributes` map names to text.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from datasets.formats import metadata
from datasets.formats.inbound import geometry
from datasets.formats.inbound.raw_annotations import (
    OrderSemantics,
    RawAnnotation,
    RawObject,
    defer_mask,
)
from datasets.formats.outbound.export_item import get_export_label
from datasets.formats.outbound.outlines import trace_outlines
from datasets.formats.outbound.polygonization import merge_mixed_geometry
from datasets.formats.rotation import rotate_polygon
from datasets.formats.tools.scene_conversion import convert_to_scene
from datasets.masks import raster
from datasets.masks.mask import Mask, Shape
from datasets.scene import Scene
from ftsite.errors import UserError

type CvatShape = dict[str, Any]

REGION_TYPES = {"polygon", "rectangle", "ellipse", "mask"}
ZERO_AREA_TYPES = {"polyline", "points", "skeleton", "tag"}
# CVAT gives every shape each attribute of its label, and its COCO export fails on an empty `score`.
SCORE_ATTRIBUTE = "model_score"


def create_labels(names: Iterable[str], attribute_names: Iterable[str] = ()) -> list[dict]:
    """Return the labels of a task or project. CVAT discards attributes that are not declared."""
    attributes = [
        {"name": name, "mutable": False, "input_type": "text", "default_value": "", "values": [""]}
        for name in attribute_names
    ]
    return [{"name": name, "type": "any", "attributes": attributes} for name in names]


def convert_scene_to_shapes(
    scene: Scene, digest: str = "", *, allow_masks: bool = True
) -> list[CvatShape]:
    """Return the shapes of `scene`. `digest` is that of a prediction, to store on each shape.

    Unless `allow_masks`, a mask becomes polygons that cover exactly its pixels.
    """
    scene, shapes = merge_mixed_geometry(scene), []
    for layer, scene_object in enumerate(scene.objects):
        fields = metadata.create_object_fields(scene, layer, digest)
        fields |= metadata.create_score_field(scene_object, SCORE_ATTRIBUTE)
        is_occluded = fields.get("occluded") is True and fields.pop("occluded")
        if corners := metadata.get_box_corners(scene_object):
            geometries = [("rectangle", corners)]
        elif scene_object.rle and allow_masks:
            mask = scene.compute_mask(scene_object)
            geometries = [("mask", _encode_mask(mask))] if mask.area else []
        else:
            polygons = scene_object.polygons or trace_outlines(scene.compute_mask(scene_object))
            geometries = [("polygon", polygon.ravel().tolist()) for polygon in polygons]
            fields |= metadata.create_geometry_field(scene_object)
        shapes += [
            {
                "type": shape_type,
                "label": get_export_label(scene_object),
                "points": points,
                "rotation": 0.0,
                "z_order": layer,
                "group": layer + 1 if len(geometries) > 1 else 0,
                "occluded": is_occluded,
                "source": "auto" if digest or scene_object.score is not None else "manual",
                "attributes": {name: metadata.format_text_value(fields[name]) for name in fields},
            }
            for shape_type, points in geometries
        ]
    return shapes


def convert_shapes_to_scene(shapes: Iterable[Mapping[str, Any]], image_shape: Shape) -> Scene:
    """Return the scene of one frame's `shapes`. Raises `UserError` if one is invalid."""
    annotation = RawAnnotation("", OrderSemantics.UNKNOWN, image_shape)
    add_shapes(annotation, shapes)
    return convert_to_scene(annotation, image_shape)


def add_shapes(
    annotation: RawAnnotation, shapes: Iterable[Mapping[str, Any]], name_prefix: str = ""
) -> None:
    """Append `shapes` to `annotation`, with `name_prefix` before their display names."""
    for number, shape in enumerate(shapes, 1):
        raw_object = RawObject.from_label(name_prefix + shape["type"], number, shape.get("label"))
        with annotation.catch_errors(raw_object):
            raw_object.layer = int(float(shape.get("z_order") or 0))
            _read_geometry(raw_object, shape)
            if str(shape.get("group") or 0) != "0" and shape["type"] in REGION_TYPES:
                raw_object.group_id = str(shape["group"])
            fields = {"occluded": metadata.parse_flag(shape.get("occluded"))} | {
                name: metadata.parse_text_value(str(text or ""))
                for name, text in shape.get("attributes", {}).items()
            }
            metadata.add_object(annotation, raw_object, fields)
    metadata.resolve_inferred_order(annotation)


def _read_geometry(raw_object: RawObject, shape: Mapping[str, Any]) -> None:
    shape_type, degrees = shape["type"], float(shape.get("rotation") or 0)
    if shape_type in ZERO_AREA_TYPES:
        return
    if shape_type not in REGION_TYPES:
        raise UserError(f"Shapes of type `{shape_type}` are not supported.")
    points = np.fromiter(shape["points"], float)
    if shape_type == "polygon":
        raw_object.polygons = [geometry.parse_polygon(points)]
    elif shape_type == "rectangle":
        raw_object.polygons = [rotate_polygon(geometry.create_rectangle(*points), degrees)]
        raw_object.is_box = True
    elif shape_type == "ellipse":
        x, y, right, top = points
        ellipse = geometry.create_ellipse(x, y, right - x, y - top)
        raw_object.polygons = [rotate_polygon(ellipse, degrees)]
    else:
        raw_object.masks = [defer_mask(_decode_mask(points.astype(np.int64)))]


def _decode_mask(points: np.ndarray) -> Mask:
    """Return the mask for row-major run lengths that start with zeros, then an inclusive box."""
    run_lengths, (left, top, right, bottom) = points[:-4], points[-4:].tolist()
    height, width = bottom - top + 1, right - left + 1
    # An XML writer that derives the size from the box's inclusive corners is off by one.
    if run_lengths.sum() == (height + 1) * (width + 1):
        height, width = height + 1, width + 1
    geometry.validate_run_lengths(run_lengths, (height, width))
    pixels = raster.expand_run_boundaries(run_lengths.cumsum(), height * width)
    return Mask.from_array(pixels.reshape(height, width), top, left)


def _encode_mask(mask: Mask) -> list[float]:
    transitions = np.flatnonzero(np.diff(mask.pixels.ravel(), prepend=False))
    run_lengths = np.diff(transitions, prepend=0, append=mask.pixels.size)
    top, left, bottom, right = mask.box
    return [*run_lengths.tolist(), left, top, right - 1, bottom - 1]
