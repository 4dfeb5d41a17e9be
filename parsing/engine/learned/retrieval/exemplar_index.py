"""Nearest-neighbour index of training objects, whose amodal masks are the mask head's prior."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from datasets.masks.mask import Mask, Shape
from parsing.engine import device
from parsing.engine.learned.detection.rois import ROI_SIZE, compute_rois, crop_mask
from parsing.engine.learned.grids import CELLS_PER_PATCH, PIXELS_PER_CELL
from parsing.engine.learned.networks.layers import sample_bilinear
from parsing.engine.model import Exemplars
from parsing.engine.truth import GroundTruth

NEIGHBOUR_COUNT = 5
MASK_DESCRIPTOR_SIZE, APPEARANCE_DIM = 8, 32
SIZE_WEIGHT, APPEARANCE_WEIGHT = 1.5, 2.0


def compute_descriptors(visible_masks: Tensor, rois: Tensor, patch_embeddings: Tensor) -> Tensor:
    """Return one descriptor per object: pooled visible mask, log ROI size and centre appearance.

    `visible_masks` is (n, ROI_SIZE, ROI_SIZE) in [0, 1], `rois` is (n, 4) in cells, and
    `patch_embeddings` is (rows, columns, components).
    """
    centres = (rois[:, :2] + rois[:, 2:]) / (2 * CELLS_PER_PATCH)
    appearance = sample_bilinear(
        patch_embeddings[None, ..., :APPEARANCE_DIM], 0, centres[:, 0], centres[:, 1]
    )
    pooled_masks = functional.avg_pool2d(visible_masks[:, None], ROI_SIZE // MASK_DESCRIPTOR_SIZE)
    log_sizes = (rois[:, 2:] - rois[:, :2]).log()
    return torch.cat(
        [pooled_masks.flatten(1), SIZE_WEIGHT * log_sizes, APPEARANCE_WEIGHT * appearance], 1
    )


@dataclass(frozen=True, eq=False)
class ExemplarIndex(Exemplars):
    """Exemplars with their amodal `mask` (ROI_SIZE, ROI_SIZE), in [0, 255], and `descriptor`."""

    mask: NDArray[np.uint8]
    descriptor: NDArray[np.float16]

    @classmethod
    def from_image(
        cls, image_index: int, patch_embeddings: Tensor, ground_truth: GroundTruth, shape: Shape
    ) -> ExemplarIndex:
        """Return a row per object of `ground_truth`, on the pixel grid of the cell grid `shape`."""
        instances = ground_truth.objects
        pixel_boxes = np.array([instance.mask.box for instance in instances], np.float32)
        boxes = pixel_boxes.reshape(-1, 4) / PIXELS_PER_CELL
        rois = compute_rois(boxes, shape)
        amodal_masks, visible_masks = np.zeros((2, len(instances), ROI_SIZE, ROI_SIZE), np.uint8)
        for index, (instance, roi) in enumerate(zip(instances, rois, strict=True)):
            mask = instance.mask
            is_visible = ground_truth.object_indices[mask.box.slices] == index
            amodal_masks[index] = crop_mask(mask, roi)
            visible_masks[index] = crop_mask(Mask(mask.top, mask.left, is_visible), roi)
        descriptors = compute_descriptors(
            device.to_tensor(visible_masks) / 255, device.to_tensor(rois), patch_embeddings
        )
        return cls(
            image_index=np.full(len(instances), image_index, np.int32),
            object_index=np.array([instance.scene_index for instance in instances], np.int32),
            label=np.array([instance.label for instance in instances], np.int32),
            box=(boxes / np.tile(shape, 2)).astype(np.float32),
            mask=amodal_masks,
            descriptor=descriptors.half().cpu().numpy(),
        )

    def find_nearest(
        self, descriptors: Tensor, labels: NDArray, excluded_image_index: int | None
    ) -> tuple[list[int | None], Tensor]:
        """Return each query's nearest exemplar of the same label, and its mask prior.

        The priors (n, ROI_SIZE, ROI_SIZE), in [0, 1], are the mean masks of the NEIGHBOUR_COUNT
        nearest exemplars. A label without exemplars gets None and zeros.
        """
        nearest_rows: list[int | None] = [None] * len(labels)
        mask_priors = np.zeros((len(labels), ROI_SIZE, ROI_SIZE), np.float32)
        for label in np.unique(labels):
            rows = np.flatnonzero(
                (self.label == label) & (self.image_index != excluded_image_index)
            )
            if len(rows):
                queries = np.flatnonzero(labels == label)
                exemplar_descriptors = device.to_tensor(self.descriptor[rows]).float()
                distances = torch.cdist(descriptors[queries], exemplar_descriptors)
                nearest = distances.topk(min(NEIGHBOUR_COUNT, len(rows)), largest=False).indices
                neighbours = rows[nearest.cpu().numpy()]
                mask_priors[queries] = self.mask[neighbours].mean(axis=1) / 255
                for query, row in zip(queries.tolist(), neighbours[:, 0].tolist(), strict=True):
                    nearest_rows[query] = row
        return nearest_rows, device.to_tensor(mask_priors)
