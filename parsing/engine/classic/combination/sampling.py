"""Sampling of the images and points that train the combination SVMs (section 3.3)."""

import numpy as np
from numpy.typing import NDArray

_PRIORITY_IMAGES_PER_CLASS = 10


def sample_images(
    cell_counts: NDArray[np.int64], max_count: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return up to `max_count` sorted indices of labelled images, from (images, classes) counts.

    `_PRIORITY_IMAGES_PER_CLASS` images of each class are taken first, and the rest at random.
    """
    order = rng.permutation(np.flatnonzero(cell_counts.any(axis=1)))
    has_class = cell_counts[order] > 0
    ranks_by_class = np.where(has_class, has_class.cumsum(axis=0), np.inf)
    min_ranks = ranks_by_class.min(axis=1, initial=_PRIORITY_IMAGES_PER_CLASS + 1)
    return np.sort(order[np.argsort(min_ranks, kind="stable")[:max_count]])


def compute_sampling_rates(
    cell_counts: NDArray[np.int64], point_count: int, balanced_fraction: float
) -> NDArray[np.float64]:
    """Return the expected number of points per cell of each class, from `cell_counts` (classes,).

    `balanced_fraction` of the points are divided equally among the classes, the rest among cells.
    """
    total_count = cell_counts.sum()
    balanced_rates = 1 / (np.count_nonzero(cell_counts) * np.maximum(cell_counts, 1))
    rates = (1 - balanced_fraction) / total_count + balanced_fraction * balanced_rates
    return min(point_count, int(total_count)) * rates


def sample_cells(
    label_map: NDArray[np.int16], rates: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return flat indices into `label_map`, by systematic sampling at the per-class `rates`.

    Cells of a class whose rate exceeds 1 are sampled more than once.
    """
    cells = rng.permutation(np.flatnonzero(label_map >= 0))
    cells = cells[np.argsort(label_map.ravel()[cells], kind="stable")]
    cumulative_rates = rates[label_map.ravel()[cells]].cumsum()
    thresholds = np.arange(rng.random(), cumulative_rates[-1:].sum())
    return cells[np.searchsorted(cumulative_rates, thresholds)]
