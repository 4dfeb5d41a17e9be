"""The retrieval set and the region term: soft nearest-neighbour classification of patches."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from parsing.engine import device
from parsing.engine.learned.grids import PIXELS_PER_PATCH
from parsing.engine.truth import UNLABELLED, GroundTruth

PATCHES_PER_IMAGE = 96
RETRIEVAL_SET_SIZE = 32
TEMPERATURE = 0.05


@dataclass(frozen=True, eq=False)
class PatchIndex:
    """One row per training image: its class token and PATCHES_PER_IMAGE labelled patches.

    `embeddings` is (images, PATCHES_PER_IMAGE, components), unit vectors scaled by 127, and
    `label` is (images, PATCHES_PER_IMAGE).
    """

    image_index: NDArray[np.int32]
    class_token: NDArray[np.float32]
    embeddings: NDArray[np.int8]
    label: NDArray[np.int16]

    @classmethod
    def from_image(
        cls,
        image_index: int,
        class_token: NDArray[np.float32],
        patch_embeddings: Tensor,
        ground_truth: GroundTruth,
    ) -> PatchIndex:
        """Return one row. Patches are sampled with weight (their class's patch count) ** -0.5."""
        centres = slice(PIXELS_PER_PATCH // 2, None, PIXELS_PER_PATCH)
        labels = ground_truth.labels[centres, centres].ravel()
        weights = np.bincount(labels + 1)[labels + 1] ** -0.5 * np.where(labels < 0, 1e-6, 1)
        # Sorting by exponential keys is weighted sampling without replacement.
        sort_keys = np.random.default_rng(0).exponential(size=len(labels)) / weights
        selected = np.resize(sort_keys.argsort(), PATCHES_PER_IMAGE)
        codes = (patch_embeddings.flatten(0, 1)[selected] * 127).round().to(torch.int8)
        return cls(
            image_index=np.array([image_index], np.int32),
            class_token=class_token[None],
            embeddings=codes.cpu().numpy()[None],
            label=labels[selected][None],
        )

    def retrieve_images(
        self, class_token: NDArray[np.float32], excluded_image_index: int | None
    ) -> NDArray[np.int64]:
        """Return at most RETRIEVAL_SET_SIZE rows, by descending similarity of class tokens."""
        rows = np.argsort(-np.einsum("ic,c->i", self.class_token, class_token), kind="stable")
        return rows[self.image_index[rows] != excluded_image_index][:RETRIEVAL_SET_SIZE]

    def classify_patches(
        self, patch_embeddings: Tensor, rows: NDArray[np.int64], class_count: int
    ) -> Tensor:
        """Return class probabilities (h, w, class_count) for `patch_embeddings` (h, w, components).

        The labelled patches of `rows` are weighted by a softmax of their cosine similarity.
        """
        labels = self.label[rows].ravel()
        is_labelled = labels != UNLABELLED
        embeddings = self.embeddings[rows].reshape(-1, self.embeddings.shape[2])[is_labelled]
        one_hot = functional.one_hot(device.to_tensor(labels[is_labelled]).long(), class_count)
        queries = (patch_embeddings / (127 * TEMPERATURE)).to(device.COMPUTE_DTYPE)
        keys = device.to_tensor(embeddings).to(device.COMPUTE_DTYPE)
        values = one_hot.to(device.COMPUTE_DTYPE)
        return (functional.linear(queries, keys).softmax(-1) @ values).float()
