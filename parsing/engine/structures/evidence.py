"""The output of an evidence source for one photo: class scores and detections."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from datasets.masks.mask import Mask, Shape
from parsing.engine.structures.soft_mask import SoftMask


@dataclass(frozen=True, eq=False)
class Detection:
    """A detected object, with its amodal `mask` on the evidence grid.

    `exemplar_index` is a row of `Model.exemplars`. `soft_mask` is the same mask at a higher
    resolution, if the source predicts one.
    """

    label: int
    score: float
    mask: Mask
    exemplar_index: int | None = None
    soft_mask: SoftMask | None = None


@dataclass(eq=False)
class Evidence:
    """Scores for k classes, and detections, on a grid of (h, w) cells that spans the photo.

    Attributes:
        image: (h, w, 3) the photo resized to the grid.
        cell_size: width of a cell, in the pixel unit of `CrfConfig`.
        labels: (k,) label of each score channel. An omitted class cannot be predicted.
        exclusive_scores: (k, h, w) logit that the class is the visible one (eq. 6).
        non_exclusive_scores: (k, h, w) logit that the class is present, visible or occluded.
        detections: detected objects of any class.
        retrieved_indices: indices of training images, by decreasing similarity.
    """

    image: NDArray[np.uint8]
    cell_size: float
    labels: NDArray[np.int64]
    exclusive_scores: NDArray[np.float32]
    non_exclusive_scores: NDArray[np.float32]
    detections: Sequence[Detection]
    retrieved_indices: Sequence[int]

    @property
    def shape(self) -> Shape:
        return self.image.shape[0], self.image.shape[1]

    @cached_property
    def channel_by_label(self) -> dict[int, int]:
        return {label: channel for channel, label in enumerate(self.labels.tolist())}

    @cached_property
    def visible_probabilities(self) -> NDArray[np.float32]:
        """(k, h, w) sigmoid of `exclusive_scores`."""
        return compute_sigmoid(self.exclusive_scores)

    @cached_property
    def amodal_probabilities(self) -> NDArray[np.float32]:
        """(k, h, w) sigmoid of `non_exclusive_scores`."""
        return compute_sigmoid(self.non_exclusive_scores)


def compute_sigmoid(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return σ of eq. 6. Logits are clamped at -60, so the result has a finite logarithm."""
    return 1 / (1 + np.exp(np.minimum(-logits, 60)))
