"""Proposals by box voting: greedy NMS clusters the cells' boxes, and each cluster is averaged."""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

MIN_OBJECTNESS = 0.15
MIN_SEED_SCORE = 0.05
NMS_IOU_THRESHOLD = 0.5


class Proposals(NamedTuple):
    """Amodal `boxes` (n, 4) in cells, their `labels`, and two measures of each cluster's support.

    `max_scores` is the score of the cluster's best cell, and `total_weights` the sum of its cells'
    squared scores.
    """

    boxes: NDArray[np.float32]
    labels: NDArray[np.int64]
    max_scores: NDArray[np.float32]
    total_weights: NDArray[np.float32]


def generate_proposals(
    probabilities: NDArray, labels: NDArray, boxes: NDArray, predicted_ious: NDArray, max_count: int
) -> Proposals:
    """Return at most `max_count` proposals, in descending order of `max_scores`.

    `probabilities` (k, cells) is the probability of each of the k thing `labels` being visible.
    `boxes` (cells, 4) and `predicted_ious` (cells,) are the dense head's predictions. A cell's
    score is its objectness, the sum over the thing classes, times its predicted IoU.
    """
    objectness = probabilities.sum(axis=0)
    cell_scores = objectness * predicted_ious
    cells = np.flatnonzero(objectness > MIN_OBJECTNESS)
    cells = cells[np.argsort(-cell_scores[cells], kind="stable")]
    scores = cell_scores[cells]
    cluster_ids, seeds = _cluster_boxes(boxes[cells], scores, max_count)
    members = np.flatnonzero(cluster_ids >= 0)
    weights = sparse.csr_array(
        (scores[members] ** 2, (cluster_ids[members], members)), shape=(len(seeds), len(cells))
    )
    total_weights = weights.sum(axis=1)
    mean_boxes = weights @ boxes[cells] / total_weights[:, None]
    class_scores = weights @ probabilities[:, cells].T
    cluster_labels = labels[class_scores.argmax(axis=1)] if len(seeds) else labels[:0]
    return Proposals(mean_boxes, cluster_labels, scores[seeds], total_weights)


@numba.njit(cache=True)
def _cluster_boxes(boxes: NDArray, scores: NDArray, max_count: int) -> tuple[NDArray, NDArray]:
    """Run greedy NMS on boxes sorted by descending score.

    Return the cluster of each box (-1 for none), and the index of each cluster's seed: the box
    that NMS keeps. A cluster is its seed and the boxes that the seed suppresses.
    """
    cluster_ids, seeds = np.full(len(scores), -1), np.empty(max_count, np.int64)
    # Sizes are padded by one cell, or the smallest objects' boxes would never reach the threshold.
    areas = (boxes[:, 2] - boxes[:, 0] + 1) * (boxes[:, 3] - boxes[:, 1] + 1)
    cluster_count = 0
    for seed in range(len(scores)):
        if cluster_count == max_count or scores[seed] < MIN_SEED_SCORE:
            break
        if cluster_ids[seed] >= 0:
            continue
        top, left, bottom, right = boxes[seed]
        cluster_ids[seed], seeds[cluster_count] = cluster_count, seed
        for index in range(seed + 1, len(scores)):
            height = min(bottom, boxes[index, 2]) - max(top, boxes[index, 0]) + 1
            width = min(right, boxes[index, 3]) - max(left, boxes[index, 1]) + 1
            intersection = max(height, 0) * max(width, 0)
            union = areas[seed] + areas[index] - intersection
            if cluster_ids[index] < 0 and intersection > NMS_IOU_THRESHOLD * union:
                cluster_ids[index] = cluster_count
        cluster_count += 1
    return cluster_ids, seeds[:cluster_count]
