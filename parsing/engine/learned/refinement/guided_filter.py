"""Aligns a binary mask with a photo's colour edges, by the guided filter of He, Sun and Tang."""

import cv2
import numpy as np
from numpy.typing import NDArray

from parsing.engine.structures.components import iterate_components
from parsing.engine.structures.windows import crop_window, pad_box

# Added to the variance of RGB in [0, 1]: a weaker colour edge only smooths the mask.
REGULARIZATION = 5e-4


def align_mask(
    mask: NDArray[np.bool_], pixels: NDArray[np.uint8], radius: int
) -> NDArray[np.bool_]:
    """Return `mask` (h, w) filtered with the RGB `pixels` (h, w, 3) as the guide, and thresholded.

    Only the surroundings of its connected components are computed.
    """
    aligned = np.zeros_like(mask)
    for component in iterate_components(mask):
        window = pad_box(component.box, 2 * radius, (mask.shape[0], mask.shape[1]))
        values = crop_window(component, window).astype(np.float32)
        guide = pixels[window.slices] / np.float32(255)
        aligned[window.slices] |= _apply_filter(values, guide, radius) > 0.5
    return aligned


def _apply_filter(values: NDArray, guide: NDArray, radius: int) -> NDArray:
    """Return the mean, over the windows that contain a pixel, of a linear model of the guide."""

    def average_windows(image: NDArray) -> NDArray:
        return cv2.blur(image, (2 * radius + 1, 2 * radius + 1))

    guide_means, value_means = average_windows(guide), average_windows(values)
    # In a window where `values` is constant, the slopes are zero.
    is_mixed = (value_means > 1e-4) & (value_means < 1 - 1e-4)
    means = guide_means[is_mixed]
    second_moments = [average_windows(guide * guide[..., [c]])[is_mixed] for c in range(3)]
    covariances = np.stack(second_moments, 1) - means[:, :, None] * means[:, None]
    cross_covariances = average_windows(guide * values[..., None])[is_mixed]
    cross_covariances -= means * value_means[is_mixed, None]
    regularized = covariances + REGULARIZATION * np.eye(3, dtype=np.float32)
    slopes = np.zeros_like(guide)
    slopes[is_mixed] = np.linalg.solve(regularized, cross_covariances[..., None])[..., 0]
    intercepts = value_means - np.einsum("hwc,hwc->hw", slopes, guide_means)
    return np.einsum("hwc,hwc->hw", average_windows(slopes), guide) + average_windows(intercepts)
