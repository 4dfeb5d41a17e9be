"""Layers and tensor operations shared by the heads. Feature maps are channels last."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional


class TrainableNetwork(nn.Module, ABC):
    """A network that declares which optimizer updates each of its parameters."""

    @abstractmethod
    def get_adamw_matrices(self) -> list[Tensor]:
        """Return the 2-D parameters that use AdamW: class embeddings and output layers.

        The other 2-D parameters use Muon. Vectors and scalars always use AdamW.
        """


class Conv3x3(nn.Linear):
    """A zero-padded 3×3 convolution. Its kernel is stored as a matrix, which Muon requires."""

    def __init__(
        self, in_channels: int, out_channels: int, stride: int = 1, dilation: int = 1
    ) -> None:
        super().__init__(3 * 3 * in_channels, out_channels)
        self.stride, self.dilation = stride, dilation

    def forward(self, features: Tensor) -> Tensor:
        kernel = self.weight.view(self.out_features, 3, 3, -1).permute(0, 3, 1, 2)
        output = functional.conv2d(
            features.permute(0, 3, 1, 2),
            kernel,
            self.bias,
            self.stride,
            padding=self.dilation,
            dilation=self.dilation,
        )
        return output.permute(0, 2, 3, 1)


def sample_bilinear(
    features: Tensor, batch_indices: Tensor | int, rows: Tensor, columns: Tensor
) -> Tensor:
    """Return float32 (*points, channels): `features` (batch, h, w, channels) at the given points.

    `batch_indices`, `rows` and `columns` broadcast to the shape `points`. Element (0, 0) has its
    centre at (0.5, 0.5), and coordinates are clamped to the border.
    """
    _, height, width, channel_count = features.shape
    y, x = (rows - 0.5).clamp(0, height - 1), (columns - 0.5).clamp(0, width - 1)
    top, bottom = ((batch_indices * height + row.long()) * width for row in (y, y.ceil()))
    left, right = x.long(), x.ceil().long()
    corners = torch.stack([top + left, top + right, bottom + left, bottom + right], -1)
    dy, dx = y.frac(), x.frac()
    weights = torch.stack([(1 - dy) * (1 - dx), (1 - dy) * dx, dy * (1 - dx), dy * dx], -1)
    values = functional.embedding_bag(
        corners.view(-1, 4),
        features.reshape(-1, channel_count).float(),
        per_sample_weights=weights.view(-1, 4),
        mode="sum",
    )
    return values.view(*corners.shape[:-1], channel_count)


def compute_box_iou(first: Tensor, second: Tensor) -> Tensor:
    """Return the elementwise IoU (...) of two box tensors (..., 4) that broadcast together."""
    overlap = first[..., 2:].minimum(second[..., 2:]) - first[..., :2].maximum(second[..., :2])
    intersection, *areas = (
        size[..., 0] * size[..., 1]
        for size in (overlap.relu(), *(box[..., 2:] - box[..., :2] for box in (first, second)))
    )
    return intersection / (areas[0] + areas[1] - intersection).clamp(min=1e-6)
