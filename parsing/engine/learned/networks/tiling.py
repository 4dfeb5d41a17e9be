"""Overlapping tiles of a patch grid. Attention within tiles makes the cost linear in the area."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from datasets.masks.mask import Box, Shape

# In patches.
TILE_OVERLAP = 2


def split_tiles(grid: Shape, tile_size: int) -> list[Box]:
    """Return the fewest equal tiles of at most `tile_size` patches a side that cover `grid`.

    A `tile_size` of 0 gives one tile.
    """
    row_spans, column_spans = (_split_axis(length, tile_size or length) for length in grid)
    return [
        Box(top, left, bottom, right)
        for (top, bottom), (left, right) in product(row_spans, column_spans)
    ]


def compute_blend_weights(tiles: list[Box], grid: Shape) -> list[NDArray[np.float32]]:
    """Return (rows, columns, 1) for each tile: weights that fade at its border and sum to 1."""
    row_ramp, column_ramp = (
        np.minimum(np.arange(1, length + 1), np.arange(length, 0, -1)).clip(max=TILE_OVERLAP + 1)
        for length in tiles[0].shape
    )
    weights = np.outer(row_ramp, column_ramp).astype(np.float32)[..., None]
    totals = np.zeros((*grid, 1), np.float32)
    for tile in tiles:
        totals[tile.slices] += weights
    return [weights / totals[tile.slices] for tile in tiles]


def _split_axis(length: int, tile_size: int) -> list[tuple[int, int]]:
    if length <= tile_size:
        return [(0, length)]
    tile_count = -(-(length - TILE_OVERLAP) // (tile_size - TILE_OVERLAP))
    span = -(-(length + (tile_count - 1) * TILE_OVERLAP) // tile_count)
    starts = np.linspace(0, length - span, tile_count).round().astype(int).tolist()
    return [(start, start + span) for start in starts]
