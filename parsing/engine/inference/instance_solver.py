"""Candidate scoring, selection and depth ordering (sections 4.2 to 4.4).

A `label_map` argument holds the current (h, w) pixel labels on the evidence grid.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from parsing.engine.config import InstanceConfig
from parsing.engine.inference.candidates import Candidates
from parsing.engine.inference.interfaces import CandidateScorer
from parsing.engine.inference.occlusion import DepthOrder, compute_depth_order
from parsing.engine.inference.selection import select_exact, select_greedy, select_nms
from parsing.engine.statistics import Statistics, compute_overlap_bin

TIE_BREAK_WEIGHT = 1e-6


@dataclass(frozen=True, eq=False)
class InstanceLayout:
    """The n selected candidates, their (n,) confidences in [0, 1], and their depth order."""

    selected: Candidates
    confidences: NDArray[np.float64]
    depth_order: DepthOrder


def compute_agreement(
    candidates: Candidates, label_map: NDArray, statistics: Statistics, threshold: float
) -> NDArray[np.float64]:
    """Return [m, n]: w of eq. 11, for each mask (diagonal) and each intersection.

    `threshold` is the co-occurrence above which one class may lie behind another.
    """
    labels, rows = np.unique(candidates.labels, return_inverse=True)
    all_labels = np.arange(len(statistics.pixel_counts))
    valid_occlusions = statistics.compute_valid_occlusions(labels[:, None], all_labels, threshold)
    is_consistent = [
        valid_occlusions[row][label_map[mask.box.slices]]
        for row, mask in zip(rows, candidates.masks, strict=True)
    ]
    overlaps = candidates.overlaps
    return overlaps.sum_values(is_consistent) / np.maximum(overlaps.intersections, 1)


def compute_unweighted_scores(candidates: Candidates) -> NDArray[np.float64]:
    """Return [m, n]: the score of eq. 10, for each mask (diagonal) and each intersection."""
    score_sums = candidates.sum_class_channels(candidates.evidence.non_exclusive_scores)
    return candidates.overlaps.intersections + score_sums


def compute_label_fractions(candidates: Candidates, label_map: NDArray) -> NDArray[np.float64]:
    """Return (n,): the fraction of each mask where `label_map` equals the candidate's label."""
    matching_areas = [
        np.count_nonzero(candidate.mask.select_pixels(label_map) == candidate.label)
        for candidate in candidates
    ]
    return np.array(matching_areas) / candidates.overlaps.areas


