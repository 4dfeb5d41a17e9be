"""The frozen DINOv2 backbone and its int8-quantized output."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from datasets.masks.mask import Box, Shape
from datasets.patch_budget import PATCH_SIZE
from ftsite.errors import UserError
from parsing.engine import device
from parsing.engine.learned.config import LearnedConfig
from parsing.engine.learned.grids import resize_image
from parsing.engine.learned.networks.checkpoint import Checkpoint, locate_checkpoint
from parsing.engine.learned.networks.quantization import quantize_linear_layers
from parsing.engine.learned.networks.tiling import compute_blend_weights, split_tiles

# The layers whose outputs are concatenated, as fractions of the encoder's depth.
LAYER_DEPTH_FRACTIONS = (0.25, 0.5, 0.75, 1.0)
NETWORK_CLASS_NAMES = {"dinov2": "Dinov2Model", "dinov2_with_registers": "Dinov2WithRegistersModel"}
IMAGENET_MEAN = np.array([123.675, 116.28, 103.53], np.float32)
IMAGENET_STD = np.array([58.395, 57.12, 57.375], np.float32)


@dataclass(frozen=True, eq=False)
class PatchFeatures:
    """The patch tokens of one image, quantized per channel: `codes * scale + offset`.

    `codes` is (rows, columns, channels), with the layers concatenated from shallow to deep.
    `class_token` is that of the last layer, L2-normalized.
    """

    codes: NDArray[np.int8]
    scale: NDArray[np.float32]
    offset: NDArray[np.float32]
    class_token: NDArray[np.float32]


def compute_attention_per_head(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, *_: object, **options: float
) -> tuple[Tensor, None]:
    """Return scaled dot-product attention (1, tokens, heads, dim) for (1, heads, tokens, dim).

    Uses two matrix products per head: in bfloat16 on a CPU, torch's fused kernel is slower.
    """
    heads = zip(query[0] * options["scaling"], key[0], value[0], strict=True)
    linear = nn.functional.linear
    outputs = [linear(linear(q, k).softmax(-1), v.T) for q, k, v in heads]
    return torch.stack(outputs, dim=1)[None], None


@dataclass(frozen=True)
class EncoderSpec:
    """All that determines the features of an image. The last three fields are config keys."""

    checkpoint: Checkpoint
    tile_size: int
    depth: float
    int8: bool

    @classmethod
    def from_config(cls, config: LearnedConfig, expected_sha256: str | None = None) -> EncoderSpec:
        checkpoint = locate_checkpoint(config.encoder, expected_sha256)
        return cls(checkpoint, config.tile_size, config.depth, config.int8)

    @property
    def identity(self) -> tuple[object, ...]:
        """The part of a cache key that stands for the encoder, on any machine."""
        return self.checkpoint.sha256, self.tile_size, self.depth, self.int8


class Encoder:
    """A DINOv2 model, with or without register tokens."""

    def __init__(self, spec: EncoderSpec) -> None:
        self.tile_size = spec.tile_size
        self.network = _load_network(spec.checkpoint)
        layers = self.network.encoder.layer
        layer_count = max(1, round(spec.depth * len(layers)))
        self.layer_indices = [round(fraction * layer_count) for fraction in LAYER_DEPTH_FRACTIONS]
        del layers[layer_count:]
        if spec.int8 and device.PREFERS_INT8:
            quantize_linear_layers(layers)

    @torch.inference_mode()
    def __call__(self, pixels: NDArray[np.uint8], grid: Shape) -> PatchFeatures:
        """Return the features of the RGB image `pixels` (h, w, 3), resized to `grid` patches."""
        image = resize_image(pixels, (grid[0] * PATCH_SIZE, grid[1] * PATCH_SIZE))
        hidden_size = self.network.config.hidden_size
        features = torch.zeros(*grid, len(self.layer_indices) * hidden_size, device=device.DEVICE)
        class_token = torch.zeros(hidden_size, device=device.DEVICE)
        tiles = split_tiles(grid, self.tile_size)
        crops = (image[Box(*(PATCH_SIZE * edge for edge in tile)).slices] for tile in tiles)
        blend_weights = compute_blend_weights(tiles, grid)
        with device.open_thread_pool(min(len(tiles), device.get_parallel_task_count())) as pool:
            tile_tokens = pool.map(self._encode_tile, crops)
            for tile, weights, tokens in zip(tiles, blend_weights, tile_tokens, strict=True):
                # The class token and any register tokens precede the patch tokens.
                patch_tokens = tokens[-weights.size :].view(*tile.shape, -1)
                features[tile.slices].addcmul_(patch_tokens, device.to_tensor(weights))
                class_token += tokens[0, -hidden_size:]
        minimum, maximum = features.amin((0, 1)), features.amax((0, 1))
        offset, scale = (maximum + minimum) / 2, ((maximum - minimum) / 254).clamp(min=1e-6)
        codes = features.sub_(offset).div_(scale).round_().to(torch.int8)
        tensors = codes, scale, offset, nn.functional.normalize(class_token, dim=0)
        return PatchFeatures(*(tensor.cpu().numpy() for tensor in tensors))

    @torch.inference_mode()
    def _encode_tile(self, image: NDArray[np.uint8]) -> Tensor:
        """Return float32 (tokens, channels): the normalized outputs of the selected layers."""
        normalized = (image - IMAGENET_MEAN) / IMAGENET_STD
        batch = device.to_tensor(normalized).permute(2, 0, 1)[None].to(device.COMPUTE_DTYPE)
        hidden_states = [self.network.embeddings(batch)]
        for layer in self.network.encoder.layer:
            hidden_states.append(layer(hidden_states[-1]))
        outputs = [self.network.layernorm(hidden_states[index][0]) for index in self.layer_indices]
        return torch.cat(outputs, 1).float()


@lru_cache(2)
def load_encoder(spec: EncoderSpec) -> Encoder:
    """Return the encoder of `spec`. The most recent ones stay loaded."""
    return Encoder(spec)


def _load_network(checkpoint: Checkpoint) -> Any:
    """Return the transformers model. Raises `UserError` unless it is a complete DINOv2."""
    # transformers takes seconds to import, and a run on cached features never needs it.
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    transformers.AttentionInterface.register("per_head", compute_attention_per_head)
    is_cpu_bfloat16 = device.DEVICE.type == "cpu" and torch.bfloat16 == device.COMPUTE_DTYPE
    config, _ = transformers.PreTrainedConfig.get_config_dict(checkpoint.directory)
    model_type, patch_size = config.get("model_type"), config.get("patch_size")
    if model_type not in NETWORK_CLASS_NAMES or patch_size != PATCH_SIZE:
        raise UserError(
            f"The encoder '{checkpoint.name}' has model_type {model_type!r} and patch_size "
            f"{patch_size}, expected one of {sorted(NETWORK_CLASS_NAMES)} and {PATCH_SIZE}."
        )
    network, loading_info = getattr(transformers, NETWORK_CLASS_NAMES[model_type]).from_pretrained(
        checkpoint.directory,
        attn_implementation="per_head" if is_cpu_bfloat16 else "sdpa",
        use_safetensors=True,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    mismatched_keys = [key for key, *_ in loading_info["mismatched_keys"]]
    if invalid_keys := sorted([*loading_info["missing_keys"], *mismatched_keys]):
        raise UserError(
            f"The encoder '{checkpoint.name}' does not match its config.json: {len(invalid_keys)} "
            f"weights, such as '{invalid_keys[0]}', are missing or have another shape."
        )
    return network.eval().to(device.DEVICE, device.COMPUTE_DTYPE)
