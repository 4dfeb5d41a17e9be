"""Sliding-window detection with per-exemplar detectors, and their data term (section 3.2)."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from datasets.masks.mask import Mask, Shape
from parsing.engine.classic.config import ClassicConfig
from parsing.engine.classic.detectors.hog_pyramid import (
    HogPyramid,
    compute_hog_levels,
    quantize_hog,
)
from parsing.engine.classic.detectors.nms import apply_grouped_nms, rank_within_groups
from parsing.engine.classic.detectors.templates import MASK_SIZE, TEMPLATE_SHAPES, ExemplarTemplates
from parsing.engine.classic.grids import BLOCK_SIZE, compute_grid_shape
from parsing.engine.model import Exemplars
from parsing.engine.store import Arrays, add_prefix, export_fields, import_fields, select_prefix

# Per-detector non-maximum suppression, as in the exemplar-SVM framework.
MAX_DETECTIONS_PER_EXEMPLAR = 10
EXEMPLAR_NMS_IOU_THRESHOLD = 0.5
_STORED_KEYS = {"scales": "step", "biases": "bias", "background_mean": "mean"}


@dataclass(frozen=True, eq=False)
class DetectorTerm:
    """E_D as `score_maps` (classes, block rows, block columns), and the n detections summed in it.

    `scores` (n,) is w_d − t_d. `boxes` (n, 4) holds the top, left, bottom and right of the
    transferred mask, as fractions of the image size.
    """

    score_maps: NDArray[np.float16]
    exemplar_indices: NDArray[np.int64]
    scores: NDArray[np.float64]
    boxes: NDArray[np.float64]
    is_flipped: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class ExemplarDetectors:
    """One linear detector per exemplar, with score `(weights @ window) * scale + bias`.

    `weights_by_shape[s]` has one row for each exemplar whose `shape_index` is s, in exemplar order.
    `scales` and `biases` have one value per exemplar.
    """

    templates: ExemplarTemplates
    weights_by_shape: dict[int, NDArray[np.int8]]
    scales: NDArray[np.float32]
    biases: NDArray[np.float32]
    background_mean: NDArray[np.float32]

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> ExemplarDetectors:
        return cls(
            ExemplarTemplates.from_arrays(select_prefix("cutouts", arrays)),
            {int(key): weights for key, weights in select_prefix("templates", arrays).items()},
            **import_fields(arrays, _STORED_KEYS),
        )

    def to_arrays(self) -> Arrays:
        return (
            export_fields(self, _STORED_KEYS)
            | {f"templates.{index}": weights for index, weights in self.weights_by_shape.items()}
            | add_prefix("cutouts", self.templates.to_arrays())
        )

    def compute_term(
        self,
        image: NDArray[np.uint8],
        retrieved_indices: NDArray[np.int64],
        config: ClassicConfig,
        class_count: int,
    ) -> DetectorTerm:
        """Return E_D for a working `image`, from the exemplars of the retrieval set."""
        templates = self.templates
        levels = compute_hog_levels(image, config.pyramid_levels)
        pyramid = HogPyramid.from_levels_with_flips(
            [quantize_hog(level, self.background_mean) for level in levels]
        )
        selected = select_exemplars(templates, retrieved_indices, config.detectors_per_class)
        detections = [
            self._detect_windows(pyramid, shape_index, selected, config.detection_threshold)
            for shape_index in range(len(TEMPLATE_SHAPES))
        ]
        exemplar_indices, windows, scores = map(np.concatenate, zip(*detections, strict=True))
        boxes, is_flipped = _compute_boxes(pyramid, windows, templates.window_box[exemplar_indices])
        grid_shape = compute_grid_shape(image.shape, BLOCK_SIZE)
        score_maps = np.zeros((class_count, *grid_shape), np.float32)
        columns = exemplar_indices, scores, boxes, is_flipped
        accumulate_masks(score_maps, templates.mask, templates.label, *columns)
        return DetectorTerm(score_maps.astype(np.float16), *columns)

    def _detect_windows(
        self, pyramid: HogPyramid, shape_index: int, selected: NDArray[np.int64], threshold: float
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
        """Run the `selected` exemplars that have `shape_index`, and apply per-exemplar NMS.

        Return each detection's exemplar index, window and score minus `threshold`.
        """
        shape = TEMPLATE_SHAPES[shape_index]
        exemplars = selected[self.templates.shape_index[selected] == shape_index]
        all_windows = pyramid.list_windows(shape)
        if not len(exemplars) or not len(all_windows):
            return exemplars[:0], all_windows[:0], np.zeros(0)
        weight_rows = np.searchsorted(self._exemplars_by_shape[shape_index], exemplars)
        weights, scales = self.weights_by_shape[shape_index][weight_rows], self.scales[exemplars]
        min_responses = (threshold - self.biases[exemplars].astype(float)) / scales
        int_thresholds = np.floor(min_responses).clip(-(2**30), 2**30).astype(np.int32)
        detections = []
        for chunk, responses in pyramid.compute_responses(all_windows, shape, weights):
            rows, columns = np.divmod(np.flatnonzero(responses > int_thresholds), len(exemplars))
            margins = (responses[rows, columns] - min_responses[columns]) * scales[columns]
            detections.append((exemplars[columns], chunk[rows], margins))
        exemplar_indices, windows, scores = map(np.concatenate, zip(*detections, strict=True))
        boxes, _ = _compute_boxes(pyramid, windows, np.array([0, 0, *shape]))
        kept_indices = apply_grouped_nms(
            exemplar_indices, scores, boxes, EXEMPLAR_NMS_IOU_THRESHOLD, MAX_DETECTIONS_PER_EXEMPLAR
        )
        return exemplar_indices[kept_indices], windows[kept_indices], scores[kept_indices]

    @cached_property
    def _exemplars_by_shape(self) -> list[NDArray[np.int64]]:
        shape_indices = self.templates.shape_index
        return [np.flatnonzero(shape_indices == index) for index in range(len(TEMPLATE_SHAPES))]


def select_exemplars(
    exemplars: Exemplars, retrieved_indices: NDArray[np.int64], max_per_class: int
) -> NDArray[np.int64]:
    """Return the indices of each class's first `max_per_class` exemplars in retrieval order."""
    starts, stops = np.searchsorted(
        exemplars.image_index, [retrieved_indices, retrieved_indices + 1]
    )
    indices = np.concatenate([np.arange(*bounds) for bounds in zip(starts, stops, strict=True)])
    return indices[rank_within_groups(exemplars.label[indices]) < max_per_class]


