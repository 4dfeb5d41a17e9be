"""Training from scratch.

The dense head is first trained without a validation set. That set selects the fusion weights and
gives the quality and order heads candidates from unseen photos. The dense head is then fine-tuned
on all images.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
import torch

from ftsite.jobs.stage import BatchContext, Stage
from parsing.engine import device
from parsing.engine.inference.alternation import AlternatingInference, InferenceContext
from parsing.engine.learned import serialization
from parsing.engine.learned.grids import PIXELS_PER_CELL
from parsing.engine.learned.networks.dense_head import DenseHead
from parsing.engine.learned.segmentation.dense_predictor import DensePrediction
from parsing.engine.learned.segmentation.fusion import (
    ScoreTerms,
    ValidationSample,
    select_fusion_weights,
)
from parsing.engine.learned.source import LearnedSource
from parsing.engine.learned.training.augmentation import View
from parsing.engine.learned.training.base_trainer import (
    SECONDS_PER_PATCH,
    SECONDS_PER_STEP,
    BaseTrainer,
)
from parsing.engine.learned.training.calibration import (
    fit_refinement,
    parse_view,
)
from parsing.engine.learned.training.dataset_profile import DatasetProfile
from parsing.engine.learned.training.feature_statistics import compute_feature_statistics
from parsing.engine.learned.training.index_builder import merge_indexes
from parsing.engine.learned.training.instance_heads import train_candidate_head, train_mask_head
from parsing.engine.learned.training.targets import (
    NO_FOLD,
    CandidateSamples,
    MaskSamples,
    build_candidate_samples,
    build_mask_samples,
)
from parsing.engine.model import Exemplars
from parsing.engine.store import Arrays, add_prefix, concatenate_arrays, select_prefix
from parsing.engine.training_context import TrainingContext

VALIDATION_FRACTION = 0.1
# Calibration needs a few hundred objects, so a small training set holds out a larger fraction.
MIN_VALIDATION_IMAGES, MAX_VALIDATION_FRACTION = 16, 0.25
CALIBRATION_FOLD_COUNT = 2
# The stride grows with the class count, which bounds the memory of the sampled scores.
VALIDATION_CELL_STRIDE, CLASSES_PER_STRIDE = 13, 256
# Sampling weight of the validation images during fine-tuning, as they have had no steps before.
VALIDATION_IMAGE_WEIGHT = 3
# Upper bounds on the data that each stage reads.
MAX_VALIDATION_PATCHES = 150_000
MAX_MASK_SAMPLE_PATCHES = 500_000
MAX_CANDIDATE_SAMPLE_PATCHES = 300_000
# Fraction of the dense head's steps that precede fine-tuning.
MAIN_STEP_FRACTION = 0.75
LEARNING_RATE, FINE_TUNING_LEARNING_RATE = 9e-3, 2e-3
CANDIDATE_HEADS = serialization.QUALITY_HEAD, serialization.ORDER_HEAD


class InitialTrainer(BaseTrainer):
    def __init__(self, context: TrainingContext) -> None:
        examples = context.collection.examples
        self.profile = DatasetProfile(context.collection)
        scale = DatasetProfile(context.annotated_collection).choose_scale(context.config.learned)
        super().__init__(context, scale, {})
        shuffled = np.random.default_rng(self.seed).permutation(len(examples))
        validation_count = int(
            np.clip(
                min(MIN_VALIDATION_IMAGES, MAX_VALIDATION_FRACTION * len(examples)),
                min(VALIDATION_FRACTION * len(examples), MAX_VALIDATION_PATCHES / self.patch_count),
                None,
            )
        )
        self.validation_indices = shuffled[:validation_count]
        self.training_indices = shuffled[validation_count:]
        self._images_by_fold = [
            self.validation_indices[fold::CALIBRATION_FOLD_COUNT].tolist()
            for fold in range(CALIBRATION_FOLD_COUNT)
        ]
        self._fold_by_image = {
            image_index: fold
            for fold, image_indices in enumerate(self._images_by_fold)
            for image_index in image_indices
        }
        self.step_count = self.compute_step_count(len(self.views))
        # These settings determine the candidates that the quality and order heads are trained on.
        self._candidate_config = context.config.crf, context.config.instances.regions
        self._calibration_key = self.make_key("calibration", context.config)

    def plan_stages(self) -> list[Stage]:
        head_seconds = SECONDS_PER_STEP * self.step_count
        return [
            self.create_encoding_stage(len(self.views)),
            self.create_stage(
                "Surveying features",
                self.make_key("feature_statistics"),
                self._compute_feature_statistics,
                estimated_seconds=5,
            ),
            self._create_batched_stage(
                "Collecting exemplars", "indexes", self._build_batch_indexes, relative_cost=0.05
            ),
            self.create_stage(
                "Learning classes",
                self.make_key("dense_head"),
                self._train_and_validate,
                estimated_seconds=MAIN_STEP_FRACTION * head_seconds,
            ),
            self._create_batched_stage(
                "Proposing objects", "mask_samples", self._collect_mask_samples, relative_cost=0.2
            ),
            self.create_stage(
                "Learning masks",
                self.make_key("mask_head"),
                self._train_mask_head,
                estimated_seconds=head_seconds / 8,
            ),
            self._create_batched_stage(
                "Marking candidates",
                "candidate_samples",
                self._collect_candidate_samples,
                relative_cost=0.3,
            ),
            self.create_stage(
                "Learning quality and order",
                self.make_key("candidate_heads", self._candidate_config),
                self._train_candidate_heads,
                estimated_seconds=5,
            ),
            self.create_stage(
                "Calibrating scores",
                self._calibration_key,
                self._calibrate_scores,
                estimated_seconds=0.3
                * SECONDS_PER_PATCH
                * self.patch_count
                * len(self.validation_indices),
            ),
            self.create_stage(
                "Finishing",
                self.make_key("final_dense_head"),
                self._fine_tune_dense_head,
                estimated_seconds=(1 - MAIN_STEP_FRACTION) * head_seconds,
            ),
        ]

    def collect_outputs(self) -> tuple[Exemplars, Arrays]:
        weights = self._load_outputs(
            "feature_statistics", "dense_head", "mask_head", "final_dense_head"
        )
        weights |= self.store.get(self.make_key("candidate_heads", self._candidate_config))
        return self.finalize_weights(weights | self.store.get(self._calibration_key))

    @cached_property
    def _batches_by_output(self) -> dict[str, list[Sequence[View]]]:
        """The batches of views that each batched stage reads."""
        image_indices = np.concatenate([self.validation_indices, self.training_indices])
        # Every image's unaugmented view comes before any augmented one.
        views = [
            self.views_by_image[image_index][view_index]
            for view_index in range(len(self.views_by_image[0]))
            for image_index in image_indices
        ]
        validation_views = [view for view in views if view.image_index in self._fold_by_image]
        training_views = [view for view in views if view.image_index not in self._fold_by_image]
        index_views = self.select_index_views(image_indices)
        mask_views = training_views[: MAX_MASK_SAMPLE_PATCHES // self.patch_count + 1]
        candidate_views = [*validation_views, *training_views[::-1]]
        candidate_views = candidate_views[: MAX_CANDIDATE_SAMPLE_PATCHES // self.patch_count + 1]
        return {
            "indexes": self.split_batches(index_views, relative_cost=0.1),
            "mask_samples": self.split_batches(mask_views, relative_cost=0.5),
            "candidate_samples": self.split_batches(candidate_views, relative_cost=0.5),
        }

    def _make_batch_key(self, name: str, batch_index: int) -> str:
        config = self._candidate_config if name == "candidate_samples" else None
        return self.make_key(name, batch_index, config)

    def _create_batched_stage(
        self,
        title: str,
        name: str,
        compute: Callable[[Sequence[View], BatchContext], Arrays],
        relative_cost: float,
    ) -> Stage:
        """Return a stage that stores the result of `compute` for each batch of output `name`."""
        batches = self._batches_by_output[name]

        def run_batch(batch_context: BatchContext) -> None:
            index = batch_context.batch_index
            key = self._make_batch_key(name, index)
            self.run_cached(key, partial(compute, batches[index]), batch_context)

        view_count = sum(map(len, batches))
        estimated_seconds = relative_cost * SECONDS_PER_PATCH * self.patch_count * view_count
        return Stage(title, run_batch, len(batches), estimated_seconds)

    def _load_batch_outputs(self, name: str) -> list[Arrays]:
        batch_count = len(self._batches_by_output[name])
        return [self.store.get(self._make_batch_key(name, index)) for index in range(batch_count)]

    def _load_outputs(self, *names: str) -> Arrays:
        """Return the union of the stage outputs `names`. A later one overrides an earlier one."""
        weights: Arrays = {}
        for name in names:
            weights |= self.store.get(self.make_key(name))
        return weights

    def _create_source(self, weights: Arrays) -> LearnedSource:
        pixel_counts = self.context.load_statistics().pixel_counts
        return LearnedSource(weights, self.classes, pixel_counts, self.config)

    def _predict_view(self, source: LearnedSource, view: View) -> DensePrediction:
        features, pixels = self.feature_cache[view], view.load_pixels()
        return source.predictor.predict_dense(features, pixels, view.image_index)

    def _compute_feature_statistics(self, batch_context: BatchContext) -> Arrays:
        """Return the feature statistics, with the scale and the mask style."""
        views = [view for index in self.training_indices for view in self.views_by_image[index]]
        return (
            compute_feature_statistics(views, self.feature_cache, self.seed, batch_context)
            | serialization.export_scale(self.scale)
            | serialization.export_mask_style(self.profile.choose_mask_style())
        )

    def _build_batch_indexes(self, views: Sequence[View], batch_context: BatchContext) -> Arrays:
        projection = serialization.PROJECTION.load_record(self._load_outputs("feature_statistics"))
        return self.build_indexes(views, projection, batch_context)

    def _train_and_validate(self, batch_context: BatchContext) -> Arrays:
        """Return the dense head, trained without the validation set, the indexes and the fusion."""
        statistics = self._load_outputs("feature_statistics")
        feature_mean = torch.tensor(statistics[serialization.FEATURE_MEAN_KEY])
        head = DenseHead(len(feature_mean), len(self.classes))
        head.feature_mean = feature_mean
        head.feature_std = torch.tensor(statistics[serialization.FEATURE_STD_KEY])
        sampling_weights = self.repeat_factors.copy()
        sampling_weights[self.validation_indices] = 0
        weights = self.train_dense_head(
            head.to(device.DEVICE),
            sampling_weights,
            round(MAIN_STEP_FRACTION * self.step_count),
            (LEARNING_RATE, FINE_TUNING_LEARNING_RATE),
            batch_context,
        )
        weights |= merge_indexes(self._load_batch_outputs("indexes"), len(self.classes))

        source, samples = self._create_source(statistics | weights), []
        for image_index in self.validation_indices:
            batch_context.report_progress(1)
            samples.append(
                self._build_validation_sample(source, self.views_by_image[image_index][0])
            )
        fusion_weights = select_fusion_weights(samples, source.support)
        return weights | serialization.export_fusion_weights(fusion_weights)

    def _build_validation_sample(self, source: LearnedSource, view: View) -> ValidationSample:
        labels = view.load_ground_truth(self.classes).labels[::PIXELS_PER_CELL, ::PIXELS_PER_CELL]
        stride = VALIDATION_CELL_STRIDE * (1 + len(self.classes) // CLASSES_PER_STRIDE)
        cells = np.flatnonzero(labels >= 0)[::stride]
        terms = ScoreTerms(*(term[cells] for term in self._predict_view(source, view).terms))
        return ValidationSample(terms, device.to_tensor(labels.ravel()[cells]).long())

    def _collect_mask_samples(self, views: Sequence[View], batch_context: BatchContext) -> Arrays:
        source = self._create_source(self._load_outputs("feature_statistics", "dense_head"))
        samples = []
        for view in batch_context.iterate_with_progress(views):
            prediction = self._predict_view(source, view)
            evidence = source.compute_class_scores(prediction)
            if roi_features := source.extract_rois(prediction, evidence, view.image_index):
                ground_truth = view.load_ground_truth(self.classes)
                samples.append(vars(build_mask_samples(roi_features, ground_truth)))
        return concatenate_arrays(samples) if samples else {}

    def _train_mask_head(self, batch_context: BatchContext) -> Arrays:
        batches = [arrays for arrays in self._load_batch_outputs("mask_samples") if arrays]
        if not batches:
            return {}
        samples = MaskSamples(**concatenate_arrays(batches))
        return train_mask_head(samples, len(self.classes), self.config.effort, batch_context)

    def _collect_candidate_samples(
        self, views: Sequence[View], batch_context: BatchContext
    ) -> Arrays:
        weights = self._load_outputs("feature_statistics", "dense_head", "mask_head")
        source, statistics = self._create_source(weights), self.context.load_statistics()
        inference_context = InferenceContext(self.classes, statistics, self.context.config)
        samples = []
        for view in batch_context.iterate_with_progress(views):
            prediction = self._predict_view(source, view)
            evidence = source.build_evidence(prediction, view.image_index)
            quality_samples, order_samples = build_candidate_samples(
                AlternatingInference(evidence, None, inference_context),
                view.load_ground_truth(self.classes),
                source.get_box_votes(prediction),
                self._fold_by_image.get(view.image_index, NO_FOLD),
            )
            samples.append(
                add_prefix(serialization.QUALITY_HEAD.prefix, vars(quality_samples))
                | add_prefix(serialization.ORDER_HEAD.prefix, vars(order_samples))
            )
        return concatenate_arrays(samples)

    def _load_candidate_samples(self) -> dict[str, CandidateSamples]:
        """Return the samples of each of CANDIDATE_HEADS, by the head's prefix."""
        arrays = concatenate_arrays(self._load_batch_outputs("candidate_samples"))
        return {
            head_format.prefix: CandidateSamples(**select_prefix(head_format.prefix, arrays))
            for head_format in CANDIDATE_HEADS
        }

    def _train_candidate_heads(self, batch_context: BatchContext) -> Arrays:
        samples_by_prefix = self._load_candidate_samples()
        weights: Arrays = {}
        for head_format in CANDIDATE_HEADS:
            samples = samples_by_prefix[head_format.prefix]
            weights |= train_candidate_head(head_format, samples, len(self.classes), batch_context)
        return weights

    def _calibrate_scores(self, batch_context: BatchContext) -> Arrays:
        """Fit the refinement to parses of the validation images.

        The quality head is overfitted to their candidates, so each fold is parsed with a quality
        head that is trained without it.
        """
        weights = self._load_outputs("feature_statistics", "dense_head", "mask_head")
        weights |= self.store.get(self.make_key("candidate_heads", self._candidate_config))
        samples = self._load_candidate_samples()[serialization.QUALITY_HEAD.prefix]
        config, parses = self.context.config, []
        inference_context = InferenceContext(self.classes, self.context.load_statistics(), config)
        for fold, image_indices in enumerate(self._images_by_fold):
            fold_head = train_candidate_head(
                serialization.QUALITY_HEAD,
                samples.exclude_fold(fold),
                len(self.classes),
                batch_context,
            )
            source = self._create_source(weights | fold_head)
            for image_index in image_indices:
                batch_context.report_progress(0)
                view = self.views_by_image[image_index][0]
                prediction = self._predict_view(source, view)
                if parse := parse_view(view, prediction, source, inference_context, self.classes):
                    parses.append(parse)
        sam_mode = config.instances.sam if self.profile.may_benefit_from_sam() else "off"
        return fit_refinement(parses, source.is_thing, sam_mode, batch_context) if parses else {}

    def _fine_tune_dense_head(self, batch_context: BatchContext) -> Arrays:
        head = serialization.load_dense_head(self._load_outputs("dense_head"), len(self.classes))
        sampling_weights = self.repeat_factors.copy()
        sampling_weights[self.validation_indices] *= VALIDATION_IMAGE_WEIGHT
        step_count = max(1, round((1 - MAIN_STEP_FRACTION) * self.step_count))
        return self.train_dense_head(
            head, sampling_weights, step_count, (FINE_TUNING_LEARNING_RATE, 0), batch_context
        )
