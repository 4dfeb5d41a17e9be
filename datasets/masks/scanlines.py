"""Crossings of polygon edges with the scanlines through the pixel centres, in bounded memory."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from datasets.masks.mask import Shape

MAX_BAND_CROSSINGS = 2**18


class Edges:
    """The edges from `starts` to `ends`, each (n, 2) x, y, in an image of `shape`."""

    def __init__(
        self, starts: NDArray[np.float64], ends: NDArray[np.float64], shape: Shape
    ) -> None:
        self._shape = shape
        self._x, self._y = starts.T
        self._dx, self._dy = (ends - starts).T
        rows = np.ceil(np.array([self._y, ends[:, 1]]) - 0.5).clip(0, shape[0]).astype(int)
        self._tops, self._bottoms = np.minimum(*rows), np.maximum(*rows)
        self.crossing_count = int((self._bottoms - self._tops).sum())

    def split_into_bands(self) -> list[range]:
        """Return ranges of rows that partition the image, of about `MAX_BAND_CROSSINGS` each."""
        height = self._shape[0]
        if self.crossing_count <= MAX_BAND_CROSSINGS:
            return [range(height)]
        entering, leaving = (
            np.bincount(rows, minlength=height + 1) for rows in (self._tops, self._bottoms)
        )
        band_indices = (entering - leaving).cumsum()[:height].cumsum() // MAX_BAND_CROSSINGS
        starts = (np.flatnonzero(np.diff(band_indices)) + 1).tolist()
        return [range(start, stop) for start, stop in pairwise([0, *starts, height])]

    def compute_crossings(self, band: range) -> tuple[NDArray[np.int64], ...]:
        """Return each crossing's edge index, row, and the first column to the right of it."""
        tops = np.maximum(self._tops, band.start)
        row_counts = np.maximum(np.minimum(self._bottoms, band.stop) - tops, 0)
        edges = np.repeat(np.arange(len(tops)), row_counts)
        rows = np.arange(len(edges)) + (tops + row_counts - row_counts.cumsum())[edges]
        x = self._x[edges] + (rows + 0.5 - self._y[edges]) * self._dx[edges] / self._dy[edges]
        return edges, rows, np.ceil(x - 0.5).clip(0, self._shape[1]).astype(int)
