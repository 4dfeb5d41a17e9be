import numpy as np
import pytest

from parsing.engine.classic.combination.classifier import (
    CombinationClassifier,
    Hyperparameters,
    SvmSamples,
    cross_validate_classifier,
    fit_classifier,
)
from parsing.engine.classic.config import ClassicConfig


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def make_disc_samples(rng, point_count):
    """Return points where class 1 is a disc that occludes class 0. The third input is constant."""
    inputs = rng.uniform(-1, 1, (point_count, 3)).astype(np.float32) * np.float32([1, 50, 0])
    is_inside = np.hypot(inputs[:, 0], inputs[:, 1] / 50) < 0.7
    amodal_targets = np.stack([np.ones(point_count, bool), is_inside], axis=1)
    image_indices = np.arange(point_count) // 10
    return SvmSamples(inputs, is_inside.astype(np.int16), amodal_targets, image_indices)


@pytest.mark.parametrize(
    ("kernel", "kernel_keys"),
    [
        ("approximate_rbf", {"kernel.waves"}),
        ("exact_rbf", {"kernel.supports", "kernel.gamma"}),
        ("linear", set()),
    ],
)
def test_fit_classifier_separates_disc_only_with_rbf_kernels(kernel, kernel_keys, rng):
    config = ClassicConfig(combination=kernel, fourier_features=200, exact_points=400)
    training = make_disc_samples(rng, 600)
    arrays = fit_classifier(training, config, Hyperparameters(0.06, 1), rng, float).to_arrays()
    assert set(arrays) == {"svms.centre", "svms.spread", "svms.weights", "svms.rows"} | kernel_keys

    validation = make_disc_samples(rng, 300)
    classifier = CombinationClassifier.from_arrays(config, arrays)
    exclusive, non_exclusive = classifier.compute_scores(validation.inputs)
    accuracy = (exclusive.argmax(axis=0) == validation.labels).mean()
    assert (accuracy > 0.95) == (kernel != "linear")
    assert (non_exclusive[0] > 0).all()
    np.testing.assert_array_equal(non_exclusive[1], exclusive[1])


def test_cross_validate_classifier_splits_folds_by_image(rng):
    # All points of an image are identical, so random labels are predictable only through leakage.
    inputs = np.repeat(rng.normal(size=(60, 4)), 10, axis=0).astype(np.float32)
    labels = np.repeat(rng.integers(0, 2, 60), 10).astype(np.int16)
    samples = SvmSamples(inputs, labels, labels[:, None] == [0, 1], np.arange(600) // 10)
    config, hyperparameters = ClassicConfig(fourier_features=200), Hyperparameters(0.01, 2)
    assert cross_validate_classifier(samples, config, hyperparameters, rng) < 0.7
    disc_samples = make_disc_samples(rng, 600)
    assert cross_validate_classifier(disc_samples, config, hyperparameters, rng) > 0.9
