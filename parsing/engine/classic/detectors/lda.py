"""Detector training by linear discriminant analysis with a shared background model (eq. 4).

The model is Hariharan, Malik and Ramanan's: HOG is stationary, so every cell has the same mean, and
the covariance of two cells depends only on their offset.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from datasets.masks.mask import Shape
from parsing.engine.classic.detectors.templates import MAX_TEMPLATE_SIDE
from parsing.engine.classic.features.hog import FLIPPED_CHANNELS, HOG_CHANNEL_COUNT

_MAX_OFFSET = MAX_TEMPLATE_SIDE - 1


@dataclass(frozen=True, eq=False)
class BackgroundModel:
    """The HOG `mean` (channels,) and spatial autocovariance.

    `covariance[dy, dx, i, j]` relates channel i of a cell to channel j of the cell at offset
    (dy, dx). A negative offset is a negative array index.
    """

    mean: NDArray[np.float32]
    covariance: NDArray[np.float32]

    @classmethod
    def from_levels(cls, levels: Sequence[NDArray[np.float32]]) -> BackgroundModel:
        """Return the model estimated from HOG `levels`, each (rows, columns, channels)."""
        cells = np.concatenate([level.reshape(-1, HOG_CHANNEL_COUNT) for level in levels])
        mean = cells.mean(axis=0, dtype=np.float64).astype(np.float32)
        # Detectors also run on the flipped image, so the mean must be flip-invariant.
        mean = (mean + mean[FLIPPED_CHANNELS]) / 2
        offset_count = 2 * _MAX_OFFSET + 1
        sums = np.zeros((offset_count, offset_count, HOG_CHANNEL_COUNT, HOG_CHANNEL_COUNT))
        for level in levels:
            # Zero padding after each row turns a 2D offset into an offset in the flattened array.
            padded = np.pad(level - mean, ((0, 0), (0, _MAX_OFFSET), (0, 0)))
            flat = padded.reshape(-1, HOG_CHANNEL_COUNT)
            for dy in range(min(_MAX_OFFSET + 1, len(level))):
                for dx in range(-_MAX_OFFSET if dy else 0, _MAX_OFFSET + 1):
                    flat_offset = dy * padded.shape[1] + dx
                    sums[dy, dx] += flat[: len(flat) - flat_offset].T @ flat[flat_offset:]
        for dy in range(_MAX_OFFSET + 1):
            for dx in range(-_MAX_OFFSET if dy else 1, _MAX_OFFSET + 1):
                sums[-dy, -dx] = sums[dy, dx].T
        # Using one divisor for all offsets keeps every window covariance positive semi-definite.
        return cls(mean, (sums / len(cells)).astype(np.float32))

    def compute_window_covariance(self, shape: Shape) -> NDArray[np.float32]:
        """Return Σ (d, d) for windows of `shape`, flattened in (row, column, channel) order."""
        rows, columns = np.indices(shape).reshape(2, -1)
        blocks = self.covariance[rows - rows[:, None], columns - columns[:, None]]
        return blocks.transpose(0, 2, 1, 3).reshape(len(rows) * HOG_CHANNEL_COUNT, -1)


def compute_lda_weights(
    features: NDArray[np.float32], shape: Shape, background: BackgroundModel, ridge: float
) -> NDArray[np.float32]:
    """Return the weights (n, d) of eq. 4 for mean-subtracted `features` (n, d) of window `shape`.

    Each row is scaled to unit score variance on background, so one threshold suits all detectors.
    """
    covariance = background.compute_window_covariance(shape)
    covariance[np.diag_indices_from(covariance)] += ridge
    cholesky = linalg.cho_factor(covariance.T, overwrite_a=True, check_finite=False)
    weights = linalg.cho_solve(cholesky, features.T, check_finite=False).T
    variance = (weights * (features - ridge * weights)).sum(axis=1, keepdims=True)
    return weights / np.sqrt(np.maximum(variance, 1e-3))
