"""Rectangular windows of a grid around a mask."""

import numpy as np
from numpy.typing import NDArray

from datasets.masks.mask import Box, Mask, Shape


def pad_box(box: Box, margin: int, shape: Shape) -> Box:
    """Return `box` extended by `margin` on each side, and clipped to a grid of `shape`."""
    return Box(
        max(box.top - margin, 0),
        max(box.left - margin, 0),
        min(box.bottom + margin, shape[0]),
        min(box.right + margin, shape[1]),
    )


def crop_window(mask: Mask, window: Box) -> NDArray[np.bool_]:
    """Return `mask` as an array over `window`, which must contain its box."""
    return Mask(mask.top - window.top, mask.left - window.left, mask.pixels).to_array(window.shape)
