"""Evaluation of one image: amodal mask matching and depth order. See `pixels` for the rest."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from datasets.masks import rle
from datasets.masks.mask import Shape
from datasets.scene import Kind, SceneClass
from parsing.engine.metrics.average_precision import (
    IOU_THRESHOLDS,
    SCORE_SCALE,
    UNMATCHED,
    DetectionKey,
    match_greedily,
    pack_bits,
)
from parsing.engine.metrics.counts import IOU_SCALE, SIZE_BIN_EDGES, ObjectKey, Outcome, Tally
from parsing.engine.metrics.details import FalseNegative, FalsePositive, Match, OrderError
from parsing.engine.metrics.measures import SIZE_BANDS
from parsing.engine.metrics.pixels import count_pixels
from parsing.engine.metrics.runs import RunMask, compute_iou_matrix, split_index_map
from parsing.engine.structures.result import ParseResult
from parsing.engine.truth import IGNORED, GroundTruth

# The paper's object measures need an IoU above 0.5, where COCO's thresholds are inclusive.
MATCH_IOU_THRESHOLD = math.nextafter(0.5, 1)
# The width of the contour band of boundary IoU (Cheng et al.), over the image diagonal.
BOUNDARY_WIDTH_RATIO = 0.02
# A thing counts towards hidden IoU if more than this fraction of it is occluded.
MIN_OCCLUDED_FRACTION = 0.05
# A pair counts towards order accuracy if its overlap score (eq. 12) exceeds this.
MIN_ORDER_OVERLAP = 0.05


def tally(
    parse: ParseResult,
    ground_truth: GroundTruth,
    classes: Sequence[SceneClass],
    ground_truth_order: Sequence[int] | None = None,
) -> Tally:
    """Return the evaluation counts and details of `parse`.

    `ground_truth` must have been rasterised with `classes`, at the shape of `parse`.
    `ground_truth_order` holds the indices of `ground_truth.objects` in predicted depth order, back
    to front. Without it, the `true_mask_*` measures are None.
    """
    if parse.shape != ground_truth.labels.shape:
        raise ValueError(
            f"parse has shape {parse.shape}, expected the shape of ground_truth,"
            f" {ground_truth.labels.shape}."
        )
    evaluator = _ImageEvaluator(parse, ground_truth, classes)
    count_pixels(evaluator.tally, parse, evaluator.masks, ground_truth, classes)
    evaluator.count_true_objects()
    evaluator.count_unmatched_instances()
    evaluator.count_detections()
    if ground_truth.is_ordered:
        evaluator.count_orders(ground_truth_order)
    return evaluator.tally


def find_overlapping_pairs(all_counts: Sequence[str], shape: Shape) -> list[list[int]]:
    """Return the index pairs [m, n], m < n, whose overlap score exceeds `MIN_ORDER_OVERLAP`.

    `all_counts` holds each mask's compressed counts in an image of `shape`.
    """
    areas = np.array([RunMask.from_counts(counts, shape).area for counts in all_counts])
    ious = compute_iou_matrix(all_counts, all_counts, shape)
    pairs = np.argwhere(np.triu(ious > 0, 1))
    pair_ious, pair_areas = ious[*pairs.T], areas[pairs]
    intersections = np.rint(pair_ious * pair_areas.sum(axis=1) / (1 + pair_ious))
    return pairs[intersections / pair_areas.min(axis=1) > MIN_ORDER_OVERLAP].tolist()


class _ImageEvaluator:
    """Matches predicted instances to ground-truth objects and accumulates the counts in `tally`."""

    def __init__(
        self, parse: ParseResult, ground_truth: GroundTruth, classes: Sequence[SceneClass]
    ) -> None:
        self.instances, self.objects = parse.instances, ground_truth.objects
        self.shape = shape = parse.shape
        self.masks = [RunMask.from_counts(instance.rle, shape) for instance in parse.instances]
        self.true_counts = [rle.encode(true_object.mask, shape) for true_object in self.objects]
        self.true_masks = [RunMask.from_counts(counts, shape) for counts in self.true_counts]
        self.visible_masks = defaultdict(
            lambda: RunMask.create_empty(shape), split_index_map(ground_truth.object_indices)
        )
        self.ignored_fractions = [
            (mask & self.visible_masks[IGNORED]).area / max(mask.area, 1) for mask in self.masks
        ]
        self.object_classes = [classes[true_object.label] for true_object in self.objects]
        # (instance index, IoU) by object index, at `MATCH_IOU_THRESHOLD`.
        self.matches: dict[int, tuple[int, float]] = {}
        self.is_matched = np.zeros((len(self.instances), len(IOU_THRESHOLDS)), bool)
        self._match_instances()
        self.tally = Tally()

    def count_true_objects(self) -> None:
        """Count each ground-truth object as a true positive or a false negative."""
        details = self.tally.details
        for object_index, true_object in enumerate(self.objects):
            scene_class, mask = self.object_classes[object_index], self.true_masks[object_index]
            if object_index not in self.matches:
                self._add_outcome(scene_class, mask, 0, Outcome.FALSE_NEGATIVE)
                details.missed.append(
                    FalseNegative(true_object.scene_index, scene_class.id, mask.area, mask.box.xywh)
                )
                continue
            instance_index, iou = self.matches[object_index]
            score = self.instances[instance_index].score
            self._add_outcome(scene_class, mask, score, Outcome.TRUE_POSITIVE)
            details.matches.append(
                Match(instance_index + 1, true_object.scene_index, scene_class.id, round(iou, 3))
            )
            if scene_class.kind == Kind.THING:
                self._add_match_ious(object_index, self.masks[instance_index], iou)
                self._add_occluded_iou(object_index, self.masks[instance_index])

    def count_unmatched_instances(self) -> None:
        """Count each unmatched instance as a false positive, or as ignored."""
        details = self.tally.details
        matched_indices = {instance_index for instance_index, _ in self.matches.values()}
        for index, (instance, mask) in enumerate(zip(self.instances, self.masks, strict=True)):
            if index in matched_indices:
                continue
            scene_class, score = instance.category, float(instance.score)
            if self.ignored_fractions[index] > 0.5:
                self._add_outcome(scene_class, mask, score, Outcome.IGNORED)
                details.excused.append(index + 1)
            else:
                self._add_outcome(scene_class, mask, score, Outcome.FALSE_POSITIVE)
                details.false.append(
                    FalsePositive(
                        index + 1, scene_class.id, round(score, 4), mask.area, mask.box.xywh
                    )
                )

    def count_detections(self) -> None:
        """Count each instance of a thing by its outcome at each of `IOU_THRESHOLDS`."""
        for instance, is_matched, ignored_fraction in zip(
            self.instances, self.is_matched, self.ignored_fractions, strict=True
        ):
            if instance.category.kind == Kind.THING:
                key = DetectionKey(
                    instance.category.id,
                    round(SCORE_SCALE * float(instance.score)),
                    pack_bits(is_matched),
                    pack_bits(~is_matched & (ignored_fraction < IOU_THRESHOLDS)),
                )
                self.tally.detection_counts[key] += 1

    def count_orders(self, ground_truth_order: Sequence[int] | None) -> None:
        """Count the overlapping ground-truth pairs whose predicted depth order is correct."""
        order = () if ground_truth_order is None else ground_truth_order
        ranks = {int(object_index): rank for rank, object_index in enumerate(order)}
        for back_index, front_index in find_overlapping_pairs(self.true_counts, self.shape):
            back, front = self.objects[back_index], self.objects[front_index]
            is_matched = back_index in self.matches and front_index in self.matches
            are_things = all(
                self.object_classes[index].kind == Kind.THING for index in (back_index, front_index)
            )
            if ranks:
                is_correct = ranks[back_index] < ranks[front_index]
                self.tally.order_counts[True, are_things, is_correct] += 1
            if is_matched:
                back_id = self.matches[back_index][0] + 1
                front_id = self.matches[front_index][0] + 1
                self.tally.order_counts[False, are_things, back_id < front_id] += 1
                if back_id > front_id:
                    bbox = (self.true_masks[back_index] & self.true_masks[front_index]).box.xywh
                    self.tally.details.wrong_orders.append(
                        OrderError(back.scene_index, front.scene_index, back_id, front_id, bbox)
                    )

    def _match_instances(self) -> None:
        """Fill `matches` and `is_matched`, matching within each class by decreasing score."""
        instances_by_class, objects_by_class = defaultdict(list), defaultdict(list)
        for index, instance in sorted(enumerate(self.instances), key=lambda pair: -pair[1].score):
            instances_by_class[instance.category.id].append(index)
        for index, scene_class in enumerate(self.object_classes):
            objects_by_class[scene_class.id].append(index)
        for class_id, instance_indices in instances_by_class.items():
            object_indices = objects_by_class[class_id]
            ious = compute_iou_matrix(
                [self.instances[index].rle for index in instance_indices],
                [self.true_counts[index] for index in object_indices],
                self.shape,
            )
            columns = match_greedily(ious, np.append(IOU_THRESHOLDS, MATCH_IOU_THRESHOLD))
            self.is_matched[instance_indices] = columns[:, :-1] != UNMATCHED
            for row, column in enumerate(columns[:, -1]):
                if column != UNMATCHED:
                    iou = float(ious[row, column])
                    self.matches[object_indices[column]] = instance_indices[row], iou

    def _add_outcome(
        self, scene_class: SceneClass, mask: RunMask, score: float, outcome: Outcome
    ) -> None:
        size_bin = SIZE_BIN_EDGES[bisect_right(SIZE_BIN_EDGES, mask.area) - 1]
        area_percent = 100 * mask.area / math.prod(self.shape)
        band_index = bisect_right(SIZE_BANDS, area_percent, key=lambda band: band.low) - 1
        is_thing = scene_class.kind == Kind.THING
        # Binning the four-digit score that `Details` holds makes both agree on every threshold.
        score_percent, remainder = divmod(round(10_000 * round(float(score), 4)), 100)
        key = ObjectKey(scene_class.id, is_thing, size_bin, score_percent, outcome)
        self.tally.object_counts[key] += 1
        self.tally.size_counts[is_thing, band_index, outcome] += 1
        if remainder and outcome != Outcome.IGNORED:
            self.tally.score_remainders[is_thing, score_percent] += remainder

    def _add_match_ious(self, object_index: int, predicted_mask: RunMask, iou: float) -> None:
        band_width = max(round(BOUNDARY_WIDTH_RATIO * math.hypot(*self.shape)), 1)
        true_band, predicted_band = (
            mask - mask.erode(band_width)
            for mask in (self.true_masks[object_index], predicted_mask)
        )
        class_id = self.object_classes[object_index].id
        self.tally.match_iou_sums[class_id,] += round(IOU_SCALE * iou)
        self.tally.boundary_iou_sums[class_id,] += round(
            IOU_SCALE * true_band.compute_iou(predicted_band)
        )

    def _add_occluded_iou(self, object_index: int, predicted_mask: RunMask) -> None:
        amodal_mask, visible_mask = self.true_masks[object_index], self.visible_masks[object_index]
        if amodal_mask.area - visible_mask.area > MIN_OCCLUDED_FRACTION * amodal_mask.area:
            iou = (amodal_mask - visible_mask).compute_iou(predicted_mask - visible_mask)
            class_id = self.object_classes[object_index].id
            self.tally.occluded_counts[class_id,] += 1
            self.tally.occluded_iou_sums[class_id,] += round(IOU_SCALE * iou)
