"""Masks from a reviewer's clicks, by SAM. Imports torch, so only workers import it.

Prompts and masks are in pixels of the full-size photo, whose shape is `embedding.shape`.
"""

from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from datasets.masks import raster
from datasets.masks.mask import Box, Mask, Shape
from parsing.engine.sam import LOGIT_SIZE, Embedding, Point, Prompt, crop_logits, load_sam
from parsing.review.outlines import find_interior_point

# Islands and holes below this fraction of a mask's area are decoder noise.
MIN_COMPONENT_FRACTION = 0.02
# Two masks with a higher IoU are not offered as alternatives.
MAX_ALTERNATIVE_IOU = 0.98
# The magnitude of the logits that represent an existing mask in a prompt.
MASK_PROMPT_LOGIT = 4.0


def segment_object(embedding: Embedding, prompt: Prompt) -> list[Mask]:
    """Return alternative masks for a new object, best first.

    A mask that contradicts fewer clicks is better, and then one with a higher predicted IoU.
    """

    def count_contradictions(mask: Mask) -> int:
        missed_count = sum(not _contains(mask, point) for point in prompt.positive_points)
        return missed_count + sum(_contains(mask, point) for point in prompt.negative_points)

    return _select_distinct(sorted(_decode_masks(embedding, prompt), key=count_contradictions))


def correct_mask(
    embedding: Embedding, mask: Mask, prompt: Prompt, point: Point, is_positive: bool
) -> list[Mask]:
    """Return alternatives to `mask` that include or exclude `point`, best first.

    `prompt` holds all clicks so far. Only the connected region around `point` in which SAM differs
    from `mask` changes, so the rest of the outline and any hidden part are preserved.
    """
    if _contains(mask, point) == is_positive:
        return [mask]
    interior_point = find_interior_point(mask)
    positive_points = list(prompt.positive_points)
    if is_positive or not positive_points:
        positive_points.append(interior_point)
    coarse_mask = raster.resample_mask(mask, embedding.shape, (LOGIT_SIZE, LOGIT_SIZE))
    mask_logits = np.where(coarse_mask.to_array((LOGIT_SIZE, LOGIT_SIZE)), 1, -1).astype(np.float32)
    refinement = replace(
        prompt, positive_points=positive_points, mask_logits=MASK_PROMPT_LOGIT * mask_logits
    )
    estimates = _decode_masks(embedding, refinement)
    changes = [
        _subtract(estimate, mask) if is_positive else _subtract(mask, estimate)
        for estimate in estimates
        if _contains(estimate, point) == is_positive
    ]
    if not changes:
        # SAM does not see the result as one object, so segment the clicked part on its own.
        parts = sorted(_decode_masks(embedding, Prompt([point])), key=lambda part: part.area)
        changes = [part for part in parts if _contains(part, point)]
    regions = (_select_component(change, point) for change in changes)
    return _select_distinct(
        raster.compute_union([mask, region]) if is_positive else _subtract(mask, region)
        for region in regions
    )


def _decode_masks(embedding: Embedding, prompt: Prompt) -> list[Mask]:
    """Return SAM's three masks by descending predicted IoU."""
    predictions = load_sam().decode_prompts(embedding, [prompt])
    return [
        _threshold_logits(predictions.logits[0, index].astype(np.float32), embedding.shape)
        for index in np.argsort(-predictions.predicted_ious[0])
    ]


def _threshold_logits(logits: NDArray[np.float32], shape: Shape) -> Mask:
    """Return the denoised mask in an image of `shape`. Only the object's box is upsampled."""
    min_area = MIN_COMPONENT_FRACTION * np.count_nonzero(logits > 0)
    for is_inside in True, False:
        region = ((logits > 0) == is_inside).view(np.uint8)
        _, labels, statistics, _ = cv2.connectedComponentsWithStats(region)
        is_noise = (labels > 0) & (statistics[labels, cv2.CC_STAT_AREA] < min_area)
        logits = np.where(is_noise, -logits, logits)
    coarse_mask = Mask.from_array(logits > 0)
    if not coarse_mask.area:
        return coarse_mask
    scale, box = np.divide(shape, LOGIT_SIZE), np.reshape(coarse_mask.box, (2, 2))
    top, left = np.floor((box[0] - 1) * scale).clip(0).astype(int).tolist()
    bottom, right = np.minimum(np.ceil((box[1] + 1) * scale), shape).astype(int).tolist()
    crop = crop_logits(logits, Box(top, left, bottom, right), shape)
    return Mask.from_array(crop > 0, top, left)


def _select_distinct(masks: Iterable[Mask]) -> list[Mask]:
    distinct_masks: list[Mask] = []
    for mask in masks:
        if mask.area and all(mask.compute_iou(m) <= MAX_ALTERNATIVE_IOU for m in distinct_masks):
            distinct_masks.append(mask)
    return distinct_masks


def _contains(mask: Mask, point: Point) -> bool:
    row, column = int(point[1]) - mask.top, int(point[0]) - mask.left
    height, width = mask.pixels.shape
    return 0 <= row < height and 0 <= column < width and bool(mask.pixels[row, column])


def _subtract(mask: Mask, other: Mask) -> Mask:
    difference = Mask(mask.top, mask.left, mask.pixels.copy())
    if box := mask.box.intersect(other.box):
        difference.get_crop(box)[other.get_crop(box)] = False
    return Mask.from_array(difference.pixels, mask.top, mask.left)


def _select_component(mask: Mask, point: Point) -> Mask:
    """Return the connected component of `mask` that contains `point`."""
    _, labels = cv2.connectedComponents(mask.pixels.view(np.uint8), connectivity=4)
    label = labels[int(point[1]) - mask.top, int(point[0]) - mask.left]
    return Mask.from_array(labels == label, mask.top, mask.left)
