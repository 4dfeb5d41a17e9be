import numpy as np
import pytest
from sklearn.svm import SVC

from parsing.engine.classic.config import ClassicConfig
from parsing.engine.classic.detectors.exemplar_svm import fit_exemplar_svm
from parsing.engine.classic.detectors.hard_negative_mining import (
    NegativePool,
    select_mining_images,
    train_exemplar_svms,
)
from parsing.engine.classic.detectors.hog_pyramid import HOG_SCALE, HogPyramid


def fit_libsvm(positive, negatives, positive_weight):
    features, targets = np.vstack([positive, negatives]) * HOG_SCALE, [1] + [-1] * len(negatives)
    svm = SVC(C=0.01, kernel="linear", class_weight={1: positive_weight}, tol=1e-6)
    svm.fit(features, targets)
    return svm.coef_[0], svm.intercept_[0]


@pytest.mark.parametrize("positive_weight", [50, 3], ids=["zero slack", "positive slack"])
def test_fit_exemplar_svm_matches_libsvm(positive_weight):
    features = np.random.default_rng(0).integers(-90, 90, (150, 400), np.int8)
    positive, negatives, alphas = features[0], features[1:], np.zeros(149)
    costs = 0.01, 0.01 * positive_weight
    weights, bias = fit_exemplar_svm(positive, negatives, alphas, *costs, 1e-4)
    expected_weights, expected_bias = fit_libsvm(positive, negatives, positive_weight)
    np.testing.assert_allclose(weights, expected_weights, atol=2e-4)
    assert bias == pytest.approx(expected_bias, abs=2e-3)


def test_train_exemplar_svms_approximates_training_on_all_negative_windows():
    levels = list(np.random.default_rng(0).integers(-60, 60, (8, 8, 10, 32), np.int8))
    pyramid, shape = HogPyramid.from_levels(levels), (4, 4)
    # The last image is entirely class 0 and contains the exemplar.
    cell_labels = np.where(pyramid.cell_levels == 7, 0, 1).astype(np.int16)
    pool = NegativePool(pyramid, np.arange(9) * 12 * 14, cell_labels, np.arange(8)[None])
    positives = levels[7][2:6, 3:7].reshape(1, -1)
    weights, biases = train_exemplar_svms(
        positives, np.array([0]), shape, positives.astype(np.float32), pool, ClassicConfig(), float
    )
    windows = pyramid.list_windows(shape)
    negatives = pyramid.extract_features(windows[cell_labels[windows] == 1], shape)
    expected_weights, _ = fit_libsvm(positives, negatives, 50)
    assert np.corrcoef(weights[0], expected_weights)[0, 1] > 0.97
    assert positives[0] * HOG_SCALE @ weights[0] + biases[0] == pytest.approx(1, abs=0.05)


def test_select_mining_images_prefers_images_without_the_class():
    has_class = np.array([[1, 0], [0, 1], [1, 0], [0, 1], [1, 1]], bool)
    selected = select_mining_images(has_class, 2, np.random.default_rng(0))
    assert np.sort(selected).tolist() == [[1, 3], [0, 2]]
