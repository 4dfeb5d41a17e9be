"""The stages that check a collection's annotations by cross-validation.

Each photo belongs to one fold, and is judged by classifiers that were fitted on the other folds.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from datasets.patch_budget import PATCH_SIZE
from ftsite.jobs.stage import BatchContext, Stage
from parsing.engine import device
from parsing.engine.checks import missed_objects, wrong_classes, wrong_orders
from parsing.engine.checks.classifier import LinearClassifier
from parsing.engine.checks.feature_map import FeatureMap
from parsing.engine.checks.findings import FindingKind, Suspect
from parsing.engine.checks.shapes import find_doubled_shapes
from parsing.engine.learned.config import LearnedConfig
from parsing.engine.learned.grids import compute_patch_grid
from parsing.engine.learned.networks.encoder import EncoderSpec, load_encoder
from parsing.engine.store import (
    Arrays,
    Store,
    add_prefix,
    concatenate_arrays,
    make_cache_key,
    select_prefix,
)
from parsing.engine.structures.collection import Collection, Example

FOLD_COUNT = 5
BATCH_SIZE = 8
ENCODER_CONFIG = LearnedConfig(tile_size=32, int8=True)
MIN_PATCH_COUNT, MAX_PATCH_COUNT = 256, 1568
# The largest ratio of the encoder's input area to the photo's.
MAX_UPSAMPLING = 1.5
# Sample budgets of the whole collection, which bound the time and memory of fitting.
MAX_OBJECT_SAMPLES = MAX_PATCH_SAMPLES = 40_000
SECONDS_PER_PATCH = 0.0006
SECONDS_PER_IMAGE = 0.08

_SUSPECT_LISTS = TypeAdapter(list[list[Suspect]])


class LabelChecker:
    """Run `stages`, then call `collect_suspects`. Encoder features stay cached in `store`."""

    def __init__(self, collection: Collection, store: Store) -> None:
        self.collection, self.store = collection, store
        self.classes, self.examples = collection.classes, collection.examples
        self.batches = collection.split_batches(BATCH_SIZE)
        # Copies of one photo share a fold.
        _, ranks = np.unique([example.photo_hash for example in self.examples], return_inverse=True)
        self.folds = ranks % FOLD_COUNT

    @property
    def stages(self) -> list[Stage]:
        if not self.examples:
            return []
        encoding_seconds = SECONDS_PER_PATCH * sum(map(_compute_patch_count, self.examples))
        checking_seconds = SECONDS_PER_IMAGE * len(self.examples)
        batch_count = len(self.batches)
        return [
            self._create_stage(
                "Encoding the photos", self._sample_batch, batch_count, encoding_seconds
            ),
            self._create_stage("Fitting classifiers", self._fit_fold, FOLD_COUNT, 10),
            self._create_stage(
                "Checking the photos", self._check_batch, batch_count, checking_seconds
            ),
        ]

    def collect_suspects(self) -> list[list[Suspect]]:
        """Return the suspects of each example."""
        outputs = self._load_outputs(self._check_batch, range(len(self.batches)))
        if not outputs:
            return []
        suspects = [
            image_suspects
            for output in outputs
            for image_suspects in _SUSPECT_LISTS.validate_json(output["suspects"].tobytes())
        ]
        pairs = concatenate_arrays([select_prefix("pairs", output) for output in outputs])
        probabilities = wrong_orders.predict_reversal_probabilities(
            pairs["cues"], pairs["labels"], self.folds[pairs["example_indices"]]
        )
        for row in np.flatnonzero(probabilities >= wrong_orders.MIN_PROBABILITY):
            suspects[pairs["example_indices"][row]].append(
                Suspect(
                    FindingKind.WRONG_ORDER,
                    float(probabilities[row]),
                    object_indices=tuple(pairs["object_indices"][row].tolist()),
                    class_ids=tuple(self.classes[label].id for label in pairs["labels"][row]),
                )
            )
        return suspects

    def _sample_batch(self, context: BatchContext) -> Arrays:
        object_quota, patch_quota = (
            math.ceil(budget / len(self.examples))
            for budget in (MAX_OBJECT_SAMPLES, MAX_PATCH_SAMPLES)
        )
        tables = []
        for index in context.iterate_with_progress(self.batches[context.batch_index]):
            example, rng = self.examples[index], np.random.default_rng(index)
            feature_map = FeatureMap.from_scene(
                self._load_features(example), example.scene(), self.classes
            )
            objects = wrong_classes.sample_objects(feature_map, object_quota, rng)
            patches = missed_objects.sample_patches(feature_map, patch_quota, rng)
            tables.append(
                _tag_rows("objects", objects, index) | _tag_rows("patches", patches, index)
            )
        return concatenate_arrays(tables)

    def _fit_fold(self, context: BatchContext) -> Arrays:
        samples = concatenate_arrays(
            self._load_outputs(self._sample_batch, range(len(self.batches)))
        )

        def select_training_rows(prefix: str) -> Arrays:
            table = select_prefix(prefix, samples)
            is_training = self.folds[table["example_indices"]] != context.batch_index
            return {name: column[is_training] for name, column in table.items()}

        object_classifier = wrong_classes.fit_object_classifier(select_training_rows("objects"))
        context.report_progress(0.3)
        patches = select_training_rows("patches")
        patch_classifier = LinearClassifier.fit(patches["features"], patches["labels"])
        return add_prefix("objects", object_classifier.to_arrays()) | add_prefix(
            "patches", patch_classifier.to_arrays()
        )

    def _check_batch(self, context: BatchContext) -> Arrays:
        fold_outputs = self._load_outputs(self._fit_fold, range(FOLD_COUNT))
        suspects, pair_tables = [], []
        for index in context.iterate_with_progress(self.batches[context.batch_index]):
            object_classifier, patch_classifier = (
                LinearClassifier(**select_prefix(prefix, fold_outputs[self.folds[index]]))
                for prefix in ("objects", "patches")
            )
            example = self.examples[index]
            scene = example.scene()
            feature_map = FeatureMap.from_scene(self._load_features(example), scene, self.classes)
            suspects.append(
                find_doubled_shapes(scene, self.classes)
                + wrong_classes.find_wrong_classes(feature_map, object_classifier, self.classes)
                + missed_objects.find_missed_objects(feature_map, patch_classifier, self.classes)
            )
            pairs = wrong_orders.describe_pairs(feature_map, patch_classifier)
            pair_tables.append(_tag_rows("pairs", pairs, index))
        suspect_bytes = np.frombuffer(_SUSPECT_LISTS.dump_json(suspects), np.uint8)
        return {"suspects": suspect_bytes} | concatenate_arrays(pair_tables)

    def _load_features(self, example: Example) -> NDArray[np.float32]:
        """Return (rows, columns, channels): the patch tokens of the encoder's last layer."""
        grid = compute_patch_grid(example.shape, _compute_patch_count(example))
        key = make_cache_key(
            "check_features", self._encoder_spec.identity, example.photo_hash, grid
        )
        if not self.store.has(key):
            features = load_encoder(self._encoder_spec)(example.photo().pixels, grid)
            channels = slice(-len(features.class_token), None)
            names = "codes", "scale", "offset"
            self.store.put(key, {name: getattr(features, name)[..., channels] for name in names})
        arrays = self.store.get(key)
        return arrays["codes"] * arrays["scale"] + arrays["offset"]

    @cached_property
    def _encoder_spec(self) -> EncoderSpec:
        return EncoderSpec.from_config(ENCODER_CONFIG)

    def _create_stage(
        self,
        name: str,
        compute: Callable[[BatchContext], Arrays],
        batch_count: int,
        estimated_seconds: float,
    ) -> Stage:
        def run_batch(context: BatchContext) -> None:
            key = self._make_key(compute, context.batch_index)
            if not self.store.has(key):
                device.set_thread_count(context.thread_count)
                self.store.put(key, compute(context))

        return Stage(name, run_batch, batch_count, estimated_seconds)

    def _load_outputs(
        self, compute: Callable[[BatchContext], Arrays], batch_indices: Sequence[int]
    ) -> list[Arrays]:
        return [self.store.get(self._make_key(compute, index)) for index in batch_indices]

    def _make_key(self, compute: Callable[[BatchContext], Arrays], batch_index: int) -> str:
        inputs = self._encoder_spec.identity, self.collection.digest, compute.__name__, batch_index
        return make_cache_key("check_outputs", *inputs)


def _compute_patch_count(example: Example) -> int:
    patch_count = round(MAX_UPSAMPLING * math.prod(example.shape) / PATCH_SIZE**2)
    return min(max(patch_count, MIN_PATCH_COUNT), MAX_PATCH_COUNT)


def _tag_rows(prefix: str, table: Arrays, example_index: int) -> Arrays:
    """Return `table` under `prefix`, with a column "example_indices"."""
    return add_prefix(
        prefix, table | {"example_indices": np.full(len(table["labels"]), example_index)}
    )
