"""The prototype term: linear discriminant analysis against each class's mean patch feature.

A network overfits a class that has few training objects. Their mean in whitened feature space
generalizes far better.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from parsing.engine import device
from parsing.engine.learned.grids import PIXELS_PER_PATCH
from parsing.engine.truth import UNLABELLED, GroundTruth

# A prototype's debiased squared norm as a fraction of its raw one: the lower bound, and the value
# for a class with a single image, where it cannot be estimated.
MIN_NORM_FRACTION, SINGLE_IMAGE_NORM_FRACTION = 0.1, 0.4


@dataclass(frozen=True, eq=False)
class ClassEmbeddings:
    """One row per (training image, class): the `mean` of the centred features over that class.

    `weight` is about the square root of the area in patches, so that one large object does not
    dominate the prototype.
    """

    image_index: NDArray[np.int32]
    label: NDArray[np.int16]
    mean: NDArray[np.float16]
    weight: NDArray[np.float32]

    @classmethod
    def from_image(
        cls, image_index: int, centred_features: Tensor, ground_truth: GroundTruth
    ) -> ClassEmbeddings:
        """Return a row per visible class, by masked average pooling of (rows, columns, d)."""
        row_count, column_count, _ = centred_features.shape
        labels = np.setdiff1d(ground_truth.labels, UNLABELLED).astype(np.int16)
        masks = (ground_truth.labels == labels[:, None, None]).reshape(
            -1, row_count, PIXELS_PER_PATCH, column_count, PIXELS_PER_PATCH
        )
        coverage = masks.mean((2, 4), np.float32).reshape(-1, row_count * column_count)
        areas = coverage.sum(1)
        means = device.to_tensor(coverage / areas[:, None]) @ centred_features.flatten(0, 1)
        return cls(
            image_index=np.full(len(labels), image_index, np.int32),
            label=labels,
            mean=means.half().cpu().numpy(),
            weight=areas / np.sqrt(areas + 1),
        )


class _Discriminants(NamedTuple):
    """`weights` is (d, classes); `biases` and `has_prototype` are (classes,)."""

    weights: Tensor
    biases: Tensor
    has_prototype: Tensor


class PrototypeClassifier:
    """Gaussian classes that share one covariance, whose inverse is `precision` (d, d)."""

    def __init__(
        self, embeddings: ClassEmbeddings, precision: NDArray[np.float32], class_count: int
    ) -> None:
        self.image_indices, self.precision = embeddings.image_index, device.to_tensor(precision)
        self.labels, self.class_count = device.to_tensor(embeddings.label).long(), class_count
        weights = device.to_tensor(embeddings.weight)
        weighted_means = device.to_tensor(embeddings.mean) * weights[:, None]
        squared_norms = self._compute_squared_norms(weighted_means)
        # Sufficient statistics are additive, so an image can be excluded by subtracting its rows.
        self._row_statistics = torch.column_stack(
            [torch.ones_like(weights), weights, weights**2, squared_norms, weighted_means]
        )
        self._class_statistics = self._sum_by_class(np.arange(len(self.image_indices)))
        self._discriminants = self._fit_discriminants(self._class_statistics)

    def score_patches(self, centred_features: Tensor, excluded_image_index: int | None) -> Tensor:
        """Return log-likelihoods (rows, columns, classes), minus each patch's maximum.

        The prototypes omit `excluded_image_index`. A class whose only image that is scores 0, and a
        class that never had a prototype gets the patch's lowest score.
        """
        weights, biases, has_prototype = self._discriminants
        if len(rows := np.flatnonzero(self.image_indices == excluded_image_index)):
            statistics = self._class_statistics - self._sum_by_class(rows)
            weights, biases, has_prototype = self._fit_discriminants(statistics)
        scores = centred_features @ weights + biases
        max_scores = scores.where(has_prototype, -torch.inf).amax(-1, keepdim=True)
        scores = (scores - max_scores).where(has_prototype, 0)
        return scores.where(self._discriminants.has_prototype, scores.amin(-1, keepdim=True))

    def _fit_discriminants(self, statistics: Tensor) -> _Discriminants:
        image_counts, weight_sums, squared_weight_sums, self_products = statistics[:, :4].T
        means = statistics[:, 4:] / weight_sums[:, None].clamp(min=1e-6)
        # Sampling noise inflates the squared norm of a mean of few images, which would penalize its
        # class. Inner products between different images give an unbiased estimate.
        biased = self._compute_squared_norms(means)
        unbiased = (biased * weight_sums**2 - self_products) / (
            weight_sums**2 - squared_weight_sums
        )
        squared_norms = unbiased.clamp(MIN_NORM_FRACTION * biased, biased).where(
            image_counts > 1, SINGLE_IMAGE_NORM_FRACTION * biased
        )
        return _Discriminants((means @ self.precision).T, -squared_norms / 2, image_counts > 0)

    def _compute_squared_norms(self, vectors: Tensor) -> Tensor:
        """Return the squared Mahalanobis norms (n,) of `vectors` (n, d)."""
        return (vectors @ self.precision * vectors).sum(1)

    def _sum_by_class(self, rows: NDArray[np.int64]) -> Tensor:
        sums = self._row_statistics.new_zeros(self.class_count, self._row_statistics.shape[1])
        return sums.index_add_(0, self.labels[rows], self._row_statistics[rows])
