"""Training of the mask, quality and order heads on their samples."""

from ftsite.jobs.stage import BatchContext
from parsing.engine import device
from parsing.engine.learned import serialization
from parsing.engine.learned.networks.mask_head import MaskHead
from parsing.engine.learned.training.losses import iterate_candidate_losses, iterate_mask_losses
from parsing.engine.learned.training.optimizer import train_network
from parsing.engine.learned.training.targets import CandidateSamples, MaskSamples
from parsing.engine.store import Arrays

MASK_LEARNING_RATE = 6e-3
CANDIDATE_LEARNING_RATE, CANDIDATE_WEIGHT_DECAY = 1.2e-2, 0.3
# A head with fewer samples is omitted.
MIN_SAMPLE_COUNT = 30


def train_mask_head(
    samples: MaskSamples, class_count: int, effort: float, batch_context: BatchContext
) -> Arrays:
    """Return the head's weights by stored key, or none for too few `samples`."""
    sample_count = len(samples.labels)
    if sample_count < MIN_SAMPLE_COUNT:
        return {}
    head = MaskHead(class_count).to(device.DEVICE)
    train_network(
        head,
        iterate_mask_losses(head, samples),
        step_count=max(2, round(effort * min(0.9 * sample_count**0.77, 2000))),
        learning_rates=(MASK_LEARNING_RATE, 0),
        report_progress=batch_context.report_progress,
    )
    return serialization.MASK_HEAD.export_network(head)


def train_candidate_head(
    head_format: serialization.NetworkFormat,
    samples: CandidateSamples,
    class_count: int,
    batch_context: BatchContext,
) -> Arrays:
    """Return the quality or order head's weights by stored key, or none for too few `samples`."""
    sample_count = len(samples.targets)
    if sample_count < MIN_SAMPLE_COUNT:
        return {}
    head = head_format.network_type(class_count).to(device.DEVICE)
    train_network(
        head,
        iterate_candidate_losses(head, samples),
        step_count=min(100 + sample_count // 40, 600),
        learning_rates=(CANDIDATE_LEARNING_RATE, 0),
        report_progress=batch_context.report_progress,
        weight_decay=CANDIDATE_WEIGHT_DECAY,
    )
    return head_format.export_network(head)
