"""Conversion of masks to polygons with few enough vertices for manual editing."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from datasets.formats.outbound.outlines import simplify_rings, trace_contours
from datasets.masks import raster, rle
from datasets.masks.mask import Mask, Shape
from datasets.scene import Scene, SceneObject

MIN_IOU = 0.95
MAX_COMPONENTS = 8
# Fractions of the mask's area. Smaller components are dropped; larger holes prevent conversion.
MIN_COMPONENT_FRACTION = 0.005
MAX_HOLE_FRACTION = 0.01
# The initial Douglas-Peucker tolerance, as a fraction of the square root of the mask's area.
TOLERANCE_FRACTION = 0.01


def polygonize_scene(scene: Scene) -> Scene:
    """Return `scene` without empty objects, and with polygons where `polygonize_mask` succeeds."""
    objects = []
    for scene_object in scene.objects:
        mask = scene.compute_mask(scene_object)
        if mask.area and not scene_object.rle:
            objects.append(scene_object)
        elif polygons := mask.area and polygonize_mask(mask, scene.shape):
            objects.append(replace(scene_object, polygons=polygons, rle=""))
        elif mask.area:
            objects.append(_convert_to_rle(scene, scene_object))
    return replace(scene, objects=objects)


def merge_mixed_geometry(scene: Scene) -> Scene:
    """Return `scene` with each object that has both polygons and RLE converted to RLE alone."""
    objects = [
        _convert_to_rle(scene, scene_object)
        if scene_object.rle and scene_object.polygons
        else scene_object
        for scene_object in scene.objects
    ]
    return replace(scene, objects=objects)


def polygonize_mask(mask: Mask, shape: Shape) -> tuple[NDArray[np.float64], ...]:
    """Return (n, 2) polygons with vertices on pixel corners, in an image of `shape`.

    The result is empty if `MIN_IOU`, `MAX_COMPONENTS` or `MAX_HOLE_FRACTION` cannot be met.
    """
    contours = trace_contours(mask)
    min_area = MIN_COMPONENT_FRACTION * mask.area
    components = [outer for outer, *_ in contours if _compute_ring_area(outer) >= min_area]
    hole_area = sum(_compute_ring_area(hole) for _, *holes in contours for hole in holes)
    if hole_area > MAX_HOLE_FRACTION * mask.area or len(components) > MAX_COMPONENTS:
        return ()
    initial_tolerance = max(1.0, TOLERANCE_FRACTION * mask.area**0.5)
    for tolerance in initial_tolerance / 2.0 ** np.arange(4):
        polygons = simplify_rings(components, tolerance)
        rasterized = [raster.rasterize_polygon(polygon, shape) for polygon in polygons]
        if raster.compute_union(rasterized).compute_iou(mask) >= MIN_IOU:
            return tuple(polygons)
    return ()


def _compute_ring_area(ring: NDArray[np.float64]) -> float:
    """Return the area that `ring`, (n, 2), encloses, by the shoelace formula."""
    x, y = ring.T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def _convert_to_rle(scene: Scene, scene_object: SceneObject) -> SceneObject:
    counts = rle.encode(scene.compute_mask(scene_object), scene.shape)
    return replace(scene_object, polygons=(), rle=counts, is_box=False)
