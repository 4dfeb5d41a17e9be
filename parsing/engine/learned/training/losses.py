"""Loss functions. Each `iterate_*_losses` yields the loss functions of one minibatch per step."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched, repeat
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from parsing.engine import device
from parsing.engine.learned.detection.roi_features import flip_roi_maps
from parsing.engine.learned.networks.candidate_heads import CandidateMLP, QualityHead
from parsing.engine.learned.networks.dense_head import DenseHead, DenseHeadOutput
from parsing.engine.learned.networks.layers import compute_box_iou
from parsing.engine.learned.networks.mask_head import MaskHead
from parsing.engine.learned.training.crop_sampler import Crop
from parsing.engine.learned.training.optimizer import Minibatch, get_shard_count
from parsing.engine.learned.training.targets import NO_FOLD, CandidateSamples, MaskSamples
from parsing.engine.truth import UNLABELLED

MASK_BATCH_SIZE, CANDIDATE_BATCH_SIZE = 32, 512
CHANNEL_DROPOUT_RATE = 0.1
CANDIDATE_NOISE_STD = 0.03
# Cells sampled for box regression overrepresent small things, so the class losses downweight them.
THING_CELL_WEIGHT = 0.25
NON_EXCLUSIVE_LOSS_WEIGHT, BOX_LOSS_WEIGHT, MASK_SCORE_LOSS_WEIGHT = 0.4, 0.65, 0.3
# Relative to the box loss.
BOUNDARY_LOSS_WEIGHT = 2
# Partial credit for predicting a class that is newer than the annotation. Its objects may be in the
# photo, labelled as background or as what they occlude. Below 1, the prediction is still penalized.
SOFT_LABEL_WEIGHT = 0.9


class UpdateAges(NamedTuple):
    """The number of updates since each image's annotation, and each class, was added."""

    images: NDArray[np.int32]
    classes: NDArray[np.int32]


def iterate_dense_losses(
    head: DenseHead, crops: Iterator[Crop], ages: UpdateAges, batch_size: int
) -> Iterator[Minibatch]:
    """Yield softmax cross-entropy + per-class binary cross-entropy + box and boundary losses."""
    shard_count = get_shard_count()
    for batch in batched(crops, batch_size, strict=True):
        noise = torch.rand(batch_size, len(head.feature_mean), device=device.DEVICE)
        dropout_factors = (noise > CHANNEL_DROPOUT_RATE) / (1 - CHANNEL_DROPOUT_RATE)
        yield [
            partial(
                _compute_dense_loss,
                head,
                batch[shard::shard_count],
                dropout_factors[shard::shard_count],
                ages,
            )
            for shard in range(shard_count)
        ]


def iterate_mask_losses(head: MaskHead, samples: MaskSamples) -> Iterator[Minibatch]:
    """Yield binary cross-entropy + Dice loss on the positive ROIs, plus the score loss on all."""
    # Only positive ROIs supervise the mask, so they are oversampled.
    sampling_weights = torch.from_numpy(1.0 + 2 * (samples.target_areas > 0))
    shard_count = get_shard_count()
    while True:
        rows = sampling_weights.multinomial(MASK_BATCH_SIZE, replacement=True).numpy()
        yield [
            partial(_compute_mask_loss, head, samples, shard_rows, bool(torch.rand(()) < 0.5))
            for shard_rows in np.split(rows, shard_count)
        ]


def iterate_candidate_losses(head: CandidateMLP, samples: CandidateSamples) -> Iterator[Minibatch]:
    """Yield binary cross-entropy on noisy features. Validation images are drawn twice as often."""
    features, labels = device.to_tensor(samples.features), device.to_tensor(samples.labels)
    targets = device.to_tensor(samples.targets)
    is_training_image = device.to_tensor(samples.folds == NO_FOLD)
    sampling_weights = torch.where(is_training_image, 1.0, 2.0)

    def compute_loss() -> Tensor:
        rows = sampling_weights.multinomial(CANDIDATE_BATCH_SIZE, replacement=True)
        noise = CANDIDATE_NOISE_STD * torch.randn_like(features[rows])
        logits = head(features[rows] + noise, labels[rows])
        if isinstance(head, QualityHead):
            logits = logits + head.training_set_bias * is_training_image[rows]
        return functional.binary_cross_entropy_with_logits(logits, targets[rows])

    return repeat([compute_loss])