class InstanceSolver:
    """Selects and orders candidates, using one model's training statistics."""

    def __init__(self, statistics: Statistics, config: InstanceConfig) -> None:
        self.statistics, self.config = statistics, config

    def solve(
        self,
        candidates: Candidates,
        label_map: NDArray,
        quality: NDArray[np.float64] | None,
        scorer: CandidateScorer | None,
    ) -> InstanceLayout:
        """Return the selected candidates in depth order.

        `quality` (n,) holds predicted match probabilities, which become the confidences. If it is
        None, eq. 10 scores the candidates and a confidence is the mask's mean amodal probability.
        """
        indices = self._select_candidates(candidates, label_map, quality)
        selected = candidates.select_subset(indices)
        if quality is not None:
            confidences = quality[indices]
        else:
            probability_sums = selected.sum_class_channels(selected.evidence.amodal_probabilities)
            confidences = probability_sums.diagonal() / selected.overlaps.areas
        depth_order = self.order_instances(selected, scorer)
        return InstanceLayout(selected, confidences.clip(0, 1), depth_order)

    def order_instances(self, instances: Candidates, scorer: CandidateScorer | None) -> DepthOrder:
        """Return the depth order from the histograms, refined by `scorer` if `learned_order`."""
        order_weights = self.compute_order_weights(instances)
        if scorer and self.config.learned_order:
            order_weights = scorer.predict_order_weights(instances, order_weights)
        return compute_depth_order(order_weights)

    def compute_order_weights(self, instances: Candidates) -> NDArray[np.float64]:
        """Return [m, n]: the weight of m lying behind n (section 4.4); 0 for disjoint masks.

        Within a class the larger mask is in front. Where the histograms of two classes tie, the
        smaller mask is in front.
        """
        overlaps = instances.overlaps
        labels, rows = np.unique(instances.labels, return_inverse=True)
        histograms = self.statistics.compute_histograms(labels[:, None], labels)
        area_fractions = overlaps.areas[:, None] / np.add.outer(overlaps.areas, overlaps.areas)
        overlap_bins = compute_overlap_bin(overlaps.overlap_scores)
        weights = histograms[rows[:, None], rows, overlap_bins]
        weights = np.where(
            instances.same_class, 1 - area_fractions, weights + TIE_BREAK_WEIGHT * area_fractions
        )
        return weights * (overlaps.intersections > 0) * ~np.eye(len(instances), dtype=bool)

    def compute_valid_pairs(self, candidates: Candidates) -> NDArray[np.bool_]:
        """Return [m, n]: whether both may be selected (eq. 13). Disjoint masks always may."""
        labels, rows = np.unique(candidates.labels, return_inverse=True)
        valid_overlaps = self.statistics.compute_valid_overlaps(
            labels[:, None], labels, self.config.overlap_threshold, self.config.overlap_doubt
        )
        overlap_scores = candidates.overlaps.overlap_scores
        overlap_bins = compute_overlap_bin(overlap_scores)
        return valid_overlaps[rows[:, None], rows, overlap_bins] | (overlap_scores == 0)

    def _select_candidates(
        self, candidates: Candidates, label_map: NDArray, quality: NDArray[np.float64] | None
    ) -> list[int]:
        config = self.config
        if config.selection == "nms_detector":
            detection_scores = np.array(
                [
                    candidate.detection.score if candidate.detection else 0
                    for candidate in candidates
                ]
            )
            return _apply_nms(candidates, detection_scores, np.isin(candidates.labels, label_map))

        agreement = compute_agreement(
            candidates, label_map, self.statistics, config.behind_threshold
        )
        label_fractions = compute_label_fractions(candidates, label_map)
        if quality is None:
            pair_scores = agreement * compute_unweighted_scores(candidates)
            scores = pair_scores.diagonal()
        else:
            margins = self._compute_quality_margins(candidates, quality, label_fractions)
            scores = agreement.diagonal() * margins
            # A duplicate mask is penalised by its full quality, not by its margin alone.
            full_scores = scores + config.least_quality
            pair_scores = candidates.overlaps.ious * np.minimum.outer(full_scores, full_scores)
        is_eligible = (scores > 0) & (label_fractions >= config.agreement)
        if config.selection == "nms_svm":
            return _apply_nms(candidates, scores, is_eligible)

        eligible_indices = np.flatnonzero(is_eligible)
        pairs = np.ix_(eligible_indices, eligible_indices)
        penalties = config.shared_weight * pair_scores * candidates.same_class
        valid_pairs = self.compute_valid_pairs(candidates)
        problem = scores[eligible_indices], penalties[pairs], valid_pairs[pairs]
        if config.selection == "exact":
            return eligible_indices[select_exact(*problem, config.exact_limit)].tolist()
        return eligible_indices[select_greedy(*problem)].tolist()

    def _compute_quality_margins(
        self, candidates: Candidates, quality: NDArray, label_fractions: NDArray
    ) -> NDArray[np.float64]:
        """Return (n,): `quality - least_quality`, plus a coverage bonus of at most 1.

        Unlike eq. 10 this does not scale with area, so small objects can compete. The bonus keeps
        a low-quality candidate if no better one of its class explains a large part of the image.
        """
        overlaps, (height, width) = candidates.overlaps, candidates.evidence.shape
        is_outranked_by = candidates.same_class & (quality > quality[:, None])
        explained_areas = (overlaps.intersections * is_outranked_by).sum(axis=1)
        unexplained_areas = np.maximum(label_fractions * overlaps.areas - explained_areas, 0)
        bonus = np.minimum(self.config.cover_bonus * unexplained_areas / (height * width), 1)
        return quality - self.config.least_quality + bonus


def _apply_nms(
    candidates: Candidates, scores: NDArray, is_eligible: NDArray[np.bool_]
) -> list[int]:
    """Return the indices of the eligible candidates that survive non-maximum suppression."""
    indices = np.flatnonzero(is_eligible)
    eligible = candidates.select_subset(indices)
    return indices[select_nms(eligible.masks, eligible.labels, scores[indices])].tolist()
