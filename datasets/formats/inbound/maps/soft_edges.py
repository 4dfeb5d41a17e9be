"""Detection and removal of the intermediate values that anti-aliasing and JPEG put on edges."""

from collections.abc import Collection, Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from datasets.formats.inbound import pixel_maps
from datasets.formats.inbound.maps.statistics import ValueCounts, select_interior_values

# Euclidean distances in RGB: of JPEG noise, and of a blend from the line between two colours.
LOSSY_TOLERANCE = 24
BLEND_TOLERANCE = 4
# Any grey level lies between two others, so only the number of them is evidence of blending.
MIN_GREY_EDGE_VALUES = 8

_MIN_LOSSY_INTERIOR_FRACTION = 0.001
_MAX_CLUSTERED_VALUES = 2048
_MAX_TESTED_COLOURS = 64
_NEIGHBOURHOOD_SIDE = 7


def find_class_values(
    counts: ValueCounts, table_values: Collection[int], is_colour: bool, is_lossy: bool
) -> set[int]:
    """Return the values in `counts` that are not artefacts of soft edges or compression."""
    if is_lossy:
        return _cluster_values(counts, table_values)
    solid_values = [value for value, _ in counts.interior.most_common()]
    solid_values += (counts.total.keys() - counts.interior.keys()) & set(table_values)
    solid_set = set(solid_values)
    edge_values = [value for value, _ in counts.total.most_common() if value not in solid_set]
    if not solid_values or not edge_values:
        return set(counts.total)
    if is_colour:
        is_blend = _find_blends(
            edge_values[:_MAX_TESTED_COLOURS], solid_values[:_MAX_TESTED_COLOURS]
        )
        is_soft = float(is_blend.mean()) >= 0.5
    else:
        is_soft = len(edge_values) >= max(MIN_GREY_EDGE_VALUES, 2 * len(solid_values))
    return solid_set if is_soft else set(counts.total)


def snap_edges(
    values: NDArray[np.integer], class_values: Iterable[int], is_lossy: bool
) -> NDArray[np.integer]:
    """Return `values` with each edge pixel set to the most similar of the values around it.

    A region whose interior is not within tolerance of one of `class_values` keeps its value.
    """
    import cv2

    targets = np.array(sorted(class_values))
    unique_values = np.array(pixel_maps.find_unique_values(values))
    if is_lossy:
        distances = np.stack([_compute_distances(unique_values, target) for target in targets])
        is_close = distances.min(axis=0) <= LOSSY_TOLERANCE
        snapped = np.where(is_close, targets[distances.argmin(axis=0)], unique_values)
        values = snapped[np.searchsorted(unique_values, values)]
    interior_values = pixel_maps.find_unique_values(select_interior_values(values))
    anchors = (
        np.union1d(interior_values, np.intersect1d(targets, unique_values)).astype(int).tolist()
    )
    is_edge = ~np.isin(values, anchors)
    edge_values = values[is_edge]
    best_values, best_costs = edge_values.copy(), np.full(len(edge_values), np.inf)
    kernel = np.ones((_NEIGHBOURHOOD_SIDE, _NEIGHBOURHOOD_SIDE), np.uint8)
    for anchor in anchors:
        is_nearby = cv2.dilate((values == anchor).view(np.uint8), kernel)[is_edge] > 0
        costs = _compute_distances(edge_values, anchor) + 512 * ~is_nearby
        best_values[costs < best_costs] = anchor
        best_costs = np.minimum(costs, best_costs)
    values = values.copy()
    values[is_edge] = best_values
    return values


def unpack_colours(colours: ArrayLike) -> NDArray[np.int64]:
    """Return the (..., 3) channels of 0xRRGGBB `colours`. A grey level is one channel."""
    return np.asarray(colours, np.int64)[..., None] >> np.array([16, 8, 0]) & 255


def _compute_distances(colours: ArrayLike, other: int) -> NDArray[np.float64]:
    return np.linalg.norm(unpack_colours(colours) - unpack_colours(other), axis=-1)


def _cluster_values(counts: ValueCounts, table_values: Collection[int]) -> set[int]:
    """Return one value per cluster of interior values: that of the table, else the mode."""
    centres = [0, *table_values]
    used_centres = set()
    values, value_counts = np.array(counts.interior.most_common(), int).reshape(-1, 2).T
    min_count = _MIN_LOSSY_INTERIOR_FRACTION * value_counts.sum()
    for value in values[:_MAX_CLUSTERED_VALUES].tolist():
        distances = _compute_distances(centres, value)
        if distances.min() <= LOSSY_TOLERANCE:
            used_centres.add(centres[distances.argmin()])
        elif (
            distances.min() > 2 * LOSSY_TOLERANCE
            and value_counts[_compute_distances(values, value) <= LOSSY_TOLERANCE].sum()
            >= min_count
        ):
            centres.append(value)
            used_centres.add(value)
    return used_centres


def _find_blends(colours: list[int], solid_colours: list[int]) -> NDArray[np.bool_]:
    """Return whether each of `colours` lies on a segment between two of `solid_colours`."""
    ends = unpack_colours(solid_colours)
    directions = ends[:, None] - ends
    offsets = unpack_colours(colours)[:, None, None] - ends
    weights = (offsets * directions).sum(axis=-1) / np.maximum((directions**2).sum(axis=-1), 1)
    residuals = offsets - weights.clip(0, 1)[..., None] * directions
    return np.linalg.norm(residuals, axis=-1).min(axis=(1, 2)) <= BLEND_TOLERANCE
