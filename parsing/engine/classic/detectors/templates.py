"""Exemplar templates: a training object's HOG window, and the mask that its detector transfers."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from datasets.masks.mask import Box, Shape
from parsing.engine.classic.detectors.hog_pyramid import downsample_image, quantize_hog
from parsing.engine.classic.features.hog import HOG_CELL_SIZE, compute_hog
from parsing.engine.classic.grids import resize_image
from parsing.engine.model import Exemplars
from parsing.engine.store import Arrays, export_fields, import_fields
from parsing.engine.truth import GroundTruthObject

# Template areas and sides are in HOG cells. The minimum area gives context to very small objects.
MIN_TEMPLATE_AREA = 32
MAX_TEMPLATE_AREA = 100
MAX_TEMPLATE_SIDE = 12
MASK_SIZE = 32
# Only even sides are allowed, so that many detectors share a shape and a matrix multiplication.
TEMPLATE_SHAPES: list[Shape] = [
    (row_count, column_count)
    for row_count in range(4, MAX_TEMPLATE_SIDE + 1, 2)
    for column_count in range(4, MAX_TEMPLATE_SIDE + 1, 2)
    if MIN_TEMPLATE_AREA <= row_count * column_count <= MAX_TEMPLATE_AREA
]
_STORED_KEYS = {"shape_index": "shape", "window_box": "span", "mask": "mask"}


@dataclass(frozen=True, eq=False)
class ExemplarTemplates(Exemplars):
    """Exemplars with their template geometry, one row each.

    `shape_index` (n,) indexes `TEMPLATE_SHAPES`. `window_box` (n, 4) is the object's box within
    its window: top, left, bottom, right, in HOG cells. `mask` (n, MASK_SIZE, MASK_SIZE) covers that
    box, with values in 0–255.
    """

    shape_index: NDArray[np.int32]
    window_box: NDArray[np.float32]
    mask: NDArray[np.uint8]

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> ExemplarTemplates:
        return cls(**vars(Exemplars.from_arrays(arrays)), **import_fields(arrays, _STORED_KEYS))

    def to_arrays(self) -> Arrays:
        return super().to_arrays() | export_fields(self, _STORED_KEYS)

    def to_exemplars(self) -> Exemplars:
        return Exemplars(self.image_index, self.object_index, self.label, self.box)


def extract_templates(
    image: NDArray[np.uint8],
    image_index: int,
    objects: Sequence[GroundTruthObject],
    background_mean: NDArray[np.float32],
) -> tuple[ExemplarTemplates, list[NDArray[np.int8]]]:
    """Return the templates of `objects` and their quantized HOG, each (rows, columns, channels)."""
    masks = [scene_object.mask for scene_object in objects]
    windows = [_extract_window(image, mask.box) for mask in masks]
    shape_indices = [TEMPLATE_SHAPES.index(features.shape[:2]) for features, _ in windows]
    boxes = np.reshape([mask.box for mask in masks], (-1, 4)) / np.tile(image.shape[:2], 2)
    resized_masks = [resize_image(mask.pixels * np.uint8(255), (MASK_SIZE,) * 2) for mask in masks]
    templates = ExemplarTemplates(
        image_index=np.full(len(objects), image_index, np.int32),
        object_index=np.array([scene_object.scene_index for scene_object in objects], np.int32),
        label=np.array([scene_object.label for scene_object in objects], np.int32),
        box=boxes.astype(np.float32),
        shape_index=np.array(shape_indices, np.int32),
        window_box=np.array([box for _, box in windows], np.float32).reshape(-1, 4),
        mask=np.array(resized_masks, np.uint8).reshape(-1, MASK_SIZE, MASK_SIZE),
    )
    return templates, [quantize_hog(features, background_mean) for features, _ in windows]


def _extract_window(image: NDArray[np.uint8], box: Box) -> tuple[NDArray[np.float32], NDArray]:
    """Return the HOG window around `box`, and `box` within that window in cells.

    The image is downscaled until `box` fits `MAX_TEMPLATE_AREA` and `MAX_TEMPLATE_SIDE`.
    """
    box_cells = np.array(box.shape) / HOG_CELL_SIZE
    area_scale = (MAX_TEMPLATE_AREA / box_cells.prod()) ** 0.5
    scale = min(1, area_scale, MAX_TEMPLATE_SIDE / box_cells.max())
    # A margin of half a cell on each side keeps the object's contour inside the window.
    target_shape = box_cells * scale + 1
    shape = np.array(min(TEMPLATE_SHAPES, key=lambda shape: ((shape - target_shape) ** 2).sum()))
    scaled_shape = np.maximum((np.array(image.shape[:2]) * scale).round().astype(int), 1)
    corners = np.reshape(box, (2, 2)) * scaled_shape / image.shape[:2]
    window_pixels = shape * HOG_CELL_SIZE
    # Centre the window on the object, then clamp it to the image as far as it fits.
    max_origin = scaled_shape - window_pixels
    origin = corners.mean(axis=0) - window_pixels / 2
    origin = origin.clip(np.minimum(max_origin, 0), np.maximum(max_origin, 0)).round()
    # With one extra cell on each side, the border cells are normalised as they are in a pyramid.
    translation = np.array([[1, 0, HOG_CELL_SIZE - origin[1]], [0, 1, HOG_CELL_SIZE - origin[0]]])
    crop = cv2.warpAffine(
        downsample_image(image, tuple(scaled_shape)),
        translation,
        (window_pixels + 2 * HOG_CELL_SIZE)[::-1].tolist(),
        flags=cv2.INTER_NEAREST,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return compute_hog(np.asarray(crop))[1:-1, 1:-1], (corners - origin).ravel() / HOG_CELL_SIZE
