"""The region-based data term (section 3.1)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numba import njit
from numpy.typing import NDArray

from parsing.engine.classic.config import ClassicConfig
from parsing.engine.classic.regions.image_descriptors import ImageDescriptors
from parsing.engine.classic.regions.retrieval import rank_images
from parsing.engine.store import Arrays, export_fields, import_fields
from parsing.engine.truth import UNLABELLED

_STORED_KEYS = {
    "global_descriptors": "scenes",
    "image_indices": "image",
    "labels": "label",
    "features": "features",
    "feature_offsets": "bounds",
    "label_counts": "totals",
    "squared_radii": "radii",
}


@dataclass(frozen=True, eq=False)
class RegionTerm:
    """Eq. 2: E_R at cell (y, x) is `log_ratios[superpixels[y, x]]`, one value per class.

    `retrieved_indices` lists the training images of the retrieval set, most similar first.
    """

    retrieved_indices: NDArray[np.int64]
    superpixels: NDArray[np.int32]
    log_ratios: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class SuperpixelIndex:
    """The training images' global descriptors and their labelled superpixels.

    `image_indices`, `labels` and `features` have one row per superpixel, and `label_counts` counts
    those rows per class. Feature f is the columns `feature_offsets[f]:feature_offsets[f + 1]`; two
    superpixels are neighbours in it if their squared distance is at most `squared_radii[f]`.
    """

    global_descriptors: NDArray[np.float16]
    image_indices: NDArray[np.int32]
    labels: NDArray[np.int16]
    features: NDArray[np.int8]
    feature_offsets: NDArray[np.int64]
    label_counts: NDArray[np.int64]
    squared_radii: NDArray[np.float32]

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> SuperpixelIndex:
        return cls(**import_fields(arrays, _STORED_KEYS))

    def to_arrays(self) -> Arrays:
        return export_fields(self, _STORED_KEYS)

    def compute_term(
        self, query: ImageDescriptors, config: ClassicConfig, excluded_image_index: int = -1
    ) -> RegionTerm:
        """Return E_R for `query`. Pass `excluded_image_index` for a leave-one-out parse."""
        retrieved_indices = self.retrieve_images(query, config, excluded_image_index)
        rows = self._select_rows(retrieved_indices)
        label_offsets = np.searchsorted(self.labels[rows], np.arange(len(self.label_counts) + 1))
        distances_by_feature = self._compute_squared_distances(query, rows)
        votes = [
            _count_neighbours(distances, radius, label_offsets)
            for distances, radius in zip(distances_by_feature, self.squared_radii, strict=True)
        ]
        log_ratios = compute_log_likelihood_ratios(np.array(votes), self.label_counts)
        return RegionTerm(retrieved_indices, query.superpixels, log_ratios)

    def retrieve_images(
        self, query: ImageDescriptors, config: ClassicConfig, excluded_image_index: int
    ) -> NDArray[np.int64]:
        """Return the image indices of the retrieval set, most similar first.

        `excluded_image_index` is omitted unless it is the only training image.
        """
        order = rank_images(query.global_descriptor, self._float32_descriptors)
        if len(order) > 1:
            order = order[order != excluded_image_index]
        cumulative_counts = self._superpixel_counts[order].cumsum()
        min_image_count = np.searchsorted(cumulative_counts, config.retrieval_superpixels) + 1
        return order[: max(config.retrieval_size, int(min_image_count))]

    def estimate_squared_radii(
        self, queries: Sequence[tuple[int, ImageDescriptors]], config: ClassicConfig
    ) -> NDArray[np.float32]:
        """Return (features,) median squared distances to neighbour number `config.neighbours`.

        `queries` holds training images with their indices, and is matched leave-one-out.
        """
        kth_distances = []
        for image_index, query in queries:
            rows = self._select_rows(self.retrieve_images(query, config, image_index))
            # In a very small collection, `config.neighbours` would cover most of the superpixels.
            kth = min(config.neighbours - 1, len(rows) // 20)
            if len(rows):
                by_feature = self._compute_squared_distances(query, rows)
                kth_distances.append([np.partition(matrix, kth)[:, kth] for matrix in by_feature])
        return np.median(np.hstack(kth_distances), axis=1) if kth_distances else self.squared_radii

    @cached_property
    def _float32_descriptors(self) -> NDArray[np.float32]:
        return self.global_descriptors.astype(np.float32)

    @cached_property
    def _superpixel_counts(self) -> NDArray[np.int64]:
        return np.bincount(self.image_indices, minlength=len(self.global_descriptors))

    def _select_rows(self, image_indices: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the rows of the superpixels of `image_indices`, sorted by label."""
        rows = np.flatnonzero(np.isin(self.image_indices, image_indices, kind="table"))
        return rows[np.argsort(self.labels[rows], kind="stable")]

    def _compute_squared_distances(
        self, query: ImageDescriptors, rows: NDArray[np.int64]
    ) -> Iterator[NDArray[np.float32]]:
        """Yield one (query superpixels, rows) matrix of squared distances per feature."""
        indexed_features = self.features[rows]
        for start, stop in pairwise(self.feature_offsets):
            # |a − b|² is the dot product of (−2a, |a|², 1) and (b, 1, |b|²).
            query_vectors = _augment_features(query.features, start, stop)
            query_vectors[:, :-2] *= -2
            query_vectors[:, -2:] = query_vectors[:, :-3:-1]
            yield query_vectors @ _augment_features(indexed_features, start, stop).T


