"""Serialization of ground truth and parses for the viewer's scripts. Independent of Django.

All coordinates are cells of one grid whose longer side is at most `MAX_GRID_SIZE`. A label map is
run-length encoded in row-major order, and each amodal mask is an SVG path.
"""

import base64
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from datasets.masks.mask import Mask, Shape
from datasets.palette import get_class_colour, get_css_colour
from datasets.scene import Scene, SceneClass, SceneObject
from parsing.dashboard.thumbnails import LabelMap, map_to_class_ids, resize_label_map, scale_shape
from parsing.engine.inference.occlusion import compute_depth_order
from parsing.engine.metrics import Details
from parsing.engine.metrics.scoring import MIN_ORDER_OVERLAP
from parsing.engine.statistics import compute_overlap_score, find_intersecting_box_pairs
from parsing.engine.structures.result import Explanation, ParseResult
from parsing.engine.truth import draw_truth

MAX_GRID_SIZE = 1024
ANCHOR_GRID_SIZE = 160
# In cells. Below 1, so that aliased edges are smoothed but a line one cell wide is preserved.
SIMPLIFICATION_TOLERANCE = 0.75

Json = dict[str, Any]


def compute_grid_shape(image_shape: Shape) -> Shape:
    return scale_shape(image_shape, min(max(image_shape), MAX_GRID_SIZE))


def serialize_classes(classes: Iterable[SceneClass]) -> dict[int, Json]:
    return {
        scene_class.id: {
            "name": scene_class.name,
            "kind": scene_class.kind,
            "color": get_css_colour(scene_class.id),
            "rgb": get_class_colour(scene_class.id),
        }
        for scene_class in classes
    }


def serialize_ground_truth(scene: Scene, classes: Sequence[SceneClass]) -> Json:
    """Return the data of a `LayeredScene`. An object's id is its index in `scene.objects`."""
    grid_shape = compute_grid_shape(scene.shape)
    ground_truth = draw_truth(scene, classes, grid_shape)
    masks = [true_object.mask for true_object in ground_truth.objects]
    order_weights = np.zeros((len(masks), len(masks)))
    # The threshold of order accuracy: adjacent masks overlap slightly, which would add edges.
    for back, front in find_intersecting_box_pairs(masks):
        overlap_score = compute_overlap_score(masks[back], masks[front])
        order_weights[back, front] = overlap_score > MIN_ORDER_OVERLAP
    depth_order = compute_depth_order(order_weights)
    objects = []
    for true_object, depth, occluded_indices in zip(
        ground_truth.objects, depth_order.depths, depth_order.occluded_indices, strict=True
    ):
        svg_path = trace_object(scene, scene.objects[true_object.scene_index], true_object.mask)
        objects.append(
            {
                "id": true_object.scene_index,
                "class_id": classes[true_object.label].id,
                "score": None,
                "depth": depth,
                "occludes": [ground_truth.objects[index].scene_index for index in occluded_indices],
                "svg_path": svg_path,
            }
        )
    class_ids = map_to_class_ids(ground_truth.labels, classes)
    return _serialize_layers(class_ids, objects, masks, is_ordered=scene.ordered)


def serialize_ignored_objects(scene: Scene, classes: Iterable[SceneClass]) -> list[Json]:
    """Return the outlines of the objects of the ignored `classes`, shown only on request."""
    grid_shape = compute_grid_shape(scene.shape)
    class_ids = {scene_class.name: scene_class.id for scene_class in classes}
    return [
        {
            "class_id": class_ids[scene_object.label],
            "svg_path": trace_object(
                scene, scene_object, scene.compute_mask(scene_object, grid_shape)
            ),
        }
        for scene_object in scene.objects
        if scene_object.label in class_ids
    ]


def serialize_parse(parse: ParseResult) -> Json:
    """Return the data of a `LayeredScene`. An object's id is its 1-based instance id."""
    grid_shape = compute_grid_shape(parse.shape)
    masks = parse.to_scene().compute_masks(grid_shape)
    objects = [
        {
            "id": instance_id,
            "class_id": instance.category.id,
            "score": instance.score,
            "depth": instance.depth,
            "occludes": instance.occludes,
            "svg_path": trace_mask(mask),
        }
        for instance_id, (instance, mask) in enumerate(zip(parse.instances, masks, strict=True), 1)
    ]
    class_ids = resize_label_map(parse.labels, grid_shape)
    return _serialize_layers(class_ids, objects, masks, is_ordered=True)


def serialize_explanation(explanation: Explanation) -> Json:
    """Return the uint8 score maps by descending mean, and every round before the final parse."""
    score_maps = zip(explanation.class_ids, explanation.scores, strict=True)
    return {
        "size": dict(zip(("height", "width"), explanation.scores.shape[1:], strict=True)),
        "score_maps": [
            {"class_id": class_id, "scores": base64.b64encode(scores.tobytes()).decode()}
            for class_id, scores in sorted(score_maps, key=lambda pair: -pair[1].mean())
        ],
        "rounds": [serialize_parse(parse) for parse in explanation.rounds[:-1]],
    }


