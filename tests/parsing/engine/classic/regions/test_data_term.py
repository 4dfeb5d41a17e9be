import numpy as np
import pytest

from parsing.engine.classic.config import ClassicConfig
from parsing.engine.classic.regions.data_term import SuperpixelIndex, compute_majority_labels
from parsing.engine.classic.regions.image_descriptors import ImageDescriptors
from parsing.engine.classic.regions.retrieval import _DESCRIPTOR_OFFSETS, rank_images

CONFIG = ClassicConfig(retrieval_size=3, retrieval_superpixels=0, neighbours=2)
FEATURE_SLICES = [slice(0, 1), slice(1, 6)]


@pytest.fixture
def index():
    rng = np.random.default_rng(0)
    labels = rng.choice([0, 1, 3], 120, p=[0.7, 0.25, 0.05]).astype(np.int16)
    return SuperpixelIndex(
        global_descriptors=rng.random((6, _DESCRIPTOR_OFFSETS[-1])).astype(np.float16),
        image_indices=np.repeat(np.arange(6, dtype=np.int32), 20),
        labels=labels,
        features=rng.integers(-127, 128, (120, 6), np.int8),
        feature_offsets=np.array([0, 1, 6]),
        label_counts=np.bincount(labels),
        squared_radii=np.array([400, 20_000], np.float32),
    )


def make_query(index, image_index):
    features = index.features[index.image_indices == image_index]
    superpixels = np.zeros((1, 1), np.int32)
    return ImageDescriptors(index.global_descriptors[image_index], superpixels, features)


def test_compute_term_matches_reference_and_excludes_query_image(index):
    query = make_query(index, 2)
    term = index.compute_term(query, CONFIG, excluded_image_index=2)
    assert len(term.retrieved_indices) == 3
    assert 2 not in term.retrieved_indices
    indexed_rows = list(zip(index.image_indices, index.labels, index.features, strict=True))
    expected = np.zeros((20, 4))
    for row, query_features in enumerate(query.features.astype(int)):
        for columns, squared_radius in zip(FEATURE_SLICES, index.squared_radii, strict=True):
            neighbour_labels = [
                label
                for image_index, label, features in indexed_rows
                if image_index in term.retrieved_indices
                and ((query_features - features)[columns] ** 2).sum() <= squared_radius
            ]
            for label in range(4):
                total, votes = len(neighbour_labels), neighbour_labels.count(label)
                if votes:
                    expected[row, label] += np.log((1 + votes) / (1 + total - votes) * 120)
                    expected[row, label] -= np.log(index.label_counts[label])
                else:
                    expected[row, label] += np.log(1 / (total + 1))
    np.testing.assert_allclose(term.log_ratios, expected, atol=1e-5)


def test_estimate_squared_radii_returns_median_kth_neighbour_distance(index):
    query = make_query(index, 0)
    is_retrieved = np.isin(index.image_indices, index.retrieve_images(query, CONFIG, 0))
    squared_differences = (query.features[:, None].astype(int) - index.features[is_retrieved]) ** 2
    expected = [
        np.median(np.sort(squared_differences[..., columns].sum(axis=2))[:, 1])
        for columns in FEATURE_SLICES
    ]
    assert index.estimate_squared_radii([(0, query)], CONFIG).tolist() == expected


def test_retrieve_images_extends_set_to_minimum_superpixel_count(index):
    config = CONFIG.model_copy(update={"retrieval_superpixels": 81})
    assert len(index.retrieve_images(make_query(index, 0), config, excluded_image_index=-1)) == 5


def test_rank_images_sorts_by_minimum_rank():
    similarities = np.array([[1, 1, 9], [8, 8, 8], [9, 9, 1], [2, 2, 2]])
    descriptors = np.repeat(similarities, np.diff(_DESCRIPTOR_OFFSETS), axis=1).astype(np.float32)
    query = np.ones(_DESCRIPTOR_OFFSETS[-1], np.float16)
    assert rank_images(query, descriptors).tolist() == [2, 0, 1, 3]


def test_compute_majority_labels_requires_half_of_the_cells():
    superpixels = np.repeat([[0], [1], [2]], 4, axis=1)
    label_map = np.array([[3, 3, 1, -1], [0, 1, 2, 3], [-1, -1, -1, 2]], np.int16)
    assert compute_majority_labels(superpixels, label_map).tolist() == [3, -1, -1]
