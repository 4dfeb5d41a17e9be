"""Fusion of the three score terms into class logits, and the search for its weights."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from parsing.engine import device

# Without a lower bound, logit adjustment would let a class with almost no pixels win everywhere.
MIN_CLASS_FREQUENCY = 3e-4
# Weight of the per-class rate and of mIoU in the validation objective; the per-pixel rate has 1.
CLASS_METRIC_WEIGHT = 0.12
SEARCH_GRID = {
    "region": (0, 0.1, 0.2, 0.4),
    "prototype": (0.02, 0.04, 0.07, 0.12),
    "logit_adjustment": (0, 0.05, 0.1, 0.2, 0.3),
    "rare_class_prototype": (0, 0.15),
}
RELIABILITY_PSEUDOCOUNT = 5


def compute_reliability(image_counts: Tensor) -> Tensor:
    """Return n / (n + RELIABILITY_PSEUDOCOUNT), in [0, 1), for a class observed in n images."""
    return image_counts / (image_counts + RELIABILITY_PSEUDOCOUNT)


class ScoreTerms(NamedTuple):
    """Each term is (cells, classes), in log space."""

    head: Tensor
    region: Tensor
    prototype: Tensor


class ClassSupport(NamedTuple):
    """Per class: its pixels in the training set, and the images averaged into its prototype."""

    pixel_counts: NDArray[np.int64]
    image_counts: NDArray[np.int64]

    def compute_logit_offsets(self, tau: float) -> Tensor:
        """Return -tau * log(class frequency), or -1000 for a class without training pixels."""
        frequencies = self.pixel_counts / max(int(self.pixel_counts.sum()), 1)
        offsets = -tau * np.log(frequencies.clip(min=MIN_CLASS_FREQUENCY))
        return device.to_tensor(np.where(self.pixel_counts > 0, offsets, -1e3).astype(np.float32))

    def compute_rarity(self) -> Tensor:
        """Return 1 - reliability, or 0 for a class without a prototype."""
        image_counts = device.to_tensor(self.image_counts)
        return (1 - compute_reliability(image_counts)) * (image_counts > 0)


class FusionWeights(NamedTuple):
    """Weights of the `region` and `prototype` terms. The dense head has weight 1 - `region`.

    `logit_adjustment` is τ: τ·log(class frequency) is subtracted to favour rare classes.
    `rare_class_prototype` is an extra prototype weight for a class with few training images, which
    the dense head may have overfitted.
    """

    region: float = 0.2
    prototype: float = 0.04
    logit_adjustment: float = 0.1
    rare_class_prototype: float = 0.15

    def fuse_terms(self, terms: ScoreTerms, support: ClassSupport) -> Tensor:
        """Return class logits (cells, classes)."""
        logits = terms.head.lerp(terms.region, self.region)
        logits.add_(support.compute_logit_offsets(self.logit_adjustment))
        logits.add_(terms.prototype, alpha=self.prototype)
        if self.rare_class_prototype:
            # Each class is compared with the cell's top class, at the weight of the rarer one.
            top_labels = logits.max(1, keepdim=True).indices
            weights = self.rare_class_prototype * support.compute_rarity()
            margins = terms.prototype - terms.prototype.gather(1, top_labels)
            logits.addcmul_(margins, weights.maximum(weights[top_labels]))
        return logits


class ValidationSample(NamedTuple):
    """Score terms and ground-truth labels (cells,) of a subset of one validation image's cells."""

    terms: ScoreTerms
    labels: Tensor


def select_fusion_weights(
    samples: Sequence[ValidationSample], support: ClassSupport
) -> FusionWeights:
    """Return the point of SEARCH_GRID with the highest validation objective.

    An L2 penalty of weight 1 / len(samples) regularizes the result towards the defaults.
    """
    if not any(len(sample.labels) for sample in samples):
        return FusionWeights()
    terms = ScoreTerms(*map(torch.cat, zip(*(sample.terms for sample in samples), strict=True)))
    labels = torch.cat([sample.labels for sample in samples])
    class_count = len(support.pixel_counts)
    cell_counts = labels.bincount(minlength=class_count)
    # Without these weights, a few cells of one rare class would determine the result.
    image_labels = torch.cat([sample.labels.unique() for sample in samples])
    class_weights = compute_reliability(image_labels.bincount(minlength=class_count))

    def compute_objective(weights: FusionWeights) -> float:
        predictions = weights.fuse_terms(terms, support).argmax(1)
        true_positives = labels[predictions == labels].bincount(minlength=class_count)
        unions = cell_counts + predictions.bincount(minlength=class_count) - true_positives
        class_metrics = class_weights * (true_positives / cell_counts + true_positives / unions)
        class_metric = class_metrics[cell_counts > 0].sum() / class_weights.sum()
        metric = float(true_positives.sum() / len(labels) + CLASS_METRIC_WEIGHT * class_metric)
        return metric - float(np.square(np.subtract(weights, FusionWeights())).sum()) / len(samples)

    grid_points = (
        FusionWeights(**dict(zip(SEARCH_GRID, values, strict=True)))
        for values in product(*SEARCH_GRID.values())
    )
    return max(grid_points, key=compute_objective)
