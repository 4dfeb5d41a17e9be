"""Visual words: k-means codebooks of MR8 and SIFT descriptors, and quantization with them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from parsing.engine.classic.features.sift import compute_dense_sift
from parsing.engine.classic.features.textons import compute_mr8
from parsing.engine.store import Arrays, export_fields, import_fields

REGION_WORD_COUNT = 100
SCENE_WORD_COUNT = 200
_SAMPLES_PER_IMAGE = 400
_KMEANS_ITERATIONS = 15
_STORED_KEYS = {"texton_centres": "texton", "sift_centres": "sift", "scene_centres": "scene"}


@dataclass(frozen=True, eq=False)
class WordMaps:
    """Word indices (rows, columns) on the cell grid; `scene` has a stride of two cells."""

    texton: NDArray[np.int64]
    sift: NDArray[np.int64]
    scene: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class VisualVocabulary:
    """Cluster centres (words, dimension). `scene_centres` is the SIFT codebook for retrieval."""

    texton_centres: NDArray[np.float32]
    sift_centres: NDArray[np.float32]
    scene_centres: NDArray[np.float32]

    @classmethod
    def from_images(
        cls, images: Sequence[NDArray[np.uint8]], rng: np.random.Generator
    ) -> VisualVocabulary:
        """Return codebooks fitted to descriptors sampled from the RGB `images`."""

        def sample_descriptors(feature_map: NDArray) -> NDArray:
            return rng.choice(feature_map.reshape(-1, feature_map.shape[2]), _SAMPLES_PER_IMAGE)

        mr8, sift = (
            np.concatenate([sample_descriptors(extract(_to_grey(image))) for image in images])
            for extract in (compute_mr8, compute_dense_sift)
        )
        return cls(
            _fit_kmeans(mr8, REGION_WORD_COUNT, rng),
            _fit_kmeans(sift, REGION_WORD_COUNT, rng),
            _fit_kmeans(sift, SCENE_WORD_COUNT, rng),
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> VisualVocabulary:
        return cls(**import_fields(arrays, _STORED_KEYS))

    def to_arrays(self) -> Arrays:
        return export_fields(self, _STORED_KEYS)

    def assign_words(self, image: NDArray[np.uint8]) -> WordMaps:
        grey = _to_grey(image)
        sift = compute_dense_sift(grey)
        return WordMaps(
            _find_nearest_centres(compute_mr8(grey), self.texton_centres),
            _find_nearest_centres(sift, self.sift_centres),
            _find_nearest_centres(sift[::2, ::2], self.scene_centres),
        )


def _to_grey(image: NDArray[np.uint8]) -> NDArray[np.float32]:
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32) / np.float32(255)


def _find_nearest_centres(points: NDArray, centres: NDArray) -> NDArray[np.int64]:
    """Return the index (...) of the Euclidean-nearest of `centres` (k, d) for `points` (..., d)."""
    similarity = points.reshape(-1, centres.shape[1]) @ centres.T
    similarity -= (centres**2).sum(axis=1) / 2
    return similarity.argmax(axis=1).reshape(points.shape[:-1])


def _fit_kmeans(
    points: NDArray, cluster_count: int, rng: np.random.Generator
) -> NDArray[np.float32]:
    centres = rng.choice(points, cluster_count, replace=False)
    for _ in range(_KMEANS_ITERATIONS):
        one_hot = np.eye(cluster_count, dtype=np.float32)[_find_nearest_centres(points, centres)]
        cluster_sizes = one_hot.sum(axis=0)[:, None]
        np.divide(one_hot.T @ points, cluster_sizes, out=centres, where=cluster_sizes > 0)
    return centres
