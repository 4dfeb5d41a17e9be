"""The refinement steps of one photo, in order."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from parsing.engine.config import InstanceConfig
from parsing.engine.learned.detection.candidate_features import BoxVotes
from parsing.engine.learned.grids import resize_image
from parsing.engine.learned.refinement.guided_filter import align_mask
from parsing.engine.learned.refinement.pixel_assignment import (
    MaskStyle,
    assign_pixels,
    find_foreground,
    is_confident,
    promote_regions,
    replace_masks,
)
from parsing.engine.learned.refinement.rescoring import MaskRescorer, compute_mask_features
from parsing.engine.learned.refinement.sam_edges import (
    SamSettings,
    blend_edges,
    predict_edge_logits,
)
from parsing.engine.structures.evidence import Evidence
from parsing.engine.structures.scored_mask import ScoredMask

# In pixels. With smaller cells, the photo has little detail that the dense head has not seen.
MIN_ALIGNED_CELL_SIZE = 3
# In cells.
FILTER_RADIUS = 1.25


@dataclass(frozen=True, eq=False)
class ThingRefiner:
    """`boundary_map` (h, w) is the probability of an instance boundary on the evidence grid."""

    photo_pixels: NDArray[np.uint8]
    evidence: Evidence
    box_votes: BoxVotes
    boundary_map: NDArray[np.float32]
    style: MaskStyle
    rescorer: MaskRescorer | None
    sam_settings: SamSettings

    def refine_instances(
        self, instances: list[ScoredMask], label_map: NDArray, config: InstanceConfig
    ) -> list[ScoredMask]:
        """Return `instances`, back to front, with the things' final masks and scores."""
        if config.assign_pixels:
            instances = self._assign_pixels(instances, label_map)
        if self.rescorer and config.learned_quality:
            things = self.select_things(instances)
            scores = self.rescorer.predict_scores(self.compute_features(things, label_map))
            rescored = [
                replace(thing, score=score)
                for thing, score in zip(things, scores.tolist(), strict=True)
            ]
            instances = [
                instance
                for instance in self._replace_things(instances, rescored)
                if instance.score >= config.min_thing_score
                or not self.box_votes.is_thing[instance.label]
                or is_confident(instance.mask, instance.label, label_map, self.evidence)
            ]
        if config.sam == "on" or (config.sam == "auto" and self.sam_settings.is_beneficial):
            things, shape = self.select_things(instances), label_map.shape
            masks = [thing.mask for thing in things]
            edges = predict_edge_logits(masks, shape, self.photo_pixels)
            masks = blend_edges(masks, edges, shape, self.sam_settings.weight)
            instances = self._replace_things(instances, replace_masks(things, masks))
        return instances

    def select_things(self, instances: list[ScoredMask]) -> list[ScoredMask]:
        return [instance for instance in instances if self.box_votes.is_thing[instance.label]]

    def compute_features(self, things: list[ScoredMask], label_map: NDArray) -> NDArray[np.float64]:
        return compute_mask_features(
            things, label_map.shape, self.evidence, self.boundary_map, self.box_votes.boxes
        )

    def _assign_pixels(self, instances: list[ScoredMask], label_map: NDArray) -> list[ScoredMask]:
        things = self.select_things(instances)
        is_foreground = find_foreground(
            label_map, self.evidence, self.box_votes.is_thing, self.style
        )
        cell_size = label_map.shape[0] / self.evidence.shape[0]
        if not self.style.is_amodal and cell_size >= MIN_ALIGNED_CELL_SIZE:
            pixels = resize_image(self.photo_pixels, label_map.shape)
            is_foreground = align_mask(is_foreground, pixels, round(FILTER_RADIUS * cell_size))
        masks, is_unassigned = assign_pixels(
            things, label_map, is_foreground, self.boundary_map, self.style
        )
        is_unassigned &= self.box_votes.is_thing[label_map]
        regions = promote_regions(is_unassigned, label_map, self.evidence, self.style)
        return self._replace_things(instances, replace_masks(things, masks)) + regions

    def _replace_things(
        self, instances: list[ScoredMask], things: list[ScoredMask]
    ) -> list[ScoredMask]:
        """Return `instances` with its things replaced by `things`, dropping the empty ones."""
        replacements = iter(things)
        updated = (
            next(replacements) if self.box_votes.is_thing[instance.label] else instance
            for instance in instances
        )
        return [instance for instance in updated if instance.mask.area]
