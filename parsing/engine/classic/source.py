"""The evidence source of the `paper` preset: class scores and detections for one photo."""

import hashlib
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from datasets.masks.mask import Shape
from datasets.photo import Photo
from parsing.engine.classic.combination import svm_inputs
from parsing.engine.classic.detectors.data_term import DetectorTerm, transfer_mask
from parsing.engine.classic.detectors.nms import apply_grouped_nms, rank_within_groups
from parsing.engine.classic.grids import CELL_SIZE, make_working_image, resize_image
from parsing.engine.classic.regions.data_term import RegionTerm
from parsing.engine.classic.serialization import (
    COMBINATION_PREFIX,
    DETECTORS_PREFIX,
    REGIONS_PREFIX,
    load_components,
)
from parsing.engine.config import Config
from parsing.engine.model import Model
from parsing.engine.store import Arrays, Store, make_cache_key
from parsing.engine.structures.evidence import Detection, Evidence

MAX_DETECTIONS = 500
# The box IoU above which two detections of one class are duplicates.
NMS_IOU_THRESHOLD = 0.7
# A class is omitted from the evidence unless it is within this gap of the top score at some cell.
MAX_SCORE_GAP = 0.25


class ClassicSource:
    def __init__(self, model: Model, config: Config, cache: Store | None) -> None:
        self._config, self._cache = config.classic, cache
        self._components = load_components(model.weights, self._config)
        self._class_count = len(model.classes)
        self._input_mask = svm_inputs.build_input_mask(self._config, model.classes)
        self._needs_detections = config.instances.rounds > 0

    def compute_evidence(self, photo: Photo) -> tuple[Evidence, None]:
        """Return the evidence on the cell grid. This source has no candidate scorer."""
        image = make_working_image(photo, self._config.side)
        region_term = self._compute_region_term(image)
        detector_term = self._compute_detector_term(image, region_term.retrieved_indices)
        cell_indices, segment_map = _split_superpixels_by_block(region_term.superpixels)
        inputs = np.zeros((len(cell_indices), *self._input_mask.shape), np.float32)
        inputs[:, 0] = svm_inputs.gather_region_inputs(region_term, cell_indices)
        if detector_term:
            inputs[:, 1] = svm_inputs.gather_detector_inputs(detector_term, cell_indices)
        scores = self._compute_scores(image, inputs)
        score_gaps = scores.max(axis=1, keepdims=True) - scores
        labels = np.flatnonzero(score_gaps.min(axis=(0, 2)) < MAX_SCORE_GAP)
        exclusive_scores, non_exclusive_scores = scores[:, labels].take(segment_map, axis=2)
        detections = []
        if detector_term and self._needs_detections:
            detections = self._select_detections(detector_term, labels, segment_map.shape)
        evidence = Evidence(
            image=resize_image(image, segment_map.shape),
            cell_size=CELL_SIZE,
            labels=labels,
            exclusive_scores=exclusive_scores,
            non_exclusive_scores=non_exclusive_scores,
            detections=detections,
            retrieved_indices=region_term.retrieved_indices.tolist(),
        )
        return evidence, None

    def _compute_region_term(self, image: NDArray[np.uint8]) -> RegionTerm:
        def compute_arrays() -> Arrays:
            descriptors = self._components.extractor.extract_descriptors(image)
            return vars(self._components.superpixel_index.compute_term(descriptors, self._config))

        return RegionTerm(**self._load_or_compute(REGIONS_PREFIX, image, compute_arrays))

    def _compute_detector_term(
        self, image: NDArray[np.uint8], retrieved_indices: NDArray[np.int64]
    ) -> DetectorTerm | None:
        if not (detectors := self._components.detectors):
            return None

        def compute_arrays() -> Arrays:
            term = detectors.compute_term(image, retrieved_indices, self._config, self._class_count)
            return vars(term)

        return DetectorTerm(**self._load_or_compute(DETECTORS_PREFIX, image, compute_arrays))

    def _compute_scores(
        self, image: NDArray[np.uint8], inputs: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """Return exclusive and non-exclusive scores (2, classes, n) of `inputs` (n, 2, classes)."""
        if not (classifier := self._components.classifier):
            likelihood = (inputs * self._input_mask).sum(axis=1).T
            # Raw terms would saturate the sigmoid of eq. 6, so shift the top score to the margin.
            return np.stack([likelihood - likelihood.max(axis=0) + 1] * 2)

        def compute_arrays() -> Arrays:
            scores = classifier.compute_scores(inputs[:, self._input_mask])
            return {"scores": scores.astype(np.float16)}

        arrays = self._load_or_compute(COMBINATION_PREFIX, image, compute_arrays)
        return arrays["scores"].astype(np.float32)

    def _select_detections(
        self, term: DetectorTerm, labels: NDArray[np.int64], shape: Shape
    ) -> list[Detection]:
        """Return up to `MAX_DETECTIONS` of `labels`, by per-class NMS and round-robin selection."""
        assert self._components.detectors
        templates = self._components.detectors.templates
        detection_labels = templates.label[term.exemplar_indices]
        rows = np.flatnonzero(np.isin(detection_labels, labels))
        groups, scores, boxes = detection_labels[rows], term.scores[rows], term.boxes[rows]
        rows = rows[apply_grouped_nms(groups, scores, boxes, NMS_IOU_THRESHOLD, MAX_DETECTIONS)]
        ranks = rank_within_groups(detection_labels[rows])
        rows = rows[np.argsort(ranks, kind="stable")[:MAX_DETECTIONS]]
        return [
            Detection(
                int(detection_labels[row]),
                float(term.scores[row]),
                transfer_mask(templates.mask[index], term.boxes[row], term.is_flipped[row], shape),
                exemplar_index=index,
            )
            for row, index in zip(rows, term.exemplar_indices[rows].tolist(), strict=True)
        ]

    def _load_or_compute(
        self, prefix: str, image: NDArray[np.uint8], compute_arrays: Callable[[], Arrays]
    ) -> Arrays:
        """Return the output of component `prefix` for `image`, cached under its fingerprint."""
        if self._cache is None:
            return compute_arrays()
        fingerprint = self._components.fingerprints[prefix]
        image_hash = hashlib.sha256(image.tobytes()).hexdigest()
        key = make_cache_key(f"classic-photo-{prefix}", fingerprint, image.shape, image_hash)
        if self._cache.has(key):
            return self._cache.get(key)
        arrays = compute_arrays()
        self._cache.put(key, arrays)
        return arrays


def load_source(model: Model, config: Config, cache: Store | None) -> ClassicSource:
    return ClassicSource(model, config, cache)


def _split_superpixels_by_block(
    superpixels: NDArray[np.int32],
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return one flat cell index per segment, and the segment index (rows, columns) of each cell.

    A segment is the intersection of a superpixel and a block. Both data terms are constant over it,
    so it is scored only once.
    """
    height, width = superpixels.shape
    rows, columns = svm_inputs.compute_block_coordinates(np.arange(superpixels.size), width)
    segment_ids = (superpixels.ravel().astype(np.int64) * height + rows) * width + columns
    _, cell_indices, segment_map = np.unique(segment_ids, return_index=True, return_inverse=True)
    return cell_indices, segment_map.reshape(height, width)
