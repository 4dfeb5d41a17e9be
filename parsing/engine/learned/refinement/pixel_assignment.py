"""Makes the things' masks agree with the label map, by a watershed on the predicted boundaries."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.segmentation import watershed

from datasets.masks import raster
from datasets.masks.mask import Mask
from parsing.engine.structures.components import iterate_components
from parsing.engine.structures.evidence import Evidence
from parsing.engine.structures.scored_mask import ScoredMask
from parsing.engine.structures.soft_mask import resample_nonempty

# A connected component below this fraction of its mask's largest one is removed, and a hole below
# the second fraction of the mask is filled.
MIN_FRAGMENT_FRACTION, MIN_HOLE_FRACTION = 0.1, 0.02
# The class probability of a confident pixel or region.
MIN_PROBABILITY = 0.9
# The score, before rescoring, of an unassigned region that becomes an instance.
REGION_SCORE = 0.2
MAX_MARKER_BOUNDARY_PROBABILITY = 0.5


@dataclass(frozen=True)
class MaskStyle:
    """How the training set's things are annotated.

    `is_amodal` is False if their masks do not overlap. `min_area_fraction` is the area of a small
    thing, as a fraction of the photo.
    """

    is_amodal: bool
    min_area_fraction: float


def find_foreground(
    label_map: NDArray, evidence: Evidence, is_thing: NDArray[np.bool_], style: MaskStyle
) -> NDArray[np.bool_]:
    """Return the pixels of `label_map` that must belong to a thing.

    Amodal masks have more accurate edges than the label map, so only confident pixels count.
    """
    is_foreground = is_thing[label_map]
    if style.is_amodal:
        probabilities = evidence.visible_probabilities[is_thing[evidence.labels]].max(
            axis=0, initial=0
        )
        is_foreground &= cv2.resize(probabilities, label_map.shape[::-1]) >= MIN_PROBABILITY
    return is_foreground


def assign_pixels(
    things: list[ScoredMask],
    label_map: NDArray,
    is_foreground: NDArray[np.bool_],
    boundary_map: NDArray[np.float32],
    style: MaskStyle,
) -> tuple[list[Mask], NDArray[np.bool_]]:
    """Return the new, possibly empty mask of each of `things`, and the unassigned thing pixels.

    `things` is ordered back to front, and `is_foreground` marks the pixels to assign.
    `boundary_map` is the probability of an instance boundary, on any grid. Amodal masks only grow.
    Otherwise the masks partition the foreground.
    """
    boundaries = cv2.resize(boundary_map, label_map.shape[::-1])
    covering_ids, marker_ids = _paint_markers(things, boundaries, style)
    instance_ids = _flood_components(marker_ids * is_foreground, is_foreground, boundaries)
    # A mask grows beyond the area of all masks only into pixels of its own class.
    labels = np.array([-1, *(thing.label for thing in things)])
    instance_ids[(covering_ids == 0) & (labels[instance_ids] != label_map)] = 0

    masks = []
    for index, window in enumerate(ndimage.find_objects(instance_ids, len(things))):
        parts = [things[index].mask] if style.is_amodal else []
        if window:
            pixels = instance_ids[window] == index + 1
            parts.append(Mask.from_array(pixels, window[0].start, window[1].start))
        mask = raster.compute_union(parts)
        masks.append(clean_mask(mask, instance_ids[mask.box.slices] == 0))
    return masks, is_foreground & (instance_ids == 0)


def promote_regions(
    is_unassigned: NDArray[np.bool_], label_map: NDArray, evidence: Evidence, style: MaskStyle
) -> list[ScoredMask]:
    """Return an instance for each confident unassigned region that is as large as a small thing."""
    instances = []
    for mask in iterate_components(is_unassigned, style.min_area_fraction * label_map.size):
        label = int(np.bincount(mask.select_pixels(label_map)).argmax())
        if is_confident(mask, label, label_map, evidence):
            instances.append(ScoredMask(label, mask, REGION_SCORE))
    return instances


def is_confident(mask: Mask, label: int, label_map: NDArray, evidence: Evidence) -> bool:
    """Return whether the mean probability of `label` under `mask` reaches MIN_PROBABILITY."""
    probabilities = evidence.visible_probabilities[evidence.channel_by_label[label]]
    cells = resample_nonempty(mask, label_map.shape, evidence.shape)
    return bool(cells.select_pixels(probabilities).mean() >= MIN_PROBABILITY)


def clean_mask(mask: Mask, is_fillable: NDArray[np.bool_]) -> Mask:
    """Return `mask` without small fragments and holes. `is_fillable` covers the mask's box."""
    if not mask.area:
        return mask
    component_map, areas = _label_components(mask.pixels, connectivity=8)
    pixels = mask.pixels & (areas >= MIN_FRAGMENT_FRACTION * areas[1:].max())[component_map]
    # The padding joins everything outside the mask into one component, which contains (0, 0).
    hole_map, areas = _label_components(
        np.pad(~mask.pixels, 1, constant_values=True), connectivity=4
    )
    is_small_hole = areas < MIN_HOLE_FRACTION * mask.area
    is_small_hole[[0, hole_map[0, 0]]] = False
    pixels |= is_small_hole[hole_map[1:-1, 1:-1]] & is_fillable
    return Mask.from_array(pixels, mask.top, mask.left)


