"""The input of the mask head: dense predictions resampled to each proposal's ROI."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from parsing.engine import device
from parsing.engine.learned.detection.proposals import Proposals, generate_proposals
from parsing.engine.learned.detection.rois import ROI_SIZE, compute_rois
from parsing.engine.learned.grids import PIXELS_PER_CELL
from parsing.engine.learned.networks.layers import compute_box_iou, sample_bilinear
from parsing.engine.learned.retrieval.exemplar_index import ExemplarIndex, compute_descriptors
from parsing.engine.learned.segmentation.dense_predictor import DensePrediction
from parsing.engine.structures.evidence import Evidence

ROI_CHANNEL_COUNT, ROI_SCALAR_COUNT = 17, 4
VISIBLE_MASK_CHANNEL = 0
_COLUMN_CHANNEL, _LEFT_OFFSET_CHANNEL, _RIGHT_OFFSET_CHANNEL = 4, 10, 12


@dataclass(frozen=True, eq=False)
class ROIFeatures:
    """Features of n proposals, with their `rois` (n, 4) in cells and their nearest exemplars.

    `maps` is (n, ROI_SIZE, ROI_SIZE, ROI_CHANNEL_COUNT), in [-1, 1]. Its channels are the estimated
    visible mask, the box agreement, the exemplars' mask prior, the coordinates (2), the visible and
    amodal class probabilities (2), objectness, predicted IoU, the box offsets (4), RGB (3)
    and the boundary probability.

    `scalars` is (n, ROI_SCALAR_COUNT): the ROI's log size (2) and the proposal's support (2).
    """

    proposals: Proposals
    rois: NDArray[np.float32]
    exemplar_indices: list[int | None]
    maps: Tensor
    scalars: Tensor


def flip_roi_maps(maps: Tensor) -> Tensor:
    """Return the `ROIFeatures.maps` of the horizontally flipped ROIs."""
    flipped = maps.flip(2)
    sources = [_COLUMN_CHANNEL, _RIGHT_OFFSET_CHANNEL, _LEFT_OFFSET_CHANNEL]
    targets = [_COLUMN_CHANNEL, _LEFT_OFFSET_CHANNEL, _RIGHT_OFFSET_CHANNEL]
    flipped[..., targets] = -flipped[..., sources]
    return flipped


@torch.inference_mode()
def extract_roi_features(
    prediction: DensePrediction,
    evidence: Evidence,
    is_thing: NDArray[np.bool_],
    exemplar_index: ExemplarIndex,
    excluded_image_index: int | None,
    max_proposals: int,
) -> ROIFeatures | None:
    """Generate proposals and return their features, or None if there is no proposal."""
    thing_channels = is_thing[evidence.labels]
    labels = evidence.labels[thing_channels]
    visible = evidence.visible_probabilities[thing_channels]
    predicted_ious = prediction.head_output.iou_logits.sigmoid()
    cell_probabilities = visible.reshape(len(labels), len(predicted_ious))
    proposals = generate_proposals(
        cell_probabilities,
        labels,
        prediction.boxes.cpu().numpy(),
        predicted_ious.cpu().numpy(),
        max_proposals,
    )
    if not len(proposals.labels):
        return None

    rois = compute_rois(proposals.boxes, prediction.shape)
    edges = device.to_tensor(rois)[:, None, None]
    origins, sizes = edges[..., :2], edges[..., 2:] - edges[..., :2]
    bin_centres = (torch.arange(ROI_SIZE, device=device.DEVICE) + 0.5) / ROI_SIZE
    rows = origins[..., 0] + sizes[..., 0] * bin_centres[:, None]
    columns = origins[..., 1] + sizes[..., 1] * bin_centres

    proposal_channels = device.to_tensor(labels.searchsorted(proposals.labels))[:, None, None]
    amodal = evidence.amodal_probabilities[thing_channels]
    class_maps = device.to_tensor(np.stack([visible, amodal], -1))
    class_maps = sample_bilinear(class_maps, proposal_channels, rows, columns)
    cell_objectness = device.to_tensor(cell_probabilities.sum(axis=0))
    boundaries = prediction.head_output.boundary_logits.sigmoid() * cell_objectness
    box_maps = torch.column_stack([prediction.boxes, cell_objectness, predicted_ious, boundaries])
    box_maps = sample_bilinear(box_maps.view(1, *prediction.shape, -1), 0, rows, columns)
    image = device.to_tensor(prediction.pixels)[None]
    rgb = sample_bilinear(image, 0, PIXELS_PER_CELL * rows, PIXELS_PER_CELL * columns) / 128 - 1

    cell_boxes, objectness = box_maps[..., :4], box_maps[..., 4]
    proposal_boxes = device.to_tensor(proposals.boxes)[:, None, None]
    box_ious = compute_box_iou(cell_boxes, proposal_boxes)
    visible_masks = class_maps[..., 0] * (2 * box_ious - 0.4).clamp(0, 1)
    offsets = ((cell_boxes - proposal_boxes) / sizes.tile(2)).clamp(-1, 1) * objectness[..., None]
    descriptors = compute_descriptors(
        visible_masks, device.to_tensor(rois), prediction.patch_embeddings
    )
    exemplar_indices, mask_priors = exemplar_index.find_nearest(
        descriptors, proposals.labels, excluded_image_index
    )
    coordinates = [
        (2 * axis - 1).expand_as(visible_masks) for axis in (bin_centres[:, None], bin_centres)
    ]
    mask_maps = torch.stack([visible_masks, box_ious * objectness, mask_priors, *coordinates], -1)
    maps = torch.cat(
        [mask_maps, class_maps, box_maps[..., 4:6], offsets, rgb, box_maps[..., 6:]], -1
    )
    support = np.stack([proposals.max_scores, np.log1p(proposals.total_weights) / 3], 1)
    scalars = torch.cat([sizes.view(-1, 2).log() - 2, device.to_tensor(support)], 1)
    return ROIFeatures(proposals, rois, exemplar_indices, maps, scalars)
