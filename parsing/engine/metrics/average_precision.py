"""COCO's greedy mask matching and its interpolated average precision."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_THRESHOLDS = np.linspace(0, 1, 101)
# Indices into `IOU_THRESHOLDS`.
IOU_50, IOU_75, IOU_85 = 0, 5, 7
UNMATCHED = -1
SCORE_SCALE = 10**9


class DetectionKey(NamedTuple):
    """A key of `Tally.detection_counts`, stored in this field order.

    `score` is multiplied by `SCORE_SCALE`. Bit t of `true_positive_bits` or `false_positive_bits`
    is set if the instance has that outcome at `IOU_THRESHOLDS[t]`; with neither, it is ignored.
    """

    class_id: int
    score: int
    true_positive_bits: int
    false_positive_bits: int


class ThresholdMeasures(NamedTuple):
    """One class's average precision, in percent, and match count at each of `IOU_THRESHOLDS`."""

    average_precisions: NDArray[np.float64]
    match_counts: NDArray[np.int64]


def match_greedily(ious: NDArray[np.float64], thresholds: NDArray[np.float64]) -> NDArray[np.int64]:
    """Return [instance, threshold]: the index of the matched object, or `UNMATCHED`.

    `ious` is [instance, object], with the instances by decreasing score. Each takes the unmatched
    object with the highest IoU that reaches the threshold; among equal ones, the last.
    """
    matches = np.full((len(ious), len(thresholds)), UNMATCHED)
    is_available = np.ones((len(thresholds), ious.shape[1]), bool)
    for instance_ious, instance_matches in zip(ious, matches, strict=True):
        candidates = np.flatnonzero(instance_ious >= thresholds.min())
        for index in candidates[np.argsort(instance_ious[candidates], kind="stable")[::-1]]:
            is_match = is_available[:, index] & (instance_ious[index] >= thresholds)
            is_match &= instance_matches == UNMATCHED
            instance_matches[is_match] = index
            is_available[is_match, index] = False
    return matches


def pack_bits(flags: NDArray[np.bool_]) -> int:
    """Return the integer whose bit t is `flags[t]`."""
    return int(flags @ (1 << np.arange(len(flags))))


def compute_threshold_measures(
    detection_counts: Mapping[tuple[int, ...], int], object_counts: Mapping[int, int]
) -> dict[int, ThresholdMeasures]:
    """Return the measures of each class in `object_counts`, which counts true objects by class id.

    Instances with equal scores form one point of the curve, so their order has no effect.
    """
    rows = np.array([(*key, count) for key, count in detection_counts.items()], np.int64)
    rows = rows.reshape(-1, len(DetectionKey._fields) + 1)
    rows = rows[np.lexsort((-rows[:, 1], rows[:, 0]))]
    measures = {}
    for class_id, object_count in object_counts.items():
        start, stop = rows[:, 0].searchsorted([class_id, class_id + 1])
        _, scores, *outcome_bits, counts = rows[start:stop].T
        is_last_of_score = np.diff(scores, append=-1) != 0
        true_positives, false_positives = (
            (counts * (bits >> np.arange(len(IOU_THRESHOLDS))[:, None] & 1)).cumsum(axis=1)[
                :, is_last_of_score
            ]
            for bits in outcome_bits
        )
        precisions = true_positives / np.maximum(true_positives + false_positives, 1)
        average_precisions = map(
            _integrate_curve, precisions, true_positives / object_count, strict=True
        )
        measures[class_id] = ThresholdMeasures(
            100 * np.array(list(average_precisions)), true_positives.max(axis=1, initial=0)
        )
    return measures


def _integrate_curve(precisions: NDArray[np.float64], recalls: NDArray[np.float64]) -> float:
    """Return the mean, over `RECALL_THRESHOLDS`, of the best precision at that recall or above."""
    envelope = np.maximum.accumulate(np.append(precisions, 0)[::-1])[::-1]
    return float(envelope[recalls.searchsorted(RECALL_THRESHOLDS)].mean())
