"""Polygon rasterisation, and resampling and union of masks."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from datasets.masks import scanlines
from datasets.masks.mask import Mask, Shape


def rasterize_polygon(polygon: NDArray[np.float64], shape: Shape) -> Mask:
    """Return the mask of the pixels whose centres are inside `polygon`, by the even-odd rule.

    `polygon` is (n, 2) x, y in pixels. The mask is clipped to an image of `shape`.
    """
    edges = scanlines.Edges(polygon, np.concatenate([polygon[1:], polygon[:1]]), shape)
    bands = []
    for band in edges.split_into_bands():
        _, rows, columns = edges.compute_crossings(band)
        if not len(rows):
            continue
        # Each row has an even number of crossings, so sorted crossings delimit alternating runs.
        top, left = int(rows.min()), int(columns.min())
        height, width = int(rows.max()) + 1 - top, int(columns.max()) - left
        boundaries = np.sort((rows - top) * width + columns - left)
        pixels = expand_run_boundaries(boundaries, height * width).reshape(height, width)
        bands.append(Mask.from_array(pixels, top, left))
    return compute_union(bands)


def expand_run_boundaries(boundaries: NDArray[np.int64], length: int) -> NDArray[np.bool_]:
    """Return a (length,) array that starts false and toggles at each of the sorted `boundaries`."""
    offsets = np.concatenate([[0], boundaries, [length]])
    return np.repeat(np.arange(len(offsets) - 1) % 2 == 1, offsets[1:] - offsets[:-1])


def resample_mask(mask: Mask, source_shape: Shape, target_shape: Shape) -> Mask:
    """Return `mask` with its image resized to `target_shape`, by nearest-neighbour sampling."""
    if source_shape == target_shape or not mask.area:
        return mask
    rows, columns = map(compute_nearest_indices, source_shape, target_shape, strict=True)
    top, bottom = np.searchsorted(rows, [mask.box.top, mask.box.bottom])
    left, right = np.searchsorted(columns, [mask.box.left, mask.box.right])
    pixels = mask.pixels[rows[top:bottom] - mask.top][:, columns[left:right] - mask.left]
    return Mask.from_array(pixels, int(top), int(left))


def compute_nearest_indices(source_size: int, target_size: int) -> NDArray[np.int64]:
    """Return, as (target_size,), the source cell that contains each target cell's centre."""
    return (2 * np.arange(target_size) + 1) * source_size // (2 * target_size)


def compute_union(masks: Sequence[Mask]) -> Mask:
    """Return the union of `masks`, which is an empty mask if there are none."""
    masks = [mask for mask in masks if mask.area]
    if len(masks) < 2:
        return masks[0] if masks else Mask.from_array(np.zeros((0, 0), bool))
    boxes = np.array([mask.box for mask in masks])
    (top, left), (bottom, right) = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    pixels = np.zeros((bottom - top, right - left), bool)
    for mask in masks:
        pixels[Mask(mask.top - top, mask.left - left, mask.pixels).box.slices] |= mask.pixels
    return Mask(int(top), int(left), pixels)
