"""The three grids that are stretched over a photo, from coarse to fine.

- Patch grid: one encoder token per patch. Its side is `patch_budget.PATCH_SIZE` pixels.
- Cell grid: the output of the dense head. Boxes and ROIs are in cells.
- Pixel grid: the RGB input of the dense head, and the rasterized ground truth.

Shapes are (rows, columns), boxes are (top, left, bottom, right), and feature maps are channels
last. Element (0, 0) of a grid has its centre at (0.5, 0.5).
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from datasets.masks.mask import Shape

# Each is a length along one axis.
CELLS_PER_PATCH = 4
PIXELS_PER_CELL = 2
PIXELS_PER_PATCH = PIXELS_PER_CELL * CELLS_PER_PATCH


def compute_patch_grid(shape: Shape, patch_count: int) -> Shape:
    """Return a grid of about `patch_count` patches with the aspect ratio of `shape`."""
    row_count = min(max(round((patch_count * shape[0] / shape[1]) ** 0.5), 1), patch_count)
    return row_count, max(round(patch_count / row_count), 1)


def compute_cell_grid(patch_grid: Shape) -> Shape:
    return patch_grid[0] * CELLS_PER_PATCH, patch_grid[1] * CELLS_PER_PATCH


def compute_pixel_grid(patch_grid: Shape) -> Shape:
    return patch_grid[0] * PIXELS_PER_PATCH, patch_grid[1] * PIXELS_PER_PATCH


def resize_image(image: NDArray[np.uint8], shape: Shape) -> NDArray[np.uint8]:
    """Return `image` (h, w, 3) at `shape`: area averaging to downsample, bicubic to upsample."""
    interpolation = cv2.INTER_AREA if shape[0] < image.shape[0] else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(image, shape[::-1], interpolation=interpolation), np.uint8)
