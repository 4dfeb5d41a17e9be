"""Lossless conversion of masks to polygons, for formats that have neither masks nor holes."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from datasets.formats import limits
from datasets.masks.mask import Mask, Shape

type Ring = NDArray[np.float64]
"""A closed polygon as (n, 2) x, y in pixels."""

# Joining rings adds two vertices per ring, and a ring has at least three of its own.
MAX_TRACED_VERTICES = limits.MAX_VERTICES * 3 // 5


def trace_contours(mask: Mask) -> list[list[Ring]]:
    """Return each 8-connected component's outer ring followed by its holes, on pixel corners."""
    import cv2

    if not mask.area:
        return []
    # OpenCV traces pixel centres. At 2x scale, these round to the original pixels' outer corners.
    upsampled = mask.pixels.view(np.uint8).repeat(2, axis=0).repeat(2, axis=1)
    contours, hierarchy = cv2.findContours(upsampled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    components: defaultdict[int, list[Ring]] = defaultdict(list)
    for index, (contour, (*_, parent_index)) in enumerate(zip(contours, hierarchy[0], strict=True)):
        corners = (contour[:, 0] + 1) // 2 + np.array([mask.left, mask.top], float)
        ring = corners[(corners != np.roll(corners, 1, axis=0)).any(axis=1)]
        if parent_index < 0:
            components[index].insert(0, ring)
        else:
            components[parent_index].append(ring)
    return list(components.values())


def simplify_rings(rings: Sequence[Ring], tolerance: float) -> list[Ring]:
    """Return `rings` simplified by Douglas-Peucker, without those that have no area left."""
    import cv2

    simplified = (cv2.approxPolyDP(ring.astype(np.int32), tolerance, closed=True) for ring in rings)
    return [points[:, 0].astype(float) for points in simplified if len(points) > 2]


def trace_outlines(mask: Mask) -> list[Ring]:
    """Return one polygon per component of `mask`, with its holes joined by `join_rings`.

    The polygons rasterise to exactly `mask`, unless that needs over `MAX_TRACED_VERTICES`.
    """
    components, tolerance = trace_contours(mask), 1.0
    while sum(len(ring) for rings in components for ring in rings) > MAX_TRACED_VERTICES:
        components = [simplify_rings(rings, tolerance) for rings in components]
        tolerance *= 2
    return [join_rings(rings) for rings in components if rings]


def join_rings(rings: Sequence[Ring]) -> Ring:
    """Return one polygon that fills the same pixels as all `rings` under the even-odd rule.

    Each ring is connected to the nearest vertex of the first by an edge that is traversed in both
    directions, and therefore has no area.
    """
    first, *others = rings
    if not others:
        return first
    from scipy.spatial import KDTree

    tree, detours = KDTree(first), []
    for ring in others:
        distances, nearest_indices = tree.query(ring)
        start = int(distances.argmin())
        detours.append((int(nearest_indices[start]), [ring[start:], ring[: start + 1]]))
    segments, previous_index = [], 0
    for index, detour in sorted(detours, key=lambda pair: pair[0]):
        segments += [first[previous_index : index + 1], *detour]
        previous_index = index
    return np.concatenate([*segments, first[previous_index:]])


def clip_ring(ring: Ring, shape: Shape) -> Ring:
    """Return the part of `ring` inside an image of `shape`, by Sutherland-Hodgman clipping."""
    for axis, bound, sign in ((0, 0, 1), (1, 0, 1), (0, shape[1], -1), (1, shape[0], -1)):
        distances = sign * (ring[:, axis] - bound)
        is_inside = distances >= 0
        if is_inside.all():
            continue
        is_crossing = is_inside != np.roll(is_inside, -1)
        fractions = distances / np.where(is_crossing, distances - np.roll(distances, -1), 1)
        crossings = ring + fractions[:, None] * (np.roll(ring, -1, axis=0) - ring)
        crossings[:, axis] = bound
        ring = np.stack([ring, crossings], axis=1)[np.stack([is_inside, is_crossing], axis=1)]
    return ring
