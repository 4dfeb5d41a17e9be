"""The inference entry point: parse a photo with a trained model."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from datasets.masks.mask import Shape
from datasets.photo import Photo, limit_shape
from parsing.engine.config import Config
from parsing.engine.crf import upsample_argmax
from parsing.engine.device import set_thread_count
from parsing.engine.inference.alternation import AlternatingInference, InferenceContext, RoundResult
from parsing.engine.inference.candidates import propose_from_ground_truth
from parsing.engine.inference.interfaces import CandidateScorer, EvidenceSource
from parsing.engine.inference.postprocessing import build_instances, upsample_layout
from parsing.engine.model import Model
from parsing.engine.store import Store
from parsing.engine.structures.evidence import Evidence
from parsing.engine.structures.result import Explanation, ParseResult
from parsing.engine.truth import GroundTruth

MAX_RETRIEVED_IMAGES = 12
MIN_PIXELS_PER_CELL = 3


class Parser:
    """A model loaded for inference.

    `config` defaults to the model's, and may differ from it in the keys that
    `Config.override_for_inference` accepts. The evidence source may store expensive per-photo
    results in `cache`, where other models can reuse them.
    """

    def __init__(
        self, model: Model, config: Config | None = None, cache: Store | None = None
    ) -> None:
        self.model, self.config = model, config or model.config
        self.context = InferenceContext(model.classes, model.statistics, self.config)
        self.source = _load_evidence_source(model, self.config, cache)

    def read(self, photo: Photo, thread_count: int | None = None) -> ImageInference:
        """Compute the evidence for `photo`. `thread_count`, if given, applies process-wide."""
        if thread_count:
            set_thread_count(thread_count)
        evidence, scorer = self.source.compute_evidence(photo)
        return ImageInference(self, photo, evidence, scorer)

    def parse(
        self, photo: Photo, explain: bool = False, thread_count: int | None = None
    ) -> ParseResult:
        """Return `read(photo, thread_count).parse(explain)`."""
        return self.read(photo, thread_count).parse(explain)


class ImageInference:
    """One photo's evidence and candidate scorer, and the inference that runs on them."""

    def __init__(
        self, parser: Parser, photo: Photo, evidence: Evidence, scorer: CandidateScorer | None
    ) -> None:
        self.parser, self.photo = parser, photo
        self.evidence, self.scorer = evidence, scorer
        self._class_ids = np.array(
            [scene_class.id for scene_class in parser.model.classes], np.uint16
        )

    def parse(self, explain: bool = False) -> ParseResult:
        """Return the parse at the photo's original size, with an `Explanation` if `explain`."""
        inference = AlternatingInference(self.evidence, self.scorer, self.parser.context)
        rounds = list(inference.iterate_rounds())
        result = self._build_result(rounds[-1])
        if not explain:
            return result
        explanation = Explanation(
            rounds=[*map(self._build_result, rounds[:-1]), result],
            class_ids=tuple(self._class_ids[self.evidence.labels].tolist()),
            scores=(self.evidence.visible_probabilities * 255).round().astype(np.uint8),
        )
        return replace(result, explanation=explanation)

    def order_of(self, ground_truth: GroundTruth) -> list[int]:
        """Return the indices of `ground_truth.objects` in predicted depth order, back to front.

        Objects whose class the model does not have come first.
        """
        objects, class_count = ground_truth.objects, len(self.parser.model.classes)
        # Sorting by box keeps the annotated order from leaking into ties.
        indices = sorted(range(len(objects)), key=lambda index: objects[index].mask.box)
        unknown_indices = [index for index in indices if objects[index].label >= class_count]
        known_indices = [index for index in indices if objects[index].label < class_count]
        instances = propose_from_ground_truth(ground_truth, self.evidence)
        depth_order = self.parser.context.solver.order_instances(
            instances.select_subset(known_indices), self.scorer
        )
        return unknown_indices + [known_indices[index] for index in depth_order.indices]

    @cached_property
    def _uncertainty(self) -> float:
        """The mean over cells of 1 minus the largest normalised class probability."""
        probabilities = self.evidence.visible_probabilities
        return float(1 - (probabilities.max(axis=0) / probabilities.sum(axis=0)).mean())

    @cached_property
    def _working_shape(self) -> Shape:
        """The grid on which mask edges are resolved. Its size is bounded by the evidence grid's."""
        height, width = self.photo.pixels.shape[:2]
        min_side = MIN_PIXELS_PER_CELL * max(self.evidence.shape)
        if min_side > max(height, width):
            return limit_shape(self.photo.shape, min_side)
        return height, width

    def _build_result(self, round_result: RoundResult) -> ParseResult:
        model, output_shape = self.parser.model, self.photo.shape
        marginals, channel_labels = round_result.marginals, self.evidence.labels
        config, working_shape = self.parser.config.instances, self._working_shape
        label_map = upsample_argmax(marginals, working_shape, channel_labels)
        instances = []
        if round_result.layout:
            masks = upsample_layout(round_result.layout, label_map, config.follow_labels)
            if self.scorer:
                masks = self.scorer.refine_instances(masks, label_map, config)
            instances = build_instances(masks, working_shape, output_shape, model.classes)
        if output_shape == label_map.shape:
            class_id_map = self._class_ids[label_map]
        else:
            class_id_map = upsample_argmax(marginals, output_shape, self._class_ids[channel_labels])
        retrieved_hashes = [
            model.photo_hashes[image_index]
            for image_index in self.evidence.retrieved_indices[:MAX_RETRIEVED_IMAGES]
        ]
        return ParseResult(
            model.classes, class_id_map, instances, retrieved_hashes, self._uncertainty
        )


def _load_evidence_source(model: Model, config: Config, cache: Store | None) -> EvidenceSource:
    # Local imports: a process loads only the libraries of the source that it uses.
    match config.evidence:
        case "learned":
            from parsing.engine.learned import source as learned_source

            return learned_source.load_source(model, config, cache)
        case "classic":
            from parsing.engine.classic import source as classic_source

            return classic_source.load_source(model, config, cache)
