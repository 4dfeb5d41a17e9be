"""Moves the visible edges of things towards those that SAM finds. Occluded parts are kept."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from datasets.masks import raster
from datasets.masks.mask import Box, Mask, Shape
from parsing.engine.learned.refinement.pixel_assignment import clean_mask
from parsing.engine.sam import LOGIT_SIZE, Prompt, crop_logits, load_sam
from parsing.engine.structures.windows import crop_window, pad_box

# Both logit maps are clipped to this, so that neither overrules the other far from an edge.
MAX_LOGIT = 4
# Our logit is the signed distance to the edge, in units of this fraction of the mask's √area.
DISTANCE_UNIT_FRACTION = 0.05
# An edge can move by this fraction of the mask's √area.
WINDOW_MARGIN_FRACTION = 0.25
# SAM's logit map cannot outline an object with fewer of its pixels.
MIN_LOGIT_AREA = 25


@dataclass(frozen=True)
class SamSettings:
    """SAM's `weight` in the blend, and whether it improved the validation set's mask AP enough."""

    weight: float = 1 / 3
    is_beneficial: bool = False


@dataclass(frozen=True, eq=False)
class EdgeLogits:
    """Two estimates, over `window`, of the `visible` part of the mask at `index`."""

    index: int
    visible: Mask
    window: Box
    own_logits: NDArray[np.float32]
    sam_logits: NDArray[np.float32]


def predict_edge_logits(
    masks: list[Mask], shape: Shape, pixels: NDArray[np.uint8]
) -> list[EdgeLogits]:
    """Run SAM on the RGB photo `pixels` for `masks`, which are back to front on a grid of `shape`.

    Each prompt is the visible part's box and innermost point. Of SAM's three masks, the one most
    similar to that part is used.
    """
    min_area = MIN_LOGIT_AREA * shape[0] * shape[1] / LOGIT_SIZE**2
    visible_masks = {
        index: mask
        for index, mask in enumerate(_remove_occluded_parts(masks, shape))
        if mask.area >= min_area
    }
    if not visible_masks:
        return []
    sam, edges = load_sam(), []
    embedding = sam.embed_image(pixels)
    scale_y, scale_x = np.divide(pixels.shape[:2], shape)
    for index, visible in visible_masks.items():
        window = pad_box(visible.box, 1 + round(WINDOW_MARGIN_FRACTION * visible.area**0.5), shape)
        is_inside = crop_window(visible, window)
        distances = _compute_signed_distances(is_inside)
        row, column = np.add(np.unravel_index(distances.argmax(), window.shape), window[:2]) + 0.5
        top, left, bottom, right = visible.box
        prompt = Prompt(
            positive_points=[(column * scale_x, row * scale_y)],
            box=(left * scale_x, top * scale_y, right * scale_x, bottom * scale_y),
        )
        [logit_maps] = sam.decode_prompts(embedding, [prompt]).logits
        crops = np.stack([crop_logits(logits, window, shape) for logits in logit_maps])
        ious = ((crops > 0) & is_inside).sum((1, 2)) / ((crops > 0) | is_inside).sum((1, 2))
        own_logits = distances / np.float32(DISTANCE_UNIT_FRACTION * visible.area**0.5)
        logits = (
            values.clip(-MAX_LOGIT, MAX_LOGIT) for values in (own_logits, crops[ious.argmax()])
        )
        edges.append(EdgeLogits(index, visible, window, *logits))
    return edges


def blend_edges(
    masks: list[Mask], edges: list[EdgeLogits], shape: Shape, sam_weight: float
) -> list[Mask]:
    """Return `masks` with new visible parts. The highest positive blended logit wins each pixel."""
    winners, max_logits = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
    refined_indices = {edge.index for edge in edges}
    for index, visible in enumerate(_remove_occluded_parts(masks, shape)):
        if index not in refined_indices:
            visible.paint(winners, index)
            visible.paint(max_logits, np.inf)
    for edge in edges:
        logits = (1 - sam_weight) * edge.own_logits + sam_weight * edge.sam_logits
        is_higher = logits > max_logits[edge.window.slices]
        max_logits[edge.window.slices][is_higher] = logits[is_higher]
        winners[edge.window.slices][is_higher] = edge.index

    blended_masks = list(masks)
    for edge in edges:
        amodal = masks[edge.index]
        is_occluded = amodal.pixels & ~crop_window(edge.visible, amodal.box)
        visible = Mask.from_array(winners[edge.window.slices] == edge.index, *edge.window[:2])
        if visible.area:
            mask = raster.compute_union([visible, Mask.from_array(is_occluded, *amodal.box[:2])])
            blended_masks[edge.index] = clean_mask(mask, winners[mask.box.slices] < 0)
    return blended_masks


def _remove_occluded_parts(masks: list[Mask], shape: Shape) -> list[Mask]:
    front_indices = np.full(shape, -1, np.int32)
    for index, mask in enumerate(masks):
        mask.paint(front_indices, index)
    return [
        Mask.from_array(front_indices[mask.box.slices] == index, mask.top, mask.left)
        for index, mask in enumerate(masks)
    ]


def _compute_signed_distances(is_inside: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Return the distance in pixels to the mask's edge, positive inside."""
    # The padding gives a mask that fills its window an edge to measure from.
    padded = np.pad(is_inside, 1)
    inner, outer = (
        cv2.distanceTransform(region.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)[1:-1, 1:-1]
        for region in (padded, ~padded)
    )
    return np.where(is_inside, inner - 0.5, 0.5 - outer).astype(np.float32)
