"""The state shared by the training stages: images, ground truth, cache keys and random seeds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ftsite.jobs.stage import BatchContext, Stage
from parsing.engine.classic.config import ClassicConfig
from parsing.engine.classic.grids import (
    compute_grid_shape,
    compute_working_shape,
    make_working_image,
)
from parsing.engine.device import set_thread_count
from parsing.engine.store import Arrays, Store, concatenate_arrays, make_cache_key
from parsing.engine.structures.collection import Collection
from parsing.engine.truth import GroundTruth, draw_truth

IMAGES_PER_BATCH = 48


@dataclass(frozen=True, eq=False)
class ClassicTrainingContext:
    collection: Collection
    config: ClassicConfig
    seed: int
    store: Store

    def make_key(self, name: str, *inputs: object, config_fields: Sequence[str] = ()) -> str:
        """Return the cache key of output `name`, from the seed, `inputs` and `config_fields`."""
        config_values = [getattr(self.config, field) for field in config_fields]
        return make_cache_key(f"classic-{name}", self.seed, config_values, inputs)

    def make_stage(
        self,
        title: str,
        get_keys: Callable[[], Sequence[str]],
        compute_batch: Callable[[BatchContext], Arrays],
        estimated_seconds: float,
    ) -> Stage:
        """Return a stage with one batch per key, which stores `compute_batch` on a cache miss."""

        def run_batch(batch_context: BatchContext) -> None:
            key = get_keys()[batch_context.batch_index]
            if not self.store.has(key):
                set_thread_count(batch_context.thread_count)
                self.store.put(key, compute_batch(batch_context))

        return Stage(title, run_batch, lambda: len(get_keys()), estimated_seconds)

    def load_concatenated(self, keys: Iterable[str]) -> Arrays:
        """Return the arrays stored under `keys`, concatenated along their first axis."""
        return concatenate_arrays([self.store.get(key) for key in keys])

    def make_rng(self, *stream_ids: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream_ids])

    def sample_image_indices(self, max_count: int) -> list[int]:
        """Return the sorted indices of up to `max_count` random training images."""
        order = self.make_rng().permutation(len(self.collection.examples))
        return sorted(order[:max_count].tolist())

    def get_photo_hashes(self, image_indices: Iterable[int]) -> list[str]:
        return [self.collection.examples[index].photo_hash for index in image_indices]

    def load_image(self, image_index: int) -> NDArray[np.uint8]:
        """Return the (height, width, 3) working image."""
        return make_working_image(self.collection.examples[image_index].photo(), self.config.side)

    def load_ground_truth(self, image_index: int, stride: int) -> GroundTruth:
        """Return the ground truth on a grid with `stride` working pixels per element."""
        example = self.collection.examples[image_index]
        shape = compute_grid_shape(compute_working_shape(example.shape, self.config.side), stride)
        return draw_truth(example.scene(), self.collection.classes, shape)

    def estimate_seconds(self, seconds_per_image: float, max_count: int | None = None) -> float:
        """Return the time for up to `max_count` images, given `seconds_per_image` at 256×256."""
        examples = self.collection.examples
        pixel_count = np.prod(compute_working_shape(examples[0].shape, self.config.side))
        return seconds_per_image * len(examples[:max_count]) * float(pixel_count) / 256**2
