from itertools import combinations, permutations

import numpy as np
import pytest

from datasets.masks.mask import Mask
from parsing.engine.inference.selection import (
    compute_objective,
    select_exact,
    select_greedy,
    select_nms,
)


def generate_problem(candidate_count, seed):
    """Return a random three-class problem whose scores and penalties have both signs."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=candidate_count)
    penalties = np.triu(
        rng.normal(1, 1.5, (candidate_count, candidate_count)) * (labels[:, None] == labels), 1
    )
    invalid_pairs = np.triu(rng.random((candidate_count, candidate_count)) < 0.2, 1)
    return (
        rng.normal(3, 3, candidate_count),
        penalties + penalties.T,
        ~(invalid_pairs | invalid_pairs.T),
    )


def compute_reference_objective(scores, penalties, indices):
    return sum(scores[m] for m in indices) - sum(
        penalties[pair] for pair in permutations(indices, 2)
    )


def is_valid_subset(valid_pairs, indices):
    return all(valid_pairs[pair] for pair in combinations(indices, 2))


@pytest.mark.parametrize("seed", range(25))
def test_select_exact_matches_brute_force(seed):
    scores, penalties, valid_pairs = generate_problem(9, seed)
    subsets = (subset for size in range(10) for subset in combinations(range(9), size))
    optimum = max(
        compute_reference_objective(scores, penalties, subset)
        for subset in subsets
        if is_valid_subset(valid_pairs, subset)
    )
    indices = select_exact(scores, penalties, valid_pairs, time_limit=10)
    assert is_valid_subset(valid_pairs, indices)
    assert compute_reference_objective(scores, penalties, indices) == pytest.approx(optimum)
    assert compute_objective(scores, penalties, indices) == pytest.approx(optimum)


def test_select_exact_escapes_greedy_local_optimum():
    scores, penalties = np.array([6.0, 10, 6]), np.zeros((3, 3))
    valid_pairs = np.array([[1, 0, 1], [0, 1, 0], [1, 0, 1]], bool)
    assert select_greedy(scores, penalties, valid_pairs) == [1]
    assert select_exact(scores, penalties, valid_pairs, time_limit=1) == [0, 2]


@pytest.mark.parametrize(("penalty", "expected"), [(1.9, [0, 1]), (2.1, [0])])
def test_selection_subtracts_penalty_once_per_ordered_pair(penalty, expected):
    problem = np.array([10.0, 4]), np.full((2, 2), penalty), ~np.eye(2, dtype=bool)
    assert select_greedy(*problem) == select_exact(*problem, time_limit=1) == expected


@pytest.mark.parametrize("time_limit", [1e-9, 0.02])
def test_select_exact_at_time_limit_is_deterministic_and_no_worse_than_greedy(time_limit):
    scores, penalties, valid_pairs = generate_problem(70, 0)
    indices = select_exact(scores, penalties, valid_pairs, time_limit)
    assert is_valid_subset(valid_pairs, indices)
    assert indices == select_exact(scores, penalties, valid_pairs, time_limit)
    greedy_indices = select_greedy(scores, penalties, valid_pairs)
    assert compute_reference_objective(scores, penalties, indices) >= compute_reference_objective(
        scores, penalties, greedy_indices
    )


@pytest.mark.parametrize("scores", [[], [-1, 0]])
def test_selection_is_empty_without_positive_scores(scores):
    candidate_count = len(scores)
    problem = (
        np.array(scores, float),
        np.zeros((candidate_count, candidate_count)),
        np.ones((candidate_count, candidate_count), bool),
    )
    assert select_greedy(*problem) == select_exact(*problem, time_limit=1) == []


def test_select_nms_suppresses_per_class_and_only_by_kept_masks():
    masks = [Mask(0, left, np.ones((2, 10), bool)) for left in (4, 0, 5, 0)]
    # Mask 1 covers 60% of mask 0, which is suppressed, and exactly 50% of mask 2, which is kept.
    assert select_nms(masks, [7, 7, 7, 8], [2, 3, 1, -1]) == [1, 2, 3]
    assert select_nms([], [], []) == []
