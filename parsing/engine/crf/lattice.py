"""Gaussian filtering over position and colour, on the permutohedral lattice.

After Adams, Baek and Davis, "Fast High-Dimensional Filtering Using the Permutohedral Lattice".
Splat: each cell distributes its value to the six corners of its enclosing simplex. Blur: vertex
values are convolved along the six lattice axes. Slice: each cell interpolates its corners.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

FEATURE_COUNT = 5
CORNER_COUNT = FEATURE_COUNT + 1
# A vertex's key is the dot product of its coordinates with HASH_MULTIPLIERS, modulo 2⁶⁴. The hash
# is linear, so a neighbour's key takes one addition. The probability that any two vertices of a
# photo collide is about 10⁻⁹.
HASH_MULTIPLIERS = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, CORNER_COUNT)
AXIS_KEY_OFFSETS = HASH_MULTIPLIERS.sum() - CORNER_COUNT * HASH_MULTIPLIERS
EMPTY_SLOT = -1


class Lattice(NamedTuple):
    """The lattice vertices that one image occupies.

    Attributes:
        corners: (cells, 6) vertex indices of each cell's simplex.
        neighbours: (6 axes, vertices, 2) adjacent vertex indices. The index `vertices` is a
            sentinel for an unoccupied vertex.
        splat_weights: (cells, 6) barycentric weights.
        slice_weights: (cells, 6) the same, normalised so that the kernel sums to 1 at each cell.
    """

    corners: NDArray[np.uint32]
    neighbours: NDArray[np.uint32]
    splat_weights: NDArray[np.float32]
    slice_weights: NDArray[np.float32]


def build_lattice(image: NDArray[np.uint8], spatial_sigma: float, colour_sigma: float) -> Lattice:
    """Return the lattice of `image` (h, w, 3). The sigmas are in cells and in 8-bit RGB levels."""
    # An orthogonal basis of the hyperplane where coordinates sum to 0, scaled to one sigma.
    basis = np.tril(np.ones((FEATURE_COUNT, CORNER_COUNT)))
    basis[:, 1:] -= np.diag(np.arange(1, CORNER_COUNT))
    basis *= CORNER_COUNT * (2 / 3) ** 0.5 / np.linalg.norm(basis, axis=1, keepdims=True)
    basis /= np.array([spatial_sigma] * 2 + [colour_sigma] * 3)[:, None]
    keys, weights = _find_simplices(np.ascontiguousarray(image), basis.astype(np.float32))
    corners, neighbours = _index_vertices(keys)
    lattice = Lattice(corners, neighbours, weights, weights.copy())
    _normalise_slice_weights(lattice)
    return lattice


@njit(cache=True, nogil=True, fastmath=True)
def splat_and_blur(lattice: Lattice, channels: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the blurred vertex values (k, vertices + 1) of `channels` (k, cells).

    All-zero channels and zero cells are skipped.
    """
    corners, neighbours, weights = lattice.corners, lattice.neighbours, lattice.splat_weights
    vertex_count = neighbours.shape[1]
    vertex_values = np.zeros((len(channels), vertex_count + 1), np.float32)
    buffer = np.zeros(vertex_count + 1, np.float32)
    for channel_index in range(len(channels)):
        channel, values = channels[channel_index], vertex_values[channel_index]
        if channel.sum() == 0:
            continue
        for cell in range(len(channel)):
            value = channel[cell]
            if value != 0:
                for corner in range(CORNER_COUNT):
                    values[corners[cell, corner]] += weights[cell, corner] * value
        for axis in range(0, CORNER_COUNT, 2):
            _blur_axis(values, neighbours[axis], buffer)
            _blur_axis(buffer, neighbours[axis + 1], values)
    return vertex_values


@njit(cache=True, fastmath=True, inline="always")
def slice_value(
    lattice: Lattice, vertex_values: NDArray[np.float32], channel: int, cell: int
) -> np.float32:
    """Return the filtered value of `channel` at `cell`, from the output of `splat_and_blur`."""
    total = np.float32(0)
    for corner in range(CORNER_COUNT):
        vertex = lattice.corners[cell, corner]
        total += lattice.slice_weights[cell, corner] * vertex_values[channel, vertex]
    return total


@njit(cache=True, fastmath=True)
def _blur_axis(values: NDArray, neighbours: NDArray, output: NDArray) -> None:
    for vertex in range(len(neighbours)):
        neighbour_sum = values[neighbours[vertex, 0]] + values[neighbours[vertex, 1]]
        output[vertex] = values[vertex] + np.float32(0.5) * neighbour_sum


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _normalise_slice_weights(lattice: Lattice) -> None:
    cell_count = len(lattice.corners)
    vertex_values = splat_and_blur(lattice, np.ones((1, cell_count), np.float32))
    for cell in range(cell_count):
        scale = np.float32(1) / slice_value(lattice, vertex_values, 0, cell)
        for corner in range(CORNER_COUNT):
            lattice.slice_weights[cell, corner] *= scale


