"""Inference with a trained model: from a photo to class scores, detections and a scorer."""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from datasets.patch_budget import PATCH_SIZE
from datasets.photo import Photo
from datasets.scene import Kind, SceneClass
from parsing.engine.config import Config
from parsing.engine.learned import serialization
from parsing.engine.learned.config import LearnedConfig
from parsing.engine.learned.detection.candidate_features import BoxVotes
from parsing.engine.learned.detection.roi_features import ROIFeatures, extract_roi_features
from parsing.engine.learned.grids import CELLS_PER_PATCH, resize_image
from parsing.engine.learned.networks.candidate_heads import LearnedScorer
from parsing.engine.learned.networks.encoder import EncoderSpec, load_encoder
from parsing.engine.learned.refinement.refiner import ThingRefiner
from parsing.engine.learned.retrieval.prototypes import PrototypeClassifier
from parsing.engine.learned.segmentation.dense_predictor import DensePrediction, DensePredictor
from parsing.engine.learned.segmentation.fusion import ClassSupport
from parsing.engine.model import Model
from parsing.engine.store import Arrays, Store, validate_prefixes
from parsing.engine.structures.evidence import Evidence

# A class gets a score channel only if its probability reaches this value in some cell.
MIN_CLASS_PROBABILITY = 0.1
# Width of a cell in the unit of the CRF's parameters: about one pixel of the encoder's input.
CRF_CELL_SIZE = 3.0
MIN_PROPOSAL_LIMIT, PATCHES_PER_PROPOSAL = 128, 8


class LearnedSource:
    """The networks and indexes in `weights`. `pixel_counts` has the training pixels per class.

    The mask, quality and order heads are optional: training uses a source before they exist, and
    omits a head that has too few samples.
    """

    def __init__(
        self,
        weights: Arrays,
        classes: tuple[SceneClass, ...],
        pixel_counts: NDArray[np.int64],
        config: LearnedConfig,
    ) -> None:
        validate_prefixes(weights, serialization.WEIGHT_PREFIXES)
        class_count = len(classes)
        self.config, self.scale = config, serialization.load_scale(weights)
        self.encoder_spec = EncoderSpec.from_config(
            config, serialization.load_encoder_hash(weights)
        )
        self.is_thing = np.array([scene_class.kind == Kind.THING for scene_class in classes])
        projection = serialization.PROJECTION.load_record(weights)
        embeddings = serialization.CLASS_EMBEDDINGS.load_record(weights)
        self.predictor = DensePredictor(
            serialization.load_dense_head(weights, class_count),
            projection,
            serialization.PATCH_INDEX.load_record(weights),
            PrototypeClassifier(embeddings, projection.precision, class_count),
        )
        self.exemplar_index = serialization.EXEMPLAR_INDEX.load_record(weights)
        image_counts = np.bincount(embeddings.label, minlength=class_count)
        self.support = ClassSupport(pixel_counts, image_counts)
        self.fusion_weights = serialization.load_fusion_weights(weights)
        self.mask_head = serialization.load_mask_head(weights, class_count)
        self.quality_head = serialization.QUALITY_HEAD.load_optional_network(weights, class_count)
        self.order_head = serialization.ORDER_HEAD.load_optional_network(weights, class_count)
        self.mask_style = serialization.load_mask_style(weights)
        self.sam_settings = serialization.load_sam_settings(weights)
        self.rescorer = serialization.RESCORER.load_optional_record(weights)

    def compute_evidence(self, photo: Photo) -> tuple[Evidence, LearnedScorer | None]:
        """Return the evidence on the cell grid, and a scorer if the model has a quality head."""
        patch_grid = self.scale.compute_grid(photo.shape)
        # Without tiles, a model was trained on photos at their default decoded size.
        min_side = PATCH_SIZE * max(patch_grid) if self.config.tile_size else 0
        pixels = photo.load_pixels(min_side)
        features = load_encoder(self.encoder_spec)(pixels, patch_grid)
        prediction = self.predictor.predict_dense(features, pixels, None)
        evidence = self.build_evidence(prediction, None)
        return evidence, self.create_scorer(prediction, evidence, pixels)

    def create_scorer(
        self, prediction: DensePrediction, evidence: Evidence, photo_pixels: NDArray[np.uint8]
    ) -> LearnedScorer | None:
        if self.quality_head is None:
            return None
        box_votes = self.get_box_votes(prediction)
        boundaries = prediction.head_output.boundary_logits.sigmoid().view(prediction.shape)
        refiner = ThingRefiner(
            photo_pixels,
            evidence,
            box_votes,
            boundaries.cpu().numpy(),
            self.mask_style,
            self.rescorer,
            self.sam_settings,
        )
        return LearnedScorer(box_votes, self.quality_head, self.order_head, refiner)

    def build_evidence(
        self, prediction: DensePrediction, excluded_image_index: int | None
    ) -> Evidence:
        """Return class scores and detections, using no exemplar of `excluded_image_index`."""
        evidence = self.compute_class_scores(prediction)
        if self.mask_head and (
            roi_features := self.extract_rois(prediction, evidence, excluded_image_index)
        ):
            evidence.detections = self.mask_head.predict_detections(roi_features, prediction.shape)
        return evidence

    @torch.inference_mode()
    def compute_class_scores(self, prediction: DensePrediction) -> Evidence:
        """Return evidence without detections, with a channel for each probable class."""
        logits = self.fusion_weights.fuse_terms(prediction.terms, self.support)
        probabilities = logits.softmax(1)
        class_maxima = probabilities.amax(0)
        threshold = class_maxima.max().clamp(max=MIN_CLASS_PROBABILITY)
        labels = (class_maxima >= threshold).nonzero()[:, 0]
        exclusive = probabilities.T[labels].logit(1e-6)
        non_exclusive = prediction.head_output.non_exclusive_logits.T[labels]
        return Evidence(
            image=resize_image(prediction.pixels, prediction.shape),
            cell_size=CRF_CELL_SIZE,
            labels=labels.cpu().numpy(),
            exclusive_scores=exclusive.reshape(-1, *prediction.shape).cpu().numpy(),
            non_exclusive_scores=non_exclusive.reshape(-1, *prediction.shape).cpu().numpy(),
            detections=[],
            retrieved_indices=prediction.retrieved_indices,
        )

    def extract_rois(
        self, prediction: DensePrediction, evidence: Evidence, excluded_image_index: int | None
    ) -> ROIFeatures | None:
        """Return the input of the mask head, or None if there is no proposal."""
        patch_count = len(prediction.boxes) // CELLS_PER_PATCH**2
        min_limit = math.ceil(MIN_PROPOSAL_LIMIT * self.config.resolution)
        area_limit = max(min_limit, patch_count // PATCHES_PER_PROPOSAL)
        return extract_roi_features(
            prediction,
            evidence,
            self.is_thing,
            self.exemplar_index,
            excluded_image_index,
            self.config.max_proposals or area_limit,
        )

    def get_box_votes(self, prediction: DensePrediction) -> BoxVotes:
        boxes = prediction.boxes.T.reshape(4, *prediction.shape)
        return BoxVotes(boxes.cpu().numpy(), self.is_thing)


def load_source(model: Model, config: Config, cache: Store | None) -> LearnedSource:
    """Return the evidence source of `model`. This source does not use `cache`."""
    weights, pixel_counts = serialization.merge_exemplars(model), model.statistics.pixel_counts
    return LearnedSource(weights, model.classes, pixel_counts, config.learned)
