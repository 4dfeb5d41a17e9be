"""The dense head: class logits and an anchor-free amodal box for each cell.

Residual blocks process the patch features. A shallow RGB branch adds detail on the cell grid.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from parsing.engine import device
from parsing.engine.learned.grids import CELLS_PER_PATCH
from parsing.engine.learned.networks.encoder import PatchFeatures
from parsing.engine.learned.networks.layers import Conv3x3, TrainableNetwork, sample_bilinear

PATCH_DIM, CELL_DIM, POINT_DIM = 192, 32, 96
# One per residual block. Their sum is the radius, in patches, from which a box is regressed.
DILATIONS = (1, 2, 3)
# Four distances and an IoU logit. The boundary logit follows them.
BOX_OUTPUT_COUNT = 5


class DenseHeadOutput(NamedTuple):
    """Float32 predictions for n cells.

    `exclusive_logits` (n, classes) is for a softmax over the visible class. `non_exclusive_logits`
    (n, classes) is for a sigmoid per class: present, visible or not. `box_distances` (n, 4) is
    log(1 + d) of the distances d, in cells, from the cell's centre to the top, left, bottom and
    right of the visible thing's amodal box. `iou_logits` (n,) predicts the IoU of that box.
    `boundary_logits` (n,) is for a sigmoid: the cell is near the visible outline of a thing. The
    head of a format 1 model does not predict it, and returns zeros.
    """

    exclusive_logits: Tensor
    non_exclusive_logits: Tensor
    box_distances: Tensor
    iou_logits: Tensor
    boundary_logits: Tensor

    def decode_boxes(self, cells: Tensor) -> Tensor:
        """Return the boxes (n, 4), in cells, given `cells` (n, 3): batch index, row, column."""
        centres, distances = cells[:, 1:] + 0.5, self.box_distances.clamp(max=8).expm1()
        return torch.cat([centres - distances[:, :2], centres + distances[:, 2:]], 1)


class BottleneckBlock(nn.Module):
    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(PATCH_DIM)
        self.down_projection = nn.Linear(PATCH_DIM, PATCH_DIM // 2)
        self.conv = Conv3x3(PATCH_DIM // 2, PATCH_DIM // 2, dilation=dilation)
        self.up_projection = nn.Linear(PATCH_DIM // 2, PATCH_DIM)

    def forward(self, features: Tensor) -> Tensor:
        hidden = functional.gelu(self.down_projection(self.norm(features)))
        return features + self.up_projection(functional.gelu(self.conv(hidden)))


class DenseHead(TrainableNetwork):
    feature_mean: Tensor
    feature_std: Tensor

    def __init__(
        self,
        channel_count: int,
        class_count: int,
        has_boundaries: bool = True,
        is_dilated: bool = True,
    ) -> None:
        super().__init__()
        self.has_boundaries, self.is_dilated = has_boundaries, is_dilated
        dilations = DILATIONS if is_dilated else [1] * len(DILATIONS)
        self.register_buffer("feature_mean", torch.zeros(channel_count))
        self.register_buffer("feature_std", torch.ones(channel_count))
        self.input_projection = nn.Linear(channel_count, PATCH_DIM)
        self.blocks = nn.Sequential(*map(BottleneckBlock, dilations), nn.LayerNorm(PATCH_DIM))
        self.cell_projection = nn.Linear(PATCH_DIM, CELLS_PER_PATCH**2 * CELL_DIM)
        self.image_stem = nn.Linear(4 * 4 * 3, CELL_DIM)
        self.cell_conv = Conv3x3(CELL_DIM, CELL_DIM)
        self.coarse_projection = nn.Linear(PATCH_DIM, POINT_DIM)
        self.fine_projection = nn.Linear(CELL_DIM, POINT_DIM)
        self.exclusive_classifier = nn.Linear(POINT_DIM, class_count)
        self.non_exclusive_classifier = nn.Linear(POINT_DIM, class_count)
        self.box_predictor = nn.Linear(POINT_DIM, BOX_OUTPUT_COUNT + has_boundaries)
        nn.init.constant_(self.non_exclusive_classifier.bias, -3)

    def get_adamw_matrices(self) -> list[Tensor]:
        return [
            self.exclusive_classifier.weight,
            self.non_exclusive_classifier.weight,
            self.box_predictor.weight,
        ]

    def standardize_features(self, features: PatchFeatures, factors: Tensor | float = 1) -> Tensor:
        """Return (rows, columns, channels) in COMPUTE_DTYPE: standardized, times `factors`."""
        scale = device.to_tensor(features.scale) * factors / self.feature_std
        shift = (device.to_tensor(features.offset) - self.feature_mean) * factors / self.feature_std
        codes = device.to_tensor(features.codes).to(device.COMPUTE_DTYPE)
        return codes.mul_(scale.to(codes.dtype)).add_(shift.to(codes.dtype))

    def forward(self, features: Tensor, pixels: Tensor, cells: Tensor) -> DenseHeadOutput:
        """Return the predictions at `cells` (n, 3): batch index, row and column.

        `features` is (batch, rows, columns, channels), from `standardize_features`. `pixels` is
        the uint8 RGB batch on the pixel grid.
        """
        batch_size, row_count, column_count, _ = features.shape
        height, width = row_count * CELLS_PER_PATCH, column_count * CELLS_PER_PATCH
        patch_map = self.blocks(self.input_projection(features))
        # A pixel shuffle from the patch grid to the cell grid.
        cell_map = self.cell_projection(patch_map).view(
            batch_size, row_count, column_count, CELLS_PER_PATCH, CELLS_PER_PATCH, -1
        )
        cell_map = cell_map.transpose(2, 3).reshape(batch_size, height, width, -1)
        # The stem is a 4×4 convolution of stride 2, computed as unfold and a matrix product.
        padded = functional.pad(pixels.to(cell_map.dtype) / 64 - 2, (0, 0, 1, 1, 1, 1))
        windows = padded.flatten(2).unfold(1, 4, 2).unfold(2, 4 * 3, 2 * 3).flatten(3)
        cell_map = (cell_map + self.image_stem(windows)).relu_()
        cell_map = cell_map + self.cell_conv(cell_map).relu_()

        batch_indices, rows, columns = cells.T
        flat_indices = (batch_indices * height + rows) * width + columns
        coarse = sample_bilinear(
            self.coarse_projection(patch_map),
            batch_indices,
            (rows + 0.5) / CELLS_PER_PATCH,
            (columns + 0.5) / CELLS_PER_PATCH,
        )
        fine = self.fine_projection(cell_map.flatten(0, 2).index_select(0, flat_indices))
        point_features = (coarse.to(fine.dtype) + fine).relu_()
        box_output = self.box_predictor(point_features).float()
        return DenseHeadOutput(
            exclusive_logits=self.exclusive_classifier(point_features).float(),
            non_exclusive_logits=self.non_exclusive_classifier(point_features).float(),
            box_distances=box_output[:, :4],
            iou_logits=box_output[:, 4],
            boundary_logits=box_output[:, BOX_OUTPUT_COUNT:].sum(1),
        )
