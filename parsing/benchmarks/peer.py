"""The speed of Mask2Former (Swin-T, float32, random weights) on the same photos and cores."""

from typing import Any

import numpy as np
import torch
from transformers import Mask2FormerConfig, Mask2FormerForUniversalSegmentation, SwinConfig

from datasets.scene import SceneClass
from parsing.benchmarks import Metrics
from parsing.benchmarks.context import CORE_COUNT, BenchmarkContext
from parsing.benchmarks.timing import measure_median_ms
from parsing.engine import device
from parsing.engine.structures.collection import Example
from parsing.engine.truth import draw_truth

FORWARD_PASS_COUNT = 7
TRAINING_STEP_COUNT = 3


def run_benchmark(context: BenchmarkContext) -> Metrics:
    device.set_thread_count(CORE_COUNT)
    classes = context.model.scene_classes
    backbone = SwinConfig(out_features=["stage1", "stage2", "stage3", "stage4"])
    config = Mask2FormerConfig(backbone_config=backbone)
    config.num_labels = len(classes)
    network = Mask2FormerForUniversalSegmentation(config).to(device.DEVICE)
    examples = context.test_examples[: min(context.photo_count, FORWARD_PASS_COUNT)]
    batches = [_build_batch(example, classes) for example in examples]

    @torch.inference_mode()
    def run_forward_pass(batch: dict[str, Any]) -> None:
        network(batch["pixel_values"]).class_queries_logits.cpu()

    def run_training_step(batch: dict[str, Any]) -> None:
        loss = network(**batch).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()

    network.eval()
    forward_ms = measure_median_ms(run_forward_pass, batches)
    network.train()
    optimizer = torch.optim.AdamW(network.parameters(), 1e-4)
    step_ms = measure_median_ms(run_training_step, batches[:TRAINING_STEP_COUNT])
    return {
        "forward_ms": forward_ms,
        "training_step_ms": step_ms,
        "epoch_seconds": step_ms * context.model.image_count / 1000,
    }


def _build_batch(example: Example, classes: tuple[SceneClass, ...]) -> dict[str, Any]:
    """Return a batch of one: (1, 3, H, W) pixels, (N, H, W) amodal masks and (N,) labels."""
    pixels = example.photo().pixels
    shape = pixels.shape[0], pixels.shape[1]
    objects = draw_truth(example.scene(), classes, shape).objects
    masks = [scene_object.mask.to_array(shape) for scene_object in objects]
    labels = [scene_object.label for scene_object in objects]
    return {
        "pixel_values": device.to_tensor(pixels).permute(2, 0, 1)[None].contiguous() / 64 - 2,
        "mask_labels": [device.to_tensor(np.array(masks, np.float32).reshape(-1, *shape))],
        "class_labels": [device.to_tensor(np.array(labels, np.int64))],
    }
