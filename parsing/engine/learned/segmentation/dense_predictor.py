"""Runs the dense head, the region term and the prototype term on every cell of a photo."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from datasets.masks.mask import Shape
from parsing.engine import device
from parsing.engine.learned.grids import (
    CELLS_PER_PATCH,
    compute_cell_grid,
    compute_pixel_grid,
    resize_image,
)
from parsing.engine.learned.networks.dense_head import DenseHead, DenseHeadOutput
from parsing.engine.learned.networks.encoder import PatchFeatures
from parsing.engine.learned.networks.layers import sample_bilinear
from parsing.engine.learned.retrieval.patch_index import PatchIndex
from parsing.engine.learned.retrieval.pca import PCAProjection
from parsing.engine.learned.retrieval.prototypes import PrototypeClassifier
from parsing.engine.learned.segmentation.fusion import ScoreTerms

# Added to the region term's probabilities before the logarithm.
REGION_SMOOTHING = 0.01


@dataclass(frozen=True, eq=False)
class DensePrediction:
    """Predictions on the cell grid `shape`.

    `head_output`, `boxes` and `terms` have one row per cell, in row-major order. `pixels` is the
    photo on the pixel grid, and `patch_embeddings` is (rows, columns, components) on the patch
    grid. `retrieved_indices` lists the retrieval set's training images, most similar first.
    """

    shape: Shape
    pixels: NDArray[np.uint8]
    patch_embeddings: Tensor
    retrieved_indices: list[int]
    head_output: DenseHeadOutput
    boxes: Tensor
    terms: ScoreTerms


@dataclass(frozen=True, eq=False)
class DensePredictor:
    head: DenseHead
    projection: PCAProjection
    patch_index: PatchIndex
    prototypes: PrototypeClassifier

    @torch.inference_mode()
    def predict_dense(
        self, features: PatchFeatures, image: NDArray[np.uint8], excluded_image_index: int | None
    ) -> DensePrediction:
        """Return the predictions for the RGB `image` (h, w, 3), given its encoder `features`.

        For a training image, pass its index as `excluded_image_index`, so that it is not matched
        with itself.
        """
        patch_grid = features.codes.shape[0], features.codes.shape[1]
        shape = compute_cell_grid(patch_grid)
        pixels = resize_image(image, compute_pixel_grid(patch_grid))
        cells = device.to_tensor(np.indices((1, *shape)).reshape(3, -1)).T
        with device.enable_autocast():
            standardized = self.head.standardize_features(features)
            output = self.head(standardized[None], device.to_tensor(pixels)[None], cells)

        centred_features = self.projection.centre_features(features)
        embeddings = self.projection.project_features(centred_features)
        rows = self.patch_index.retrieve_images(features.class_token, excluded_image_index)
        class_count = output.exclusive_logits.shape[1]
        region_probabilities = self.patch_index.classify_patches(embeddings, rows, class_count)
        patch_terms = (
            (region_probabilities + REGION_SMOOTHING).log(),
            self.prototypes.score_patches(centred_features, excluded_image_index),
        )
        cell_centres = (cells.T[1:] + 0.5) / CELLS_PER_PATCH
        region, prototype = (sample_bilinear(term[None], 0, *cell_centres) for term in patch_terms)
        return DensePrediction(
            shape=shape,
            pixels=pixels,
            patch_embeddings=embeddings,
            retrieved_indices=self.patch_index.image_index[rows].tolist(),
            head_output=output,
            boxes=output.decode_boxes(cells),
            terms=ScoreTerms(output.exclusive_logits, region, prototype),
        )
