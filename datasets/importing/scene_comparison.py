"""Comparison of two scenes that tolerates what an export and an import change.

Labels must already be class names, so that renames and merges make no difference.
"""

import hashlib
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from datasets.photo import limit_shape
from datasets.scene import BACKGROUND, Scene, SceneObject

# In pixels. Tools round coordinates to two decimals.
COORDINATE_TOLERANCE = 0.011
MAX_LABEL_MAP_SIDE = 8192


def match_objects(scene: Scene, reference: Scene) -> list[int] | None:
    """Return each object's index in `reference`, or None if the classes or shapes differ."""
    objects, reference_objects = scene.objects, reference.objects
    if Counter(map(_get_label, objects)) != Counter(map(_get_label, reference_objects)):
        return None
    if all(map(_have_same_geometry, objects, reference_objects, strict=True)):
        return list(range(len(objects)))

    indices_by_key: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for index, scene_object in enumerate(reference_objects):
        indices_by_key[_compute_mask_key(reference, scene_object)].append(index)
    matches = []
    for scene_object in objects:
        candidates = indices_by_key.get(_compute_mask_key(scene, scene_object))
        matches.append(candidates.popleft() if candidates else -1)
    # Rounding a coordinate can change a pixel, so the remaining objects are compared by vertex.
    unmatched_indices = sorted(set(range(len(objects))) - set(matches))
    for position, scene_object in enumerate(objects):
        if matches[position] < 0:
            for index in unmatched_indices:
                if _have_same_geometry(scene_object, reference_objects[index]):
                    matches[position] = index
                    unmatched_indices.remove(index)
                    break
            else:
                return None
    return matches


def changes_occlusion(scene: Scene, matches: Sequence[int]) -> bool:
    """Return whether two overlapping objects are in the opposite order in the matched scene."""
    indices = np.array(matches, int)
    if (np.diff(indices) > 0).all():
        return False
    boxes = np.array([scene.compute_mask(scene_object).box for scene_object in scene.objects])
    for front, scene_object in enumerate(scene.objects):
        intersects = (boxes[:front, :2] < boxes[front, 2:]) & (boxes[:front, 2:] > boxes[front, :2])
        is_candidate = intersects.all(axis=1) & (indices[:front] > indices[front])
        if is_candidate.any():
            mask = scene.compute_mask(scene_object)
            back_masks = (
                scene.compute_mask(scene.objects[back])
                for back in np.flatnonzero(is_candidate).tolist()
            )
            if any(map(mask.compute_intersection_area, back_masks)):
                return True
    return False


def changes_attributes(scene: Scene, reference: Scene, matches: Sequence[int]) -> bool:
    """Return whether `scene` adds or changes an attribute. Formats omit some and store text."""
    return any(
        str(value).lower() != str(reference.objects[index].attributes.get(name, "")).lower()
        for scene_object, index in zip(scene.objects, matches, strict=True)
        for name, value in scene_object.attributes.items()
    )


def have_same_label_map(scene: Scene, reference: Scene) -> bool:
    """Return whether the same class is visible at every pixel of both scenes."""
    names = {_get_label(item) for item in (*scene.objects, *reference.objects)} - {"", BACKGROUND}
    values = {name: value for value, name in enumerate(names, 1)}
    return np.array_equal(_paint_label_map(scene, values), _paint_label_map(reference, values))


def _paint_label_map(scene: Scene, values: dict[str, int]) -> NDArray[np.uint16]:
    shape = limit_shape(scene.shape, MAX_LABEL_MAP_SIDE)
    label_map = np.zeros(shape, np.uint16)
    for scene_object in scene.objects:
        value = values.get(_get_label(scene_object), 0)
        scene.compute_mask(scene_object, shape).paint(label_map, value)
    return label_map


def _get_label(scene_object: SceneObject) -> str:
    """Return the label, or "" for an ignore region, whose label most formats cannot store."""
    return "" if scene_object.ignore else scene_object.label


def _have_same_geometry(first: SceneObject, second: SceneObject) -> bool:
    return (
        (_get_label(first), first.rle) == (_get_label(second), second.rle)
        and list(map(len, first.polygons)) == list(map(len, second.polygons))
        and all(
            np.abs(points - other_points).max() <= COORDINATE_TOLERANCE
            for points, other_points in zip(first.polygons, second.polygons, strict=True)
        )
    )


def _compute_mask_key(scene: Scene, scene_object: SceneObject) -> Hashable:
    mask = scene.compute_mask(scene_object)
    digest = hashlib.sha256(np.packbits(mask.pixels).tobytes()).digest()
    return _get_label(scene_object), mask.box, digest
