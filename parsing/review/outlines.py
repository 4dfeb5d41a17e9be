"""The outline of an object, as review mode's scripts draw it. Independent of Django."""

import numpy as np

from datasets.masks import raster, rle
from datasets.masks.mask import Mask, Shape
from datasets.scene import Scene, SceneObject
from parsing.dashboard.viewer_data import Json, compute_grid_shape, trace_mask, trace_object

# An interior point is searched for on a grid of about this many cells along the mask's box.
INTERIOR_GRID_SIZE = 128


def serialize_object_outline(scene: Scene, scene_object: SceneObject) -> Json:
    grid_shape = compute_grid_shape(scene.shape)
    grid_mask = scene.compute_mask(scene_object, grid_shape)
    return _serialize_outline(grid_mask, trace_object(scene, scene_object, grid_mask))


def serialize_mask_outline(mask: Mask, image_shape: Shape) -> Json:
    """Return the outline of a new shape, with the `rle` that a draft sends back to save it."""
    grid_mask = raster.resample_mask(mask, image_shape, compute_grid_shape(image_shape))
    outline = _serialize_outline(grid_mask, trace_mask(grid_mask))
    return outline | {"rle": rle.encode(mask, image_shape)}


def find_interior_point(mask: Mask) -> tuple[float, float]:
    """Return the (x, y) that is about farthest from the boundary of `mask`."""
    import cv2

    step = max(1, max(mask.pixels.shape) // INTERIOR_GRID_SIZE)
    padded = np.pad(mask.pixels[::step, ::step], 1).view(np.uint8)
    distances = cv2.distanceTransform(padded, cv2.DIST_L2, 3)
    # An elongated mask has a ridge of maxima, whose middle is the best position for a name.
    maxima = np.argwhere(distances == distances.max())
    row, column = (maxima[len(maxima) // 2] - 1).tolist()
    return mask.left + column * step + 0.5, mask.top + row * step + 0.5


def _serialize_outline(grid_mask: Mask, svg_path: str) -> Json:
    top, left, bottom, right = grid_mask.box
    x, y = find_interior_point(grid_mask)
    return {
        "svg_path": svg_path,
        "box": [left, top, right, bottom],
        "anchor": {"x": x, "y": y},
        "area": grid_mask.area,
    }