def add_match_statuses(ground_truth: Json, parse: Json, details: Details) -> None:
    """Set `match_status` in place on the objects that an evaluation's `details` mention."""
    true_objects = {true_object["id"]: true_object for true_object in ground_truth["objects"]}
    instances = {instance["id"]: instance for instance in parse["objects"]}
    for match in details.matches:
        match_fields = {"match_status": "matched", "iou": match.iou}
        instances[match.instance].update(match_fields, matched_id=match.position)
        # A ground-truth object smaller than one grid cell is absent from `true_objects`.
        true_objects.get(match.position, {}).update(match_fields)
    for false_negative in details.missed:
        true_objects.get(false_negative.position, {}).update(match_status="missed")
    for false_positive in details.false:
        instances[false_positive.instance].update(match_status="false")


def trace_object(scene: Scene, scene_object: SceneObject, grid_mask: Mask) -> str:
    """Return the SVG path of the object's only polygon, or else of `grid_mask`, its mask."""
    if len(scene_object.polygons) != 1 or scene_object.rle:
        return trace_mask(grid_mask)
    height, width = compute_grid_shape(scene.shape)
    scale = width / scene.width, height / scene.height
    return _format_svg_path([scene_object.polygons[0] * scale])


def trace_mask(mask: Mask) -> str:
    """Return an SVG path along the cell edges of `mask`, holes included, for even-odd filling."""
    import cv2

    if not mask.area:
        return ""
    # OpenCV traces pixel centres. Tracing at 2x and halving rounds them to cell corners.
    upsampled = mask.pixels.view(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    contours, _ = cv2.findContours(upsampled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    rings = (
        ring if len(ring) <= 4 else cv2.approxPolyDP(ring, SIMPLIFICATION_TOLERANCE, True)
        for ring in ((contour + 1) // 2 for contour in contours)
    )
    return _format_svg_path(np.add(ring[:, 0], (mask.left, mask.top)) for ring in rings)


def _format_svg_path(rings: Iterable[np.ndarray]) -> str:
    return "".join(f"M{' '.join(map(str, ring.round(1).ravel().tolist()))}Z" for ring in rings)


def _serialize_layers(
    class_ids: LabelMap, objects: list[Json], masks: Sequence[Mask], is_ordered: bool
) -> Json:
    """`objects` and their amodal `masks` are ordered back to front."""
    is_occluded = np.zeros(class_ids.shape, bool)
    for object_data, mask in zip(reversed(objects), reversed(masks), strict=True):
        occluded_area = np.count_nonzero(mask.select_pixels(is_occluded))
        object_data["occluded_fraction"] = round(occluded_area / max(mask.area, 1), 2)
        object_data["center_x"] = (mask.box.left + mask.box.right) // 2
        mask.paint(is_occluded, True)
    flat_ids = class_ids.ravel()
    run_starts = np.flatnonzero(np.diff(flat_ids, prepend=flat_ids[0] - 1))
    run_lengths = np.diff(run_starts, append=flat_ids.size)
    return {
        "runs": {"values": flat_ids[run_starts].tolist(), "lengths": run_lengths.tolist()},
        "label_anchors": _find_label_anchors(class_ids),
        "objects": objects,
        "is_ordered": is_ordered,
    }


def _find_label_anchors(class_ids: LabelMap) -> list[Json]:
    """Return each class's point farthest from a boundary, by descending distance."""
    import cv2

    height, width = class_ids.shape
    coarse_ids = resize_label_map(class_ids, scale_shape((height, width), ANCHOR_GRID_SIZE))
    row_count, column_count = coarse_ids.shape
    is_interior = np.zeros(coarse_ids.shape, np.uint8)
    is_interior[1:-1, 1:-1] = (coarse_ids[:-2, 1:-1] == coarse_ids[2:, 1:-1]) & (
        coarse_ids[1:-1, :-2] == coarse_ids[1:-1, 2:]
    )
    distances = cv2.distanceTransform(is_interior, cv2.DIST_L2, 3).ravel()
    sorted_cells = np.argsort(-distances, kind="stable")
    _, first_indices = np.unique(coarse_ids.ravel()[sorted_cells], return_index=True)
    anchor_cells = sorted_cells[np.sort(first_indices)]
    return [
        {
            "class_id": int(coarse_ids[row, column]),
            "x": (column + 0.5) * width / column_count,
            "y": (row + 0.5) * height / row_count,
        }
        for row, column in (divmod(cell, column_count) for cell in anchor_cells.tolist())
        if coarse_ids[row, column] > 0
    ]
