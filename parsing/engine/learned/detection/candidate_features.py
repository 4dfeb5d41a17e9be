"""Input features of the quality and order heads: geometry, score support and neighbours.

The constant factors and offsets keep each feature at the order of 1.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from parsing.engine.inference.candidates import Candidates

UNARY_FEATURE_COUNT = 10
QUALITY_FEATURE_COUNT = UNARY_FEATURE_COUNT + 12
ORDER_FEATURE_COUNT = 2 * UNARY_FEATURE_COUNT + 13
# In cells.
NEIGHBOUR_MARGIN = 1


class BoxVotes(NamedTuple):
    """`boxes` (4, h, w) is the amodal box that each cell predicts; `is_thing` is by label."""

    boxes: NDArray[np.float32]
    is_thing: NDArray[np.bool_]


def compute_box_agreement(candidates: Candidates, box_votes: BoxVotes) -> NDArray[np.float64]:
    """Return (n, n): at [m, n], the agreement with m's box, summed over the masks' intersection.

    A cell's agreement is in (0, 1] and decays with the L1 distance from its predicted box to the
    box of m, relative to that box's size. It is 0 if m is stuff.
    """
    agreements = []
    for candidate in candidates:
        box = candidate.mask.box
        if box_votes.is_thing[candidate.label]:
            edges = np.array(box, np.float32)[:, None, None]
            distances = np.abs(box_votes.boxes[:, *box.slices] - edges) / (
                np.tile(edges[2:] - edges[:2], (2, 1, 1)) + 2
            )
            agreements.append(np.exp(-2 * distances.sum(axis=0)))
        else:
            agreements.append(np.zeros(box.shape, np.float32))
    return candidates.overlaps.sum_values(agreements)


def compute_unary_features(candidates: Candidates, box_agreement: NDArray) -> NDArray:
    """Return (n, UNARY_FEATURE_COUNT): the features that depend on one candidate only."""
    areas, boxes = candidates.overlaps.areas, candidates.overlaps.boxes
    sizes = boxes[:, 2:] - boxes[:, :2]
    height, width = candidates.evidence.shape
    border_edge_counts = (boxes == (0, 0, height, width)).sum(axis=1)
    amodal_areas = candidates.sum_class_channels(candidates.evidence.amodal_probabilities)
    return np.column_stack(
        [
            np.log(areas) / 2 - 2,
            np.log(sizes) - 2,
            4 * boxes[:, ::2] / height - 2,
            border_edge_counts,
            3 * areas / sizes.prod(axis=1) - 2,
            3 * candidates.visible_areas.diagonal() / areas - 2,
            3 * amodal_areas.diagonal() / areas - 2,
            3 * box_agreement.diagonal() / areas - 1,
        ]
    )


def compute_quality_features(candidates: Candidates, box_votes: BoxVotes) -> NDArray[np.float32]:
    """Return (n, QUALITY_FEATURE_COUNT): unary features, origin and overlap with neighbours."""
    overlaps = candidates.overlaps
    scores = np.array(
        [candidate.detection.score if candidate.detection else 0 for candidate in candidates]
    )
    is_detection = scores > 0
    is_amodal = np.array([candidate.is_amodal for candidate in candidates], bool)
    same_class_others = candidates.same_class & ~np.eye(len(candidates), dtype=bool)
    containment = overlaps.intersections / overlaps.areas[:, None]
    same_class_regions = candidates.same_class & ~is_detection & ~is_amodal
    pairwise_features = [
        overlaps.ious * same_class_others * (scores > scores[:, None]),
        overlaps.ious * same_class_others * scores,
        overlaps.ious * same_class_others * ~is_detection,
        containment * same_class_others * scores,
        containment * same_class_others * is_amodal,
        containment.T * same_class_others * scores,
        overlaps.ious * ~candidates.same_class,
    ]
    class_areas = np.maximum(same_class_regions @ overlaps.areas, overlaps.areas)
    return np.column_stack(
        [
            compute_unary_features(candidates, compute_box_agreement(candidates, box_votes)),
            4 * scores - 2 * is_detection,
            is_detection,
            is_amodal,
            np.log1p(same_class_regions.sum(axis=1)),
            3 * overlaps.areas / class_areas - 1,
            *(3 * matrix.max(axis=1, initial=0) for matrix in pairwise_features),
        ]
    ).astype(np.float32)


def find_neighbour_pairs(candidates: Candidates) -> NDArray[np.int64]:
    """Return (pairs, 2): the indices m < n whose boxes intersect within NEIGHBOUR_MARGIN."""
    boxes = candidates.overlaps.boxes
    starts_before_end = (boxes[:, None, :2] < boxes[None, :, 2:] + NEIGHBOUR_MARGIN).all(axis=2)
    return np.argwhere(np.triu(starts_before_end & starts_before_end.T, 1))


def compute_order_features(
    candidates: Candidates, box_votes: BoxVotes, prior: NDArray, pairs: NDArray[np.int64]
) -> NDArray[np.float32]:
    """Return (pairs, 2, ORDER_FEATURE_COUNT): the features of (m, n), then those of (n, m).

    `prior[m, n]` is the overlap histograms' weight of m lying behind n.
    """
    overlaps, box_agreement = candidates.overlaps, compute_box_agreement(candidates, box_votes)
    unary_features = compute_unary_features(candidates, box_agreement)
    sizes = overlaps.boxes[:, 2:] - overlaps.boxes[:, :2]

    def compute_directed_features(m: NDArray, n: NDArray) -> NDArray:
        intersections = overlaps.intersections[m, n]
        intersection_sums = [
            matrix[row, column]
            for matrix in (candidates.visible_areas, box_agreement)
            for row, column in ((m, n), (n, m))
        ]
        min_sizes = np.tile(np.minimum(sizes[m], sizes[n]), 2)
        box_offsets = (overlaps.boxes[m] - overlaps.boxes[n]) / min_sizes
        return np.column_stack(
            [
                unary_features[m],
                unary_features[n],
                *(3 * total / (intersections + 1) for total in intersection_sums),
                3 * intersections / overlaps.areas[m],
                3 * intersections / overlaps.areas[n],
                np.log1p(intersections) / 2,
                np.log((prior[m, n] + 0.003) / (prior[n, m] + 0.003)) / 2,
                candidates.same_class[m, n],
                np.arcsinh(8 * box_offsets) / 2,
            ]
        )

    directions = compute_directed_features(*pairs.T), compute_directed_features(*pairs.T[::-1])
    return np.stack(directions, 1).astype(np.float32)
