"""Pairwise intersection sums for a set of masks."""

from collections.abc import Sequence
from functools import cached_property

import numba
import numpy as np
from numpy.typing import NDArray

from datasets.masks.mask import Mask


class MaskOverlaps:
    """Pairwise quantities of n masks on one grid. Every matrix has shape (n, n)."""

    def __init__(self, masks: Sequence[Mask]) -> None:
        self.masks = masks
        self.boxes = np.array([mask.box for mask in masks], np.int64).reshape(-1, 4)
        self._offsets = np.cumsum([0, *(mask.pixels.size for mask in masks)])
        self._pixels = _concatenate_flat([mask.pixels for mask in masks], np.uint8)

    def sum_values(self, values: Sequence[NDArray]) -> NDArray[np.float64]:
        """Return [m, n]: the sum of `values[m]` over the intersection of masks m and n.

        `values[m]` has the shape of mask m's bounding box.
        """
        masked_values = _concatenate_flat(values, np.float32) * self._pixels
        return _sum_over_intersections(self.boxes, self._offsets, self._pixels, masked_values)

    def sum_channels(self, maps: NDArray, channels: Sequence[int]) -> NDArray[np.float64]:
        """Return `sum_values`, with mask m reading channel `channels[m]` of `maps` (k, h, w)."""
        pairs = zip(channels, self.masks, strict=True)
        return self.sum_values([maps[channel][mask.box.slices] for channel, mask in pairs])

    @cached_property
    def intersections(self) -> NDArray[np.float64]:
        """[m, n] intersection area, in cells."""
        return _sum_over_intersections(
            self.boxes, self._offsets, self._pixels, self._pixels.astype(np.float32)
        )

    @cached_property
    def areas(self) -> NDArray[np.float64]:
        """(n,) mask area, in cells."""
        return self.intersections.diagonal()

    @cached_property
    def overlap_scores(self) -> NDArray[np.float64]:
        """[m, n] intersection area over the area of the smaller mask (eq. 12)."""
        return self.intersections / np.minimum.outer(self.areas, self.areas)

    @cached_property
    def ious(self) -> NDArray[np.float64]:
        """[m, n] intersection over union."""
        return self.intersections / (np.add.outer(self.areas, self.areas) - self.intersections)


def _concatenate_flat(arrays: Sequence[NDArray], dtype: type) -> NDArray:
    return np.concatenate([np.zeros(0, dtype), *arrays], axis=None, dtype=dtype)


@numba.njit(cache=True, fastmath=True)
def _sum_over_intersections(
    boxes: NDArray, offsets: NDArray, pixels: NDArray, masked_values: NDArray
) -> NDArray:
    """`pixels` and `masked_values` hold the flattened crop of mask m from `offsets[m]`."""
    sums = np.zeros((len(boxes), len(boxes)))
    for m, box_m in enumerate(boxes):
        for n, box_n in enumerate(boxes):
            left = max(box_m[1], box_n[1])
            width = min(box_m[3], box_n[3]) - left
            if width <= 0:
                continue
            for row in range(max(box_m[0], box_n[0]), min(box_m[2], box_n[2])):
                start_m = offsets[m] + (row - box_m[0]) * (box_m[3] - box_m[1]) + left - box_m[1]
                start_n = offsets[n] + (row - box_n[0]) * (box_n[3] - box_n[1]) + left - box_n[1]
                row_values = masked_values[start_m : start_m + width]
                row_mask = pixels[start_n : start_n + width]
                row_sum = np.float32(0)
                for column in range(width):
                    row_sum += row_values[column] * np.float32(row_mask[column])
                sums[m, n] += row_sum
    return sums
