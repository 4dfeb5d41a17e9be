"""Recognition of an exported prediction after an annotation tool has converted it.

A fingerprint stores the exported geometry, because a hash cannot be compared with a tolerance. A
match permits rounded coordinates, dropped attributes, a lost order, and a conversion between
polygons and masks. It does not permit another class, another outline, an added or deleted object,
or another order of two overlapping objects.
"""

import base64
import json
import zlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from datasets.formats.class_names import normalize_name
from datasets.formats.outbound.visibility import compute_visible_masks
from datasets.formats.prediction_digest import round_vertices
from datasets.masks import raster
from datasets.masks.mask import Mask
from datasets.scene import BACKGROUND, Scene, SceneObject

# Rounding to integers moves a coordinate by at most half a pixel.
MAX_ROUNDING_ERROR = 0.51
# Rasterisers disagree within one pixel of an outline, and on a few pixels at acute vertices.
MAX_OUTLIER_PIXELS = 4
MAX_BOX_DIFFERENCE = 1 + MAX_OUTLIER_PIXELS


class _Match(Enum):
    UNEDITED = auto()
    EDITED = auto()  # At least one exported object is unchanged.
    UNRELATED = auto()


@dataclass(frozen=True, eq=False)
class _RasterizedObject:
    scene_object: SceneObject
    mask: Mask


def create_fingerprint(scene: Scene) -> str:
    """Return the size, classes, geometry and order of `scene` as compressed ASCII text."""
    objects = [
        (item.label, [polygon.tolist() for polygon in item.polygons], item.rle)
        for item in scene.objects
    ]
    document = json.dumps([scene.width, scene.height, objects], separators=(",", ":"))
    return base64.b64encode(zlib.compress(document.encode())).decode()


def restrict_fingerprint(fingerprint: str, class_names: Iterable[str]) -> str | None:
    """Return `fingerprint` with only the objects of `class_names`, or None if it has none."""
    scene, names = _parse_fingerprint(fingerprint), set(map(normalize_name, class_names))
    objects = [item for item in scene.objects if normalize_name(item.label) in names]
    return create_fingerprint(replace(scene, objects=objects)) if objects else None


def is_unedited_prediction(
    scene: Scene,
    fingerprints: Iterable[str],
    *,
    mark_matches: bool | None = None,
    is_label_map: bool = False,
) -> bool:
    """Return whether the imported `scene` is a model's output, as opposed to ground truth.

    `fingerprints` are those of all predictions exported for the photo. `mark_matches` is whether
    the digest in the file matches `scene`, or None if the file has none. If `is_label_map`, only
    the class of each pixel is compared.

    Tools keep a shape's score when it is edited, so scores identify a prediction only if neither
    the digest nor a fingerprint shows that `scene` is a correction.
    """
    if mark_matches:
        return True
    is_edited = mark_matches is not None
    compare = _compare_label_maps if is_label_map else _compare_objects
    for exported in map(_parse_fingerprint, fingerprints):
        match = compare(exported, scene) if exported.shape == scene.shape else _Match.UNRELATED
        if match is _Match.UNEDITED:
            return True
        is_edited |= match is _Match.EDITED
    has_scores = bool(scene.objects) and all(item.score is not None for item in scene.objects)
    return has_scores and not is_edited


def _parse_fingerprint(fingerprint: str) -> Scene:
    width, height, rows = json.loads(zlib.decompress(base64.b64decode(fingerprint)))
    objects = [
        SceneObject(label, tuple(np.array(polygon, float) for polygon in polygons), counts)
        for label, polygons, counts in rows
    ]
    return Scene(width, height, objects)


