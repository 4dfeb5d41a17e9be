from itertools import combinations

import numpy as np
import pytest

from parsing.engine.inference.occlusion import DepthOrder, compute_depth_order


def make_weights(instance_count, weight_by_pair):
    order_weights = np.zeros((instance_count, instance_count))
    for pair, weight in weight_by_pair.items():
        order_weights[pair] = weight
    return order_weights


def test_compute_depth_order_returns_order_depths_and_occlusions():
    wheel, car, road, sky = range(4)
    order_weights = make_weights(
        4, {(car, wheel): 0.9, (wheel, car): 0.1, (road, car): 1, (road, wheel): 0.2}
    )
    assert compute_depth_order(order_weights) == DepthOrder(
        indices=[road, sky, car, wheel],
        depths=[2, 1, 0, 0],
        occluded_indices=[[car, road], [road], [], []],
    )


def test_compute_depth_order_breaks_cycle_at_smallest_weight_difference():
    order_weights = make_weights(3, {(0, 1): 0.3, (1, 2): 0.9, (2, 1): 0.8, (2, 0): 0.2})
    assert compute_depth_order(order_weights).indices == [2, 0, 1]


def test_compute_depth_order_resolves_ties_by_other_edges_then_index():
    assert compute_depth_order(np.ones((3, 3))).indices == [0, 1, 2]
    assert compute_depth_order(
        make_weights(3, {(0, 1): 1, (1, 0): 1, (1, 2): 1, (2, 0): 1})
    ).indices == [1, 2, 0]


def test_compute_depth_order_accepts_empty_input():
    assert compute_depth_order(np.zeros((0, 0))) == DepthOrder([], [], [])


@pytest.mark.parametrize("seed", range(5))
def test_compute_depth_order_is_consistent_for_random_weights(seed):
    rng = np.random.default_rng(seed)
    order_weights = rng.random((80, 80)) * (rng.random((80, 80)) < 0.1)
    indices, depths, occluded_indices = compute_depth_order(order_weights)
    assert sorted(indices) == list(range(80))
    for back, front in combinations(indices, 2):
        assert (back in occluded_indices[front]) == bool(
            order_weights[back, front] or order_weights[front, back]
        )
        assert front not in occluded_indices[back]
    assert depths == [
        max((depths[n] + 1 for n in occluded), default=0) for occluded in occluded_indices
    ]
