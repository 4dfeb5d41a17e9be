"""Inference of the occlusion order for files that have none, by Russell and Torralba's rule."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from datasets import photo
from datasets.formats.class_names import normalize_name
from datasets.masks.mask import Box, Mask
from datasets.scene import BACKGROUND, Scene

BACK_LAYER_CLASSES = {"sky", "road", "sidewalk", "wall", "floor", "carpet", "ceiling"}
# Thresholds on the intersection, as fractions of the smaller object's area.
MIN_OVERLAP_FRACTION = 0.05
CONTAINMENT_FRACTION = 0.9
MIN_VERTEX_MARGIN = 2
BINS_PER_CHANNEL = 5
MAX_GRID_SIDE = 1024
# A pair costs the area of its boxes' intersection on the grid plus a constant. Above the maximum,
# the objects are grouped by area, and only pairs within a group are compared.
PAIR_COST = 20_000
MAX_COMPARISON_COST = 10**9

_BIN_LOOKUP_TABLE = (np.arange(256) * BINS_PER_CHANNEL // 256).astype(np.uint8)

OrderPair = tuple[int, int]
"""Two object indices: (back, front)."""


class Order(StrEnum):
    AUTO = "auto"
    FILE = "file"
    INFER = "infer"


@dataclass(frozen=True)
class InferredOrder:
    """Object `indices` from back to front.

    `has_overlaps` is whether any two of the objects intersect. `is_approximate` is true if objects
    of very different sizes were ordered by area alone, because there were too many pairs.
    """

    indices: list[int]
    has_overlaps: bool
    is_approximate: bool


class OrderInference:
    """Infers the order of subsets of `scene.objects`, whose `areas` and `boxes` are given.

    `photo_data` is decoded at most once, and only if colours are needed.
    """

    def __init__(
        self, scene: Scene, areas: Sequence[int], boxes: Sequence[Box], photo_data: bytes
    ) -> None:
        self._scene, self._areas, self._photo_data = scene, areas, photo_data
        self._grid_shape = photo.limit_shape(scene.shape, MAX_GRID_SIDE)
        self._scale = np.divide(self._grid_shape, scene.shape)
        self._boxes = np.array(boxes).reshape(-1, 4) * np.tile(self._scale, 2)
        self._labels = [normalize_name(scene_object.label) for scene_object in scene.objects]
        self._is_back = [label in BACK_LAYER_CLASSES for label in self._labels]

    def infer_order(
        self, indices: Sequence[int], required_pairs: Sequence[OrderPair] = ()
    ) -> InferredOrder:
        """Return the order of the objects at `indices`. `required_pairs` override inferred ones."""
        by_area = sorted(indices, key=lambda i: (not self._is_back[i], -self._areas[i]))
        budget = MAX_COMPARISON_COST * len(indices) / max(1, len(self._areas))
        groups = [by_area]
        while sum(map(self._estimate_cost, groups)) > budget:
            group_size = -(-len(groups[0]) // 2)
            groups = [list(group) for group in batched(by_area, group_size, strict=False)]
        orders = [self._infer_group_order(sorted(group), required_pairs) for group in groups]
        sorted_indices = [index for order in orders for index in order.indices]
        if len(groups) == 1:
            return orders[0]
        return InferredOrder(sort_topologically(sorted_indices, required_pairs), True, True)

    def _estimate_cost(self, indices: Sequence[int]) -> float:
        """Return the cost of comparing all intersecting pairs of `indices`, in pixels."""
        return sum(
            areas.sum() + PAIR_COST * np.count_nonzero(areas)
            for areas in _iterate_box_intersections(self._boxes[list(indices)])
        )

    def _infer_group_order(
        self, indices: list[int], required_pairs: Sequence[OrderPair]
    ) -> InferredOrder:
        regions = {index: self._create_region(index) for index in indices}
        boxes = np.array([region.mask.box for region in regions.values()]).reshape(-1, 4)
        is_back, inferred_pairs, has_overlaps = self._is_back, [], False
        for second, areas in zip(indices, _iterate_box_intersections(boxes), strict=True):
            for first in (indices[offset] for offset in np.flatnonzero(areas)):
                intersection = regions[first].mask.compute_intersection_area(regions[second].mask)
                has_overlaps |= intersection > 0
                # A background polygon cuts a hole in another object, so the class rule is void.
                is_hole = BACKGROUND in (self._labels[first], self._labels[second])
                if is_back[first] != is_back[second] and not is_hole:
                    inferred_pairs.append((first, second) if is_back[first] else (second, first))
                elif score := _compare_depth(regions[first], regions[second], intersection):
                    inferred_pairs.append((second, first) if score > 0 else (first, second))
        # Without a constraint, the larger object is behind.
        default_order = sorted(indices, key=lambda i: (not is_back[i], -regions[i].mask.area))
        own_pairs = [pair for pair in required_pairs if pair[0] in regions and pair[1] in regions]
        sorted_indices = sort_topologically(default_order, own_pairs, inferred_pairs)
        return InferredOrder(sorted_indices, has_overlaps, False)

    def _create_region(self, index: int) -> _Region:
        scene_object = self._scene.objects[index]
        vertices = np.concatenate([np.empty((0, 2)), *scene_object.polygons]) * self._scale[::-1]
        mask = self._scene.compute_mask(scene_object, self._grid_shape)
        return _Region(mask, np.floor(vertices[:, ::-1]).astype(int), lambda: self._colour_bins)

    @cached_property
    def _colour_bins(self) -> NDArray[np.uint8]:
        return _quantize_hsv(photo.decode(self._photo_data, MAX_GRID_SIDE).pixels)


@dataclass(frozen=True, eq=False)
class _Region:
    """An object on the grid. `vertex_cells` is (n, 2) row, column."""

    mask: Mask
    vertex_cells: NDArray[np.int64]
    get_colour_bins: Callable[[], NDArray[np.uint8]]

    @cached_property
    def histogram(self) -> NDArray[np.int64]:
        return _compute_histogram(self.mask, self.get_colour_bins())


def sort_topologically(
    default_order: Sequence[int],
    required_pairs: Iterable[OrderPair],
    inferred_pairs: Iterable[OrderPair] = (),
) -> list[int]:
    """Return indices from back to front that satisfy the pairs, with ties in `default_order`.

    A cycle is broken by removing the pair whose front object is earliest in `default_order`. One
    of `required_pairs` is removed only if the cycle has no other.
    """
    required = {pair for pair in required_pairs if pair[0] != pair[1]}
    rank_by_index = {index: rank for rank, index in enumerate(default_order)}
    predecessors: dict[int, set[int]] = {index: set() for index in default_order}
    successors: dict[int, set[int]] = {index: set() for index in default_order}
    for back, front in (*required, *inferred_pairs):
        predecessors[front].add(back)
        successors[back].add(front)
    ready_ranks = [rank_by_index[index] for index in default_order if not predecessors[index]]
    sorted_indices = []

    def remove_predecessor(back: int, front: int) -> None:
        predecessors[front].remove(back)
        if not predecessors[front]:
            heapq.heappush(ready_ranks, rank_by_index[front])

    while predecessors:
        if ready_ranks:
            sorted_indices.append(back := default_order[heapq.heappop(ready_ranks)])
            del predecessors[back]
            for front in successors[back]:
                remove_predecessor(back, front)
        else:
            back, front = min(
                _find_cycle(predecessors),
                key=lambda pair: (pair in required, rank_by_index[pair[1]]),
            )
            successors[back].remove(front)
            remove_predecessor(back, front)
    return sorted_indices


def _find_cycle(predecessors: dict[int, set[int]]) -> list[OrderPair]:
    """Return the edges of one cycle. Every node must have at least one predecessor."""
    visited: dict[int, int] = {}
    node = next(iter(predecessors))
    while node not in visited:
        visited[node] = min(predecessors[node])
        node = visited[node]
    path = [(back, front) for front, back in visited.items()]
    return path[list(visited).index(node) :]


def _iterate_box_intersections(boxes: NDArray) -> Iterator[NDArray]:
    """Yield, for each of the (n, 4) `boxes`, its intersection areas with the preceding boxes."""
    tops, lefts, bottoms, rights = np.ascontiguousarray(boxes.T)
    for index, (top, left, bottom, right) in enumerate(boxes.tolist()):
        heights = np.minimum(bottoms[:index], bottom) - np.maximum(tops[:index], top)
        widths = np.minimum(rights[:index], right) - np.maximum(lefts[:index], left)
        yield np.maximum(heights, 0) * np.maximum(widths, 0)


def _compare_depth(first: _Region, second: _Region, intersection: int) -> float:
    """Return a positive score if `first` is in front, a negative one if `second` is, else 0."""
    min_area = min(first.mask.area, second.mask.area)
    if intersection <= MIN_OVERLAP_FRACTION * min_area:
        return 0
    if intersection > CONTAINMENT_FRACTION * min_area:
        return second.mask.area - first.mask.area
    if len(first.vertex_cells) and len(second.vertex_cells):
        margin = _count_inside(first, second.mask) - _count_inside(second, first.mask)
        if abs(margin) >= MIN_VERTEX_MARGIN:
            return margin
    overlap_histogram = _compute_histogram(first.mask & second.mask, first.get_colour_bins())
    exclusive_histograms = [region.histogram - overlap_histogram for region in (first, second)]
    similarities = [
        np.minimum(overlap_histogram / intersection, histogram / histogram.sum()).sum()
        for histogram in exclusive_histograms
    ]
    return float(similarities[0] - similarities[1])


def _compute_histogram(mask: Mask, colour_bins: NDArray[np.uint8]) -> NDArray[np.int64]:
    return np.bincount(mask.select_pixels(colour_bins), minlength=BINS_PER_CHANNEL**3)


def _count_inside(region: _Region, mask: Mask) -> int:
    """Return the number of vertices of `region` that are inside `mask`."""
    cells = region.vertex_cells - (mask.top, mask.left)
    cells = cells[((cells >= 0) & (cells < mask.pixels.shape)).all(axis=1)]
    return int(mask.pixels[cells[:, 0], cells[:, 1]].sum())


def _quantize_hsv(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return the (height, width) joint HSV bin indices of RGB `pixels`."""
    import cv2

    bins = cv2.LUT(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV_FULL), _BIN_LOOKUP_TABLE).astype(np.uint8)
    return (bins[..., 0] * BINS_PER_CHANNEL + bins[..., 1]) * BINS_PER_CHANNEL + bins[..., 2]
