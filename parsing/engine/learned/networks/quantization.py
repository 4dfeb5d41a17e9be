"""Dynamic int8 quantization of linear layers, on the oneDNN kernels of torch's x86 backend."""

import cv2
import torch
from torch import Tensor, nn

# Without VNNI, the kernel adds two uint8 × int8 products in 16 bits. With weights in [-64, 64]
# that sum cannot saturate, so every x86 CPU computes the same integers.
MAX_WEIGHT_CODE = 64
# One less than the range of uint8, which leaves room to round the zero point.
ACTIVATION_STEP_COUNT = 254


class Int8Linear(nn.Module):
    """`linear` with symmetric per-channel weights and asymmetric per-tensor activations."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach()
        self.weight_scales = weight.abs().amax(1).clamp(min=1e-12) / MAX_WEIGHT_CODE
        self.weight_zero_points = torch.zeros(len(weight), dtype=torch.long)
        codes = (weight / self.weight_scales[:, None]).round().to(torch.int8)
        self.packed_weight = torch.ops.onednn.qlinear_prepack(codes, None)
        self.bias = None if linear.bias is None else linear.bias.detach()

    def forward(self, features: Tensor) -> Tensor:
        """Return float32 (..., out_features) for float32 `features` (..., in_features)."""
        rows = features.reshape(-1, features.shape[-1])
        minimum, maximum = min(float(rows.amin()), 0), max(float(rows.amax()), 1e-12)
        scale = (maximum - minimum) / ACTIVATION_STEP_COUNT
        zero_point = int(-minimum / scale) + 1
        # One pass that scales, rounds and casts; torch needs three.
        codes = cv2.convertScaleAbs(rows.numpy(), alpha=1 / scale, beta=zero_point)
        output = torch.ops.onednn.qlinear_pointwise(
            torch.from_numpy(codes),
            x_scale=scale,
            x_zero_point=zero_point,
            qw=self.packed_weight,
            w_scale=self.weight_scales,
            w_zero_point=self.weight_zero_points,
            bias=self.bias,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        )
        return output.view(*features.shape[:-1], -1)


def quantize_linear_layers(network: nn.Module) -> None:
    """Replace every `nn.Linear` in `network` by an `Int8Linear`, in place."""
    for name, module in list(network.named_modules()):
        if isinstance(module, nn.Linear):
            network.set_submodule(name, Int8Linear(module))
