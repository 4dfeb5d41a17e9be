"""Non-maximum suppression and ranking within groups of detections."""

import numpy as np
from numba import njit
from numpy.typing import NDArray


def apply_grouped_nms(
    groups: NDArray, scores: NDArray, boxes: NDArray, iou_threshold: float, max_per_group: int
) -> NDArray[np.int64]:
    """Return the indices of the kept `boxes` (n, 4), sorted by group and by descending score.

    A box is suppressed if its IoU with a kept box of the same group exceeds `iou_threshold`.
    """
    order = np.lexsort([-scores, groups])
    return _suppress_boxes(order, groups.astype(np.int64), boxes, iou_threshold, max_per_group)


def rank_within_groups(groups: NDArray) -> NDArray[np.int64]:
    """Return, for each element of `groups` (n,), the number of earlier equal elements."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks


@njit(cache=True)
def _suppress_boxes(
    order: NDArray, groups: NDArray, boxes: NDArray, iou_threshold: float, max_per_group: int
) -> NDArray[np.int64]:
    kept_indices = np.empty_like(order)
    group_start = kept_count = 0
    for index in order:
        if kept_count and groups[index] != groups[kept_indices[group_start]]:
            group_start = kept_count
        if kept_count - group_start == max_per_group:
            continue
        top, left, bottom, right = boxes[index]
        for other in kept_indices[group_start:kept_count]:
            height = max(min(bottom, boxes[other, 2]) - max(top, boxes[other, 0]), 0)
            width = max(min(right, boxes[other, 3]) - max(left, boxes[other, 1]), 0)
            area_sum = (boxes[other, 2] - boxes[other, 0]) * (boxes[other, 3] - boxes[other, 1])
            area_sum += (bottom - top) * (right - left)
            if height * width > iou_threshold * (area_sum - height * width):
                break
        else:
            kept_indices[kept_count] = index
            kept_count += 1
    return kept_indices[:kept_count]
