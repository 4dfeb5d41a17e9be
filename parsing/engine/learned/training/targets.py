"""Training samples of the mask, quality and order heads: predictions matched to ground truth.

Samples are cached by field name: increment CACHE_VERSION if a field changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from datasets.masks.mask import Mask
from parsing.engine.inference.alternation import AlternatingInference
from parsing.engine.inference.candidates import Candidate, Candidates, propose_from_ground_truth
from parsing.engine.inference.postprocessing import upsample_mask
from parsing.engine.learned.detection.candidate_features import (
    BoxVotes,
    compute_order_features,
    compute_quality_features,
    find_neighbour_pairs,
)
from parsing.engine.learned.detection.roi_features import ROIFeatures
from parsing.engine.learned.detection.rois import ROI_SIZE, crop_mask
from parsing.engine.learned.grids import PIXELS_PER_CELL
from parsing.engine.learned.networks.layers import compute_box_iou
from parsing.engine.store import Arrays, concatenate_arrays
from parsing.engine.structures.mask_overlaps import MaskOverlaps
from parsing.engine.structures.scored_mask import ScoredMask
from parsing.engine.structures.soft_mask import resample_nonempty
from parsing.engine.truth import IGNORED, GroundTruth

BOX_IOU_THRESHOLD = 0.3
MASK_IOU_THRESHOLD = 0.5
# Pairs of ground-truth objects with a lower overlap score (eq. 12) give no order sample.
MIN_ORDER_OVERLAP = 0.03
NO_FOLD = -1


@dataclass(frozen=True, eq=False)
class MaskSamples:
    """One row per ROI. `maps` is `ROIFeatures.maps` scaled by 127.

    `target_masks` is the matched amodal mask (ROI_SIZE, ROI_SIZE), in [0, 255]. `target_areas` is
    its area in ROI bins, including the part outside the ROI, and 0 for an unmatched proposal.
    """

    maps: NDArray[np.int8]
    scalars: NDArray[np.float32]
    labels: NDArray[np.int64]
    target_masks: NDArray[np.uint8]
    target_areas: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class CandidateSamples:
    """One row per candidate or pair, with `targets` in [0, 1].

    `folds` has the calibration fold of the sample's image, or NO_FOLD if the dense head was
    trained on that image.
    """

    features: NDArray[np.float32]
    labels: NDArray[np.int64]
    targets: NDArray[np.float32]
    folds: NDArray[np.int64]

    def exclude_fold(self, fold: int) -> CandidateSamples:
        return CandidateSamples(*(column[self.folds != fold] for column in vars(self).values()))


def build_mask_samples(features: ROIFeatures, ground_truth: GroundTruth) -> MaskSamples:
    """Match each proposal to the object of its class with the highest box IoU.

    `ground_truth` is on the pixel grid. An unmatched ROI centred on an ignore region is dropped.
    """
    proposals, rois, instances = features.proposals, features.rois, ground_truth.objects
    # Row 0 is a placeholder that matches nothing, so an image may have no objects.
    boxes = torch.tensor([(0, 0, 0, 0), *(instance.mask.box for instance in instances)])
    labels = np.array([-1, *(instance.label for instance in instances)])
    proposal_boxes = torch.from_numpy(proposals.boxes)[:, None]
    ious = compute_box_iou(proposal_boxes, boxes / PIXELS_PER_CELL).numpy()
    ious *= proposals.labels[:, None] == labels
    masks = np.zeros((len(rois), ROI_SIZE, ROI_SIZE), np.uint8)
    areas = np.zeros(len(rois), np.float32)
    for index in np.flatnonzero(ious.max(axis=1) > BOX_IOU_THRESHOLD):
        mask, roi = instances[ious[index].argmax() - 1].mask, rois[index]
        masks[index] = crop_mask(mask, roi)
        areas[index] = mask.area / PIXELS_PER_CELL**2 * ROI_SIZE**2 / (roi[2:] - roi[:2]).prod()
    centre_pixels = ((rois[:, :2] + rois[:, 2:]) / 2 * PIXELS_PER_CELL).astype(int)
    keep_mask = (areas > 0) | (ground_truth.object_indices[*centre_pixels.T] != IGNORED)
    maps = (features.maps * 127).round().clamp(-127, 127).to(torch.int8).cpu().numpy()
    return MaskSamples(
        maps=maps[keep_mask],
        scalars=features.scalars.cpu().numpy()[keep_mask],
        labels=proposals.labels[keep_mask],
        target_masks=masks[keep_mask],
        target_areas=areas[keep_mask],
    )


def match_instances(
    instances: Sequence[ScoredMask], ground_truth: GroundTruth
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return each instance's IoU with its best object of the same class, and whether it is scored.

    Only the best instance of an object keeps its IoU; a duplicate gets 0.
    """
    masks, targets = [instance.mask for instance in instances], ground_truth.objects
    ious = MaskOverlaps([*masks, *(target.mask for target in targets)]).ious
    same_class = np.equal.outer(
        [instance.label for instance in instances], [target.label for target in targets]
    )
    ious = ious[: len(masks), len(masks) :] * same_class
    max_ious = (ious * (ious == ious.max(axis=0, initial=0))).max(axis=1, initial=0)
    return max_ious, _find_scored_masks(masks, max_ious, ground_truth)


