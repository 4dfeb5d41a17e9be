import numpy as np
import pytest
from sklearn.svm import LinearSVC

from parsing.engine.classic.combination.linear_svm import DesignMatrix, fit_one_vs_all


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_fit_one_vs_all_matches_liblinear(dtype):
    rng = np.random.default_rng(0)
    values = rng.integers(-127, 128, (5000, 12)).astype(dtype)
    is_positive = (rng.normal(size=(3, 12)) @ values.T + rng.normal(0, 100, (3, 5000))) > 50
    design = DesignMatrix(values, 1 / 256)
    weights = fit_one_vs_all(design, is_positive, ridge=1e-3, iteration_count=30)
    svm = LinearSVC(C=1 / (1e-3 * 5000), fit_intercept=False, tol=1e-8)
    expected = [svm.fit(values / 256, targets).coef_[0] for targets in is_positive]
    np.testing.assert_allclose(weights, expected, atol=5e-3)
