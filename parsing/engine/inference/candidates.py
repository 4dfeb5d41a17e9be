"""Candidate instances and the functions that propose them (section 4.1).

A `class_filter` argument is a boolean array indexed by label; only classes set in it are proposed.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from datasets.masks.mask import Mask
from parsing.engine.structures.evidence import Detection, Evidence
from parsing.engine.structures.mask_overlaps import MaskOverlaps
from parsing.engine.structures.soft_mask import resample_nonempty
from parsing.engine.truth import GroundTruth

MIN_REGION_AREA = 4
MAX_REGIONS_PER_CLASS = 40


@dataclass(frozen=True, eq=False)
class Candidate:
    """A labelled mask from a `detection`, or else from a connected region.

    `is_amodal` marks a region that comes from the non-exclusive scores.
    """

    label: int
    mask: Mask
    detection: Detection | None = None
    is_amodal: bool = False


class Candidates:
    """A sequence of candidates on the evidence grid, with cached pairwise matrices."""

    def __init__(self, members: Iterable[Candidate], evidence: Evidence) -> None:
        self.members = list(members)
        self.evidence = evidence
        self.masks = [candidate.mask for candidate in self.members]
        self.labels = np.array([candidate.label for candidate in self.members], np.int64)

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[Candidate]:
        return iter(self.members)

    def __getitem__(self, index: int) -> Candidate:
        return self.members[index]

    def select_subset(self, indices: Iterable[int]) -> Candidates:
        return Candidates((self.members[index] for index in indices), self.evidence)

    @cached_property
    def overlaps(self) -> MaskOverlaps:
        return MaskOverlaps(self.masks)

    @cached_property
    def same_class(self) -> NDArray[np.bool_]:
        """[m, n] whether the two candidates have the same label."""
        return self.labels[:, None] == self.labels

    @cached_property
    def visible_areas(self) -> NDArray[np.float64]:
        """[m, n] expected number of cells of the intersection whose visible class is that of m."""
        return self.sum_class_channels(self.evidence.visible_probabilities)

    def sum_class_channels(self, maps: NDArray[np.float32]) -> NDArray[np.float64]:
        """Return [m, n]: the sum, over the intersection, of m's class channel of `maps` (k, h, w).

        Row m is zero if the evidence has no channel for its class.
        """
        channel_by_label = self.evidence.channel_by_label
        channels = np.array(
            [channel_by_label.get(label, -1) for label in self.labels.tolist()], int
        )
        return self.overlaps.sum_channels(maps, channels.tolist()) * (channels >= 0)[:, None]


def propose_from_detections(evidence: Evidence, class_filter: NDArray[np.bool_]) -> list[Candidate]:
    """Return a candidate for each non-empty detection whose class has a score channel."""
    return [
        Candidate(detection.label, detection.mask, detection)
        for detection in evidence.detections
        if class_filter[detection.label]
        and detection.label in evidence.channel_by_label
        and detection.mask.area
    ]


def propose_from_labels(
    label_map: NDArray, class_filter: NDArray[np.bool_], is_amodal: bool = False
) -> list[Candidate]:
    """Return a candidate for each connected component of each class in `label_map` (h, w)."""
    is_present = np.bincount(label_map.ravel(), minlength=len(class_filter)) > 0
    return [
        Candidate(label, mask, is_amodal=is_amodal)
        for label in np.flatnonzero(is_present & class_filter).tolist()
        for mask in find_components(label_map == label)
    ]


def propose_amodal_regions(
    evidence: Evidence, label_map: NDArray, class_filter: NDArray[np.bool_]
) -> list[Candidate]:
    """Return a candidate for each connected component of each class's amodal mask.

    That mask holds the cells with a positive non-exclusive score or with the class in `label_map`.
    """
    return [
        Candidate(label, mask, is_amodal=True)
        for label, channel in evidence.channel_by_label.items()
        if class_filter[label]
        for mask in find_components(
            (evidence.non_exclusive_scores[channel] > 0) | (label_map == label)
        )
    ]


def propose_from_ground_truth(ground_truth: GroundTruth, evidence: Evidence) -> Candidates:
    """Return a candidate for each ground-truth object, resampled to the evidence grid."""
    source_shape, target_shape = ground_truth.labels.shape, evidence.shape
    members = (
        Candidate(target.label, resample_nonempty(target.mask, source_shape, target_shape))
        for target in ground_truth.objects
    )
    return Candidates(members, evidence)


def find_components(binary_image: NDArray[np.bool_]) -> Iterator[Mask]:
    """Yield up to `MAX_REGIONS_PER_CLASS` 8-connected components, by decreasing area.

    Components of fewer than `MIN_REGION_AREA` cells are skipped.
    """
    _, component_map, statistics, _ = cv2.connectedComponentsWithStats(binary_image.view(np.uint8))
    # Component 0 is the background.
    component_ids = np.argsort(-statistics[1:, cv2.CC_STAT_AREA], kind="stable") + 1
    for component_id in component_ids[:MAX_REGIONS_PER_CLASS]:
        left, top, width, height, area = statistics[component_id].tolist()
        if area >= MIN_REGION_AREA:
            crop = component_map[top : top + height, left : left + width]
            yield Mask(top, left, crop == component_id)


def remove_duplicates(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Return the first candidate of each distinct (label, mask), in the input order."""
    unique_candidates: dict[object, Candidate] = {}
    for candidate in candidates:
        key = candidate.label, candidate.mask.box, candidate.mask.pixels.tobytes()
        unique_candidates.setdefault(key, candidate)
    return list(unique_candidates.values())
