"""Shared by initial training and updates: encoding, index building and the dense head's loop."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial

import numpy as np
import torch
from numpy.typing import NDArray

from ftsite.jobs.stage import BatchContext, Stage
from parsing.engine import device
from parsing.engine.learned import serialization
from parsing.engine.learned.networks.dense_head import DenseHead
from parsing.engine.learned.networks.encoder import EncoderSpec
from parsing.engine.learned.retrieval.pca import PCAProjection
from parsing.engine.learned.scale import EncoderScale
from parsing.engine.learned.training.augmentation import View, choose_view_count, create_views
from parsing.engine.learned.training.crop_sampler import iterate_crops
from parsing.engine.learned.training.feature_cache import FeatureCache
from parsing.engine.learned.training.index_builder import (
    MAX_INDEXED_IMAGES,
    build_image_indexes,
    merge_indexes,
    select_indexed_images,
)
from parsing.engine.learned.training.losses import UpdateAges, iterate_dense_losses
from parsing.engine.learned.training.optimizer import train_network
from parsing.engine.model import Exemplars
from parsing.engine.store import Arrays, make_cache_key, serialize_arrays
from parsing.engine.structures.collection import Example
from parsing.engine.training_context import TrainingContext

PATCHES_PER_BATCH = 12_500
MIN_STEPS, MAX_STEPS = 300, 8000
MIN_BATCH_SIZE, MAX_BATCH_SIZE = 4, 8
# Repeat factor sampling oversamples the images of a class that occurs in a smaller fraction.
REPEAT_THRESHOLD, MAX_REPEAT_FACTOR = 0.1, 5
# Approximate costs on two cores, for the estimate of the remaining time.
SECONDS_PER_PATCH, SECONDS_PER_STEP = 2e-4, 0.06


def compute_fingerprints(examples: Iterable[Example]) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each example's photo and annotation.

    Models store these hashes. If their input changes, an update treats every image as new.
    """
    texts = (f"{example.photo_hash} {example.annotation_hash}" for example in examples)
    digests = (hashlib.sha256(text.encode()).digest()[:8] for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


class BaseTrainer:
    def __init__(
        self, context: TrainingContext, scale: EncoderScale, previous_weights: Arrays
    ) -> None:
        """`previous_weights` are those of the model being updated, or empty."""
        self.context, self.store = context, context.store
        self.scale, self.patch_count = scale, scale.patch_count
        self.classes, self.examples = context.collection.classes, context.collection.examples
        self.config, self.seed = context.config.learned, context.config.seed
        expected_sha256 = serialization.load_encoder_hash(previous_weights)
        self.encoder_spec = EncoderSpec.from_config(self.config, expected_sha256)
        self.feature_cache = FeatureCache(self.encoder_spec, self.store)
        view_count = self.config.views or choose_view_count(len(self.examples), self.patch_count)
        self.views_by_image = [
            create_views(index, example, scale, view_count)
            for index, example in enumerate(self.examples)
        ]
        self.ages = UpdateAges(
            np.zeros(len(self.examples), np.int32), np.zeros(len(self.classes), np.int32)
        )
        self._key_inputs = (
            context.collection.digest,
            self.config,
            self.seed,
            self.encoder_spec.identity,
            hashlib.sha256(serialize_arrays(previous_weights)).hexdigest(),
        )

    @property
    def views(self) -> list[View]:
        return [view for image_views in self.views_by_image for view in image_views]

    @property
    def batch_size(self) -> int:
        """Crops per step: an even number that grows with the size of the training set."""
        total_patches = len(self.examples) * self.patch_count
        return int(np.clip(2 * round(total_patches**0.5 / 170), MIN_BATCH_SIZE, MAX_BATCH_SIZE))

    @cached_property
    def object_counts(self) -> NDArray[np.int32]:
        """(images, classes): the number of objects of each class in each image."""
        label_by_name = {scene_class.name: label for label, scene_class in enumerate(self.classes)}
        counts = np.zeros((len(self.examples), len(self.classes)), np.int32)
        for row, example in zip(counts, self.examples, strict=True):
            for scene_object in example.scene().objects:
                if not scene_object.ignore and scene_object.label in label_by_name:
                    row[label_by_name[scene_object.label]] += 1
        return counts

    @cached_property
    def repeat_factors(self) -> NDArray[np.float64]:
        """(images,): sampling weights, 1 for an image without a rare class."""
        has_class = self.object_counts > 0
        frequencies = has_class.mean(axis=0).clip(min=1e-9)
        class_factors = np.sqrt(REPEAT_THRESHOLD / frequencies).astype(np.float32)
        return (has_class * class_factors).max(axis=1).clip(1, MAX_REPEAT_FACTOR).astype(np.float64)

    def make_key(self, name: str, *inputs: object) -> str:
        """Return the cache key of this run's output `name`, which also depends on `inputs`."""
        return make_cache_key(name, self._key_inputs, *inputs)

    def run_cached(
        self, key: str, compute: Callable[[BatchContext], Arrays], batch_context: BatchContext
    ) -> None:
        """Store the result of `compute` under `key`, with torch seeded, unless `key` exists."""
        if not self.store.has(key):
            device.set_thread_count(batch_context.thread_count)
            torch.manual_seed(self.seed)
            self.store.put(key, compute(batch_context))
            device.release_memory()

    def create_stage(
        self,
        title: str,
        key: str,
        compute: Callable[[BatchContext], Arrays],
        estimated_seconds: float,
    ) -> Stage:
        """Return a stage of one batch that stores the result of `compute` under `key`."""
        return Stage(title, partial(self.run_cached, key, compute), 1, estimated_seconds)

    def create_encoding_stage(self, uncached_view_count: int) -> Stage:
        """Return the stage that fills the feature cache. `uncached_view_count` is an estimate."""
        views = self.views
        batches = self.split_batches(views, uncached_view_count / len(views))

        def encode_batch(batch_context: BatchContext) -> None:
            device.set_thread_count(batch_context.thread_count)
            for view in batch_context.iterate_with_progress(batches[batch_context.batch_index]):
                self.feature_cache.encode_view(view)

        estimated_seconds = SECONDS_PER_PATCH * self.patch_count * uncached_view_count
        return Stage("Encoding", encode_batch, len(batches), estimated_seconds)

    def split_batches(self, views: Sequence[View], relative_cost: float) -> list[Sequence[View]]:
        """Return equal job batches. `relative_cost` is the time per view; encoding takes 1.

        The batches are interleaved, which balances the load when consecutive `views` take longer,
        as the uncached ones of an update do.
        """
        batch_size = max(1, round(PATCHES_PER_BATCH / relative_cost / max(self.patch_count, 200)))
        batch_count = -(-len(views) // batch_size)
        return [views[index::batch_count] for index in range(batch_count)]

    def compute_step_count(self, view_count: int) -> int:
        """Return the step count, proportional to `(view_count * patch_count) ** 0.69`.

        It is clipped to [MIN_STEPS, MAX_STEPS] and scaled by `effort`. A larger training set thus
        gets more steps but far fewer epochs.
        """
        step_count = np.clip(0.31 * (view_count * self.patch_count) ** 0.69, MIN_STEPS, MAX_STEPS)
        return max(2, round(step_count * self.config.effort))

    def train_dense_head(
        self,
        head: DenseHead,
        sampling_weights: NDArray[np.float64],
        step_count: int,
        learning_rates: tuple[float, float],
        batch_context: BatchContext,
    ) -> Arrays:
        """Train `head` on images drawn by `sampling_weights` (images,), and return its weights."""
        view_counts = [len(image_views) for image_views in self.views_by_image]
        crops = iterate_crops(
            self.views,
            np.repeat(sampling_weights / view_counts, view_counts),
            self.feature_cache,
            self.classes,
            class_weights=(self.object_counts.sum(axis=0) + 5.0) ** -0.75,
            rng=np.random.default_rng([self.seed, step_count]),
        )
        losses = iterate_dense_losses(head, crops, self.ages, self.batch_size)
        train_network(head, losses, step_count, learning_rates, batch_context.report_progress)
        return serialization.export_dense_head(head)

    def select_index_views(self, image_indices: NDArray[np.int64]) -> list[View]:
        """Return the unaugmented views of those of `image_indices` that enter the indexes."""
        if len(image_indices) > MAX_INDEXED_IMAGES:
            image_indices = image_indices[select_indexed_images(self.object_counts[image_indices])]
        return [self.views_by_image[index][0] for index in image_indices]

    def build_indexes(
        self, views: Sequence[View], projection: PCAProjection, batch_context: BatchContext
    ) -> Arrays:
        """Return the patch index, the exemplar index and the class embeddings of `views`."""
        image_indexes = [
            build_image_indexes(
                view, self.feature_cache[view], view.load_ground_truth(self.classes), projection
            )
            for view in batch_context.iterate_with_progress(views)
        ]
        return merge_indexes(image_indexes, len(self.classes))

    def finalize_weights(self, weights: Arrays) -> tuple[Exemplars, Arrays]:
        """Return `Model.exemplars` and `Model.weights`, with the hashes of their inputs."""
        fingerprints = {serialization.FINGERPRINTS_KEY: compute_fingerprints(self.examples)}
        encoder_hash = serialization.export_encoder_hash(self.encoder_spec.checkpoint.sha256)
        return serialization.split_exemplars(weights | fingerprints | encoder_hash)