def _find_scored_masks(
    masks: Sequence[Mask], ious: NDArray, ground_truth: GroundTruth
) -> NDArray[np.bool_]:
    """Return (n,): False for an unmatched mask that lies mostly in ignore regions."""
    ignored_fractions = [
        (mask.select_pixels(ground_truth.object_indices) == IGNORED).mean() for mask in masks
    ]
    return (ious > MASK_IOU_THRESHOLD) | (np.array(ignored_fractions) <= 0.5)


def build_candidate_samples(
    inference: AlternatingInference,
    ground_truth: GroundTruth,
    box_votes: BoxVotes,
    fold: int,
) -> tuple[CandidateSamples, CandidateSamples]:
    """Return the quality samples and the order samples of one image.

    A quality target is a ramp in the candidate's best mask IoU, around MASK_IOU_THRESHOLD. An
    unmatched candidate that lies mostly in ignore regions is dropped. Order samples come from the
    matched candidates and from the ground-truth masks themselves.
    """
    candidates, cell_grid = inference.candidates, inference.evidence.shape

    def upsample_candidate(candidate: Candidate) -> Mask:
        mask = upsample_mask(candidate, cell_grid, ground_truth.labels, follow_labels=False)
        if mask.area:
            return mask
        return resample_nonempty(candidate.mask, cell_grid, ground_truth.labels.shape)

    masks, count = [upsample_candidate(candidate) for candidate in candidates], len(candidates)
    overlaps = MaskOverlaps([*masks, *(instance.mask for instance in ground_truth.objects)])
    ground_truth_candidates = propose_from_ground_truth(ground_truth, inference.evidence)
    same_class = candidates.labels[:, None] == ground_truth_candidates.labels
    ious = overlaps.ious[:count, count:] * same_class
    max_ious = ious.max(axis=1, initial=0)
    keep_mask = _find_scored_masks(masks, max_ious, ground_truth)
    quality_targets = (0.5 + 10 * (max_ious[keep_mask] - MASK_IOU_THRESHOLD)).clip(0, 1)
    quality_samples = CandidateSamples(
        features=compute_quality_features(candidates, box_votes)[keep_mask],
        labels=candidates.labels[keep_mask, None],
        targets=quality_targets.astype(np.float32),
        folds=np.full(keep_mask.sum(), fold),
    )

    def build_order_samples(instances: Candidates, object_indices: NDArray[np.int64]) -> Arrays:
        """`object_indices` maps `instances` to ground-truth objects, which are back to front."""
        pairs = find_neighbour_pairs(instances)
        overlap_scores = overlaps.overlap_scores[count:, count:][*object_indices[pairs].T]
        pairs = pairs[overlap_scores > MIN_ORDER_OVERLAP]
        prior = inference.context.solver.compute_order_weights(instances)
        is_behind = object_indices[pairs[:, 0]] < object_indices[pairs[:, 1]]
        samples = CandidateSamples(
            features=compute_order_features(instances, box_votes, prior, pairs),
            labels=instances.labels[pairs],
            targets=is_behind.astype(np.float32),
            folds=np.full(len(pairs), fold),
        )
        return vars(samples)

    matched_indices = np.flatnonzero(ious.max(axis=0, initial=0) > MASK_IOU_THRESHOLD)
    best_candidates = candidates.select_subset(ious[:, index].argmax() for index in matched_indices)
    order_samples = [
        build_order_samples(best_candidates, matched_indices),
        build_order_samples(ground_truth_candidates, np.arange(len(ground_truth_candidates))),
    ]
    return quality_samples, CandidateSamples(**concatenate_arrays(order_samples))
