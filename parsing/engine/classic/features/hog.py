"""Histograms of oriented gradients, in the 31-channel variant of Felzenszwalb et al. (2010)."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

HOG_CELL_SIZE = 8
# 18 signed orientations, 9 unsigned orientations, 4 energies, and a zero for memory alignment.
HOG_CHANNEL_COUNT = 32
# The channel permutation that corresponds to a horizontal flip of the image.
FLIPPED_CHANNELS = np.r_[(9 - np.arange(18)) % 18, 18 + -np.arange(9) % 9, 28, 27, 30, 29, 31]

_CLIP_THRESHOLD = 0.2
# The signed orientation bin of every gradient of a uint8 image, indexed by [dy + 255, dx + 255].
_BIN_TABLE = (np.round(np.arctan2(*np.mgrid[-255:256, -255:256]) * 9 / np.pi) % 18).astype("u1")


def compute_hog(image: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return (rows, columns, HOG_CHANNEL_COUNT) features of an RGB image.

    The image's sides must be multiples of `HOG_CELL_SIZE`.
    """
    return _normalise_histograms(_compute_histograms(np.ascontiguousarray(image), _BIN_TABLE))


@njit(cache=True, fastmath=True)
def _compute_histograms(image: NDArray, bin_table: NDArray) -> NDArray[np.float32]:
    """Return (rows, columns, 18) orientation histograms.

    Each pixel adds the gradient of its strongest colour channel to four cells, bilinearly weighted.
    """
    height, width, _ = image.shape
    histograms = np.zeros((height // HOG_CELL_SIZE + 2, width // HOG_CELL_SIZE + 2, 18), np.float32)
    for y in range(height):
        above, line, below = image[max(y - 1, 0)], image[y], image[min(y + 1, height - 1)]
        row, y_offset = divmod(y + HOG_CELL_SIZE // 2, HOG_CELL_SIZE)
        lower_weight = np.float32((y_offset + 0.5) / HOG_CELL_SIZE)
        for x in range(width):
            previous_x, next_x = max(x - 1, 0), min(x + 1, width - 1)
            squared_magnitude = best_dy = best_dx = np.int64(0)
            for channel in range(3):
                dy = np.int64(below[x, channel]) - np.int64(above[x, channel])
                dx = np.int64(line[next_x, channel]) - np.int64(line[previous_x, channel])
                if dy * dy + dx * dx > squared_magnitude:
                    squared_magnitude, best_dy, best_dx = dy * dy + dx * dx, dy, dx
            orientation = bin_table[best_dy + 255, best_dx + 255]
            magnitude = np.sqrt(np.float32(squared_magnitude))
            if not best_dx and x % 2:
                # A vertical gradient lies between two bins. Alternating between them by column
                # keeps the features exactly equivariant to a horizontal flip.
                orientation = FLIPPED_CHANNELS[orientation]
            column, x_offset = divmod(x + HOG_CELL_SIZE // 2, HOG_CELL_SIZE)
            right_vote = magnitude * np.float32((x_offset + 0.5) / HOG_CELL_SIZE)
            left_vote = magnitude - right_vote
            histograms[row, column, orientation] += left_vote - left_vote * lower_weight
            histograms[row, column + 1, orientation] += right_vote - right_vote * lower_weight
            histograms[row + 1, column, orientation] += left_vote * lower_weight
            histograms[row + 1, column + 1, orientation] += right_vote * lower_weight
    return histograms[1:-1, 1:-1].copy()


@njit(cache=True, fastmath=True)
def _normalise_histograms(histograms: NDArray) -> NDArray[np.float32]:
    """Return HOG features: each cell normalised by the four 2×2 blocks that contain it."""
    row_count, column_count, _ = histograms.shape
    energy = ((histograms[:, :, :9] + histograms[:, :, 9:]) ** 2).sum(axis=2)
    features = np.zeros((row_count, column_count, HOG_CHANNEL_COUNT), np.float32)
    for row in range(row_count):
        for column in range(column_count):
            histogram, cell = histograms[row, column], features[row, column]
            for block in range(4):
                y = min(max(row + block // 2 * 2 - 1, 0), row_count - 1)
                x = min(max(column + block % 2 * 2 - 1, 0), column_count - 1)
                total = energy[row, column] + energy[row, x] + energy[y, column] + energy[y, x]
                gain = 1 / np.sqrt(total + 1e-4)
                for orientation in range(18):
                    value = min(histogram[orientation] * gain, _CLIP_THRESHOLD)
                    cell[orientation] += value / 2
                    cell[27 + block] += value / np.sqrt(18)
                for orientation in range(9):
                    unsigned = histogram[orientation] + histogram[orientation + 9]
                    cell[18 + orientation] += min(unsigned * gain, _CLIP_THRESHOLD) / 2
    return features
