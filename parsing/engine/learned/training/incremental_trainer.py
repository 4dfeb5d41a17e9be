"""Updating a model: fine-tunes the dense head and adds the new images to the indexes."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ftsite.jobs.stage import BatchContext, Stage
from parsing.engine.learned import serialization
from parsing.engine.learned.segmentation.fusion import FusionWeights
from parsing.engine.learned.training.augmentation import create_views
from parsing.engine.learned.training.base_trainer import (
    SECONDS_PER_STEP,
    BaseTrainer,
    compute_fingerprints,
)
from parsing.engine.learned.training.index_builder import (
    merge_indexes,
    remap_indexes,
)
from parsing.engine.learned.training.losses import UpdateAges
from parsing.engine.model import Exemplars, Model
from parsing.engine.store import Arrays
from parsing.engine.structures.collection import Collection
from parsing.engine.training_context import TrainingContext
from parsing.engine.truth import UNLABELLED

LEARNING_RATE = 1.2e-3
NEW_CLASS_VIEWS = 2
# Without a new class the head starts near its optimum, and takes this fraction of the steps.
STEP_FRACTION = 0.5
# Lower bound on the fraction of crops from new images. The others are replayed against forgetting.
MIN_NEW_CROP_FRACTION = 0.15


def compute_previous_fingerprints(collection: Collection) -> NDArray[np.uint64]:
    """Return the examples' fingerprints as the model being updated would have stored them."""
    return compute_fingerprints(
        replace(
            example, annotation_hash=example.previous_annotation_hash or example.annotation_hash
        )
        for example in collection.examples
    )


def find_new_images(collection: Collection, previous_model: Model) -> NDArray[np.bool_]:
    """Return (images,): True if `previous_model` was not trained on this photo and annotation."""
    previous_fingerprints = previous_model.weights[serialization.FINGERPRINTS_KEY]
    return ~np.isin(compute_previous_fingerprints(collection), previous_fingerprints)


class IncrementalTrainer(BaseTrainer):
    def __init__(self, context: TrainingContext, previous_model: Model) -> None:
        weights = previous_model.weights
        super().__init__(context, serialization.load_scale(weights), weights)
        self.previous_model = previous_model
        self.is_new = find_new_images(context.collection, previous_model)
        self.ages = self._compute_ages()
        self.has_new_class = not self.ages.classes.all()
        min_view_count = NEW_CLASS_VIEWS if self.has_new_class else 1
        self.new_view_count = 0
        for index in np.flatnonzero(self.is_new).tolist():
            view_count = max(min_view_count, len(self.views_by_image[index]))
            self.views_by_image[index] = create_views(
                index, self.examples[index], self.scale, view_count
            )
            self.new_view_count += view_count
        step_count = self.compute_step_count(int(self.is_new.sum()))
        self.step_count = max(2, round(step_count * (1 if self.has_new_class else STEP_FRACTION)))

    def plan_stages(self) -> list[Stage]:
        estimated_seconds = SECONDS_PER_STEP * self.step_count
        return [
            self.create_encoding_stage(self.new_view_count + 1),
            self.create_stage(
                "Learning", self.make_key("update"), self._update_weights, estimated_seconds
            ),
        ]

    def collect_outputs(self) -> tuple[Exemplars, Arrays]:
        ages = {
            serialization.IMAGE_AGES_KEY: self.ages.images,
            serialization.CLASS_AGES_KEY: self.ages.classes,
        }
        return self.finalize_weights(self.store.get(self.make_key("update")) | ages)

    def _compute_ages(self) -> UpdateAges:
        """Return the previous ages plus 1, and 0 for a new image or class.

        Only updates store ages: those of an initial training are all 0.
        """
        weights = self.previous_model.weights

        def increment_ages(key: str, previous_ids: list[int], ids: list[int]) -> NDArray[np.int32]:
            previous_ages = weights.get(key, np.zeros(len(previous_ids)))
            age_by_id = dict(zip(previous_ids, previous_ages + 1, strict=True))
            return np.array([age_by_id.get(item_id, 0) for item_id in ids], np.int32)

        return UpdateAges(
            images=increment_ages(
                serialization.IMAGE_AGES_KEY,
                weights[serialization.FINGERPRINTS_KEY].tolist(),
                compute_previous_fingerprints(self.context.collection).tolist(),
            ),
            classes=increment_ages(
                serialization.CLASS_AGES_KEY,
                [scene_class.id for scene_class in self.previous_model.classes],
                [scene_class.id for scene_class in self.classes],
            ),
        )

    def _update_weights(self, batch_context: BatchContext) -> Arrays:
        weights = self._remap_class_weights()
        if self.has_new_class:
            # The dense head will overfit the few examples of a new class.
            fusion_weights = serialization.load_fusion_weights(weights)._replace(
                rare_class_prototype=FusionWeights().rare_class_prototype
            )
            weights |= serialization.export_fusion_weights(fusion_weights)

        indexes, sampling_weights = [self._remap_previous_indexes()], self.repeat_factors.copy()
        if self.is_new.any():
            views = self.select_index_views(np.flatnonzero(self.is_new))
            projection = serialization.PROJECTION.load_record(weights)
            indexes.insert(0, self.build_indexes(views, projection, batch_context))

            target_odds = MIN_NEW_CROP_FRACTION / (1 - MIN_NEW_CROP_FRACTION)
            old_total = sampling_weights[~self.is_new].sum()
            new_total = sampling_weights[self.is_new].sum()
            sampling_weights[self.is_new] *= max(target_odds * old_total / new_total, 2)

        head = serialization.load_dense_head(weights, len(self.classes))
        weights |= merge_indexes(indexes, len(self.classes))
        return weights | self.train_dense_head(
            head, sampling_weights, self.step_count, (LEARNING_RATE, 0), batch_context
        )

    def _remap_class_weights(self) -> Arrays:
        """Return the previous weights with a row per current class; a new class gets the mean."""
        previous_label_by_id = {
            scene_class.id: label for label, scene_class in enumerate(self.previous_model.classes)
        }
        rows = [previous_label_by_id.get(scene_class.id, -1) for scene_class in self.classes]
        return {
            key: np.concatenate([values, values.mean(axis=0, keepdims=True)])[rows]
            if key in serialization.PER_CLASS_KEYS
            else values
            for key, values in self.previous_model.weights.items()
        }

    def _remap_previous_indexes(self) -> Arrays:
        """Return the previous indexes in current numbering, without removed or changed images."""
        model = self.previous_model
        fingerprints = compute_previous_fingerprints(self.context.collection).tolist()
        index_by_fingerprint = {value: index for index, value in enumerate(fingerprints)}
        previous_fingerprints = model.weights[serialization.FINGERPRINTS_KEY].tolist()
        image_mapping = [index_by_fingerprint.get(value, -1) for value in previous_fingerprints]
        label_by_id = {scene_class.id: label for label, scene_class in enumerate(self.classes)}
        label_mapping = [
            label_by_id.get(scene_class.id, UNLABELLED) for scene_class in model.classes
        ]
        return remap_indexes(serialization.merge_exemplars(model), image_mapping, label_mapping)
