"""The exemplar-SVM solver: one positive against many negatives, with the hinge loss.

With one positive, the weights are Σ αⱼ (x₊ − xⱼ). The dual requires each of those differences to
score 2 minus the positive's slack, with 0 ≤ αⱼ ≤ C and Σ αⱼ ≤ C₊. It is solved by coordinate
descent on an augmented Lagrangian, with the slack as the multiplier of the last constraint.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from parsing.engine.classic.detectors.hog_pyramid import HOG_SCALE


@njit(cache=True, fastmath=True)
def fit_exemplar_svm(
    positive: NDArray[np.int8],
    negatives: NDArray[np.int8],
    alphas: NDArray[np.float64],
    negative_cost: float,
    positive_cost: float,
    tolerance: float,
) -> tuple[NDArray[np.float32], float]:
    """Return weights (d,) and bias for `positive` (d,) and `negatives` (n, d) in `HOG_SCALE` units.

    `alphas` (n,) holds the initial dual variables and is updated in place.
    """
    exemplar = positive.astype(np.float32)
    weights = np.zeros(len(exemplar), np.float32)
    squared_norms = np.empty(len(negatives))
    for j in range(len(negatives)):
        squared_norms[j] = _compute_squared_distance(exemplar, negatives[j]) * HOG_SCALE**2 + 1e-9
        if alphas[j]:
            _add_difference(weights, alphas[j] * HOG_SCALE, exemplar, negatives[j])
    penalty = squared_norms.mean() / 8 if len(squared_norms) else 0.0
    slack, violation = 0.0, alphas.sum() - positive_cost
    np.random.seed(0)
    for _ in range(int(2 / tolerance)):
        max_update = 0.0
        for j in np.random.permutation(len(negatives)):
            multiplier = max(slack + penalty * violation, 0)
            curvature = squared_norms[j] + (penalty if multiplier else 0)
            gradient = (
                2 - multiplier - _score_difference(weights, exemplar, negatives[j]) * HOG_SCALE
            )
            delta = min(max(alphas[j] + gradient / curvature, 0), negative_cost) - alphas[j]
            if delta:
                _add_difference(weights, delta * HOG_SCALE, exemplar, negatives[j])
                alphas[j] += delta
                violation += delta
                max_update = max(max_update, abs(delta) * curvature)
        slack, previous_slack = max(slack + penalty * violation, 0), slack
        if max(max_update, abs(slack - previous_slack)) < tolerance:
            break
    return weights, 1 - slack - (weights * exemplar).sum() * HOG_SCALE


@njit(cache=True, fastmath=True)
def _compute_squared_distance(exemplar: NDArray, negative: NDArray) -> np.float32:
    total = np.float32(0)
    for i in range(len(exemplar)):
        difference = exemplar[i] - np.float32(negative[i])
        total += difference * difference
    return total


@njit(cache=True, fastmath=True)
def _score_difference(weights: NDArray, exemplar: NDArray, negative: NDArray) -> np.float32:
    """Return `weights @ (exemplar - negative)`."""
    total = np.float32(0)
    for i in range(len(weights)):
        total += weights[i] * (exemplar[i] - np.float32(negative[i]))
    return total


@njit(cache=True, fastmath=True)
def _add_difference(weights: NDArray, factor: float, exemplar: NDArray, negative: NDArray) -> None:
    """Add `factor * (exemplar - negative)` to `weights` in place."""
    float32_factor = np.float32(factor)
    for i in range(len(weights)):
        weights[i] += float32_factor * (exemplar[i] - np.float32(negative[i]))
