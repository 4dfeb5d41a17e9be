"""Integer counts that are additive over images, and the measures computed from them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from datasets.scene import Kind
from parsing.engine.metrics.average_precision import (
    IOU_50,
    IOU_75,
    IOU_85,
    ThresholdMeasures,
    compute_threshold_measures,
)
from parsing.engine.metrics.details import Details
from parsing.engine.metrics.measures import (
    SIZE_BANDS,
    THING_MEASURES,
    ClassMeasures,
    CurvePoint,
    ObjectMeasures,
    ScoreBand,
    SizeBand,
    compute_mean,
    compute_percentage,
)

FORMAT_VERSION = 2
# Lower edges of the size bins, in pixels of amodal mask area.
SIZE_BIN_EDGES = (0, 16**2, 32**2, 96**2)
MIN_LARGE_AREA = SIZE_BIN_EDGES[1]
# IoUs are summed in fixed point, so that a total does not depend on the order of the images.
IOU_SCALE = 1_000_000
# The predicted class id of a pixel that no instance covers, if there is no background class.
UNCOVERED = -1

# Field of `Tally` -> key in its stored JSON.
_JSON_KEYS = {
    "confusion": "confusion",
    "instance_confusion": "painted",
    "object_counts": "objects",
    "occluded_counts": "hidden",
    "occluded_iou_sums": "hidden_fit",
    "segment_counts": "segments",
    "segment_iou_sums": "segment_fit",
    "order_counts": "orders",
    # Absent from format 1.
    "size_counts": "sizes",
    "score_remainders": "score_remainders",
    "detection_counts": "detections",
    "match_iou_sums": "match_ious",
    "boundary_iou_sums": "boundary_ious",
}

type CountTable = Counter[tuple[int, ...]]


class Outcome(IntEnum):
    """The result of matching an object or a segment. The values are stored."""

    TRUE_POSITIVE = 0
    FALSE_NEGATIVE = 1
    FALSE_POSITIVE = 2
    IGNORED = 3


class ObjectKey(NamedTuple):
    """A key of `Tally.object_counts`, stored in this field order.

    `size_bin` is one of `SIZE_BIN_EDGES`. `score_percent` is rounded down (in format 1, to the
    nearest integer), and is 0 for a false negative.
    """

    class_id: int
    is_thing: int
    size_bin: int
    score_percent: int
    outcome: int


@dataclass
class Tally:
    """Evaluation counts for a set of images. Disjoint sets combine with `+`.

    Attributes:
        confusion: [true class id, predicted class id] labelled pixels.
        instance_confusion: [true class id, class id of the frontmost instance] labelled pixels.
        object_counts: [ObjectKey] matches, unmatched true objects and unmatched instances.
        occluded_counts: [class id,] matched things that are occluded.
        occluded_iou_sums: [class id,] the IoUs of their occluded parts, times `IOU_SCALE`.
        segment_counts: [class id, outcome] panoptic segments.
        segment_iou_sums: [class id,] the IoUs of matched segments, times `IOU_SCALE`.
        order_counts: [uses ground-truth masks, both are things, is correct] overlapping pairs.
        size_counts: [is a thing, index into `SIZE_BANDS`, outcome] the same as `object_counts`.
        score_remainders: [is a thing, score percentage] what rounding down removed from the scores
            of true and false positives, in units of 0.0001.
        detection_counts: [DetectionKey] instances of things.
        match_iou_sums: [class id,] the mask IoUs of matched things, times `IOU_SCALE`.
        boundary_iou_sums: [class id,] their boundary IoUs, times `IOU_SCALE`.
        details: per-object results of a single image; empty in a sum.
    """

    confusion: CountTable = field(default_factory=Counter)
    instance_confusion: CountTable = field(default_factory=Counter)
    object_counts: CountTable = field(default_factory=Counter)
    occluded_counts: CountTable = field(default_factory=Counter)
    occluded_iou_sums: CountTable = field(default_factory=Counter)
    segment_counts: CountTable = field(default_factory=Counter)
    segment_iou_sums: CountTable = field(default_factory=Counter)
    order_counts: CountTable = field(default_factory=Counter)
    size_counts: CountTable = field(default_factory=Counter)
    score_remainders: CountTable = field(default_factory=Counter)
    detection_counts: CountTable = field(default_factory=Counter)
    match_iou_sums: CountTable = field(default_factory=Counter)
    boundary_iou_sums: CountTable = field(default_factory=Counter)
    details: Details = field(default_factory=Details)

    @classmethod
    def total(cls, tallies: Iterable[Tally]) -> Tally:
        """Return the sum of `tallies`, without the copy that each `+` makes."""
        total = cls()
        for tally in tallies:
            for name in _JSON_KEYS:
                getattr(total, name).update(getattr(tally, name))
        return total

    def __add__(self, other: Tally) -> Tally:
        return Tally.total([self, other])

    def as_json(self) -> dict[str, Any]:
        """Return the stored form, in which a table is a sorted list of `[*key, count]` rows."""
        tables = {
            json_key: [
                [*map(int, key), count] for key, count in sorted(getattr(self, name).items())
            ]
            for name, json_key in _JSON_KEYS.items()
        }
        return {"format": FORMAT_VERSION, **tables, "details": self.details.as_json()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Tally:
        tables = {
            name: Counter({tuple(row[:-1]): row[-1] for row in data.get(json_key, ())})
            for name, json_key in _JSON_KEYS.items()
        }
        return cls(**tables, details=Details.from_json(data.get("details", {})))

    @property
    def has_format_1_counts(self) -> bool:
        """Whether any object was counted in format 1, which lacks the later tables."""
        return self.size_counts.total() != self.object_counts.total()

    def measures(self) -> dict[str, float | None]:
        """Return each of `MEASURES` by name: a percentage, or None if its denominator is 0.

        The exception is "instances", which is a count.
        """
        by_threshold = self._compute_threshold_measures()
        class_rows = self._compute_class_measures(by_threshold).values()
        object_rows = self._select_object_counts()
        objects = _compute_object_measures(object_rows)
        large_things = _compute_object_measures(
            (key, count)
            for key, count in self._select_object_counts(Kind.THING)
            if key.size_bin >= MIN_LARGE_AREA
        )
        pixels, instance_pixels = _sum_matrix(self.confusion), _sum_matrix(self.instance_confusion)
        covered_area = instance_pixels.predicted.total() - instance_pixels.predicted[UNCOVERED]
        return {
            "per_pixel": compute_percentage(pixels.correct.total(), self.confusion.total()),
            "per_class": compute_mean(row.rate for row in class_rows),
            "miou": compute_mean(row.iou for row in class_rows),
            "object_precision": objects.precision,
            "object_recall": objects.recall,
            "pixel_precision": compute_percentage(instance_pixels.correct.total(), covered_area),
            "pixel_recall": compute_percentage(
                instance_pixels.correct.total(), self.instance_confusion.total()
            ),
            "hidden_iou": compute_percentage(
                self.occluded_iou_sums.total(), IOU_SCALE * self.occluded_counts.total()
            ),
            "pq": compute_mean(row.pq for row in class_rows),
            "order_accuracy": self._compute_order_accuracy(),
            "thing_order_accuracy": self._compute_order_accuracy(things_only=True),
            "true_mask_order_accuracy": self._compute_order_accuracy(true_masks=True),
            "true_mask_thing_order_accuracy": self._compute_order_accuracy(
                true_masks=True, things_only=True
            ),
            "large_thing_recall": large_things.recall,
            **self._compute_thing_measures(list(by_threshold.values())),
            "instances": sum(
                count for key, count in object_rows if key.outcome != Outcome.FALSE_NEGATIVE
            ),
        }

    def by_class(self) -> dict[int, ClassMeasures]:
        """Return the measures of each class in the ground truth or the predictions, by class id."""
        return self._compute_class_measures(self._compute_threshold_measures())

    def by_kind(self) -> dict[Kind, ObjectMeasures]:
        """Return the object measures of things and of stuff."""
        return {kind: _compute_object_measures(self._select_object_counts(kind)) for kind in Kind}

    def by_size(self, kind: Kind | None = None) -> dict[int, ObjectMeasures]:
        """Return the object measures by `SIZE_BIN_EDGES`. A match has its true object's area."""
        empty_bins = dict.fromkeys(SIZE_BIN_EDGES, _compute_object_measures([]))
        return empty_bins | self._group_object_measures(lambda key: key.size_bin, kind)

    def by_relative_size(self, kind: Kind | None = None) -> dict[SizeBand, ObjectMeasures]:
        """Return the object measures by `SIZE_BANDS`, or nothing for a tally of format 1."""
        if self.has_format_1_counts:
            return {}
        outcome_counts = [Counter[int]() for _ in SIZE_BANDS]
        for (is_thing, band_index, outcome), count in self.size_counts.items():
            if _is_of_kind(is_thing, kind):
                outcome_counts[band_index][outcome] += count
        return dict(zip(SIZE_BANDS, map(_summarize_outcomes, outcome_counts), strict=True))

    def precision_recall(self, kind: Kind | None = None) -> list[CurvePoint]:
        """Return a point for each score bin of width 0.01 that has instances, by decreasing score.

        A point's score is the lower edge of its bin, so it selects exactly the instances counted.
        """
        edge_offset = 0.5 if self.has_format_1_counts else 0
        object_count = _compute_object_measures(self._select_object_counts(kind)).objects
        points, true_positives, instance_count = [], 0, 0
        for score_percent, counts in sorted(self._count_by_score(kind).items(), reverse=True):
            true_positives += counts[Outcome.TRUE_POSITIVE]
            instance_count += counts.total()
            precision = compute_percentage(true_positives, instance_count)
            recall = compute_percentage(true_positives, object_count)
            points.append(CurvePoint(max(score_percent - edge_offset, 0) / 100, precision, recall))
        return points

    def calibration(self, kind: Kind | None = None) -> list[ScoreBand]:
        """Return the non-empty bins of a reliability diagram with a bin width of 0.1."""
        rows_by_bin, remainders = defaultdict(list), Counter[int]()
        for (is_thing, score_percent), remainder in self.score_remainders.items():
            remainders[score_percent] += remainder * _is_of_kind(is_thing, kind)
        for score_percent, counts in sorted(self._count_by_score(kind).items()):
            rows_by_bin[min(score_percent // 10, 9)].append(
                (
                    counts[Outcome.TRUE_POSITIVE],
                    counts.total(),
                    counts.total() * score_percent / 100 + remainders[score_percent] / 10_000,
                )
            )
        bands = []
        for bin_index, rows in rows_by_bin.items():
            true_positives, instance_count, score_sum = map(sum, zip(*rows, strict=True))
            bands.append(
                ScoreBand(
                    low=bin_index / 10,
                    high=(bin_index + 1) / 10,
                    mean_score=score_sum / instance_count,
                    precision=compute_percentage(true_positives, instance_count),
                    instances=instance_count,
                )
            )
        return bands

    def _compute_class_measures(
        self, by_threshold: dict[int, ThresholdMeasures]
    ) -> dict[int, ClassMeasures]:
        pixels, instance_pixels = _sum_matrix(self.confusion), _sum_matrix(self.instance_confusion)
        objects_by_class = self._group_object_measures(lambda key: key.class_id)
        # A predicted id 0 that is absent from the ground truth means "no class", not background.
        class_ids = {*pixels.true, *objects_by_class, *(pixels.predicted.keys() - {0})}
        rows = {}
        for class_id in sorted(class_ids):
            objects = objects_by_class.get(class_id, _compute_object_measures([]))
            true_area, intersection = pixels.true[class_id], pixels.correct[class_id]
            union = true_area + pixels.predicted[class_id] - intersection
            instance_intersection = instance_pixels.correct[class_id]
            matches = by_threshold.get(class_id)
            rows[class_id] = ClassMeasures(
                rate=compute_percentage(intersection, true_area),
                iou=compute_percentage(intersection, union) if true_area else None,
                object_precision=objects.precision,
                object_recall=objects.recall,
                pixel_precision=compute_percentage(
                    instance_intersection, instance_pixels.predicted[class_id]
                ),
                pixel_recall=compute_percentage(instance_intersection, true_area),
                pq=self._compute_panoptic_quality(class_id) if true_area else None,
                pixels=true_area,
                objects=objects.objects,
                instances=objects.instances,
                mask_ap=float(matches.average_precisions.mean()) if matches else None,
                keep_rate=compute_percentage(int(matches.match_counts[IOU_85]), objects.objects)
                if matches
                else None,
            )
        return rows

    def _select_object_counts(self, kind: Kind | None = None) -> list[tuple[ObjectKey, int]]:
        rows = ((ObjectKey(*key), count) for key, count in self.object_counts.items())
        return [(key, count) for key, count in rows if _is_of_kind(key.is_thing, kind)]

    def _compute_threshold_measures(self) -> dict[int, ThresholdMeasures]:
        """Return the measures of each thing class that has a true object, by class id."""
        if self.has_format_1_counts:
            return {}
        by_class = self._group_object_measures(lambda key: key.class_id, Kind.THING)
        object_counts = {
            class_id: row.objects for class_id, row in sorted(by_class.items()) if row.objects
        }
        return compute_threshold_measures(self.detection_counts, object_counts)

    def _compute_thing_measures(self, rows: list[ThresholdMeasures]) -> dict[str, float | None]:
        if not rows:
            return dict.fromkeys(THING_MEASURES)
        thing_rows = self._select_object_counts(Kind.THING)
        things = _compute_object_measures(thing_rows)
        match_count = sum(
            count for key, count in thing_rows if key.outcome == Outcome.TRUE_POSITIVE
        )
        average_precisions = np.mean([row.average_precisions for row in rows], axis=0)
        kept_count = sum(int(row.match_counts[IOU_85]) for row in rows)
        return {
            "mask_ap": float(average_precisions.mean()),
            "mask_ap50": float(average_precisions[IOU_50]),
            "mask_ap75": float(average_precisions[IOU_75]),
            "f1": compute_percentage(2 * match_count, things.objects + things.instances),
            "keep_rate": compute_percentage(kept_count, things.objects),
            "matched_iou": compute_percentage(self.match_iou_sums.total(), IOU_SCALE * match_count),
            "boundary_iou": compute_percentage(
                self.boundary_iou_sums.total(), IOU_SCALE * match_count
            ),
        }

    def _group_object_measures[Group: Hashable](
        self, get_group: Callable[[ObjectKey], Group], kind: Kind | None = None
    ) -> dict[Group, ObjectMeasures]:
        rows_by_group = defaultdict(list)
        for key, count in self._select_object_counts(kind):
            rows_by_group[get_group(key)].append((key, count))
        return {group: _compute_object_measures(rows) for group, rows in rows_by_group.items()}

    def _count_by_score(self, kind: Kind | None) -> dict[int, Counter[int]]:
        """Return the true-positive and false-positive counts by score percentage and outcome."""
        counts_by_score: dict[int, Counter[int]] = defaultdict(Counter)
        for key, count in self._select_object_counts(kind):
            if key.outcome in (Outcome.TRUE_POSITIVE, Outcome.FALSE_POSITIVE):
                counts_by_score[key.score_percent][key.outcome] += count
        return counts_by_score

    def _compute_panoptic_quality(self, class_id: int) -> float | None:
        true_positives = self.segment_counts[class_id, Outcome.TRUE_POSITIVE]
        false_negatives = self.segment_counts[class_id, Outcome.FALSE_NEGATIVE]
        false_positives = self.segment_counts[class_id, Outcome.FALSE_POSITIVE]
        denominator = true_positives + (false_negatives + false_positives) / 2
        return compute_percentage(self.segment_iou_sums[class_id,], IOU_SCALE * denominator)

    def _compute_order_accuracy(
        self, *, true_masks: bool = False, things_only: bool = False
    ) -> float | None:
        thing_flags = (True,) if things_only else (True, False)
        incorrect_count, correct_count = (
            sum(self.order_counts[true_masks, are_things, is_correct] for are_things in thing_flags)
            for is_correct in (False, True)
        )
        return compute_percentage(correct_count, correct_count + incorrect_count)


class _ConfusionSums(NamedTuple):
    """The diagonal, row sums and column sums of a confusion matrix, by class id."""

    correct: Counter[int]
    true: Counter[int]
    predicted: Counter[int]


def _sum_matrix(confusion: CountTable) -> _ConfusionSums:
    sums = _ConfusionSums(Counter(), Counter(), Counter())
    for (true_id, predicted_id), pixel_count in confusion.items():
        sums.correct[true_id] += pixel_count * (true_id == predicted_id)
        sums.true[true_id] += pixel_count
        sums.predicted[predicted_id] += pixel_count
    return sums


def _is_of_kind(is_thing: int, kind: Kind | None) -> bool:
    return kind is None or is_thing == (kind == Kind.THING)


def _compute_object_measures(rows: Iterable[tuple[ObjectKey, int]]) -> ObjectMeasures:
    outcome_counts = Counter[int]()
    for key, count in rows:
        outcome_counts[key.outcome] += count
    return _summarize_outcomes(outcome_counts)


def _summarize_outcomes(outcome_counts: Counter[int]) -> ObjectMeasures:
    true_positives = outcome_counts[Outcome.TRUE_POSITIVE]
    object_count = true_positives + outcome_counts[Outcome.FALSE_NEGATIVE]
    instance_count = true_positives + outcome_counts[Outcome.FALSE_POSITIVE]
    return ObjectMeasures(
        precision=compute_percentage(true_positives, instance_count),
        recall=compute_percentage(true_positives, object_count),
        objects=object_count,
        instances=instance_count,
    )
