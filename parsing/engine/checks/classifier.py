"""A regularised linear classifier that can be stored as arrays."""

import warnings
from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from parsing.engine.store import Arrays

# Strong regularisation keeps the classifier from fitting the mislabelled samples.
REGULARIZATION = 200
MAX_ITERATIONS = 60


@dataclass(frozen=True, eq=False)
class LinearClassifier:
    """`labels` (k,) holds the labels seen in training; `weights` is (features, k)."""

    labels: NDArray[np.int64]
    weights: NDArray[np.float32]
    biases: NDArray[np.float32]

    @classmethod
    def fit(
        cls, features: NDArray[np.floating], labels: NDArray[np.int64], gains: NDArray | float = 1
    ) -> LinearClassifier:
        """Fit a logistic regression to `features` (n, d), standardized and scaled by `gains`."""
        seen_labels = np.unique(labels)
        if len(seen_labels) < 2:
            weights = np.zeros((features.shape[1], len(seen_labels)), np.float32)
            return cls(seen_labels, weights, np.zeros(len(seen_labels), np.float32))
        features = features.astype(np.float32)
        means, scales = features.mean(axis=0), gains / features.std(axis=0).clip(min=1e-2)
        model = LogisticRegression(alpha=REGULARIZATION, max_iter=MAX_ITERATIONS, tol=1e-3)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit((features - means) * scales.astype(np.float32), labels)
        weights, biases = (model.coef_ * scales).T, model.intercept_
        if len(seen_labels) == 2:
            # scikit-learn has one logit for two classes: that of the second, relative to the first.
            weights, biases = np.pad(weights, [(0, 0), (1, 0)]), np.pad(biases, (1, 0))
        return cls(
            seen_labels, weights.astype(np.float32), (biases - means @ weights).astype(np.float32)
        )

    def to_arrays(self) -> Arrays:
        return asdict(self)

    @property
    def columns_by_label(self) -> dict[int, int]:
        return {label: column for column, label in enumerate(self.labels.tolist())}

    def predict_log_probabilities(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return (..., k) for `features` (..., d)."""
        logits = features @ self.weights + self.biases
        return log_softmax(logits, axis=-1) if logits.size else logits
