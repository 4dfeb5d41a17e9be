import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

from parsing.engine.learned.grids import PIXELS_PER_PATCH
from parsing.engine.learned.retrieval.prototypes import ClassEmbeddings, PrototypeClassifier
from parsing.engine.truth import UNLABELLED, GroundTruth

COVARIANCE = np.array([[2.0, 0.5], [0.5, 1.0]])
FEATURES = np.random.default_rng(0).normal(size=(2, 3, 2)).astype(np.float32) * 3
FIRST_MEAN, SECOND_MEAN = [4, 1], [-1, 2]
NOISELESS_ROWS = [
    (0, 0, FIRST_MEAN, 3),
    (0, 1, SECOND_MEAN, 1),
    (1, 0, FIRST_MEAN, 1),
    (1, 1, SECOND_MEAN, 0.3),
]


def compute_scores(rows, excluded_image_index=None, covariance=COVARIANCE, features=FEATURES):
    """Return the scores of three classes. Each row is (image index, label, mean, weight)."""
    dtypes = np.int32, np.int16, np.float16, np.float32
    embeddings = ClassEmbeddings(*map(np.array, zip(*rows, strict=True), dtypes, strict=True))
    prototypes = PrototypeClassifier(embeddings, np.linalg.inv(covariance).astype(np.float32), 3)
    return prototypes.score_patches(torch.from_numpy(features), excluded_image_index).numpy()


def make_ground_truth(labels):
    return GroundTruth([], labels, np.zeros(labels.shape, np.int32), True)


def test_score_patches_matches_gaussian_log_densities_for_noiseless_means():
    log_densities = np.stack(
        [
            multivariate_normal(mean, COVARIANCE).logpdf(FEATURES)
            for mean in (FIRST_MEAN, SECOND_MEAN)
        ]
    )
    expected = np.moveaxis(log_densities - log_densities.max(0), 0, -1)
    assert compute_scores(NOISELESS_ROWS)[..., :2] == pytest.approx(expected, abs=1e-3)


def test_score_patches_estimates_squared_norm_from_cross_image_products():
    # The mean is (3, 1), with squared norm 10. The inner product of the two images is 9 - 4.
    rows = [(0, 0, [0, 0], 1), (0, 1, [3, 2], 3), (1, 1, [3, -2], 1)]
    [patch_scores] = compute_scores(rows, covariance=np.eye(2), features=np.float32([[0, 1]]))
    assert patch_scores[1] == pytest.approx(1 - 5 / 2)


def test_score_patches_omits_excluded_image_and_scores_class_without_prototype_zero():
    actual = compute_scores(
        [*NOISELESS_ROWS, (2, 0, [-9, 9], 2), (2, 2, [5, 5], 1)], excluded_image_index=2
    )
    assert actual[..., :2] == pytest.approx(compute_scores(NOISELESS_ROWS)[..., :2], abs=1e-3)
    assert not actual[..., 2].any()


def test_score_patches_gives_lowest_score_to_class_that_was_never_indexed():
    scores = compute_scores(NOISELESS_ROWS)
    assert scores[..., 2] == pytest.approx(scores[..., :2].min(axis=-1))


def test_class_embeddings_weight_patches_by_class_coverage():
    labels = np.full((PIXELS_PER_PATCH, 3 * PIXELS_PER_PATCH), UNLABELLED, np.int16)
    (
        labels[:, : PIXELS_PER_PATCH * 3 // 2],
        labels[: PIXELS_PER_PATCH // 4, 2 * PIXELS_PER_PATCH :],
    ) = 5, 2
    embeddings = ClassEmbeddings.from_image(
        7, torch.tensor([[[3.0], [6.0], [9.0]]]), make_ground_truth(labels)
    )
    assert (embeddings.image_index.tolist(), embeddings.label.tolist()) == ([7, 7], [2, 5])
    assert embeddings.mean.tolist() == [[9], [4]]


def test_class_embeddings_are_empty_for_unlabelled_image():
    labels = np.full((PIXELS_PER_PATCH, PIXELS_PER_PATCH), UNLABELLED, np.int16)
    assert ClassEmbeddings.from_image(
        0, torch.ones(1, 1, 4), make_ground_truth(labels)
    ).mean.shape == (0, 4)