def compute_log_likelihood_ratios(
    votes: NDArray[np.int32], label_counts: NDArray[np.int64]
) -> NDArray[np.float32]:
    """Return eq. 1 as (superpixels, classes).

    `votes` (features, superpixels, classes) counts the neighbours with each label, and
    `label_counts` (classes,) the training superpixels.
    """
    neighbour_counts = votes.sum(axis=2, keepdims=True)
    inverse_frequencies = label_counts.sum() / np.maximum(label_counts, 1)
    ratios = np.where(
        votes,
        (1 + votes) / (1 + neighbour_counts - votes) * inverse_frequencies,
        1 / (neighbour_counts + 1),
    )
    return np.log(ratios).sum(axis=0).astype(np.float32)


def compute_majority_labels(
    superpixels: NDArray[np.int32], label_map: NDArray[np.int16]
) -> NDArray[np.int16]:
    """Return (superpixels,): the label of at least half of the cells, or `UNLABELLED`."""
    counts = np.zeros((superpixels.max() + 1, label_map.max() + 2), np.int64)
    np.add.at(counts, (superpixels, label_map + 1), 1)
    has_majority = 2 * counts.max(axis=1) >= counts.sum(axis=1)
    return np.where(has_majority, counts.argmax(axis=1) - 1, UNLABELLED).astype(np.int16)


@njit(cache=True, fastmath=True)
def _augment_features(features: NDArray, start: int, stop: int) -> NDArray[np.float32]:
    """Return the rows (x, 1, |x|²) for x in `features[:, start:stop]`."""
    augmented = np.empty((len(features), stop - start + 2), np.float32)
    for row in range(len(features)):
        values, squared_norm = features[row, start:stop], np.float32(0)
        for i in range(len(values)):
            augmented[row, i] = value = np.float32(values[i])
            squared_norm += value * value
        augmented[row, -2], augmented[row, -1] = 1, squared_norm
    return augmented


@njit(cache=True)
def _count_neighbours(
    distances: NDArray, radius: float, label_offsets: NDArray
) -> NDArray[np.int32]:
    """Return (rows, classes) counts of `distances <= radius`; the columns are sorted by label."""
    votes = np.zeros((len(distances), len(label_offsets) - 1), np.int32)
    for row in range(len(distances)):
        for label in range(len(label_offsets) - 1):
            class_distances = distances[row, label_offsets[label] : label_offsets[label + 1]]
            neighbour_count = 0
            for i in range(len(class_distances)):
                neighbour_count += class_distances[i] <= radius
            votes[row, label] = neighbour_count
    return votes
