"""One-vs-all linear SVMs with the squared hinge loss, solved jointly.

Each minimises ridge/2 · |w|² + mean(max(0, 1 − y·w·x)²) by nonlinear conjugate gradients. They
share every pass over the design matrix, and one Gram matrix as their preconditioner.
"""

from collections.abc import Callable

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import linalg

from parsing.engine.classic.int8_matmul import multiply_int8, quantize_rows

_ROWS_PER_CHUNK = 4096
_MAX_GRAM_ROWS = 32_768
# The typical fraction of points inside a class's margin, where the loss has non-zero curvature.
_ACTIVE_FRACTION = 0.05


class DesignMatrix:
    """The matrix `values * scale`, with `values` (points, features) in float32 or int8."""

    def __init__(self, values: NDArray, scale: float = 1) -> None:
        self.values, self.scale = values, scale
        self._matmul = multiply_int8 if values.dtype == np.int8 else np.matmul
        self._chunks = [
            slice(start, start + _ROWS_PER_CHUNK)
            for start in range(0, len(values), _ROWS_PER_CHUNK)
        ]

    def cast_rows(self, matrix: NDArray) -> tuple[NDArray, NDArray[np.float32]]:
        """Return `matrix` (n, d) in the dtype of `values`, and the scale (n,) of each row."""
        if self.values.dtype == np.int8:
            return quantize_rows(matrix)
        return matrix.astype(np.float32), np.ones(len(matrix), np.float32)

    def compute_scores(self, weights: NDArray, scales: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return scores (classes, points) for `weights` and `scales` from `cast_rows`."""
        scores = np.empty((len(weights), len(self.values)), np.float32)
        for chunk in self._chunks:
            scores[:, chunk] = self._matmul(self.values[chunk], weights.T).T
        scores *= scales[:, None] * self.scale
        return scores

    def compute_weighted_means(self, point_weights: NDArray[np.float32]) -> NDArray[np.float64]:
        """Return (classes, features) means of the rows times `point_weights` (classes, points)."""
        sums = np.zeros((len(point_weights), self.values.shape[1]))
        for chunk in self._chunks:
            weights, scales = self.cast_rows(point_weights[:, chunk])
            sums += self._matmul(weights, self.values[chunk]) * scales[:, None]
        return sums * self.scale / len(self.values)

    def estimate_gram_matrix(self) -> NDArray[np.floating]:
        """Return the mean outer product (features, features) of evenly spaced rows."""
        sample = self.values[:: -(-len(self.values) // _MAX_GRAM_ROWS)].copy()
        return self._matmul(sample.T, sample) * (self.scale**2 / len(sample))


def fit_one_vs_all(
    design: DesignMatrix,
    is_positive: NDArray[np.bool_],
    ridge: float,
    iteration_count: int,
    report_progress: Callable[[float], None] = lambda fraction: None,
) -> NDArray[np.float32]:
    """Return weights (classes, features) for the targets `is_positive` (classes, points)."""
    hessian = 2 * _ACTIVE_FRACTION * design.estimate_gram_matrix()
    hessian[np.diag_indices_from(hessian)] += ridge
    cholesky = linalg.cho_factor(hessian.T, overwrite_a=True, check_finite=False)
    signs = np.where(is_positive, np.float32(1), np.float32(-1))
    weights = np.zeros((len(signs), design.values.shape[1]))
    residuals = np.ones(signs.shape, np.float32)  # 1 − y·w·x
    direction, previous_gradient = np.zeros_like(weights), np.zeros_like(weights)
    previous_squared_norm = np.full(len(signs), np.inf)
    for iteration in range(iteration_count):
        report_progress(iteration / iteration_count)
        loss_term = design.compute_weighted_means(np.maximum(residuals, 0) * signs)
        gradient = ridge * weights - 2 * loss_term
        preconditioned = linalg.cho_solve(cholesky, gradient.T, check_finite=False).T
        # The Polak–Ribière coefficient, clipped at zero.
        beta = np.vecdot(preconditioned, gradient - previous_gradient) / previous_squared_norm
        beta = np.maximum(beta, 0)
        cast_direction, scales = design.cast_rows(beta[:, None] * direction - preconditioned)
        direction = cast_direction * scales[:, None].astype(float)
        step_sizes = _search_step_sizes(
            residuals,
            margin_slopes=design.compute_scores(cast_direction, scales) * signs,
            ridge_slopes=ridge * np.vecdot(weights, direction),
            ridge_curvatures=ridge * np.vecdot(direction, direction),
        )
        weights = weights + step_sizes[:, None] * direction
        previous_gradient = gradient
        previous_squared_norm = np.vecdot(preconditioned, gradient) + 1e-30
    return weights.astype(np.float32)


@njit(cache=True, fastmath=True)
def _search_step_sizes(
    residuals: NDArray, margin_slopes: NDArray, ridge_slopes: NDArray, ridge_curvatures: NDArray
) -> NDArray:
    """Return step sizes (classes,) from a Newton line search, and update `residuals` in place.

    The other arguments are derivatives along each class's search direction: the first of the
    margins (classes, points), and the first and second of the ridge term (classes,).
    """
    step_sizes, loss_scale = np.zeros(len(margin_slopes)), 2 / margin_slopes.shape[1]
    for c in range(len(margin_slopes)):
        class_residuals, slopes = residuals[c], margin_slopes[c]
        lower, upper, step_size = 0.0, 1e30, 0.0
        for _ in range(20):
            loss_slope = loss_curvature = 0.0
            for i in range(len(slopes)):
                residual = class_residuals[i] - step_size * slopes[i]
                active_slope = slopes[i] * (residual > 0)
                loss_slope += active_slope * residual
                loss_curvature += active_slope * active_slope
            slope = ridge_slopes[c] + step_size * ridge_curvatures[c] - loss_scale * loss_slope
            delta = -slope / (ridge_curvatures[c] + loss_scale * loss_curvature + 1e-30)
            if abs(delta) <= 0.01 * step_size or (not step_size and delta <= 0):
                break
            lower, upper = (step_size, upper) if slope < 0 else (lower, step_size)
            step_size = (
                step_size + delta if lower < step_size + delta < upper else (lower + upper) / 2
            )
        for i in range(len(slopes)):
            class_residuals[i] -= step_size * slopes[i]
        step_sizes[c] = step_size
    return step_sizes
