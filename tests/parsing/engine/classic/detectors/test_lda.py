import numpy as np
from scipy import ndimage

from parsing.engine.classic.detectors.lda import BackgroundModel, compute_lda_weights

WINDOW_SHAPE = (2, 3)


def make_correlated_levels():
    """Return feature maps whose correlation differs by direction and channel."""
    rng = np.random.default_rng(0)
    noise_maps = [rng.normal(size=(*shape, 32)) for shape in ((9, 14), (3, 2))]
    kernel = rng.normal(size=(3, 3, 3))
    return [ndimage.convolve(noise, kernel).astype(np.float32) for noise in noise_maps]


def compute_reference_covariance(levels, mean):
    """Return the covariance over every window that overlaps a level, padded with `mean`."""
    windows = []
    for level in levels:
        padded = np.pad(level - mean, ((1, 1), (2, 2), (0, 0))).astype(float)
        origins = np.ndindex(padded.shape[0] - 1, padded.shape[1] - 2)
        windows += [padded[y : y + 2, x : x + 3].ravel() for y, x in origins]
    return np.transpose(windows) @ windows / sum(level[..., 0].size for level in levels)


def test_compute_window_covariance_matches_reference():
    levels = make_correlated_levels()
    background = BackgroundModel.from_levels(levels)
    actual = background.compute_window_covariance(WINDOW_SHAPE)
    expected = compute_reference_covariance(levels, background.mean)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_compute_lda_weights_whitens_and_scales_to_unit_variance():
    levels = make_correlated_levels()
    background = BackgroundModel.from_levels(levels)
    covariance = compute_reference_covariance(levels, background.mean)
    features = np.random.default_rng(1).normal(size=(4, 192)).astype(np.float32)
    expected = features @ np.linalg.inv(covariance + 0.5 * np.eye(192))
    expected /= np.sqrt(np.diag(expected @ covariance @ expected.T))[:, None]
    actual = compute_lda_weights(features, WINDOW_SHAPE, background, ridge=0.5)
    np.testing.assert_allclose(actual, expected, atol=1e-4)
