"""Training of one detector per object: by LDA, optionally refined as an exemplar-SVM."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from datasets.masks.raster import compute_nearest_indices
from ftsite.jobs.stage import BatchContext, Stage
from parsing.engine.classic.detectors.data_term import ExemplarDetectors
from parsing.engine.classic.detectors.hard_negative_mining import (
    NegativePool,
    select_mining_images,
    train_exemplar_svms,
)
from parsing.engine.classic.detectors.hog_pyramid import (
    HOG_SCALE,
    PADDING,
    HogPyramid,
    compute_hog_levels,
    quantize_hog,
)
from parsing.engine.classic.detectors.lda import BackgroundModel, compute_lda_weights
from parsing.engine.classic.detectors.templates import (
    TEMPLATE_SHAPES,
    ExemplarTemplates,
    extract_templates,
)
from parsing.engine.classic.features.hog import HOG_CHANNEL_COUNT
from parsing.engine.classic.grids import BLOCK_SIZE
from parsing.engine.classic.int8_matmul import quantize_rows
from parsing.engine.classic.training.context import IMAGES_PER_BATCH, ClassicTrainingContext
from parsing.engine.classic.training.regions import RegionTrainer
from parsing.engine.store import Arrays, add_prefix, concatenate_arrays, select_prefix

_BACKGROUND_IMAGE_COUNT = 200
# LDA batches are large because one Cholesky factorisation per batch dominates their cost.
_EXEMPLARS_PER_BATCH = {"lda": 4096, "svm": 512}
_MINING_FIELDS = ("pyramid_levels", "mining_images")
_LDA_FIELDS = ("detectors", "lda_ridge")
_SVM_FIELDS = (*_LDA_FIELDS, "svm_cost", "svm_positive_weight")
_INFERENCE_FIELDS = ("detectors_per_class", "pyramid_levels", "detection_threshold")


class DetectorTrainer:
    def __init__(self, context: ClassicTrainingContext, region_trainer: RegionTrainer) -> None:
        self._context, self._region_trainer = context, region_trainer
        self._uses_svm = context.config.detectors == "svm"
        self._background_indices = context.sample_image_indices(_BACKGROUND_IMAGE_COUNT)
        self._image_batches = context.collection.split_batches(IMAGES_PER_BATCH)
        self._background_key = context.make_key(
            "background", context.get_photo_hashes(self._background_indices), config_fields=["side"]
        )
        inputs = self._background_key, context.collection.digest
        self._template_keys = [
            context.make_key("templates", inputs, batch) for batch in self._image_batches
        ]
        self._pool_key = context.make_key("negative-pool", inputs, config_fields=_MINING_FIELDS)
        self._training_key = context.make_key(
            "detector-training",
            inputs,
            self._uses_svm and self._pool_key,
            config_fields=_SVM_FIELDS if self._uses_svm else _LDA_FIELDS,
        )
        self.cache_key = context.make_key(
            "detectors",
            self._training_key,
            region_trainer.cache_key,
            config_fields=_INFERENCE_FIELDS,
        )

    def plan_stages(self) -> list[Stage]:
        context = self._context
        background_stage = context.make_stage(
            "Modelling the background",
            lambda: [self._background_key],
            self._fit_background,
            context.estimate_seconds(0.03, _BACKGROUND_IMAGE_COUNT),
        )
        template_stage = context.make_stage(
            "Cutting out exemplars",
            lambda: self._template_keys,
            self._extract_templates,
            context.estimate_seconds(0.005),
        )
        pool_stage = context.make_stage(
            "Pooling negatives",
            lambda: [self._pool_key],
            self._build_negative_pool,
            context.estimate_seconds(0.03, context.config.mining_images),
        )
        training_stage = context.make_stage(
            "Training detectors",
            self._make_weight_keys,
            self._train_detectors,
            context.estimate_seconds(0.06 if self._uses_svm else 0.004),
        )
        if self._uses_svm:
            return [background_stage, template_stage, pool_stage, training_stage]
        return [background_stage, template_stage, training_stage]

    def load_weights(self) -> Arrays:
        return self.detectors.to_arrays()

    @cached_property
    def detectors(self) -> ExemplarDetectors:
        """The detectors of all batches. Valid once every stage has run."""
        exemplar_count = len(self.templates.label)
        scales, biases = np.ones(exemplar_count, np.float32), np.zeros(exemplar_count, np.float32)
        weight_batches: dict[int, list[NDArray[np.int8]]] = {}
        keys = self._make_weight_keys()
        for (shape_index, exemplars), key in zip(self._exemplar_batches, keys, strict=True):
            arrays = self._context.store.get(key)
            scales[exemplars], biases[exemplars] = arrays["scales"], arrays["biases"]
            weight_batches.setdefault(shape_index, []).append(arrays["weights"])
        weights = {index: np.vstack(batches) for index, batches in weight_batches.items()}
        return ExemplarDetectors(self.templates, weights, scales, biases, self._background.mean)

    @cached_property
    def templates(self) -> ExemplarTemplates:
        store = self._context.store
        tables = [select_prefix("templates", store.get(key)) for key in self._template_keys]
        return ExemplarTemplates.from_arrays(concatenate_arrays(tables))

    @cached_property
    def _background(self) -> BackgroundModel:
        return BackgroundModel(**self._context.store.get(self._background_key))

    @cached_property
    def _exemplar_batches(self) -> list[tuple[int, NDArray[np.int64]]]:
        """Pairs of an index into `TEMPLATE_SHAPES` and indices of exemplars with that shape."""
        batch_size, batches = _EXEMPLARS_PER_BATCH[self._context.config.detectors], []
        for shape_index in range(len(TEMPLATE_SHAPES)):
            exemplars = np.flatnonzero(self.templates.shape_index == shape_index)
            if len(exemplars):
                batch_count = -(-len(exemplars) // batch_size)
                batches += [
                    (shape_index, batch) for batch in np.array_split(exemplars, batch_count)
                ]
        return batches

    @cached_property
    def _negative_pool(self) -> NegativePool:
        arrays = self._context.store.get(self._pool_key)
        return NegativePool(HogPyramid(arrays.pop("cells"), arrays.pop("level_shapes")), **arrays)

    def _make_weight_keys(self) -> list[str]:
        return [
            self._context.make_key("detector-weights", self._training_key, batch_index)
            for batch_index in range(len(self._exemplar_batches))
        ]

    def _fit_background(self, batch_context: BatchContext) -> Arrays:
        levels = [
            level
            for image_index in batch_context.iterate_with_progress(self._background_indices)
            for level in compute_hog_levels(self._context.load_image(image_index), 1)
        ]
        return vars(BackgroundModel.from_levels(levels))

    def _extract_templates(self, batch_context: BatchContext) -> Arrays:
        tables, mean = [], self._background.mean
        batch = self._image_batches[batch_context.batch_index]
        for image_index in batch_context.iterate_with_progress(batch):
            objects = self._context.load_ground_truth(image_index, stride=1).objects
            image = self._context.load_image(image_index)
            templates, windows = extract_templates(image, image_index, objects, mean)
            arrays = add_prefix("templates", templates.to_arrays())
            for shape_index, shape in enumerate(TEMPLATE_SHAPES):
                features = np.array([hog for hog in windows if hog.shape[:2] == shape], np.int8)
                dimension = shape[0] * shape[1] * HOG_CHANNEL_COUNT
                arrays[f"features.{shape_index}"] = features.reshape(-1, dimension)
            tables.append(arrays)
        return concatenate_arrays(tables)

    def _build_negative_pool(self, batch_context: BatchContext) -> Arrays:
        context, config, mean = self._context, self._context.config, self._background.mean
        has_class = self._region_trainer.cell_counts > 0
        has_class[self.templates.image_index, self.templates.label] = True
        selected = select_mining_images(has_class, config.mining_images, context.make_rng())
        image_indices, images_by_class = np.unique(selected, return_inverse=True)
        tables = []
        for image_index in batch_context.iterate_with_progress(image_indices.tolist()):
            levels = list(
                compute_hog_levels(context.load_image(image_index), config.pyramid_levels)
            )
            pyramid = HogPyramid.from_levels([quantize_hog(level, mean) for level in levels])
            label_map = context.load_ground_truth(image_index, BLOCK_SIZE).labels
            cell_labels = [_resample_labels(label_map, level.shape[:2]) for level in levels]
            tables.append(vars(pyramid) | {"cell_labels": np.concatenate(cell_labels)})
        return concatenate_arrays(tables) | {
            "image_offsets": np.cumsum([0, *(len(table["cells"]) for table in tables)]),
            "images_by_class": images_by_class,
        }

    def _train_detectors(self, batch_context: BatchContext) -> Arrays:
        config = self._context.config
        shape_index, exemplars = self._exemplar_batches[batch_context.batch_index]
        shape, positives = TEMPLATE_SHAPES[shape_index], self._load_features(shape_index, exemplars)
        features = positives * np.float32(HOG_SCALE)
        weights = compute_lda_weights(features, shape, self._background, config.lda_ridge)
        biases = np.zeros(len(exemplars), np.float32)
        if self._uses_svm:
            labels, pool = self.templates.label[exemplars], self._negative_pool
            weights, biases = train_exemplar_svms(
                positives, labels, shape, weights, pool, config, batch_context.report_progress
            )
        int8_weights, scales = quantize_rows(weights)
        return {"weights": int8_weights, "scales": scales * np.float32(HOG_SCALE), "biases": biases}

    def _load_features(self, shape_index: int, exemplars: NDArray[np.int64]) -> NDArray[np.int8]:
        """Return the quantized HOG (n, d) of `exemplars`, which must all have `shape_index`."""
        batch_by_exemplar = self.templates.image_index // IMAGES_PER_BATCH
        batch_indices = np.unique(batch_by_exemplar[exemplars])
        features = [
            self._context.store.get(self._template_keys[index])[f"features.{shape_index}"]
            for index in batch_indices
        ]
        has_shape = self.templates.shape_index == shape_index
        loaded_exemplars = np.flatnonzero(has_shape & np.isin(batch_by_exemplar, batch_indices))
        return np.vstack(features)[np.searchsorted(loaded_exemplars, exemplars)]


def _resample_labels(label_map: NDArray[np.int16], shape: tuple[int, ...]) -> NDArray[np.int16]:
    """Return `label_map` resampled to a pyramid level's `shape`, padded and flattened."""
    rows, columns = (
        compute_nearest_indices(*sizes) for sizes in zip(label_map.shape, shape, strict=True)
    )
    return np.pad(label_map[rows][:, columns], PADDING, "edge").ravel()
