"""Training data of the dense head: random crops of the views, with targets at sampled cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count

import cv2
import numpy as np
from numpy.typing import NDArray

from datasets.scene import Kind, SceneClass
from parsing.engine.learned.grids import (
    CELLS_PER_PATCH,
    PIXELS_PER_CELL,
    PIXELS_PER_PATCH,
    compute_pixel_grid,
    resize_image,
)
from parsing.engine.learned.networks.encoder import PatchFeatures
from parsing.engine.learned.training.augmentation import View
from parsing.engine.learned.training.feature_cache import FeatureCache

# In patches.
CROP_SIZE = 14
UNIFORM_SAMPLES_PER_PATCH, EDGE_SAMPLES_PER_PATCH, THING_SAMPLES_PER_PATCH = 3, 3, 2
# A pixel is on a class edge if this window around it has two labels.
EDGE_KERNEL = np.ones((5, 5), np.uint8)
OBJECT_CENTRED_FRACTION = 0.7
# A thing's pixel is on its boundary if this window around it has another instance or none.
BOUNDARY_KERNEL = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
INITIAL_BUFFER_VIEWS = 16
# Capacities of the shuffle buffer and of the cache of targets, which bound the memory.
MAX_BUFFER_PATCHES = 200_000
MAX_TARGET_CACHE_BYTES = 900 * 10**6


@dataclass(frozen=True, eq=False)
class DenseTargets:
    """The image and ground truth of one view, prepared for cropping.

    `pixels`, `labels`, `thing_ids` and `is_boundary` are on the pixel grid. `amodal_bits` is
    (h, w, bytes) on the cell grid:
    a packed bit for each class that is present, visible or not.

    `thing_ids` is 1 + the index of the visible thing, or 0. It indexes `boxes`, the amodal boxes in
    cells, and `pixel_weights`, the sampling weight of each of the thing's pixels.

    `object_centres` (objects, 2), in pixels, and `object_labels` cover things and stuff.
    """

    image_index: int
    pixels: NDArray[np.uint8]
    labels: NDArray[np.int16]
    amodal_bits: NDArray[np.uint8]
    thing_ids: NDArray[np.uint16]
    is_boundary: NDArray[np.bool_]
    boxes: NDArray[np.float32]
    pixel_weights: NDArray[np.float64]
    object_centres: NDArray[np.int64]
    object_labels: NDArray[np.int64]

    @classmethod
    def from_view(cls, view: View, classes: Sequence[SceneClass]) -> DenseTargets:
        ground_truth, shape = view.load_ground_truth(classes), compute_pixel_grid(view.grid)
        instances = ground_truth.objects
        amodal_bits = np.zeros((-(-len(classes) // 8), *shape), np.uint8)
        for instance in instances:
            bit = np.uint8(128 >> instance.label % 8)
            amodal_bits[instance.label // 8][instance.mask.box.slices] |= instance.mask.pixels * bit
        cell_bits = amodal_bits[:, ::PIXELS_PER_CELL, ::PIXELS_PER_CELL]
        is_thing = [classes[instance.label].kind == Kind.THING for instance in instances]
        ids = np.arange(1, len(instances) + 1) * np.array(is_thing, bool)
        # The negative codes NO_OBJECT and IGNORED index the two appended zeros.
        thing_ids = np.append(ids, [0, 0]).astype(np.uint16)[ground_truth.object_indices]
        areas = np.bincount(thing_ids.ravel(), minlength=len(instances) + 1)
        pixel_boxes = np.array([(0, 0, 0, 0), *(instance.mask.box for instance in instances)])
        return cls(
            image_index=view.image_index,
            pixels=resize_image(view.load_pixels(), shape),
            labels=ground_truth.labels,
            amodal_bits=cell_bits.transpose(1, 2, 0).copy(),
            thing_ids=thing_ids,
            is_boundary=cv2.morphologyEx(thing_ids, cv2.MORPH_GRADIENT, BOUNDARY_KERNEL) > 0,
            boxes=(pixel_boxes / PIXELS_PER_CELL).astype(np.float32),
            pixel_weights=(areas + 8.0) ** -0.7 * (np.arange(len(areas)) > 0),
            object_centres=((pixel_boxes[1:, :2] + pixel_boxes[1:, 2:]) / 2).astype(np.int64),
            object_labels=np.array([instance.label for instance in instances], np.int64),
        )


@dataclass(frozen=True, eq=False)
class Crop:
    """A window of a view, with targets at `cells` (n, 2), all in the window's coordinates.

    `labels` and `amodal_bits` have a row per cell. The last `len(boxes)` cells lie on things, and
    `boxes` has their amodal boxes in cells and `is_boundary` their boundary targets.
    """

    image_index: int
    features: PatchFeatures
    pixels: NDArray[np.uint8]
    cells: NDArray[np.int64]
    labels: NDArray[np.int16]
    amodal_bits: NDArray[np.uint8]
    boxes: NDArray[np.float32]
    is_boundary: NDArray[np.bool_]


def sample_crop(
    features: PatchFeatures,
    targets: DenseTargets,
    class_weights: NDArray[np.float64],
    rng: np.random.Generator,
) -> Crop:
    """Return a random crop of at most CROP_SIZE × CROP_SIZE patches.

    With probability OBJECT_CENTRED_FRACTION, it is centred near an object drawn by `class_weights`.
    """
    grid = np.array(features.codes.shape[:2])
    centre, size = rng.random(2) * grid, np.minimum(grid, CROP_SIZE)
    if len(targets.object_centres) and rng.random() < OBJECT_CENTRED_FRACTION:
        [object_index] = _sample_systematic(class_weights[targets.object_labels], 1, rng)
        jitter = rng.uniform(-0.3, 0.3, 2) * size
        centre = targets.object_centres[object_index] / PIXELS_PER_PATCH + jitter
    origin = np.clip((centre - size / 2).round().astype(int), 0, grid - size)
    patch_window, pixel_window = (
        tuple(
            slice(start * scale, (start + length) * scale)
            for start, length in zip(origin, size, strict=True)
        )
        for scale in (1, PIXELS_PER_PATCH)
    )
    labels, thing_ids = targets.labels[pixel_window], targets.thing_ids[pixel_window].ravel()
    thing_pixels = np.flatnonzero(thing_ids)
    if len(thing_pixels):
        sample_count = min(
            THING_SAMPLES_PER_PATCH * size.prod(), len(thing_pixels) // PIXELS_PER_CELL**2 + 1
        )
        pixel_weights = targets.pixel_weights[thing_ids[thing_pixels]]
        thing_pixels = thing_pixels[_sample_systematic(pixel_weights, sample_count, rng)]
    uniform_pixels = rng.integers(len(thing_ids), size=UNIFORM_SAMPLES_PER_PATCH * size.prod())
    edge_pixels = _sample_edge_pixels(labels, EDGE_SAMPLES_PER_PATCH * size.prod(), rng)
    sampled_pixels = np.concatenate([uniform_pixels, edge_pixels, thing_pixels])
    rows, columns = np.divmod(sampled_pixels, size[1] * PIXELS_PER_PATCH)
    cells = np.stack([rows, columns], 1) // PIXELS_PER_CELL
    cell_origin = origin * CELLS_PER_PATCH
    return Crop(
        image_index=targets.image_index,
        features=replace(features, codes=features.codes[patch_window]),
        pixels=targets.pixels[pixel_window],
        cells=cells,
        labels=labels[rows, columns],
        amodal_bits=targets.amodal_bits[*(cells + cell_origin).T],
        boxes=targets.boxes[thing_ids[thing_pixels]] - np.tile(cell_origin, 2).astype(np.float32),
        is_boundary=targets.is_boundary[pixel_window].ravel()[thing_pixels],
    )


def iterate_crops(
    views: Sequence[View],
    view_weights: NDArray[np.float64],
    feature_cache: FeatureCache,
    classes: Sequence[SceneClass],
    class_weights: NDArray[np.float64],
    rng: np.random.Generator,
) -> Iterator[Crop]:
    """Yield crops indefinitely, drawing `views` in proportion to `view_weights`.

    Crops come from a bounded shuffle buffer, which loads one view per view's area of crops.
    """
    patch_count = views[0].grid[0] * views[0].grid[1]

    # `DenseTargets` has 8 bytes per pixel, and a bit per cell and class.
    bytes_per_patch = 8 * PIXELS_PER_PATCH**2 + CELLS_PER_PATCH**2 * len(classes) // 8

    @lru_cache(MAX_TARGET_CACHE_BYTES // (bytes_per_patch * patch_count))
    def load_targets(view: View) -> DenseTargets:
        return DenseTargets.from_view(view, classes)

    sampled_views = (
        views[index] for _ in count() for index in _sample_systematic(view_weights, len(views), rng)
    )
    loaded_views = ((feature_cache[view], load_targets(view)) for view in sampled_views)
    buffer = [next(loaded_views) for _ in range(INITIAL_BUFFER_VIEWS)]
    capacity = MAX_BUFFER_PATCHES // patch_count
    while True:
        if rng.random() < CROP_SIZE**2 / patch_count:
            buffer.append(next(loaded_views))
            del buffer[:-capacity]
        yield sample_crop(*buffer[rng.integers(len(buffer))], class_weights, rng)


def _sample_edge_pixels(
    labels: NDArray[np.int16], max_count: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return flat indices of pixels on the class edges of `labels` (h, w), about one per cell.

    Most errors lie on these edges, which uniform samples rarely hit.
    """
    pixels = np.flatnonzero(cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, EDGE_KERNEL))
    return rng.choice(pixels, min(max_count, len(pixels) // PIXELS_PER_CELL**2))


def _sample_systematic(
    weights: NDArray, sample_count: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Return `sample_count` shuffled indices, by systematic sampling in proportion to `weights`."""
    cumulative = weights.cumsum()
    points = (np.arange(sample_count) + rng.random()) * cumulative[-1] / sample_count
    return rng.permutation(cumulative.searchsorted(points).clip(max=len(weights) - 1))
