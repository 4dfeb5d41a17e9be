"""Alternating inference of pixel labels and instances (sections 3.4 and 4.5)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from datasets.scene import Kind, SceneClass
from parsing.engine.config import Config
from parsing.engine.crf import make_crf, upsample_argmax
from parsing.engine.inference.candidates import (
    Candidate,
    Candidates,
    propose_amodal_regions,
    propose_from_detections,
    propose_from_labels,
    remove_duplicates,
)
from parsing.engine.inference.instance_solver import InstanceLayout, InstanceSolver
from parsing.engine.inference.interfaces import CandidateScorer
from parsing.engine.statistics import Statistics
from parsing.engine.structures.evidence import Evidence


@dataclass(frozen=True, eq=False)
class RoundResult:
    """The state after one round, on the evidence grid.

    Attributes:
        marginals: (k, h, w) CRF marginals, one channel for each of `Evidence.labels`.
        labels: (h, w) label with the largest marginal.
        layout: the instances that the CRF was conditioned on; None in the initial round.
    """

    marginals: NDArray[np.float32]
    labels: NDArray[np.uint16]
    layout: InstanceLayout | None = None


class InferenceContext:
    """Values that depend on the model but not on the photo. Arrays are indexed by label."""

    def __init__(
        self, classes: tuple[SceneClass, ...], statistics: Statistics, config: Config
    ) -> None:
        self.config = config
        self.solver = InstanceSolver(statistics, config.instances)
        self.prior_costs = -np.log(statistics.compute_spatial_prior(), dtype=np.float32)
        self.is_foreground = np.array([scene_class.id != 0 for scene_class in classes])
        has_thing_kind = np.array([scene_class.kind == Kind.THING for scene_class in classes])
        self.is_thing = has_thing_kind & self.is_foreground
        self.is_stuff = ~has_thing_kind & self.is_foreground


def compute_object_potentials(layout: InstanceLayout, beta: float) -> NDArray[np.float32]:
    """Return (k, h, w): ψ_o of eq. 16, minus the term common to all labels of a covered cell."""
    instances = layout.selected
    front_labels = np.full(instances.evidence.shape, -1)
    for index in layout.depth_order.indices:
        instances.masks[index].paint(front_labels, instances.labels[index])
    is_front_label = instances.evidence.labels[:, None, None] == front_labels
    return is_front_label * np.float32(np.log((0.5 - beta) / (0.5 + beta)))


class AlternatingInference:
    """Inference for one photo. The constructor computes the initial pixel labels."""

    def __init__(
        self, evidence: Evidence, scorer: CandidateScorer | None, context: InferenceContext
    ) -> None:
        self.evidence, self.scorer = evidence, scorer
        self.context, self.config = context, context.config
        self._crf = make_crf(evidence.image, evidence.cell_size, self.config.crf)
        self._prior_costs = self._compute_prior_costs()
        self._unary = self._prior_costs - np.log(evidence.visible_probabilities)
        self.initial_round = self._infer_labels(self._unary)

    def iterate_rounds(self) -> Iterator[RoundResult]:
        """Yield the initial round, then up to `instances.rounds` more until the labels converge."""
        instance_config = self.config.instances
        yield (current := self.initial_round)
        for _ in range(instance_config.rounds):
            layout = self.context.solver.solve(
                self.candidates, current.labels, self._quality, self.scorer
            )
            unary = self._unary + compute_object_potentials(layout, instance_config.object_weight)
            previous, current = current, self._infer_labels(unary, layout)
            yield current
            if np.array_equal(previous.labels, current.labels):
                return

    @cached_property
    def candidates(self) -> Candidates:
        """The detections and region candidates, shared by every round."""
        evidence, context, label_map = self.evidence, self.context, self.initial_round.labels
        if self.config.instances.selection == "nms_detector":
            return Candidates(propose_from_detections(evidence, context.is_foreground), evidence)
        proposals = propose_from_detections(evidence, context.is_thing)
        if self.config.instances.regions == "layers":
            proposals += propose_from_labels(label_map, context.is_foreground)
            proposals += propose_amodal_regions(evidence, label_map, context.is_stuff)
        else:
            amodal_unary = self._prior_costs - np.log(evidence.amodal_probabilities)
            proposals += self._propose_from_stuff_parse(self._unary, is_amodal=False)
            proposals += self._propose_from_stuff_parse(amodal_unary, is_amodal=True)
        return Candidates(remove_duplicates(proposals), evidence)

    @cached_property
    def _quality(self) -> NDArray[np.float64] | None:
        if self.scorer and self.config.instances.learned_quality:
            return self.scorer.predict_quality(self.candidates)
        return None

    def _propose_from_stuff_parse(
        self, unary: NDArray[np.float32], is_amodal: bool
    ) -> list[Candidate]:
        """Return the stuff regions of a CRF labelling that excludes the thing classes."""
        keep_channel = ~self.context.is_thing[self.evidence.labels]
        if not keep_channel.any():
            return []
        label_map = upsample_argmax(
            self._crf(unary[keep_channel]), self.evidence.shape, self.evidence.labels[keep_channel]
        )
        return propose_from_labels(label_map, self.context.is_stuff, is_amodal)

    def _infer_labels(
        self, unary: NDArray[np.float32], layout: InstanceLayout | None = None
    ) -> RoundResult:
        marginals = self._crf(unary)
        label_map = upsample_argmax(marginals, self.evidence.shape, self.evidence.labels)
        return RoundResult(marginals, label_map, layout)

    def _compute_prior_costs(self) -> NDArray[np.float32]:
        """Return (k, h, w): α times the cost of eq. 7, resized to the evidence grid."""
        costs = self.context.prior_costs[self.evidence.labels] * self.config.crf.spatial_prior
        return np.stack([cv2.resize(channel, self.evidence.shape[::-1]) for channel in costs])
