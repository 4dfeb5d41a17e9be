"""Dense SIFT: at every cell, 4×4 spatial bins of 4×4 pixels with 8 orientations each."""

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from parsing.engine.classic.grids import CELL_SIZE

_ORIENTATION_COUNT = 8
_BIN_SIZE = 4
_CLIP_THRESHOLD = 0.2
# Descriptors with a smaller norm are not scaled to unit length, which would amplify their noise.
_MIN_NORM = 0.02


def compute_dense_sift(grey: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return (rows, columns, 128) descriptors on the cell grid, for `grey` values in [0, 1]."""
    dx, dy = (cv2.Sobel(grey, cv2.CV_32F, x, 1 - x, scale=1 / 8) for x in (1, 0))
    orientation_maps = _bin_gradients(*cv2.cartToPolar(dx, dy))
    kernel = np.bartlett(2 * _BIN_SIZE + 1)[1:-1] / _BIN_SIZE
    pooled = cv2.sepFilter2D(orientation_maps, cv2.CV_32F, kernel, kernel)[::CELL_SIZE, ::CELL_SIZE]
    margin = 3 * _BIN_SIZE // 2 // CELL_SIZE
    padded = np.pad(pooled, ((margin, margin), (margin, margin), (0, 0)), "edge")
    return _gather_descriptors(padded, margin)


@njit(cache=True)
def _bin_gradients(magnitude: NDArray, angle: NDArray) -> NDArray[np.float32]:
    """Return (height, width, 8) maps: each magnitude interpolated between two orientation bins."""
    height, width = magnitude.shape
    maps = np.zeros((height, width, _ORIENTATION_COUNT), np.float32)
    for y in range(height):
        for x in range(width):
            orientation = angle[y, x] * (_ORIENTATION_COUNT / (2 * np.pi))
            lower = int(orientation)
            maps[y, x, lower % _ORIENTATION_COUNT] = magnitude[y, x] * (lower + 1 - orientation)
            maps[y, x, (lower + 1) % _ORIENTATION_COUNT] = magnitude[y, x] * (orientation - lower)
    return maps


@njit(cache=True, fastmath=True)
def _gather_descriptors(pooled: NDArray, margin: int) -> NDArray[np.float32]:
    """Return clipped and normalised descriptors from `pooled` maps padded by `margin` cells."""
    row_count, column_count = pooled.shape[0] - 2 * margin, pooled.shape[1] - 2 * margin
    stride, dimension = _BIN_SIZE // CELL_SIZE, 16 * _ORIENTATION_COUNT
    descriptors = np.empty((row_count, column_count, dimension), np.float32)
    for row in range(row_count):
        for column in range(column_count):
            values = descriptors[row, column]
            for bin_index in range(16):
                y, x = row + bin_index // 4 * stride, column + bin_index % 4 * stride
                for orientation in range(_ORIENTATION_COUNT):
                    values[bin_index * _ORIENTATION_COUNT + orientation] = pooled[y, x, orientation]
            norm = _compute_norm(values)
            for i in range(dimension):
                values[i] = min(values[i], np.float32(_CLIP_THRESHOLD * norm))
            gain = np.float32(min(1, norm / _MIN_NORM) / (_compute_norm(values) + 1e-12))
            for i in range(dimension):
                values[i] *= gain
    return descriptors


@njit(cache=True, fastmath=True, inline="always")
def _compute_norm(values: NDArray) -> float:
    squared_norm = np.float32(0)
    for i in range(len(values)):
        squared_norm += values[i] * values[i]
    return np.sqrt(squared_norm)
