import numpy as np
import pytest

from parsing.engine.config import InstanceConfig
from parsing.engine.inference.candidates import Candidate, Candidates
from parsing.engine.inference.instance_solver import (
    InstanceSolver,
    compute_agreement,
    compute_unweighted_scores,
)
from parsing.engine.structures.evidence import Detection
from parsing.engine.truth import draw_truth
from tests.parsing.engine.rectangle_scenes import (
    CAR,
    CLASSES,
    HEDGE,
    WALL,
    YARD_SCENE,
    compute_statistics,
    make_box_mask,
    make_evidence,
)

LABEL_MAP = draw_truth(YARD_SCENE, CLASSES).labels
LEFT_CAR, RIGHT_CAR, BOTH_CARS = (10, 6, 15, 16), (10, 14, 16, 24), (10, 8, 15, 22)


def make_candidates(*rows):
    members = [
        Candidate(label, make_box_mask(*box), Detection(label, 1, make_box_mask(*box)))
        for label, box in rows
    ]
    return Candidates(members, make_evidence(YARD_SCENE))


def solve_boxes(candidates, quality=None, **settings):
    solver = InstanceSolver(compute_statistics(YARD_SCENE), InstanceConfig(**settings))
    layout = solver.solve(candidates, LABEL_MAP, quality, scorer=None)
    return [tuple(layout.selected[index].mask.box) for index in layout.depth_order.indices]


def test_compute_unweighted_scores_sums_shifted_scores_over_intersections():
    scores = compute_unweighted_scores(make_candidates((CAR, (8, 6, 15, 16)), (CAR, RIGHT_CAR)))
    assert scores.tolist() == [[50 * 3 - 20, 10 * 3], [10 * 3, 60 * 3]]


def test_compute_agreement_counts_pixels_with_valid_occluder():
    candidates = make_candidates((CAR, (8, 6, 15, 16)), (WALL, (8, 6, 15, 16)))
    weights = compute_agreement(candidates, LABEL_MAP, compute_statistics(YARD_SCENE), 0.001)
    assert weights.diagonal().tolist() == [50 / 70, 1]


def test_compute_valid_pairs_allows_only_overlaps_observed_in_training():
    candidates = make_candidates(
        (CAR, LEFT_CAR), (CAR, RIGHT_CAR), (CAR, BOTH_CARS), (HEDGE, (0, 0, 2, 2))
    )
    valid_pairs = InstanceSolver(
        compute_statistics(YARD_SCENE), InstanceConfig()
    ).compute_valid_pairs(candidates)
    assert valid_pairs[0, 1:].tolist() == [True, False, True]


def test_solve_exact_separates_two_cars_that_greedy_merges():
    candidates = make_candidates((CAR, LEFT_CAR), (CAR, RIGHT_CAR), (CAR, BOTH_CARS))
    assert solve_boxes(candidates, selection="greedy") == [BOTH_CARS]
    assert solve_boxes(candidates, selection="exact") == [LEFT_CAR, RIGHT_CAR]


def test_solve_orders_by_histograms_then_by_area_within_class():
    wall, hedge = (0, 0, 20, 30), (8, 0, 20, 8)
    candidates = make_candidates((CAR, RIGHT_CAR), (HEDGE, hedge), (CAR, LEFT_CAR), (WALL, wall))
    assert solve_boxes(candidates) == [wall, hedge, LEFT_CAR, RIGHT_CAR]


def test_solve_rejects_candidate_below_agreement_threshold():
    occluded_wall = make_candidates((WALL, (10, 9, 16, 24)))
    assert solve_boxes(occluded_wall, agreement=0.05) and not solve_boxes(
        occluded_wall, agreement=0.1
    )


def test_solve_uses_quality_to_resolve_conflicts():
    candidates = make_candidates((CAR, LEFT_CAR), (CAR, RIGHT_CAR), (CAR, BOTH_CARS))
    assert solve_boxes(candidates, np.array([0.9, 0.8, 0.5]), cover_bonus=0) == [
        LEFT_CAR,
        RIGHT_CAR,
    ]
    assert solve_boxes(candidates, np.array([0.9, 0.2, 0.5]), cover_bonus=0) == [LEFT_CAR]


def test_solve_selects_contained_mask_only_with_high_quality():
    car_part = (10, 6, 15, 9)
    candidates = make_candidates((CAR, LEFT_CAR), (CAR, car_part))
    settings = {"cover_bonus": 0, "overlap_doubt": 1}
    assert solve_boxes(candidates, np.array([0.9, 0.4]), **settings) == [LEFT_CAR]
    assert solve_boxes(candidates, np.array([0.9, 0.8]), **settings) == [car_part, LEFT_CAR]


@pytest.mark.parametrize("method", ["greedy", "exact", "nms_svm", "nms_detector"])
def test_solve_accepts_empty_candidates(method):
    assert solve_boxes(make_candidates(), selection=method) == []