def replace_masks(things: list[ScoredMask], masks: list[Mask]) -> list[ScoredMask]:
    return [replace(thing, mask=mask) for thing, mask in zip(things, masks, strict=True)]


def _paint_markers(
    things: list[ScoredMask], boundaries: NDArray, style: MaskStyle
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return two maps of 1 + an index into `things`, or 0: all covered pixels, and the markers.

    Where amodal masks overlap, the frontmost is visible. Otherwise an overlap is an error of the
    mask head, so overlaps and predicted boundaries are left to the watershed.
    """
    covering_ids = np.zeros(boundaries.shape, np.int32)
    if style.is_amodal:
        for index, thing in enumerate(things):
            thing.mask.paint(covering_ids, index + 1)
        return covering_ids, covering_ids
    is_ambiguous = boundaries > MAX_MARKER_BOUNDARY_PROBABILITY
    for index in np.argsort([thing.score for thing in things], kind="stable").tolist():
        mask = things[index].mask
        is_ambiguous[mask.box.slices] |= mask.pixels & (covering_ids[mask.box.slices] > 0)
        mask.paint(covering_ids, index + 1)
    marker_ids = covering_ids * ~is_ambiguous
    # A thin or small mask may have no interior. All the pixels that it won are then its marker.
    lacks_marker = np.bincount(marker_ids[marker_ids > 0], minlength=len(things) + 1) == 0
    return covering_ids, np.where(lacks_marker[covering_ids], covering_ids, marker_ids)


def _flood_components(
    marker_ids: NDArray[np.int32], is_foreground: NDArray[np.bool_], boundaries: NDArray
) -> NDArray[np.int32]:
    """Return `marker_ids` extended over each connected component that contains a marker."""
    instance_ids = np.zeros_like(marker_ids)
    for component in iterate_components(is_foreground):
        window = component.box.slices
        markers = marker_ids[window] * component.pixels
        present_ids = np.flatnonzero(np.bincount(markers.ravel())[1:]) + 1
        if len(present_ids) == 1:
            component.paint(instance_ids, present_ids[0])
        elif len(present_ids) > 1:
            instance_ids[window] += watershed(boundaries[window], markers, mask=component.pixels)
    return instance_ids


def _label_components(
    binary_image: NDArray[np.bool_], connectivity: int
) -> tuple[NDArray, NDArray]:
    """Return the map of component ids, 0 outside the foreground, and the area of each id."""
    _, component_map, statistics, _ = cv2.connectedComponentsWithStats(
        binary_image.view(np.uint8), connectivity=connectivity
    )
    return component_map, statistics[:, cv2.CC_STAT_AREA]
