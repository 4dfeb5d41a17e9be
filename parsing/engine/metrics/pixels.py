"""Evaluation of the visible pixels of one image: confusion matrices and panoptic segments."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from datasets.scene import Kind, SceneClass
from parsing.engine.metrics.counts import IOU_SCALE, UNCOVERED, Outcome, Tally
from parsing.engine.metrics.runs import RunMask, composite_masks
from parsing.engine.structures.result import ParseResult
from parsing.engine.truth import UNLABELLED, GroundTruth

SEGMENT_IOU_THRESHOLD = 0.5


class Segment(NamedTuple):
    """The visible part of one thing or, if `object_index` is None, of a whole stuff class."""

    class_id: int
    object_index: int | None


def count_pixels(
    tally: Tally,
    parse: ParseResult,
    masks: Sequence[RunMask],
    ground_truth: GroundTruth,
    classes: Sequence[SceneClass],
) -> None:
    """Add one image's pixel and segment counts to `tally`. `masks` are the decoded instances."""
    has_background = any(scene_class.id == 0 for scene_class in classes)
    segment_by_instance_id = [
        Segment(0 if has_background else UNCOVERED, None),
        *(
            _make_segment(instance.category, index)
            for index, instance in enumerate(parse.instances)
        ),
    ]
    intersections: Counter[tuple[Segment, Segment]] = Counter()
    unlabelled_areas: Counter[Segment] = Counter()
    histogram = _compute_joint_histogram(parse, masks, ground_truth)
    for (label, object_index, predicted_class_id, instance_id), area in histogram.items():
        predicted_segment = segment_by_instance_id[instance_id]
        if label == UNLABELLED:
            unlabelled_areas[predicted_segment] += area
        else:
            true_segment = _make_segment(classes[label], object_index)
            tally.confusion[true_segment.class_id, predicted_class_id] += area
            tally.instance_confusion[true_segment.class_id, predicted_segment.class_id] += area
            intersections[true_segment, predicted_segment] += area
    _count_segments(tally, intersections, unlabelled_areas)


def _make_segment(scene_class: SceneClass, object_index: int) -> Segment:
    return Segment(scene_class.id, object_index if scene_class.kind == Kind.THING else None)


def _compute_joint_histogram(
    parse: ParseResult, masks: Sequence[RunMask], ground_truth: GroundTruth
) -> dict[tuple[int, ...], int]:
    """Return pixel counts by (true label, true object index, predicted class id, instance id).

    The instance id is that of the frontmost instance, or 0 where there is none.
    """
    instance_map = composite_masks(masks, parse.shape)
    # Counting runs of equal pixels is many times faster than counting single pixels.
    maps = ground_truth.labels, ground_truth.object_indices, parse.labels, instance_map
    flat_maps = [values.ravel() for values in maps]
    is_run_start = np.zeros(instance_map.size, bool)
    is_run_start[0] = True
    for values in flat_maps:
        is_run_start[1:] |= values[1:] != values[:-1]
    run_starts = np.flatnonzero(is_run_start)
    run_values = np.array([values[run_starts] for values in flat_maps], np.int64)
    run_codes = np.ravel_multi_index(
        tuple(run_values - run_values.min(axis=1, keepdims=True)),
        tuple(np.ptp(run_values, axis=1) + 1),
    )
    _, first_indices, bin_indices = np.unique(run_codes, return_index=True, return_inverse=True)
    run_lengths = np.diff(run_starts, append=instance_map.size)
    areas = np.bincount(bin_indices, run_lengths).astype(int)
    return dict(zip(map(tuple, run_values.T[first_indices].tolist()), areas.tolist(), strict=True))


def _count_segments(
    tally: Tally,
    intersections: Counter[tuple[Segment, Segment]],
    unlabelled_areas: Counter[Segment],
) -> None:
    """Add the counts of panoptic quality, as defined by Kirillov et al., to `tally`."""
    true_areas, predicted_areas = Counter[Segment](), Counter[Segment]()
    for (true_segment, predicted_segment), area in intersections.items():
        true_areas[true_segment] += area
        predicted_areas[predicted_segment] += area
    unmatched_true, unmatched_predicted = set(true_areas), set(predicted_areas)
    for (true_segment, predicted_segment), area in intersections.items():
        iou = area / (true_areas[true_segment] + predicted_areas[predicted_segment] - area)
        if true_segment.class_id == predicted_segment.class_id and iou > SEGMENT_IOU_THRESHOLD:
            tally.segment_counts[true_segment.class_id, Outcome.TRUE_POSITIVE] += 1
            tally.segment_iou_sums[true_segment.class_id,] += round(IOU_SCALE * iou)
            unmatched_true.remove(true_segment)
            unmatched_predicted.remove(predicted_segment)
    for segment in unmatched_true:
        tally.segment_counts[segment.class_id, Outcome.FALSE_NEGATIVE] += 1
    for segment in unmatched_predicted:
        if segment.class_id != UNCOVERED and unlabelled_areas[segment] <= predicted_areas[segment]:
            tally.segment_counts[segment.class_id, Outcome.FALSE_POSITIVE] += 1