@njit(cache=True, nogil=True, fastmath=True)
def _find_simplices(
    image: NDArray[np.uint8], basis: NDArray[np.float32]
) -> tuple[NDArray, NDArray]:
    """Return the corner keys and barycentric weights of each cell's simplex, both (cells, 6).

    The inner loops run along an image row so that the compiler vectorises them.
    """
    height, width, _ = image.shape
    keys = np.empty((height * width, CORNER_COUNT), np.int64)
    weights = np.empty((height * width, CORNER_COUNT), np.float32)
    features = np.empty((FEATURE_COUNT, width), np.float32)
    # In units of CORNER_COUNT, a point is `origin + residual`. The largest residual has `rank` 0.
    origin = np.empty((CORNER_COUNT, width), np.int32)
    rank = np.empty((CORNER_COUNT, width), np.int32)
    residual = np.empty((CORNER_COUNT, width), np.float32)
    coordinate, origin_sum = np.empty(width, np.float32), np.empty(width, np.int32)
    sorted_residuals = np.empty(CORNER_COUNT, np.float32)
    sorted_key_offsets = np.empty(CORNER_COUNT, np.int64)
    for y in range(height):
        for x in range(width):
            features[0, x], features[1, x] = x, y
            for channel in range(3):
                features[2 + channel, x] = image[y, x, channel]
        origin_sum[:] = 0
        for i in range(CORNER_COUNT):
            coordinate[:] = 0
            for feature in range(FEATURE_COUNT):
                coefficient = basis[feature, i] / np.float32(CORNER_COUNT)
                for x in range(width):
                    coordinate[x] += coefficient * features[feature, x]
            for x in range(width):
                rounded = np.floor(coordinate[x] + np.float32(0.5))
                origin[i, x], residual[i, x] = rounded, coordinate[x] - rounded
                origin_sum[x] += origin[i, x]
        rank[:] = 0
        for i in range(CORNER_COUNT):
            for j in range(i):
                for x in range(width):
                    is_larger = residual[i, x] > residual[j, x]
                    rank[j, x] += is_larger
                    rank[i, x] += 1 - is_larger
        for x in range(width):
            cell, key = y * width + x, 0
            for i in range(CORNER_COUNT):
                # Rounding can move the origin off the hyperplane. The coordinates with the largest
                # rounding error are shifted back by 1.
                index = rank[i, x] + origin_sum[x]
                shift = (index < 0) - (index >= CORNER_COUNT)
                index = np.uint32(index + CORNER_COUNT * shift)
                sorted_residuals[index] = residual[i, x] - shift
                sorted_key_offsets[index] = AXIS_KEY_OFFSETS[i]
                key += (origin[i, x] + shift) * CORNER_COUNT * HASH_MULTIPLIERS[i]
            keys[cell, 0] = key
            weights[cell, 0] = 1 + sorted_residuals[FEATURE_COUNT] - sorted_residuals[0]
            for corner in range(1, CORNER_COUNT):
                index = CORNER_COUNT - corner
                key += sorted_key_offsets[index]
                keys[cell, corner] = key
                weights[cell, corner] = sorted_residuals[index - 1] - sorted_residuals[index]
    return keys, weights


@njit(cache=True, nogil=True)
def _index_vertices(keys: NDArray[np.int64]) -> tuple[NDArray, NDArray]:
    """Assign an index to each distinct key, and return `Lattice.corners` and `.neighbours`."""
    hash_table = np.full(1 << int(np.ceil(np.log2(1.25 * keys.size))), EMPTY_SLOT, np.int32)
    vertex_keys, vertex_count = np.empty(keys.size, np.int64), 0
    corners = np.empty(keys.shape, np.uint32)
    for cell in range(len(keys)):
        for corner in range(CORNER_COUNT):
            key = keys[cell, corner]
            slot = _find_slot(hash_table, vertex_keys, key)
            if hash_table[slot] == EMPTY_SLOT:
                hash_table[slot], vertex_keys[vertex_count] = vertex_count, key
                vertex_count += 1
            corners[cell, corner] = hash_table[slot]
    neighbours = np.full((CORNER_COUNT, vertex_count, 2), vertex_count, np.uint32)
    for axis in range(CORNER_COUNT):
        for vertex in range(vertex_count):
            neighbour_key = vertex_keys[vertex] + AXIS_KEY_OFFSETS[axis]
            neighbour = hash_table[_find_slot(hash_table, vertex_keys, neighbour_key)]
            if neighbour != EMPTY_SLOT:
                neighbours[axis, vertex, 0], neighbours[axis, neighbour, 1] = neighbour, vertex
    return corners, neighbours


@njit(cache=True, inline="always")
def _find_slot(hash_table: NDArray[np.int32], vertex_keys: NDArray[np.int64], key: int) -> int:
    """Return the slot that holds `key`, or else the empty slot where linear probing ends."""
    slot = (key >> 32) & (len(hash_table) - 1)
    while hash_table[slot] != EMPTY_SLOT and vertex_keys[hash_table[slot]] != key:
        slot = (slot + 1) & (len(hash_table) - 1)
    return slot
