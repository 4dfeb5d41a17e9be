import numpy as np
import pytest

from parsing.engine.learned.networks.tiling import compute_blend_weights, split_tiles


def test_split_tiles_overlaps_two_equal_tiles():
    assert split_tiles((28, 56), 30) == [(0, 0, 28, 29), (0, 27, 28, 56)]


def test_split_tiles_returns_whole_grid_for_tile_size_zero():
    assert split_tiles((28, 56), 0) == [(0, 0, 28, 56)]


@pytest.mark.parametrize("grid", [(1, 1), (31, 7), (52, 79), (3, 400)])
def test_compute_blend_weights_sums_to_one_at_every_patch(grid):
    tiles, totals = split_tiles(grid, 30), np.zeros((*grid, 1))
    for tile, weights in zip(tiles, compute_blend_weights(tiles, grid), strict=True):
        assert max(tile.shape) <= 30
        totals[tile.slices] += weights
    assert totals == pytest.approx(1)
