"""Felzenszwalb and Huttenlocher's graph-based segmentation."""

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

# Edge weights are uint16 fixed-point values, in 1/64 of an RGB level, so numpy uses a radix sort.
_WEIGHT_SCALE = 64


def segment_image(
    image: NDArray[np.uint8], scale: float, sigma: float, min_area: int
) -> NDArray[np.int32]:
    """Return (height, width) segment ids, which are not consecutive.

    `scale` is the algorithm's k, `sigma` the Gaussian blur in pixels, and `min_area` is in pixels.
    """
    blurred = cv2.GaussianBlur(
        image.astype(np.float32), (0, 0), sigma, borderType=cv2.BORDER_REFLECT
    )
    edges, weights = _build_edges(blurred)
    order = np.argsort(weights, kind="stable")
    pixel_count = image.shape[0] * image.shape[1]
    roots = _merge_components(edges, weights, order, pixel_count, scale * _WEIGHT_SCALE, min_area)
    return roots.reshape(image.shape[:2])


@njit(cache=True)
def _build_edges(image: NDArray) -> tuple[NDArray[np.int32], NDArray[np.uint16]]:
    """Return the flat indices (n, 2) of 8-connected pixel pairs and their RGB distances (n,)."""
    height, width, _ = image.shape
    edges = np.empty((4 * height * width, 2), np.int32)
    weights = np.empty(len(edges), np.uint16)
    edge_count = 0
    for row in range(height):
        for column in range(width):
            for dy, dx in ((0, 1), (1, 0), (1, 1), (1, -1)):
                y, x = row + dy, column + dx
                if y < height and 0 <= x < width:
                    squared_distance = 0.0
                    for channel in range(3):
                        difference = image[row, column, channel] - image[y, x, channel]
                        squared_distance += difference**2
                    edges[edge_count, 0], edges[edge_count, 1] = row * width + column, y * width + x
                    weights[edge_count] = np.sqrt(squared_distance) * _WEIGHT_SCALE + 0.5
                    edge_count += 1
    return edges[:edge_count], weights[:edge_count]


@njit(cache=True)
def _merge_components(
    edges: NDArray, weights: NDArray, order: NDArray, pixel_count: int, scale: float, min_area: int
) -> NDArray[np.int32]:
    """Return each pixel's union-find root after merging along `edges` in `order`."""
    parents = np.arange(pixel_count, dtype=np.int32)
    sizes = np.ones(pixel_count, np.int32)
    thresholds = np.full(pixel_count, scale, np.float32)
    rejected_edges, rejected_count = np.empty_like(order), 0
    for edge in order:
        first, second = _find_root(parents, edges[edge, 0]), _find_root(parents, edges[edge, 1])
        if first == second:
            continue
        if weights[edge] <= min(thresholds[first], thresholds[second]):
            root = _union_sets(parents, sizes, first, second)
            thresholds[root] = weights[edge] + scale / sizes[root]
        else:
            rejected_edges[rejected_count] = edge
            rejected_count += 1
    for edge in rejected_edges[:rejected_count]:
        first, second = _find_root(parents, edges[edge, 0]), _find_root(parents, edges[edge, 1])
        if first != second and min(sizes[first], sizes[second]) < min_area:
            _union_sets(parents, sizes, first, second)
    for pixel in range(pixel_count):
        parents[pixel] = _find_root(parents, pixel)
    return parents


@njit(cache=True, inline="always")
def _find_root(parents: NDArray, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@njit(cache=True, inline="always")
def _union_sets(parents: NDArray, sizes: NDArray, first: int, second: int) -> int:
    """Merge the sets rooted at `first` and `second` by size, and return the new root."""
    if sizes[first] < sizes[second]:
        first, second = second, first
    parents[second] = first
    sizes[first] += sizes[second]
    return first
