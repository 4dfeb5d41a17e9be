"""Conversion of amodal masks to visible (modal) masks."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from datasets.masks import rle
from datasets.masks.mask import Mask
from datasets.scene import Scene


def compute_visible_masks(
    scene: Scene, occluder_labels: Container[str] | None = None
) -> list[Mask]:
    """Return each object's pixels that no object in front of it covers, back to front.

    If `occluder_labels` is given, only objects with one of these labels occlude.
    """
    is_covered, visible_masks = np.zeros(scene.shape, bool), []
    for scene_object in reversed(scene.objects):
        mask = scene.compute_mask(scene_object)
        visible_pixels = mask.pixels & ~is_covered[mask.box.slices]
        visible_masks.append(Mask.from_array(visible_pixels, mask.top, mask.left))
        if occluder_labels is None or scene_object.label in occluder_labels:
            mask.paint(is_covered, True)
    return visible_masks[::-1]


def remove_occluded_pixels(scene: Scene, occluder_labels: Container[str] | None = None) -> Scene:
    """Return `scene` with `compute_visible_masks`, and without fully occluded objects.

    An unoccluded object keeps its geometry.
    """
    objects = []
    visible_masks = compute_visible_masks(scene, occluder_labels)
    for scene_object, mask in zip(scene.objects, visible_masks, strict=True):
        if mask.area == scene.compute_mask(scene_object).area:
            objects.append(scene_object)
        elif mask.area:
            counts = rle.encode(mask, scene.shape)
            objects.append(replace(scene_object, polygons=(), rle=counts, is_box=False))
    return replace(scene, objects=objects)