def _compute_boxes(
    pyramid: HogPyramid, windows: NDArray[np.int64], window_boxes: NDArray
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return boxes (n, 4) in the unflipped image, and which `windows` lie in a flipped level."""
    boxes = pyramid.compute_boxes(windows, window_boxes)
    is_flipped = pyramid.cell_levels[windows] >= len(pyramid.level_shapes) // 2
    boxes[is_flipped, 1::2] = 1 - boxes[is_flipped, :0:-2]
    return boxes, is_flipped


@njit(cache=True)
def accumulate_masks(
    score_maps: NDArray,
    masks: NDArray,
    labels: NDArray,
    exemplar_indices: NDArray,
    scores: NDArray,
    boxes: NDArray,
    is_flipped: NDArray,
) -> None:
    """Eq. 3: add each detection's score to the blocks of `score_maps` centred inside its mask.

    `masks` and `labels` have one row per exemplar, the later arguments one row per detection.
    """
    _, height, width = score_maps.shape
    mask_columns = np.empty(width, np.int64)
    for i, exemplar in enumerate(exemplar_indices):
        top, bottom = boxes[i, 0] * height - 0.5, boxes[i, 2] * height - 0.5
        left, right = boxes[i, 1] * width - 0.5, boxes[i, 3] * width - 0.5
        start, stop = max(int(np.ceil(left)), 0), min(int(np.ceil(right)), width)
        for column in range(start, stop):
            x = min(int((column - left) / (right - left) * MASK_SIZE), MASK_SIZE - 1)
            mask_columns[column] = MASK_SIZE - 1 - x if is_flipped[i] else x
        for row in range(max(int(np.ceil(top)), 0), min(int(np.ceil(bottom)), height)):
            y = min(int((row - top) / (bottom - top) * MASK_SIZE), MASK_SIZE - 1)
            mask_row, score_row = masks[exemplar, y], score_maps[labels[exemplar], row]
            for column in range(start, stop):
                score_row[column] += scores[i] * (mask_row[mask_columns[column]] > 127)


def transfer_mask(mask: NDArray[np.uint8], box: NDArray, is_flipped: bool, shape: Shape) -> Mask:
    """Return an exemplar's `mask` resized to the normalised `box`, clipped to a grid of `shape`."""
    top, left, bottom, right = (
        round(fraction * length) for fraction, length in zip(box.tolist(), shape * 2, strict=True)
    )
    size = max(right - left, 1), max(bottom - top, 1)
    pixels = cv2.resize(mask[:, ::-1] if is_flipped else mask, size) > 127
    crop = pixels[max(-top, 0) : max(shape[0] - top, 0), max(-left, 0) : max(shape[1] - left, 0)]
    return Mask.from_array(crop, max(top, 0), max(left, 0))
