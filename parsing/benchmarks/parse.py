"""The latency of a warm parse in the engine, and of the reference encoder pass."""

from statistics import median

import torch
import transformers

from datasets.masks.mask import Shape
from datasets.patch_budget import PATCH_SIZE
from datasets.photo import decode, read_header
from parsing.benchmarks import Metrics
from parsing.benchmarks.context import CORE_COUNT, BenchmarkContext
from parsing.benchmarks.timing import time_call
from parsing.engine import device
from parsing.engine.learned.grids import compute_patch_grid
from parsing.engine.learned.networks.encoder import load_encoder
from parsing.engine.learned.source import LearnedSource
from parsing.jobs.model_cache import load_parser

# The reference pass has 24×24 patches for a 256×256 photo, and scales with area up to 28×56.
PATCHES_PER_PIXEL = (24 / 256) ** 2
MAX_PATCHES = 28 * 56


def run_benchmark(context: BenchmarkContext) -> Metrics:
    device.set_thread_count(CORE_COUNT)
    parser = load_parser(context.model)
    reference_encoder = build_reference_encoder()

    def time_photo(data: bytes) -> dict[str, float]:
        """Return the seconds per phase, timed consecutively so that system load is comparable."""
        photo, decoding_seconds = time_call(lambda: decode(data))
        inference, evidence_seconds = time_call(lambda: parser.read(photo))
        inference_seconds = time_call(inference.parse)[1]
        row = {
            "whole": decoding_seconds + evidence_seconds + inference_seconds,
            "decoding": decoding_seconds,
            "evidence": evidence_seconds,
            "inference": inference_seconds,
        }
        if isinstance(parser.source, LearnedSource):
            grid = parser.source.scale.compute_grid(photo.shape)
            encoder = load_encoder(parser.source.encoder_spec)
            row["encoder"] = time_call(lambda: encoder(photo.pixels, grid))[1]
            row["all_but_encoder"] = row["whole"] - row["encoder"]
        _, row["encoder_pass"] = time_call(
            lambda: run_reference_pass(reference_encoder, photo.shape)
        )
        return row

    time_photo(context.photo_files[0])  # Warm-up.
    rows = [time_photo(data) for data in context.photo_files]
    shapes = [read_header(data).shape for data in context.photo_files]
    median_shape = sorted(shapes, key=lambda shape: shape[0] * shape[1])[len(shapes) // 2]
    return {
        "photo_size": f"{median_shape[1]}×{median_shape[0]}",
        "encoder_pass_patches": "{}×{}".format(*compute_reference_grid(median_shape)),
        "device": f"{device.DEVICE.type}, {device.COMPUTE_DTYPE}".replace("torch.", ""),
        "instruction_set": torch.backends.cpu.get_cpu_capability(),
        **{f"{name}_ms": 1000 * median(row[name] for row in rows) for name in rows[0]},
    }


def compute_reference_grid(shape: Shape) -> Shape:
    """Return the (rows, columns) of patches in the reference pass for a photo of `shape`."""
    patch_count = round(PATCHES_PER_PIXEL * shape[0] * shape[1])
    return compute_patch_grid(shape, max(1, min(patch_count, MAX_PATCHES)))


def build_reference_encoder() -> torch.nn.Module:
    """Return transformers' dinov2-small with random weights, which do not affect its latency."""
    config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    return transformers.Dinov2Model(config).eval().requires_grad_(False).to(device.DEVICE)


@torch.inference_mode()
def run_reference_pass(encoder: torch.nn.Module, shape: Shape) -> None:
    row_count, column_count = compute_reference_grid(shape)
    height, width = row_count * PATCH_SIZE, column_count * PATCH_SIZE
    encoder(torch.ones(1, 3, height, width, device=device.DEVICE)).pooler_output.cpu()