def _compute_mask_loss(
    head: MaskHead, samples: MaskSamples, rows: NDArray[np.int64], is_flipped: bool
) -> Tensor:
    maps = device.to_tensor(samples.maps[rows]) / 127
    targets = device.to_tensor(samples.target_masks[rows]) / 255
    if is_flipped:
        maps, targets = flip_roi_maps(maps), targets.flip(2)
    scalars, labels = (device.to_tensor(array[rows]) for array in (samples.scalars, samples.labels))
    mask_logits, score_logits = head(maps, scalars, labels)
    target_areas = device.to_tensor(samples.target_areas[rows])
    probabilities, is_positive = mask_logits.sigmoid(), target_areas > 0
    bce = functional.binary_cross_entropy_with_logits(mask_logits, targets, reduction="none")
    dice = 1 - 2 * (probabilities * targets).sum((1, 2)) / (
        (probabilities + targets).sum((1, 2)) + 1
    )
    intersections = ((mask_logits > 0) * targets).sum((1, 2))
    unions = (mask_logits > 0).sum((1, 2)) + target_areas - intersections
    score_targets = ((intersections / unions.clamp(min=1) - 0.5) * 20).sigmoid()
    score_loss = functional.binary_cross_entropy_with_logits(score_logits, score_targets)
    mask_loss = (is_positive * (2 * bce.mean((1, 2)) + dice)).mean()
    return mask_loss + MASK_SCORE_LOSS_WEIGHT * score_loss


def _compute_dense_loss(
    head: DenseHead, crops: Sequence[Crop], dropout_factors: Tensor, ages: UpdateAges
) -> Tensor:
    features = _stack_padded(
        [
            head.standardize_features(crop.features, factors)
            for crop, factors in zip(crops, dropout_factors, strict=True)
        ]
    )
    pixels = _stack_padded([device.to_tensor(crop.pixels) for crop in crops])
    cells = _concatenate_rows(
        [np.insert(crop.cells, 0, batch_index, 1) for batch_index, crop in enumerate(crops)]
    )
    with device.enable_autocast():
        output = head(features, pixels, cells)

    class_count = output.exclusive_logits.shape[1]
    labels = _concatenate_rows([crop.labels for crop in crops]).long()
    amodal_targets = _concatenate_rows(
        [np.unpackbits(crop.amodal_bits, 1, class_count) for crop in crops]
    )
    amodal_targets.scatter_(1, labels.clamp(min=0)[:, None], 1)
    has_box = _concatenate_rows(
        [np.arange(len(crop.cells))[::-1] < len(crop.boxes) for crop in crops]
    )
    cell_weights = torch.where(has_box, THING_CELL_WEIGHT, 1.0) * (labels != UNLABELLED)
    is_newer_class = ages.images[[crop.image_index for crop in crops], None] > ages.classes
    soft_labels = device.to_tensor(is_newer_class * np.float32(SOFT_LABEL_WEIGHT))[cells[:, 0]]
    label_credit = soft_labels.scatter(1, labels.clamp(min=0)[:, None], 1)
    exclusive_losses = -((output.exclusive_logits.softmax(1) * label_credit).sum(1) + 1e-20).log()
    non_exclusive_losses = functional.binary_cross_entropy_with_logits(
        output.non_exclusive_logits, amodal_targets.float(), 1 - soft_labels, reduction="none"
    ).sum(1)
    cell_losses = exclusive_losses + NON_EXCLUSIVE_LOSS_WEIGHT * non_exclusive_losses
    class_loss = (cell_weights * cell_losses).mean()
    thing_output = DenseHeadOutput(*(tensor[has_box] for tensor in output))
    target_boxes = _concatenate_rows([crop.boxes for crop in crops])
    thing_loss = _compute_box_loss(thing_output, cells[has_box], target_boxes)
    if head.has_boundaries:
        is_boundary = _concatenate_rows([crop.is_boundary for crop in crops])
        thing_loss += BOUNDARY_LOSS_WEIGHT * functional.binary_cross_entropy_with_logits(
            thing_output.boundary_logits, is_boundary.float(), reduction="sum"
        )
    return class_loss + BOX_LOSS_WEIGHT * thing_loss / (len(cells) / 8)


def _compute_box_loss(output: DenseHeadOutput, cells: Tensor, target_boxes: Tensor) -> Tensor:
    """Return L1 loss on log distances + IoU loss + IoU prediction loss, summed over `cells`."""
    centres = cells[:, 1:] + 0.5
    distances = torch.cat([centres - target_boxes[:, :2], target_boxes[:, 2:] - centres], 1)
    ious = compute_box_iou(output.decode_boxes(cells), target_boxes)
    iou_prediction_loss = functional.binary_cross_entropy_with_logits(
        output.iou_logits, ious.detach(), reduction="sum"
    )
    l1_loss = (output.box_distances - distances.log1p()).abs().sum() / 4
    return l1_loss + (1 - ious).sum() + iou_prediction_loss


def _stack_padded(maps: Sequence[Tensor]) -> Tensor:
    """Return `maps` (h, w, channels) as one batch, zero-padded at the bottom and the right."""
    height, width = (max(tensor.shape[axis] for tensor in maps) for axis in (0, 1))
    batch = maps[0].new_zeros(len(maps), height, width, maps[0].shape[2])
    for padded, tensor in zip(batch, maps, strict=True):
        padded[: tensor.shape[0], : tensor.shape[1]] = tensor
    return batch


def _concatenate_rows(arrays: Sequence[NDArray]) -> Tensor:
    return device.to_tensor(np.concatenate(arrays))
