"""A HOG pyramid, stored so that all sliding windows of one shape form a matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from datasets.masks.mask import Shape
from parsing.engine.classic.features.hog import (
    FLIPPED_CHANNELS,
    HOG_CELL_SIZE,
    HOG_CHANNEL_COUNT,
    compute_hog,
)
from parsing.engine.classic.grids import resize_image
from parsing.engine.classic.int8_matmul import multiply_int8

# The quantization scale of HOG, which is stored as int8 after subtracting the background mean.
HOG_SCALE = 1 / 256
# The number of cells by which a window may extend past the image. They hold the background mean.
PADDING = 2
_MIN_LEVEL_SIDE = 8
_WINDOWS_PER_CHUNK = 1024


def compute_hog_levels(
    image: NDArray[np.uint8], levels_per_octave: int
) -> Iterator[NDArray[np.float32]]:
    """Yield HOG maps from full resolution down to a longer side of `_MIN_LEVEL_SIDE` cells."""
    for level in count():
        grid_shape = np.array(image.shape[:2]) / HOG_CELL_SIZE / 2 ** (level / levels_per_octave)
        if level and grid_shape.max() < _MIN_LEVEL_SIDE:
            return
        height, width = np.maximum(grid_shape.round().astype(int), 1) * HOG_CELL_SIZE
        yield compute_hog(downsample_image(image, (height, width)))


def downsample_image(image: NDArray, shape: Shape) -> NDArray:
    """Return `image` at `shape`, by repeated halving and one bilinear resize.

    This is much faster than area interpolation by an arbitrary factor.
    """
    while image.shape[0] >= 2 * shape[0] and image.shape[1] >= 2 * shape[1]:
        image = resize_image(image, (image.shape[0] // 2, image.shape[1] // 2))
    return cv2.resize(image, shape[::-1])


def quantize_hog(features: NDArray[np.float32], mean: NDArray[np.float32]) -> NDArray[np.int8]:
    """Return `features - mean` in units of `HOG_SCALE`."""
    return ((features - mean) / HOG_SCALE).round().clip(-127, 127).astype(np.int8)


@dataclass(frozen=True, eq=False)
class HogPyramid:
    """The padded levels, concatenated in row-major order as `cells` (n, HOG_CHANNEL_COUNT).

    `level_shapes` (levels, 2) includes the padding. A window is identified by the index of its
    top-left cell in `cells`.
    """

    cells: NDArray[np.int8]
    level_shapes: NDArray[np.int64]

    @classmethod
    def from_levels(cls, levels: Sequence[NDArray[np.int8]]) -> HogPyramid:
        padded = [np.pad(level, ((PADDING,) * 2, (PADDING,) * 2, (0, 0))) for level in levels]
        cells = np.concatenate([level.reshape(-1, HOG_CHANNEL_COUNT) for level in padded])
        return cls(cells, np.array([level.shape[:2] for level in padded]))

    @classmethod
    def from_levels_with_flips(cls, levels: Sequence[NDArray[np.int8]]) -> HogPyramid:
        """Return a pyramid of `levels`, followed by those of the horizontally flipped image."""
        return cls.from_levels([*levels, *(level[:, ::-1, FLIPPED_CHANNELS] for level in levels)])

    @cached_property
    def cell_levels(self) -> NDArray[np.int64]:
        """(n,): the level index of each cell."""
        return np.repeat(np.arange(len(self.level_shapes)), self.level_shapes.prod(axis=1))

    @cached_property
    def cell_level_shapes(self) -> NDArray[np.int64]:
        """(n, 2): the padded shape of each cell's level."""
        return self.level_shapes[self.cell_levels]

    @cached_property
    def cell_coordinates(self) -> NDArray[np.int64]:
        """(n, 2): the row and column of each cell within its padded level."""
        levels = self.cell_levels
        offsets = np.arange(len(levels)) - np.searchsorted(levels, levels)
        return np.stack(np.divmod(offsets, self.cell_level_shapes[:, 1]), axis=1)

    def list_windows(self, shape: Shape) -> NDArray[np.int64]:
        """Return, in ascending order, every window of `shape` that fits in its padded level."""
        max_shapes = self.cell_level_shapes - self.cell_coordinates
        return np.flatnonzero((max_shapes[:, 0] >= shape[0]) & (max_shapes[:, 1] >= shape[1]))

    def compute_boxes(
        self, windows: NDArray[np.int64], window_boxes: NDArray
    ) -> NDArray[np.float64]:
        """Return (windows, 4) boxes (top, left, bottom, right) as fractions of the image size.

        `window_boxes` is in cells, relative to the top-left corner of each window.
        """
        corners = np.tile(self.cell_coordinates[windows], 2) + window_boxes - PADDING
        return corners / np.tile(self.cell_level_shapes[windows] - 2 * PADDING, 2)

    def compute_responses(
        self, windows: NDArray[np.int64], shape: Shape, weights: NDArray[np.int8]
    ) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int32]]]:
        """Yield chunks of `windows` with their dot products (chunk, k) with `weights` (k, d)."""
        for start in range(0, len(windows), _WINDOWS_PER_CHUNK):
            chunk = windows[start : start + _WINDOWS_PER_CHUNK]
            yield chunk, multiply_int8(self.extract_features(chunk, shape), weights.T)

    def extract_features(self, windows: NDArray[np.int64], shape: Shape) -> NDArray[np.int8]:
        """Return (windows, d) features, flattened in (row, column, channel) order."""
        row_strides = self.cell_level_shapes[windows, 1]
        return _copy_windows(self.cells.ravel(), windows, row_strides, *shape)


@njit(cache=True)
def _copy_windows(
    values: NDArray, windows: NDArray, row_strides: NDArray, row_count: int, column_count: int
) -> NDArray[np.int8]:
    row_length = column_count * HOG_CHANNEL_COUNT
    features = np.empty((len(windows), row_count * row_length), np.int8)
    for index in range(len(windows)):
        for row in range(row_count):
            source = values[(windows[index] + row * row_strides[index]) * HOG_CHANNEL_COUNT :]
            target = features[index, row * row_length :]
            for i in range(row_length):
                target[i] = source[i]
    return features
