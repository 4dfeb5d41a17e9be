"""Measure definitions and result rows. Values are percentages; None means a zero denominator.

The field names of the rows are keys in API responses and downloads.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple


class Measure(NamedTuple):
    """The display title and one-sentence definition of a measure."""

    title: str
    meaning: str


THING_MEASURES = {
    "mask_ap": Measure("Mask AP", "Average precision of thing masks, over IoU 0.5 to 0.95."),
    "mask_ap50": Measure("Mask AP50", "Average precision of thing masks at IoU 0.5."),
    "mask_ap75": Measure("Mask AP75", "Average precision of thing masks at IoU 0.75."),
    "f1": Measure("F1", "Harmonic mean of the object precision and recall of things."),
    "keep_rate": Measure("Keep rate", "True things with an instance at IoU 0.85 or more."),
    "matched_iou": Measure("IoU of matches", "Mean mask IoU of the matched things."),
    "boundary_iou": Measure("Boundary IoU", "Mean IoU of the contour bands of matched things."),
}

MEASURES = {
    "per_pixel": Measure("Per-pixel rate", "Labelled pixels predicted with the correct class."),
    "per_class": Measure(
        "Per-class rate", "The per-pixel rate of each class, averaged with equal class weights."
    ),
    "miou": Measure(
        "Mean IoU", "Intersection over union of true and predicted pixels, averaged over classes."
    ),
    "object_precision": Measure(
        "Object precision", "Instances that match a true object of their class (IoU over 0.5)."
    ),
    "object_recall": Measure("Object recall", "True objects that an instance matches."),
    "pixel_precision": Measure(
        "Pixel precision", "Pixels covered by an instance whose frontmost instance is correct."
    ),
    "pixel_recall": Measure(
        "Pixel recall", "Labelled pixels whose frontmost instance has the correct class."
    ),
    "hidden_iou": Measure("Hidden IoU", "Mean IoU of the occluded parts of matched things."),
    "pq": Measure(
        "Panoptic quality", "F1 score of the visible segments, times the mean IoU of the matches."
    ),
    "order_accuracy": Measure(
        "Order accuracy", "Overlapping pairs of matched objects in the correct depth order."
    ),
    "thing_order_accuracy": Measure("Order of things", "Order accuracy between two things."),
    "true_mask_order_accuracy": Measure(
        "Order of true masks", "Order accuracy when the model is given the true objects."
    ),
    "true_mask_thing_order_accuracy": Measure(
        "Order of true things", "Order accuracy between two things, given the true objects."
    ),
    "large_thing_recall": Measure(
        "Recall of large things", "Object recall for things of 256 pixels or more."
    ),
    **THING_MEASURES,
    "instances": Measure("Instances", "Number of predicted objects."),
}


class SizeBand(NamedTuple):
    """The objects whose area is from `low` up to, but not including, `high` percent of a photo."""

    low: float
    high: float
    label: str


SIZE_BANDS = (
    SizeBand(0, 0.1, "under 0.1% of the photo"),
    SizeBand(0.1, 1, "0.1% to 1% of the photo"),
    SizeBand(1, 10, "1% to 10% of the photo"),
    SizeBand(10, math.inf, "10% of the photo or more"),
)


class ObjectMeasures(NamedTuple):
    """`objects` is the ground-truth count, and `instances` the count of scored predictions."""

    precision: float | None
    recall: float | None
    objects: int
    instances: int


class ClassMeasures(NamedTuple):
    """`pixels` and `objects` are ground-truth counts; `instances` counts scored predictions."""

    rate: float | None
    iou: float | None
    object_precision: float | None
    object_recall: float | None
    pixel_precision: float | None
    pixel_recall: float | None
    pq: float | None
    pixels: int
    objects: int
    instances: int
    mask_ap: float | None
    keep_rate: float | None


class CurvePoint(NamedTuple):
    """Object precision and recall at the threshold `score`, which is in [0, 1] and inclusive."""

    score: float
    precision: float | None
    recall: float | None


class ScoreBand(NamedTuple):
    """A calibration bin: the instances with scores from `low` to `high`, both in [0, 1]."""

    low: float
    high: float
    mean_score: float
    precision: float | None
    instances: int


def compute_percentage(numerator: float, denominator: float) -> float | None:
    """Return `100 * numerator / denominator`, or None if `denominator` is 0."""
    return 100 * numerator / denominator if denominator else None


def compute_mean(values: Iterable[float | None]) -> float | None:
    """Return the mean of the values that are not None, or None if there are none."""
    defined_values = [value for value in values if value is not None]
    return sum(defined_values) / len(defined_values) if defined_values else None
