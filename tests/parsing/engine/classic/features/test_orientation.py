"""The response of SIFT, GIST and MR8 to a rotation by 90 degrees."""

import numpy as np

from parsing.engine.classic.features.gist import compute_gist
from parsing.engine.classic.features.sift import compute_dense_sift
from parsing.engine.classic.features.textons import compute_mr8

VERTICAL_GRATING = np.tile(np.sin(np.arange(64) * 2 * np.pi * 0.3) / 2 + 0.5, (64, 1)).astype("f4")
HORIZONTAL_GRATING = VERTICAL_GRATING.T.copy()


def test_compute_dense_sift_peaks_at_gradient_orientation():
    histograms = [
        compute_dense_sift(grating)[16, 16].reshape(16, 8).sum(axis=0)
        for grating in (VERTICAL_GRATING, HORIZONTAL_GRATING)
    ]
    assert [set(np.argsort(-bins)[:2].tolist()) for bins in histograms] == [{0, 4}, {2, 6}]


def test_compute_gist_peaks_at_matching_gabor_filter():
    descriptors = compute_gist(np.array([VERTICAL_GRATING, HORIZONTAL_GRATING]) * 255)
    assert descriptors.reshape(2, 20, 16).sum(axis=2).argmax(axis=1).tolist() == [0, 4]


def test_compute_mr8_is_rotation_invariant():
    transposed = compute_mr8(HORIZONTAL_GRATING).transpose(1, 0, 2)
    np.testing.assert_allclose(compute_mr8(VERTICAL_GRATING), transposed, atol=1e-3)
