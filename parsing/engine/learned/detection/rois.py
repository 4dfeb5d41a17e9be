"""Regions of interest: padded boxes, resampled to ROI_SIZE × ROI_SIZE bins at any aspect ratio."""

import cv2
import numpy as np
from numpy.typing import NDArray

from datasets.masks.mask import Mask, Shape
from parsing.engine.learned.grids import PIXELS_PER_CELL

ROI_SIZE = 24
MARGIN_FRACTION = 0.15


def compute_rois(boxes: NDArray, shape: Shape) -> NDArray[np.float32]:
    """Return `boxes` (n, 4), in cells, padded on each side and clipped to the cell grid `shape`."""
    margins = (boxes[:, 2:] - boxes[:, :2]).clip(min=0) * MARGIN_FRACTION + 1
    starts = (boxes[:, :2] - margins).clip(0, np.subtract(shape, 1))
    ends = (boxes[:, 2:] + margins).clip(starts + 1, shape)
    return np.concatenate([starts, ends], 1, dtype=np.float32)


def crop_mask(mask: Mask, roi: NDArray) -> NDArray[np.uint8]:
    """Return (ROI_SIZE, ROI_SIZE) in [0, 255]: `mask`, on the pixel grid, resampled to `roi`."""
    top, left, bottom, right = (PIXELS_PER_CELL * roi).tolist()
    bin_height, bin_width = (bottom - top) / ROI_SIZE, (right - left) / ROI_SIZE
    roi_to_mask = [
        [bin_width, 0, left - mask.left + (bin_width - 1) / 2],
        [0, bin_height, top - mask.top + (bin_height - 1) / 2],
    ]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    pixels = mask.pixels * np.uint8(255)
    return np.asarray(
        cv2.warpAffine(pixels, np.array(roi_to_mask), (ROI_SIZE, ROI_SIZE), flags=flags), np.uint8
    )
