"""An integer array that stores only its nonzero elements."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False)
class SparseCounts:
    """An array of `shape` that holds `counts` at the increasing `flat_indices`, and 0 elsewhere."""

    shape: tuple[int, ...]
    flat_indices: NDArray[np.int64]
    counts: NDArray[np.int64]

    @classmethod
    def create_empty(cls, shape: tuple[int, ...]) -> SparseCounts:
        return cls(shape, np.zeros(0, np.int64), np.zeros(0, np.int64))

    @classmethod
    def from_dense(cls, array: NDArray[np.int64]) -> SparseCounts:
        flat_indices = np.flatnonzero(array)
        return cls(array.shape, flat_indices, array.ravel()[flat_indices])

    @property
    def indices(self) -> tuple[NDArray[np.intp], ...]:
        """The index along each axis of each element of `counts`."""
        return np.unravel_index(self.flat_indices, self.shape)

    def __getitem__(self, indices: tuple[ArrayLike, ...]) -> NDArray[np.int64]:
        """Return the elements at `indices`: one integer array per axis, broadcast together."""
        flat_indices = np.ravel_multi_index(tuple(map(np.asarray, indices)), self.shape)
        if not len(self.counts):
            return np.zeros_like(flat_indices)
        positions = self.flat_indices.searchsorted(flat_indices).clip(max=len(self.counts) - 1)
        return self.counts[positions] * (self.flat_indices[positions] == flat_indices)

    def __add__(self, other: SparseCounts) -> SparseCounts:
        return self.add_at(np.column_stack(other.indices), other.counts)

    def add_at(self, indices: ArrayLike, counts: ArrayLike = 1) -> SparseCounts:
        """Return a copy with `counts` added at the (n, axis count) `indices`, which may repeat."""
        index_rows = np.asarray(indices, np.int64).reshape(-1, len(self.shape))
        flat_indices, positions = np.unique(
            np.append(self.flat_indices, np.ravel_multi_index(tuple(index_rows.T), self.shape)),
            return_inverse=True,
        )
        added_counts = np.broadcast_to(np.asarray(counts, np.int64), len(index_rows))
        sums = np.zeros(len(flat_indices), np.int64)
        np.add.at(sums, positions, np.append(self.counts, added_counts))
        return SparseCounts(self.shape, flat_indices, sums)

    def to_dense(self) -> NDArray[np.int64]:
        array = np.zeros(self.shape, np.int64)
        array.flat[self.flat_indices] = self.counts
        return array
