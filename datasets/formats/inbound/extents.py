"""Areas and bounding boxes of an image's objects, computed from scanline spans.

An import needs only these statistics, not the masks. One vectorised pass over all polygons of an
image is several times faster than rasterising each, and its cost is independent of the width.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from datasets.formats import limits
from datasets.masks import scanlines
from datasets.masks.mask import Box, Mask, Shape

Spans = NDArray[np.int64]
"""(4, span_count): object index, row, start column and end column (exclusive)."""


@dataclass(frozen=True)
class Extents:
    """Each object's area in pixels and box, and the area of the foreground objects' union."""

    areas: list[int]
    boxes: list[Box]
    covered_area: int


def compute_extents(
    polygons: Sequence[Sequence[NDArray[np.float64]]],
    masks: Iterable[Mask | None],
    is_foreground: Sequence[bool],
    shape: Shape,
) -> Extents:
    """Return the extents of the objects in an image of `shape`.

    `polygons`, `masks` and `is_foreground` have one element per object. No mask is retained.
    Polygons follow the fill rule of `datasets.masks.raster.rasterize_polygon`.
    """
    height, width = shape
    mask_spans = [_compute_mask_spans(index, mask) for index, mask in enumerate(masks) if mask]
    areas, covered_area = np.zeros(len(polygons), int), 0
    starts, ends = np.full((2, len(polygons)), max(shape)), np.zeros((2, len(polygons)), int)
    for band, polygon_spans in _iterate_polygon_spans(polygons, shape):
        band_spans = [
            spans[:, slice(*np.searchsorted(spans[1], [band.start, band.stop]))]
            for spans in mask_spans
        ]
        spans = np.concatenate([polygon_spans, *band_spans], axis=1)
        object_indices, rows, lefts, rights = spans[:, spans[3] > spans[2]]
        offsets, lengths = rows * width + lefts, rights - lefts
        order, increments = _compute_union_increments(
            object_indices * (height * width) + offsets, lengths
        )
        areas += np.bincount(object_indices[order], increments, len(polygons)).astype(int)
        foreground = np.array(is_foreground, bool)[object_indices]
        covered_area += _compute_union_increments(offsets[foreground], lengths[foreground])[1].sum()
        for axis, (start, end) in enumerate([(rows, rows + 1), (lefts, rights)]):
            np.minimum.at(starts[axis], object_indices, start)
            np.maximum.at(ends[axis], object_indices, end)
    boxes = np.concatenate([starts, ends]) * (areas > 0)
    return Extents(areas.tolist(), [Box(*box) for box in boxes.T.tolist()], int(covered_area))


def _compute_union_increments(
    starts: NDArray[np.int64], lengths: NDArray[np.int64]
) -> tuple[NDArray, NDArray]:
    """Return the argsort of 1-D intervals and, in that order, the length each adds to the union."""
    order = np.argsort(starts, kind="stable")
    max_ends = np.maximum.accumulate((starts + lengths)[order])
    return order, np.minimum(np.diff(max_ends, prepend=0), lengths[order])


def _iterate_polygon_spans(
    polygons_by_object: Sequence[Sequence[NDArray[np.float64]]], shape: Shape
) -> Iterator[tuple[range, Spans]]:
    """Yield bands of rows that partition the image, each with the spans of the polygons in it."""
    height, width = shape
    polygons = [polygon for object_polygons in polygons_by_object for polygon in object_polygons]
    vertex_counts = np.array([len(polygon) for polygon in polygons], int)
    vertices = np.concatenate([np.empty((0, 2)), *polygons])
    next_indices = np.arange(1, len(vertices) + 1)
    next_indices[vertex_counts.cumsum() - 1] -= vertex_counts
    edges = scanlines.Edges(vertices, vertices[next_indices], shape)
    limits.check_limit(edges.crossing_count, limits.MAX_SCANLINE_CROSSINGS, "outline length")
    polygon_by_edge = np.repeat(np.arange(len(polygons)), vertex_counts)
    polygon_counts = np.array(list(map(len, polygons_by_object)), int)
    object_by_polygon = np.repeat(np.arange(len(polygons_by_object)), polygon_counts)
    for band in edges.split_into_bands():
        edge_indices, rows, columns = edges.compute_crossings(band)
        # Sorted by polygon, row and column, each consecutive pair of crossings is a span.
        crossings = np.sort((polygon_by_edge[edge_indices] * height + rows) * (width + 1) + columns)
        span_scanlines, lefts = np.divmod(crossings[::2], width + 1)
        polygon_indices, span_rows = np.divmod(span_scanlines, height)
        rights = lefts + crossings[1::2] - crossings[::2]
        yield band, np.stack([object_by_polygon[polygon_indices], span_rows, lefts, rights])


def _compute_mask_spans(object_index: int, mask: Mask) -> Spans:
    height, width = mask.pixels.shape
    padded = np.zeros((height, width + 2), bool)
    padded[:, 1:-1] = mask.pixels
    rows, columns = np.divmod(np.flatnonzero(padded[:, 1:] != padded[:, :-1]), width + 1)
    columns += mask.left
    return np.stack(
        [np.full_like(rows[::2], object_index), rows[::2] + mask.top, columns[::2], columns[1::2]]
    )
