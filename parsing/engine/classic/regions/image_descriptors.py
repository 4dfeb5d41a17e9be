"""The inputs of the region term: an image's global descriptor, superpixels and their features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from parsing.engine.classic.config import ClassicConfig
from parsing.engine.classic.features.visual_words import VisualVocabulary, WordMaps
from parsing.engine.classic.grids import CELL_SIZE
from parsing.engine.classic.regions.pca import FeaturePCA
from parsing.engine.classic.regions.retrieval import compute_global_descriptor
from parsing.engine.classic.regions.superpixel_features import compute_superpixel_features
from parsing.engine.classic.regions.superpixels import segment_image
from parsing.engine.store import Arrays, add_prefix, select_prefix


@dataclass(frozen=True, eq=False)
class ImageDescriptors:
    """`superpixels` (rows, columns) maps each cell to a row of `features`."""

    global_descriptor: NDArray[np.float16]
    superpixels: NDArray[np.int32]
    features: NDArray[np.int8]


@dataclass(frozen=True, eq=False)
class DescriptorExtractor:
    config: ClassicConfig
    vocabulary: VisualVocabulary
    pca: FeaturePCA

    @classmethod
    def from_images(
        cls, config: ClassicConfig, images: Sequence[NDArray[np.uint8]], rng: np.random.Generator
    ) -> DescriptorExtractor:
        """Return an extractor whose vocabulary and PCA are fitted to the working `images`."""
        vocabulary = VisualVocabulary.from_images(images, rng)
        features_by_image = [
            _extract_superpixels(image, vocabulary.assign_words(image), config)[1]
            for image in images
        ]
        features = [np.concatenate(feature) for feature in zip(*features_by_image, strict=True)]
        return cls(config, vocabulary, FeaturePCA.from_features(features, config.feature_size))

    @classmethod
    def from_arrays(cls, config: ClassicConfig, arrays: Arrays) -> DescriptorExtractor:
        vocabulary = VisualVocabulary.from_arrays(select_prefix("vocabulary", arrays))
        return cls(config, vocabulary, FeaturePCA.from_arrays(select_prefix("reduction", arrays)))

    def to_arrays(self) -> Arrays:
        vocabulary = add_prefix("vocabulary", self.vocabulary.to_arrays())
        return vocabulary | add_prefix("reduction", self.pca.to_arrays())

    def extract_descriptors(self, image: NDArray[np.uint8]) -> ImageDescriptors:
        word_maps = self.vocabulary.assign_words(image)
        superpixels, features = _extract_superpixels(image, word_maps, self.config)
        global_descriptor = compute_global_descriptor(image, word_maps.scene)
        return ImageDescriptors(global_descriptor, superpixels, self.pca.project_features(features))


def _extract_superpixels(
    image: NDArray[np.uint8], word_maps: WordMaps, config: ClassicConfig
) -> tuple[NDArray[np.int32], list[NDArray[np.float32]]]:
    """Return the superpixel index of each cell, and the 20 features before PCA."""
    scale = config.superpixel_scale * max(1, max(image.shape) / 640) ** 2
    segment_ids = segment_image(image, scale, config.superpixel_blur, config.superpixel_area)
    cell_ids = segment_ids[::CELL_SIZE, ::CELL_SIZE]
    superpixels = np.unique(cell_ids, return_inverse=True)[1].astype(np.int32)
    features = compute_superpixel_features(image, superpixels, word_maps, config.box_gist_side)
    return superpixels, features
