import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from parsing.engine.classic.combination.kernels import ExactRbfKernel, RandomFourierKernel


def test_fourier_and_exact_kernels_match_scikit_learn_rbf_kernel():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(20, 5)).astype(np.float32)
    expected = rbf_kernel(inputs, gamma=0.1)
    design = RandomFourierKernel.sample_projection(5, 4000, 0.1, rng).embed_inputs(inputs)
    features = design.values * design.scale
    np.testing.assert_allclose(features @ features.T, expected, atol=0.06)
    cholesky = ExactRbfKernel(inputs, np.float32([0.1])).compute_cholesky_factor()
    np.testing.assert_allclose(cholesky @ cholesky.T, expected + 1, atol=2e-3)
