"""Training of the region term: the descriptor extractor, image descriptors and superpixel index."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from ftsite.errors import UserError
from ftsite.jobs.stage import BatchContext, Stage
from parsing.engine.classic.grids import CELL_SIZE
from parsing.engine.classic.regions.data_term import SuperpixelIndex, compute_majority_labels
from parsing.engine.classic.regions.image_descriptors import DescriptorExtractor, ImageDescriptors
from parsing.engine.classic.serialization import SUPERPIXEL_INDEX_PREFIX
from parsing.engine.classic.training.context import IMAGES_PER_BATCH, ClassicTrainingContext
from parsing.engine.store import Arrays, add_prefix, concatenate_arrays, select_prefix
from parsing.engine.truth import UNLABELLED

_VOCABULARY_IMAGE_COUNT = 64
_RADIUS_IMAGE_COUNT = 24
_EXTRACTOR_FIELDS = (
    "side",
    "superpixel_scale",
    "superpixel_blur",
    "superpixel_area",
    "box_gist_side",
    "feature_size",
)
_INDEX_FIELDS = ("retrieval_size", "retrieval_superpixels", "neighbours")


class RegionTrainer:
    def __init__(self, context: ClassicTrainingContext) -> None:
        self._context = context
        self._vocabulary_indices = context.sample_image_indices(_VOCABULARY_IMAGE_COUNT)
        self._batches = context.collection.split_batches(IMAGES_PER_BATCH)
        vocabulary_hashes = context.get_photo_hashes(self._vocabulary_indices)
        self._extractor_key = context.make_key(
            "extractor", vocabulary_hashes, config_fields=_EXTRACTOR_FIELDS
        )
        self._descriptor_keys = [
            context.make_key("descriptors", self._extractor_key, context.get_photo_hashes(batch))
            for batch in self._batches
        ]
        self._superpixel_keys = [
            context.make_key("labelled-superpixels", key, context.collection.digest)
            for key in self._descriptor_keys
        ]
        self.cache_key = context.make_key(
            "superpixel-index", self._superpixel_keys, config_fields=_INDEX_FIELDS
        )

    def plan_stages(self) -> list[Stage]:
        context = self._context
        return [
            context.make_stage(
                "Learning visual words",
                lambda: [self._extractor_key],
                self._fit_extractor,
                context.estimate_seconds(0.1, _VOCABULARY_IMAGE_COUNT),
            ),
            context.make_stage(
                "Describing regions",
                lambda: self._descriptor_keys,
                self._extract_descriptors,
                context.estimate_seconds(0.04),
            ),
            context.make_stage(
                "Labelling regions",
                lambda: self._superpixel_keys,
                self._label_superpixels,
                context.estimate_seconds(0.002),
            ),
            context.make_stage(
                "Indexing regions",
                lambda: [self.cache_key],
                self._build_index,
                context.estimate_seconds(0.001),
            ),
        ]

    def load_weights(self) -> Arrays:
        index_arrays = add_prefix(SUPERPIXEL_INDEX_PREFIX, self.superpixel_index.to_arrays())
        return self._extractor.to_arrays() | index_arrays

    def load_descriptors(
        self, image_indices: Sequence[int]
    ) -> Iterator[tuple[int, ImageDescriptors]]:
        """Yield each of the sorted `image_indices` with its cached descriptors."""
        for batch_index, group in groupby(image_indices, lambda index: index // IMAGES_PER_BATCH):
            arrays = self._context.store.get(self._descriptor_keys[batch_index])
            for image_index in group:
                fields = select_prefix(str(image_index % IMAGES_PER_BATCH), arrays)
                yield image_index, ImageDescriptors(**fields)

    @cached_property
    def superpixel_index(self) -> SuperpixelIndex:
        return SuperpixelIndex.from_arrays(self._index_arrays)

    @property
    def cell_counts(self) -> NDArray[np.int64]:
        """(images, classes): the number of cells with each visible label."""
        return self._index_arrays["cell_counts"]

    @cached_property
    def _extractor(self) -> DescriptorExtractor:
        arrays = self._context.store.get(self._extractor_key)
        return DescriptorExtractor.from_arrays(self._context.config, arrays)

    @cached_property
    def _index_arrays(self) -> Arrays:
        return self._context.store.get(self.cache_key)

    def _fit_extractor(self, batch_context: BatchContext) -> Arrays:
        context = self._context
        image_indices = batch_context.iterate_with_progress(self._vocabulary_indices)
        images = [context.load_image(index) for index in image_indices]
        extractor = DescriptorExtractor.from_images(context.config, images, context.make_rng())
        return extractor.to_arrays()

    def _extract_descriptors(self, batch_context: BatchContext) -> Arrays:
        arrays: Arrays = {}
        batch = self._batches[batch_context.batch_index]
        for offset, image_index in enumerate(batch_context.iterate_with_progress(batch)):
            descriptors = self._extractor.extract_descriptors(self._context.load_image(image_index))
            arrays |= add_prefix(str(offset), vars(descriptors))
        return arrays

    def _label_superpixels(self, batch_context: BatchContext) -> Arrays:
        tables, class_count = [], len(self._context.collection.classes)
        batch = self._batches[batch_context.batch_index]
        for image_index, descriptors in self.load_descriptors(batch):
            label_map = self._context.load_ground_truth(image_index, CELL_SIZE).labels
            labels = compute_majority_labels(descriptors.superpixels, label_map)
            is_labelled = labels != UNLABELLED
            cell_counts = np.bincount(label_map[label_map != UNLABELLED], minlength=class_count)
            tables.append(
                {
                    "global_descriptors": descriptors.global_descriptor[None],
                    "image_indices": np.full(is_labelled.sum(), image_index, np.int32),
                    "labels": labels[is_labelled],
                    "features": descriptors.features[is_labelled],
                    "cell_counts": cell_counts[None],
                }
            )
        return concatenate_arrays(tables)

    def _build_index(self, batch_context: BatchContext) -> Arrays:
        context = self._context
        columns = context.load_concatenated(self._superpixel_keys)
        cell_counts = columns.pop("cell_counts")
        if not cell_counts.any():
            raise UserError("No training image has a labelled region. Annotate some, then train.")
        feature_offsets = self._extractor.pca.output_offsets
        index = SuperpixelIndex(
            **columns,
            feature_offsets=feature_offsets,
            label_counts=np.bincount(columns["labels"], minlength=cell_counts.shape[1]),
            squared_radii=np.zeros(len(feature_offsets) - 1, np.float32),
        )
        queries = list(self.load_descriptors(context.sample_image_indices(_RADIUS_IMAGE_COUNT)))
        index = replace(index, squared_radii=index.estimate_squared_radii(queries, context.config))
        return index.to_arrays() | {"cell_counts": cell_counts}
