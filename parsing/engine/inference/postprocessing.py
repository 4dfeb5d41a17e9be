"""Convert an instance layout on the evidence grid to instances at the photo's original size."""

import numpy as np
from numpy.typing import NDArray

from datasets.masks import raster, rle
from datasets.masks.mask import Mask, Shape
from datasets.scene import SceneClass
from parsing.engine.inference.candidates import Candidate
from parsing.engine.inference.instance_solver import InstanceLayout
from parsing.engine.inference.occlusion import compute_depth_order
from parsing.engine.structures.mask_overlaps import MaskOverlaps
from parsing.engine.structures.result import Instance
from parsing.engine.structures.scored_mask import ScoredMask
from parsing.engine.structures.soft_mask import SoftMask

# Soft-mask value (0-255) above which a region may extend into pixels that have its label.
DILATION_THRESHOLD = 24


def upsample_mask(
    candidate: Candidate, grid_shape: Shape, label_map: NDArray, follow_labels: bool
) -> Mask:
    """Return the candidate's mask, upsampled from `grid_shape` to the shape of `label_map`.

    With `follow_labels`, a region candidate also gains the adjacent pixels that have its label.
    """
    soft_mask = candidate.detection and candidate.detection.soft_mask
    soft_mask = soft_mask or SoftMask.from_mask(candidate.mask, grid_shape)
    mask = soft_mask.rasterize(label_map.shape)
    if candidate.detection or not follow_labels:
        return mask
    dilated_mask = soft_mask.rasterize(label_map.shape, DILATION_THRESHOLD)
    return raster.compute_union([mask, restrict_to_label(dilated_mask, candidate.label, label_map)])


def restrict_to_label(mask: Mask, label: int, label_map: NDArray) -> Mask:
    """Return the part of `mask` where `label_map` equals `label`."""
    return Mask.from_array(mask.pixels & (label_map[mask.box.slices] == label), mask.top, mask.left)


def trim_masks(masks: list[Mask], mask_labels: list[int], label_map: NDArray) -> list[Mask]:
    """Return `masks` (back to front) without the pixels where they occlude the visible instance.

    A pixel's visible instance is the frontmost mask there whose label matches `label_map`.
    """
    visible_indices = np.full(label_map.shape, len(masks), np.int16)
    for index, (mask, label) in enumerate(zip(masks, mask_labels, strict=True)):
        crop = mask.box.slices
        visible_indices[crop][mask.pixels & (label_map[crop] == label)] = index
    return [
        Mask.from_array(
            mask.pixels & (visible_indices[mask.box.slices] >= index), mask.top, mask.left
        )
        for index, mask in enumerate(masks)
    ]


def upsample_layout(
    layout: InstanceLayout, label_map: NDArray, follow_labels: bool
) -> list[ScoredMask]:
    """Return the layout's non-empty instances on the grid of `label_map`, back to front."""
    selected, indices = layout.selected, layout.depth_order.indices
    masks = [
        upsample_mask(selected[index], selected.evidence.shape, label_map, follow_labels)
        for index in indices
    ]
    if follow_labels:
        # Detections are not trimmed: their edges are more accurate than those of the label map,
        # which is biased towards rare classes.
        trimmed_masks = trim_masks(masks, selected.labels[indices].tolist(), label_map)
        masks = [
            mask if selected[index].detection else trimmed_mask
            for index, mask, trimmed_mask in zip(indices, masks, trimmed_masks, strict=True)
        ]
    return [
        ScoredMask(
            selected[index].label, mask, float(layout.confidences[index]), selected[index].detection
        )
        for index, mask in zip(indices, masks, strict=True)
        if mask.area
    ]


def build_instances(
    scored_masks: list[ScoredMask],
    working_shape: Shape,
    output_shape: Shape,
    classes: tuple[SceneClass, ...],
) -> list[Instance]:
    """Return `scored_masks`, back to front on a grid of `working_shape`, at `output_shape`."""
    # Upsampling moves edges, so the occlusion graph is recomputed from the final masks.
    overlaps = MaskOverlaps([scored_mask.mask for scored_mask in scored_masks])
    depth_order = compute_depth_order(np.triu(overlaps.intersections > 0, 1).astype(float))
    instances = []
    for rank, scored_mask in enumerate(scored_masks):
        mask, detection = scored_mask.mask, scored_mask.detection
        if output_shape != working_shape:
            mask = SoftMask.from_mask(mask, working_shape).rasterize(output_shape)
        instances.append(
            Instance(
                category=classes[scored_mask.label],
                score=scored_mask.score,
                depth=depth_order.depths[rank],
                bbox=mask.box.xywh,
                rle=rle.encode(mask, output_shape),
                occludes=tuple(occluded + 1 for occluded in depth_order.occluded_indices[rank]),
                exemplar_index=detection.exemplar_index if detection else None,
            )
        )
    return instances
