"""Set operations on run-length masks, whose cost follows a mask's perimeter and not its area."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from datasets.masks import rle
from datasets.masks.mask import Box, Shape


@dataclass(frozen=True, eq=False)
class RunMask:
    """A mask in an image of `shape`.

    `boundaries` holds the start and the exclusive end of each run, as increasing column-major
    pixel indices.
    """

    boundaries: NDArray[np.int64]
    shape: Shape

    @classmethod
    def from_counts(cls, counts: str, shape: Shape) -> RunMask:
        """Return the mask that COCO's compressed `counts` encode."""
        boundaries = rle.decompress_counts(counts).cumsum()
        return cls(boundaries[: len(boundaries) // 2 * 2], shape)

    @classmethod
    def create_empty(cls, shape: Shape) -> RunMask:
        return cls(np.zeros(0, np.int64), shape)

    @cached_property
    def area(self) -> int:
        return int(self.boundaries[1::2].sum() - self.boundaries[::2].sum())

    @cached_property
    def box(self) -> Box:
        if not self.area:
            return Box(0, 0, 0, 0)
        height = self.shape[0]
        first_columns, first_rows = np.divmod(self.boundaries[::2], height)
        last_columns, last_rows = np.divmod(self.boundaries[1::2] - 1, height)
        spans_columns = (first_columns != last_columns).any()
        top, bottom = (0, height) if spans_columns else (first_rows.min(), last_rows.max() + 1)
        return Box(int(top), int(first_columns[0]), int(bottom), int(last_columns[-1]) + 1)

    def __and__(self, other: RunMask) -> RunMask:
        return self._combine(other, np.logical_and)

    def __sub__(self, other: RunMask) -> RunMask:
        return self._combine(other, np.greater)

    def compute_iou(self, other: RunMask) -> float:
        """Return the intersection over union, which is 0 if both masks are empty."""
        intersection = (self & other).area
        return intersection / (self.area + other.area - intersection) if intersection else 0.0

    def erode(self, radius: int) -> RunMask:
        """Return the erosion by a square of side `2 * radius + 1`, with zero padding."""
        height, side = self.shape[0], 2 * radius + 1
        if min(self.box.shape) < side:
            return RunMask.create_empty(self.shape)
        runs = self.boundaries.reshape(-1, 2) + np.array([radius, -radius])
        column_starts = np.arange(self.box.left, self.box.right)[:, None] * height
        # A run can continue into the next column, so the rows near the border are removed too.
        inner_rows = RunMask(
            (column_starts + np.array([radius, height - radius])).ravel(), self.shape
        )
        eroded = RunMask(runs[runs[:, 0] < runs[:, 1]].ravel(), self.shape) & inner_rows
        window_width = 1
        while window_width < side:
            step = min(window_width, side - window_width)
            eroded &= eroded._shift_columns(step)
            window_width += step
        return eroded._shift_columns(-radius)

    def _shift_columns(self, column_count: int) -> RunMask:
        return RunMask(self.boundaries + column_count * self.shape[0], self.shape)

    def _combine(self, other: RunMask, operator: Callable[[NDArray, NDArray], NDArray]) -> RunMask:
        indices = np.sort(np.concatenate([self.boundaries, other.boundaries]), kind="stable")
        is_set = operator(
            self.boundaries.searchsorted(indices, "right") & 1,
            other.boundaries.searchsorted(indices, "right") & 1,
        )
        is_boundary = is_set.copy()
        is_boundary[1:] ^= is_set[:-1]
        return RunMask(indices[is_boundary], self.shape)


def compute_iou_matrix(
    row_counts: Sequence[str], column_counts: Sequence[str], shape: Shape
) -> NDArray[np.float64]:
    """Return [m, n]: the IoU of two lists of masks, given as COCO's compressed counts."""
    rows, columns = (
        [{"size": list(shape), "counts": counts} for counts in all_counts]
        for all_counts in (row_counts, column_counts)
    )
    return np.reshape(coco_mask.iou(rows, columns, [0] * len(columns)), (len(rows), len(columns)))


def split_index_map(index_map: NDArray[np.integer]) -> dict[int, RunMask]:
    """Return the mask of each value that occurs in `index_map` (height, width)."""
    values, shape = index_map.T.ravel(), (index_map.shape[0], index_map.shape[1])
    starts = np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1])
    runs = np.column_stack([starts, np.append(starts[1:], values.size)])
    order = np.argsort(values[starts], kind="stable")
    distinct_values, first_indices = np.unique(values[starts[order]], return_index=True)
    groups = np.split(runs[order], first_indices[1:])
    return {
        value: RunMask(group.ravel(), shape)
        for value, group in zip(distinct_values.tolist(), groups, strict=True)
    }


def composite_masks(masks: Sequence[RunMask], shape: Shape) -> NDArray[np.unsignedinteger]:
    """Return (height, width): the 1-based index of the last mask on each pixel, or 0."""
    height, width = shape
    starts = np.unique(np.concatenate([[0], *(mask.boundaries for mask in masks)]), sorted=True)
    # No mask has a boundary between two consecutive `starts`, so each interval has one value.
    values = np.zeros(len(starts), np.min_scalar_type(len(masks)))
    for mask_id, mask in enumerate(masks, 1):
        if mask.area:
            indices = starts.searchsorted(mask.boundaries)
            is_set = np.repeat(np.arange(len(indices) - 1) % 2 == 0, np.diff(indices))
            values[indices[0] : indices[-1]][is_set] = mask_id
    return np.repeat(values, np.diff(starts, append=height * width)).reshape(width, height).T
