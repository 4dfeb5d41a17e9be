"""The three resolutions of this source: working pixels, cells of 2×2 and blocks of 4×4 pixels.

Superpixels and HOG are computed on the working image, superpixel features and evidence per cell,
and the detector term per block.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from datasets.masks.mask import Shape
from datasets.photo import Photo

CELL_SIZE = 2
BLOCK_SIZE = 4
MIN_SIDE = 32


def compute_working_shape(shape: Shape, max_side: int) -> Shape:
    """Return `shape` downscaled to `max_side` and rounded to multiples of `BLOCK_SIZE`."""
    scale = min(1, max_side / max(shape))
    height, width = (
        max(MIN_SIDE, BLOCK_SIZE * round(length * scale / BLOCK_SIZE)) for length in shape
    )
    return height, width


def make_working_image(photo: Photo, max_side: int) -> NDArray[np.uint8]:
    """Return the (height, width, 3) RGB pixels of `photo` at its working shape."""
    return resize_image(photo.pixels, compute_working_shape(photo.shape, max_side))


def compute_grid_shape(image_shape: tuple[int, ...], stride: int) -> Shape:
    return image_shape[0] // stride, image_shape[1] // stride


def resize_image(image: NDArray, shape: Shape) -> NDArray:
    """Return `image` resized to (height, width) `shape` by area interpolation."""
    return cv2.resize(image, shape[::-1], interpolation=cv2.INTER_AREA)
