import numpy as np

from parsing.engine.classic.detectors.hog_pyramid import PADDING, HogPyramid, compute_hog_levels


def test_compute_hog_levels_halves_resolution_per_octave():
    image = np.random.default_rng(0).integers(0, 256, (96, 256, 3), np.uint8)
    shapes = [level.shape[:2] for level in compute_hog_levels(image, levels_per_octave=2)]
    assert shapes == [(12, 32), (8, 23), (6, 16), (4, 11), (3, 8)]


def test_compute_responses_matches_sliding_window_reference():
    rng = np.random.default_rng(0)
    levels = [rng.integers(-127, 128, (*shape, 32), np.int8) for shape in ((5, 7), (1, 3))]
    weights = rng.integers(-127, 128, (3, 4, 6, 32), np.int8)
    expected = []
    for level in levels:
        padded = np.pad(level, ((PADDING,) * 2, (PADDING,) * 2, (0, 0))).astype(int)
        for y, x in np.ndindex(padded.shape[0] - 3, padded.shape[1] - 5):
            expected.append((padded[y : y + 4, x : x + 6] * weights).sum(axis=(1, 2, 3)))
    pyramid = HogPyramid.from_levels(levels)
    windows = pyramid.list_windows((4, 6))
    ((_, actual),) = pyramid.compute_responses(windows, (4, 6), weights.reshape(3, -1))
    np.testing.assert_array_equal(actual, expected)
