"""Fused bilinear upsampling and argmax, from coarse marginals to a label map."""

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from datasets.masks.mask import Shape


def upsample_argmax(
    marginals: NDArray[np.float32], shape: Shape, channel_labels: ArrayLike | None = None
) -> NDArray[np.uint16]:
    """Return the argmax over channels of `marginals` (k, h, w), bilinearly resized to `shape`.

    Each pixel holds its channel's entry in `channel_labels` (k,), by default the channel index.
    No channel is materialised at `shape`.
    """
    label_map = np.empty(shape, np.uint16)
    if channel_labels is None:
        channel_labels = np.arange(len(marginals))
    _fill_label_map(
        label_map,
        np.ascontiguousarray(marginals, np.float32),
        np.asarray(channel_labels, np.uint16),
        *_compute_interpolation(marginals.shape[1], shape[0]),
        *_compute_interpolation(marginals.shape[2], shape[1]),
    )
    return label_map


def _compute_interpolation(cell_count: int, pixel_count: int) -> tuple[NDArray, NDArray, NDArray]:
    """Return, per pixel of one axis, the lower cell index, the upper one and the upper's weight."""
    coordinates = (np.arange(pixel_count) + 0.5) * cell_count / pixel_count - 0.5
    coordinates = coordinates.clip(0, cell_count - 1)
    lower_indices = coordinates.astype(np.uint32)
    upper_indices = np.minimum(lower_indices + 1, cell_count - 1)
    return lower_indices, upper_indices, (coordinates - lower_indices).astype(np.float32)


@njit(cache=True, nogil=True)
def _fill_label_map(
    label_map: NDArray[np.uint16],
    marginals: NDArray[np.float32],
    channel_labels: NDArray[np.uint16],
    top_indices: NDArray[np.uint32],
    bottom_indices: NDArray[np.uint32],
    y_weights: NDArray[np.float32],
    left_indices: NDArray[np.uint32],
    right_indices: NDArray[np.uint32],
    x_weights: NDArray[np.float32],
) -> None:
    channel_count, _, grid_width = marginals.shape
    row = np.empty((channel_count, grid_width), np.float32)
    row_max, row_argmax = np.empty(grid_width, np.float32), np.empty(grid_width, np.uint32)
    for y in range(len(label_map)):
        row_max[:], row_argmax[:] = -np.inf, 0
        for channel in range(channel_count):
            top, bottom = marginals[channel, top_indices[y]], marginals[channel, bottom_indices[y]]
            y_weight = y_weights[y]
            for cell in range(grid_width):
                row[channel, cell] = top[cell] + y_weight * (bottom[cell] - top[cell])
            for cell in range(grid_width):
                is_larger = row[channel, cell] > row_max[cell]
                row_argmax[cell] = channel if is_larger else row_argmax[cell]
                row_max[cell] = row[channel, cell] if is_larger else row_max[cell]
        for x in range(label_map.shape[1]):
            # Interpolation is linear, so a channel that is the argmax of both adjacent cells is
            # also the argmax between them.
            best_channel = row_argmax[left_indices[x]]
            if best_channel != row_argmax[right_indices[x]]:
                max_value = -np.inf
                for channel in range(channel_count):
                    left, right = row[channel, left_indices[x]], row[channel, right_indices[x]]
                    value = left + x_weights[x] * (right - left)
                    if value > max_value:
                        best_channel, max_value = channel, value
            label_map[y, x] = channel_labels[best_channel]
