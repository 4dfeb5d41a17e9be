"""Training of the combination SVMs on leave-one-out parses of the training images (section 3.3)."""

from functools import cached_property
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from ftsite.jobs.stage import BatchContext, Stage
from parsing.engine.classic.combination import sampling, svm_inputs
from parsing.engine.classic.combination.classifier import (
    SvmSamples,
    build_hyperparameter_grid,
    cross_validate_classifier,
    fit_classifier,
)
from parsing.engine.classic.grids import CELL_SIZE
from parsing.engine.classic.serialization import HYPERPARAMETERS_KEY
from parsing.engine.classic.training.context import IMAGES_PER_BATCH, ClassicTrainingContext
from parsing.engine.classic.training.detectors import DetectorTrainer
from parsing.engine.classic.training.regions import RegionTrainer
from parsing.engine.store import Arrays, concatenate_arrays

_SAMPLING_FIELDS = ("parsed_images", "points", "even_share")
_CLASSIFIER_FIELDS = (
    "terms",
    "combination",
    "fourier_features",
    "exact_points",
    "folds",
    "tuning_points",
)


class CombinationTrainer:
    def __init__(
        self,
        context: ClassicTrainingContext,
        region_trainer: RegionTrainer,
        detector_trainer: DetectorTrainer | None,
    ) -> None:
        self._context = context
        self._region_trainer, self._detector_trainer = region_trainer, detector_trainer
        self._region_inputs_key = context.make_key(
            "region-inputs", region_trainer.cache_key, config_fields=_SAMPLING_FIELDS
        )
        self._detector_inputs_key = detector_trainer and context.make_key(
            "detector-inputs", self._region_inputs_key, detector_trainer.cache_key
        )
        self._hyperparameter_grid = build_hyperparameter_grid(context.config)
        self.cache_key = context.make_key(
            "classifier",
            self._region_inputs_key,
            self._detector_inputs_key,
            self._hyperparameter_grid,
            config_fields=_CLASSIFIER_FIELDS,
        )
        self._validation_keys = [
            context.make_key("cross-validation", self.cache_key, hyperparameters)
            for hyperparameters in self._hyperparameter_grid
        ]

    def plan_stages(self) -> list[Stage]:
        context, max_image_count = self._context, self._context.config.parsed_images
        matching_seconds = context.estimate_seconds(0.02, max_image_count)
        fitting_seconds = min(context.estimate_seconds(0.5, max_image_count), 20)
        region_stage = context.make_stage(
            "Matching regions, leave-one-out",
            self._make_region_batch_keys,
            self._compute_region_inputs,
            matching_seconds,
        )
        detector_stage = context.make_stage(
            "Running detectors, leave-one-out",
            self._make_detector_batch_keys,
            self._compute_detector_inputs,
            2 * matching_seconds,
        )
        validation_stage = context.make_stage(
            "Cross-validating the SVMs",
            lambda: self._validation_keys,
            self._validate_hyperparameters,
            fitting_seconds,
        )
        training_stage = context.make_stage(
            "Training the SVMs", lambda: [self.cache_key], self._train_classifier, fitting_seconds
        )
        if self._detector_trainer:
            return [region_stage, detector_stage, validation_stage, training_stage]
        return [region_stage, validation_stage, training_stage]

    def load_weights(self) -> Arrays:
        return self._context.store.get(self.cache_key)

    @cached_property
    def _image_indices(self) -> NDArray[np.int64]:
        """The training images that are parsed leave-one-out."""
        cell_counts, context = self._region_trainer.cell_counts, self._context
        return sampling.sample_images(cell_counts, context.config.parsed_images, context.make_rng())

    @cached_property
    def _batches(self) -> list[tuple[int, ...]]:
        return list(batched(self._image_indices.tolist(), IMAGES_PER_BATCH, strict=False))

    @cached_property
    def _samples(self) -> SvmSamples:
        context = self._context
        names = ("inputs", "labels", "amodal_targets", "image_indices")
        batches = map(context.store.get, self._make_region_batch_keys())
        columns = concatenate_arrays([{name: batch[name] for name in names} for batch in batches])
        input_mask = svm_inputs.build_input_mask(context.config, context.collection.classes)
        inputs = [columns.pop("inputs")[:, input_mask[0]]]
        if self._detector_trainer:
            keys = self._make_detector_batch_keys()
            inputs.append(context.load_concatenated(keys)["inputs"][:, input_mask[1]])
        return SvmSamples(np.hstack(inputs), **columns)

    def _make_region_batch_keys(self) -> list[str]:
        return [
            self._context.make_key("region-inputs", self._region_inputs_key, batch)
            for batch in self._batches
        ]

    def _make_detector_batch_keys(self) -> list[str]:
        return [
            self._context.make_key("detector-inputs", self._detector_inputs_key, batch)
            for batch in self._batches
        ]

    def _compute_region_inputs(self, batch_context: BatchContext) -> Arrays:
        """Sample points from one batch; return their targets, their E_R and the retrieval sets."""
        context, config, regions = self._context, self._context.config, self._region_trainer
        cell_counts = regions.cell_counts[self._image_indices].sum(axis=0)
        rates = sampling.compute_sampling_rates(cell_counts, config.points, config.even_share)
        tables, retrieval_sets = [], {}
        batch = list(regions.load_descriptors(self._batches[batch_context.batch_index]))
        for image_index, descriptors in batch_context.iterate_with_progress(batch):
            ground_truth = context.load_ground_truth(image_index, CELL_SIZE)
            label_map = ground_truth.labels
            cell_indices = sampling.sample_cells(label_map, rates, context.make_rng(image_index))
            labels = label_map.ravel()[cell_indices]
            amodal_targets = labels[:, None] == np.arange(len(cell_counts))
            for scene_object in ground_truth.objects:
                amodal_mask = scene_object.mask.to_array(label_map.shape)
                amodal_targets[:, scene_object.label] |= amodal_mask.ravel()[cell_indices]
            term = regions.superpixel_index.compute_term(descriptors, config, image_index)
            retrieval_sets[f"retrieved_indices.{image_index}"] = term.retrieved_indices
            tables.append(
                {
                    "inputs": svm_inputs.gather_region_inputs(term, cell_indices),
                    "labels": labels,
                    "amodal_targets": amodal_targets,
                    "image_indices": np.full(len(cell_indices), image_index, np.int32),
                    "cell_indices": cell_indices,
                }
            )
        return concatenate_arrays(tables) | retrieval_sets

    def _compute_detector_inputs(self, batch_context: BatchContext) -> Arrays:
        """Return √E_D at the points that `_compute_region_inputs` sampled from the same batch."""
        assert self._detector_trainer
        context, batch_index = self._context, batch_context.batch_index
        detectors, class_count = self._detector_trainer.detectors, len(context.collection.classes)
        points, inputs = context.store.get(self._make_region_batch_keys()[batch_index]), []
        for image_index in batch_context.iterate_with_progress(self._batches[batch_index]):
            image = context.load_image(image_index)
            retrieved_indices = points[f"retrieved_indices.{image_index}"]
            term = detectors.compute_term(image, retrieved_indices, context.config, class_count)
            cell_indices = points["cell_indices"][points["image_indices"] == image_index]
            inputs.append(svm_inputs.gather_detector_inputs(term, cell_indices))
        return {"inputs": np.vstack(inputs)}

    def _validate_hyperparameters(self, batch_context: BatchContext) -> Arrays:
        config, rng = self._context.config, self._context.make_rng()
        hyperparameters = self._hyperparameter_grid[batch_context.batch_index]
        accuracy = cross_validate_classifier(self._samples, config, hyperparameters, rng)
        return {"accuracy": np.array([accuracy])}

    def _train_classifier(self, batch_context: BatchContext) -> Arrays:
        context = self._context
        accuracies = context.load_concatenated(self._validation_keys)["accuracy"]
        best = self._hyperparameter_grid[accuracies.argmax()]
        classifier = fit_classifier(
            self._samples, context.config, best, context.make_rng(), batch_context.report_progress
        )
        hyperparameters = np.array([best.ridge, best.relative_gamma])
        return classifier.to_arrays() | {HYPERPARAMETERS_KEY: hyperparameters}