def _compare_objects(exported_scene: Scene, imported_scene: Scene) -> _Match:
    exported, imported = _rasterize_objects(exported_scene), _rasterize_objects(imported_scene)
    boxes = np.array([item.mask.box for item in exported]).reshape(-1, 4)
    is_unmatched = np.ones(len(exported), bool)
    matched_indices = []
    for item in imported:
        is_near = np.abs(boxes - item.mask.box).max(axis=1) <= MAX_BOX_DIFFERENCE
        for index in np.flatnonzero(is_near & is_unmatched).tolist():
            if _is_same_object(exported[index], item):
                is_unmatched[index] = False
                matched_indices.append(index)
                break
    if not len(matched_indices) == len(exported) == len(imported):
        return _Match.EDITED if matched_indices else _Match.UNRELATED
    masks = [item.mask for item in exported]
    is_reordered = imported_scene.ordered and _has_inverted_overlap(masks, matched_indices)
    return _Match.EDITED if is_reordered else _Match.UNEDITED


def _compare_label_maps(exported_scene: Scene, imported_scene: Scene) -> _Match:
    exported, imported = map(_compute_class_masks, (exported_scene, imported_scene))
    is_converted = any(item.polygons for item in exported_scene.objects)
    is_same = _differs_only_at_outline if is_converted else _is_same_mask
    empty = raster.compute_union([])
    is_unedited = all(
        is_same(exported.get(label, empty), imported.get(label, empty))
        for label in exported | imported
    )
    return _Match.UNEDITED if is_unedited else _Match.UNRELATED


def _compute_class_masks(scene: Scene) -> dict[str, Mask]:
    """Return the visible pixels of each class other than background, by normalised name."""
    masks_by_label = defaultdict(list)
    for scene_object, mask in zip(scene.objects, compute_visible_masks(scene), strict=True):
        masks_by_label[normalize_name(scene_object.label)].append(mask)
    masks_by_label.pop(BACKGROUND, None)
    return {label: raster.compute_union(masks) for label, masks in masks_by_label.items()}


def _rasterize_objects(scene: Scene) -> list[_RasterizedObject]:
    return [
        _RasterizedObject(scene_object, scene.compute_mask(round_vertices(scene_object)))
        for scene_object in scene.objects
    ]


def _is_same_object(exported: _RasterizedObject, imported: _RasterizedObject) -> bool:
    first, second = exported.scene_object, imported.scene_object
    if normalize_name(first.label) != normalize_name(second.label) or second.ignore:
        return False
    if _is_same_mask(exported.mask, imported.mask):
        return True
    if bool(first.polygons) != bool(second.polygons):
        return _differs_only_at_outline(exported.mask, imported.mask)
    return 0 < len(first.polygons) == len(second.polygons) and all(
        points.shape == other_points.shape
        and np.abs(points - other_points).max() <= MAX_ROUNDING_ERROR
        for points, other_points in zip(first.polygons, second.polygons, strict=True)
    )


def _is_same_mask(first: Mask, second: Mask) -> bool:
    return first.box == second.box and np.array_equal(first.pixels, second.pixels)


def _differs_only_at_outline(reference: Mask, other: Mask) -> bool:
    """Return whether the masks are equal except within one pixel of the outline of `reference`."""
    import cv2

    pixels, kernel = np.pad(reference.pixels, 1).view(np.uint8), np.ones((3, 3), np.uint8)
    dilated, eroded = (
        Mask(reference.top - 1, reference.left - 1, operation(pixels, kernel).view(bool))
        for operation in (cv2.dilate, cv2.erode)
    )
    added_area = other.area - other.compute_intersection_area(dilated)
    removed_area = eroded.area - other.compute_intersection_area(eroded)
    return added_area + removed_area <= MAX_OUTLIER_PIXELS


def _has_inverted_overlap(masks: list[Mask], order: list[int]) -> bool:
    """Return whether `order`, a permutation of the indices of `masks`, swaps two that overlap."""
    indices = np.array(order, int)
    return any(
        masks[index].compute_intersection_area(masks[earlier_index])
        for position, index in enumerate(order)
        for earlier_index in indices[:position][indices[:position] > index]
    )
