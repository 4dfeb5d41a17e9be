"""The mask head: an amodal mask and a confidence score for each ROI."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from datasets.masks.mask import Shape
from parsing.engine import device
from parsing.engine.learned.detection.roi_features import (
    ROI_CHANNEL_COUNT,
    ROI_SCALAR_COUNT,
    VISIBLE_MASK_CHANNEL,
    ROIFeatures,
)
from parsing.engine.learned.networks.layers import Conv3x3, TrainableNetwork
from parsing.engine.structures.evidence import Detection
from parsing.engine.structures.soft_mask import SoftMask

MIN_DETECTION_SCORE = 0.03


def _shuffle_pixels(features: Tensor) -> Tensor:
    """Return (n, 2 * size, 2 * size, channels / 4) for (n, size, size, channels)."""
    count, size, _, channel_count = features.shape
    blocks = features.view(count, size, size, 2, 2, channel_count // 4).transpose(2, 3)
    return blocks.reshape(count, 2 * size, 2 * size, channel_count // 4)


class MaskHead(TrainableNetwork):
    """A U-Net with levels at full, half and quarter ROI resolution.

    The bottleneck is conditioned on the class, the ROI's scalar features and a global context
    vector. It reads the first `channel_count` channels of the ROI features.
    """

    def __init__(self, class_count: int, channel_count: int = ROI_CHANNEL_COUNT) -> None:
        super().__init__()
        self.stem = Conv3x3(channel_count, 16)
        self.channel_count = channel_count
        self.downsample_half = Conv3x3(16, 32, stride=2)
        self.downsample_quarter = Conv3x3(32, 64, stride=2)
        self.class_embedding = nn.Parameter(torch.zeros(class_count, 64))
        self.scalar_projection = nn.Linear(ROI_SCALAR_COUNT, 64)
        self.bottleneck = Conv3x3(64, 64)
        self.context_encoder = nn.Linear(6 * 6 * 16, 128)
        self.context_decoder = nn.Linear(128, 6 * 6 * 16)
        self.upsample_half = nn.Linear(64, 4 * 32)
        self.decoder_conv = Conv3x3(32, 32)
        self.upsample_full = nn.Linear(32, 4 * 16)
        self.mask_predictor = nn.Linear(16, 1)
        self.score_predictor = nn.Linear(128 + 64, 1)

    def get_adamw_matrices(self) -> list[Tensor]:
        return [self.class_embedding, self.mask_predictor.weight, self.score_predictor.weight]

    def forward(self, maps: Tensor, scalars: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return amodal mask logits (n, ROI_SIZE, ROI_SIZE), and logits (n,) of mask IoU > 0.5.

        `maps` and `scalars` are those of `ROIFeatures`.
        """
        with device.enable_autocast():
            full = self.stem(maps[..., : self.channel_count]).relu_()
            half = self.downsample_half(full).relu_()
            condition = self.class_embedding[labels] + self.scalar_projection(scalars)
            condition = condition.to(half.dtype)
            quarter = (self.downsample_quarter(half) + condition[:, None, None]).relu_()
            context = self.context_encoder(quarter[..., :16].flatten(1)).relu_()
            context_map = functional.pad(self.context_decoder(context).view(-1, 6, 6, 16), (0, 48))
            quarter = quarter + self.bottleneck(quarter + context_map).relu_()
            half = (half + _shuffle_pixels(self.upsample_half(quarter))).relu_()
            half = self.decoder_conv(half).relu_()
            full = (full + _shuffle_pixels(self.upsample_full(half))).relu_()
            residuals = self.mask_predictor(full)[..., 0]
            score_logits = self.score_predictor(torch.cat([context, quarter.mean((1, 2))], 1))[:, 0]
        # A residual on the estimated visible mask gives usable masks from very few samples.
        return residuals.float() + 6 * maps[..., VISIBLE_MASK_CHANNEL] - 2.5, score_logits.float()

    @torch.inference_mode()
    def predict_detections(self, features: ROIFeatures, shape: Shape) -> list[Detection]:
        """Return the detections scoring at least MIN_DETECTION_SCORE, on the cell grid `shape`."""
        labels = features.proposals.labels
        mask_logits, score_logits = self(features.maps, features.scalars, device.to_tensor(labels))
        roi_masks = (mask_logits.sigmoid() * 255).round().byte().cpu().numpy()
        normalized_rois = (features.rois / np.tile(shape, 2)).tolist()
        detections = []
        for index, score in enumerate(score_logits.sigmoid().tolist()):
            if score >= MIN_DETECTION_SCORE:
                soft_mask = SoftMask(roi_masks[index], tuple(normalized_rois[index]))
                mask, exemplar_index = soft_mask.rasterize(shape), features.exemplar_indices[index]
                detections.append(
                    Detection(int(labels[index]), score, mask, exemplar_index, soft_mask)
                )
        return detections
