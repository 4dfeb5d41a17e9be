"""Conversion between COCO's run-length encoding and cropped masks, without full-size arrays."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pycocotools import mask as coco_mask

from datasets.masks import raster
from datasets.masks.mask import Mask, Shape

_MIN_BLOCKED_TRANSPOSE_PIXELS = 2**20


def encode(mask: Mask, shape: Shape) -> str:
    """Return the compressed counts of `mask` in an image of `shape`."""
    height, width = shape
    padded = np.zeros((mask.pixels.shape[1], mask.pixels.shape[0] + 2), bool)
    padded[:, 1:-1] = _transpose_pixels(mask.pixels)
    columns, rows = np.divmod(np.flatnonzero(padded[:, 1:] != padded[:, :-1]), padded.shape[1] - 1)
    transitions = (columns + mask.left) * height + rows + mask.top
    # A run that ends at the bottom of a column and one that starts at the top of the next merge.
    boundaries, occurrences = np.unique(transitions, return_counts=True)
    boundaries = boundaries[(occurrences == 1) & (boundaries < height * width)]
    return compress_counts(np.diff(boundaries, prepend=0, append=height * width), shape)


def decode(counts: str, shape: Shape, target_shape: Shape | None = None) -> Mask:
    """Return the mask that the compressed `counts` encode in an image of `shape`.

    With `target_shape`, the result equals that of `raster.resample_mask`, but only the sampled
    columns are expanded.
    """
    height = shape[0]
    boundaries = decompress_counts(counts).cumsum()
    boundaries = boundaries[: len(boundaries) // 2 * 2]
    if not len(boundaries):
        return raster.compute_union([])
    left, right = int(boundaries[0]) // height, -(-int(boundaries[-1]) // height)
    if target_shape is None or target_shape == shape:
        columns = raster.expand_run_boundaries(boundaries - left * height, (right - left) * height)
        cropped = Mask.from_array(columns.reshape(-1, height), left)
        return Mask(cropped.left, cropped.top, _transpose_pixels(cropped.pixels))
    rows, source_columns = map(raster.compute_nearest_indices, shape, target_shape, strict=True)
    start, stop = np.searchsorted(source_columns, [left, right]).tolist()
    # Map each boundary to the index of the first sample at or after it.
    sampled_columns, inverse = np.unique(source_columns[start:stop], return_inverse=True)
    boundary_columns, boundary_rows = np.divmod(boundaries, height)
    offsets = np.searchsorted(sampled_columns, boundary_columns) * len(rows)
    offsets += np.isin(boundary_columns, sampled_columns) * np.searchsorted(rows, boundary_rows)
    samples = raster.expand_run_boundaries(offsets, len(sampled_columns) * len(rows))
    return Mask.from_array(_transpose_pixels(samples.reshape(-1, len(rows))[inverse]), 0, start)


def compress_counts(run_lengths: ArrayLike, shape: Shape) -> str:
    """Return the compressed counts for column-major `run_lengths` that start with zeros."""
    uncompressed = {"size": list(shape), "counts": np.asarray(run_lengths).tolist()}
    return coco_mask.frPyObjects(uncompressed, *shape)["counts"].decode()


def decompress_counts(counts: str) -> NDArray[np.int64]:
    """Return the run lengths in the compressed `counts`. pycocotools has no function for this.

    Each number is a sequence of 5-bit groups, least significant first. The sixth bit is a
    continuation flag, and the last group is signed. From index 3 on, number i is stored as its
    difference from number i - 2.
    """
    groups = np.frombuffer(counts.encode(), np.uint8).astype(np.int64) - 48
    last_indices = np.flatnonzero(groups & 32 == 0)
    first_indices = np.concatenate([[0], last_indices[:-1] + 1])
    group_counts = last_indices - first_indices + 1
    digit_indices = np.arange(len(groups)) - np.repeat(first_indices, group_counts)
    digits = groups & 31
    digits[last_indices] -= 2 * (digits[last_indices] & 16)
    lengths = np.add.reduceat(digits << (5 * digit_indices), first_indices)
    lengths[1::2], lengths[2::2] = lengths[1::2].cumsum(), lengths[2::2].cumsum()
    return lengths


def _transpose_pixels(pixels: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return a contiguous transpose. OpenCV's is cache-blocked, and so faster on a large array."""
    if pixels.size < _MIN_BLOCKED_TRANSPOSE_PIXELS:
        return np.ascontiguousarray(pixels.T)
    import cv2

    return cv2.transpose(pixels.view(np.uint8)).view(bool)
