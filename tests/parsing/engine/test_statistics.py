import numpy as np
import pytest

from datasets.scene import Kind, SceneClass
from parsing.engine.sparse_counts import SparseCounts
from parsing.engine.statistics import Statistics, compute_overlap_bin, compute_overlap_score
from parsing.engine.store import serialize_arrays
from parsing.engine.truth import draw_truth
from tests.parsing.engine.rectangle_scenes import (
    CAR,
    CLASSES,
    HEDGE,
    WALL,
    YARD_SCENE,
    compute_statistics,
    make_box_mask,
    make_box_object,
    make_scene,
)

ALL_PAIRS = np.ogrid[:3, :3]


def test_compute_overlap_score_divides_by_smaller_area():
    assert compute_overlap_score(make_box_mask(0, 0, 10, 10), make_box_mask(8, 6, 12, 11)) == 8 / 20
    assert compute_overlap_score(make_box_mask(0, 0, 10, 10), make_box_mask(10, 0, 12, 10)) == 0


def test_compute_overlap_bin_puts_full_overlap_in_last_bin():
    assert compute_overlap_bin([0.01, 0.1, 0.95, 1.0]).tolist() == [0, 1, 9, 9]


def test_add_image_indexes_overlaps_by_back_then_front_class():
    overlap_counts = compute_statistics(YARD_SCENE).overlap_counts.to_dense()
    nonzero_counts = {
        tuple(cell): overlap_counts[*cell] for cell in np.argwhere(overlap_counts).tolist()
    }
    assert nonzero_counts == {
        (WALL, HEDGE, 9): 1,
        (WALL, CAR, 9): 2,
        (HEDGE, CAR, 2): 1,
        (CAR, CAR, 2): 1,
    }


def test_compute_valid_occlusions_requires_observed_occlusion():
    statistics = compute_statistics(YARD_SCENE)
    assert statistics.covered_pixel_counts.to_dense()[HEDGE].tolist() == [0, 86, 10]
    assert statistics.compute_co_occurrence(HEDGE, CAR) == 10 / 96
    assert (
        statistics.compute_valid_occlusions(*ALL_PAIRS, 0.001).tolist()
        == np.triu(np.ones((3, 3), bool)).tolist()
    )


def test_compute_histograms_normalises_over_both_orders():
    reversed_scene = make_scene(
        make_box_object("car", 0, 0, 10, 10), make_box_object("hedge", 5, 0, 15, 10)
    )
    histograms = compute_statistics(
        YARD_SCENE, YARD_SCENE, YARD_SCENE, reversed_scene
    ).compute_histograms(*ALL_PAIRS)
    assert (histograms[HEDGE, CAR, 2], histograms[CAR, HEDGE, 5]) == (0.75, 0.25)
    assert histograms[CAR, CAR].sum() == 1


def test_compute_valid_overlaps_thresholds_both_orders():
    reversed_scene = make_scene(
        make_box_object("car", 0, 0, 10, 10), make_box_object("hedge", 5, 0, 15, 10)
    )
    statistics = compute_statistics(YARD_SCENE, YARD_SCENE, YARD_SCENE, reversed_scene)
    assert np.flatnonzero(statistics.compute_valid_overlaps(CAR, HEDGE, 0.2)).tolist() == [2, 5]
    assert np.flatnonzero(statistics.compute_valid_overlaps(CAR, HEDGE, 0.25)).tolist() == [2]


def test_compute_valid_overlaps_allows_first_bin_for_unobserved_pair():
    assert np.flatnonzero(
        compute_statistics(YARD_SCENE).compute_valid_overlaps(HEDGE, HEDGE, 0.001)
    ).tolist() == [0]


def test_compute_valid_overlaps_with_pseudocount_needs_many_examples_to_exclude():
    assert (
        compute_statistics(YARD_SCENE)
        .compute_valid_overlaps(CAR, HEDGE, 0.01, pseudocount=0.1)
        .all()
    )
    assert (
        compute_statistics(*[YARD_SCENE] * 10)
        .compute_valid_overlaps(CAR, HEDGE, 0.01, pseudocount=0.1)
        .sum()
        == 1
    )


def test_compute_spatial_prior_is_independent_of_class_frequency():
    statistics, location_counts = Statistics.create_empty(2), np.zeros((2, 32, 32), np.int64)
    location_counts[0], location_counts[1, :16] = 500, 2
    statistics.location_counts = SparseCounts.from_dense(location_counts)
    prior = statistics.compute_spatial_prior()
    assert prior[:, 0, 0] == pytest.approx([2 / 5, 3 / 5])
    assert prior[:, -1, 0] == pytest.approx([2 / 3, 1 / 3])


def test_list_class_pairs_returns_only_observed_pairs():
    statistics = compute_statistics(YARD_SCENE) + compute_statistics(YARD_SCENE)
    pairs = {(pair.back, pair.front): pair for pair in statistics.list_class_pairs()}
    assert list(pairs) == list(zip(*np.triu_indices(3), strict=True))
    assert pairs[HEDGE, CAR][2:] == (10 / 96, [0, 0, 2, 0, 0, 0, 0, 0, 0, 0])
    assert Statistics.create_empty(3).list_class_pairs() == []


def test_from_arrays_loads_sparse_and_format_1_arrays():
    statistics = compute_statistics(YARD_SCENE)
    format_1_arrays = {
        "pixels": statistics.pixel_counts,
        "covered": statistics.covered_pixel_counts.to_dense(),
        "overlaps": statistics.overlap_counts.to_dense(),
        "places": statistics.location_counts.to_dense(),
    }
    for arrays in statistics.to_arrays(), format_1_arrays:
        loaded = Statistics.from_arrays(arrays)
        assert loaded.list_class_pairs() == statistics.list_class_pairs()
        assert np.array_equal(loaded.compute_spatial_prior(), statistics.compute_spatial_prior())


def test_stored_size_is_small_for_10000_listed_classes():
    classes = [*(SceneClass(n, f"class {n}", Kind.THING) for n in range(10, 10_007)), *CLASSES]
    statistics = Statistics.create_empty(len(classes))
    statistics.add_image(draw_truth(YARD_SCENE, classes))
    assert len(serialize_arrays(statistics.to_arrays())) < 100_000
    assert statistics.compute_co_occurrence(9_997 + HEDGE, 9_997 + CAR) == 10 / 96
