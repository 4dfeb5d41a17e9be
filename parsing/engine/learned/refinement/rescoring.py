"""Mask scoring: ranks things by the expected quality of their final masks."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from datasets.masks.mask import Box, Shape
from parsing.engine.structures.evidence import Evidence
from parsing.engine.structures.scored_mask import ScoredMask
from parsing.engine.structures.soft_mask import resample_nonempty
from parsing.engine.structures.windows import crop_window, pad_box

MASK_FEATURE_COUNT = 9
_CROSS_KERNEL = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


@dataclass(frozen=True, eq=False)
class MaskRescorer:
    """A logistic model of a match at IoU 0.5, whose direction is fitted to predict the mask IoU."""

    weights: NDArray[np.float64]
    bias: NDArray[np.float64]

    def predict_scores(self, features: NDArray) -> NDArray[np.float64]:
        return expit(features @ self.weights + self.bias)


def compute_mask_features(
    things: list[ScoredMask],
    shape: Shape,
    evidence: Evidence,
    boundary_map: NDArray[np.float32],
    cell_boxes: NDArray[np.float32],
) -> NDArray[np.float64]:
    """Return (things, MASK_FEATURE_COUNT) for masks on a grid of `shape`.

    `boundary_map` (h, w) and the predicted `cell_boxes` (4, h, w) are on the evidence grid.
    """
    masks = [resample_nonempty(thing.mask, shape, evidence.shape) for thing in things]
    is_covered = np.zeros(evidence.shape, bool)
    for mask in masks:
        mask.paint(is_covered, True)
    rows = []
    for thing, mask in zip(things, masks, strict=True):
        window = pad_box(mask.box, 1, evidence.shape)
        inside = crop_window(mask, window).view(np.uint8)
        is_interior = cv2.erode(inside, _CROSS_KERNEL) > 0
        is_near = cv2.dilate(inside, _CROSS_KERNEL) > 0
        is_adjacent, boundaries = is_near & (inside == 0), boundary_map[window.slices]
        channel = evidence.channel_by_label[thing.label]
        probabilities = evidence.visible_probabilities[channel][window.slices][is_near]
        rows.append(
            [
                logit(np.clip(thing.score, 0.01, 0.99)),
                mask.compute_iou(thing.detection.mask) if thing.detection else 0,
                thing.detection is not None,
                _compute_box_ious(cell_boxes[:, *mask.box.slices][:, mask.pixels], mask.box).mean(),
                boundaries[inside > 0].mean(),
                _compute_mean(boundaries[is_near & ~is_interior]),
                _compute_mean(is_covered[window.slices][is_adjacent]),
                np.minimum(probabilities, 1 - probabilities).mean(),
                np.log(mask.area),
            ]
        )
    return np.reshape(np.array(rows, float), (-1, MASK_FEATURE_COUNT))


def _compute_box_ious(boxes: NDArray, box: Box) -> NDArray:
    """Return the IoU (n,) of `boxes` (4, n) with `box`."""
    target = np.array(box)[:, None]
    sides = np.minimum(boxes[2:], target[2:]) - np.maximum(boxes[:2], target[:2])
    intersections = sides.clip(min=0).prod(axis=0)
    areas = (boxes[2:] - boxes[:2]).clip(min=0).prod(axis=0)
    return intersections / (areas + np.prod(box.shape) - intersections)


def _compute_mean(values: NDArray) -> float:
    """Return 0 for no values: a mask that fills the photo has no outline."""
    return float(values.sum() / max(len(values), 1))
