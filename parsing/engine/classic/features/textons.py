"""Varma and Zisserman's MR8 filter responses, which are quantized into textons."""

from functools import cache

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from parsing.engine.classic.grids import CELL_SIZE, compute_grid_shape, resize_image

_ORIENTATION_COUNT = 6
_KERNEL_RADIUS = 9
_ISOTROPIC_SIGMA = 10
_WEBER_CONSTANT = 0.03


def compute_mr8(grey: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return (rows, columns, 8) contrast-normalised responses on the cell grid.

    The channels are the maximum edge and bar responses at three scales, a Gaussian and a Laplacian
    of Gaussian. The scales are an octave apart, so one filter bank is applied at full, half and
    quarter resolution.
    """
    grid_shape = compute_grid_shape(grey.shape, CELL_SIZE)
    full = (grey - grey.mean()) / (grey.std() + np.float32(1e-3))
    half = resize_image(full, grid_shape)
    quarter = resize_image(half, compute_grid_shape(grid_shape, 2))
    fine, medium = _compute_max_responses(full, CELL_SIZE), _compute_max_responses(half, 1)
    coarse = cv2.resize(_compute_max_responses(quarter, 1), grid_shape[::-1])
    sigma = _ISOTROPIC_SIGMA / CELL_SIZE
    gaussian = cv2.GaussianBlur(half, (0, 0), sigma)
    laplacian = cv2.Laplacian(gaussian, cv2.CV_32F, scale=sigma**2 * np.e / 4)
    responses = np.dstack([fine, medium, coarse, gaussian, laplacian])
    norm = np.sqrt(np.einsum("yxf,yxf->yx", responses, responses))[..., None] + 1e-9
    return responses * (np.log1p(norm / _WEBER_CONSTANT) / norm)


def _compute_max_responses(image: NDArray[np.float32], stride: int) -> NDArray[np.float32]:
    """Return (rows, columns, 2): the absolute edge and bar responses, maximised over angles."""
    padded = torch.from_numpy(np.pad(image, _KERNEL_RADIUS, "symmetric"))[None, None]
    responses = torch.conv2d(padded, _build_filter_bank(), stride=stride)[0].numpy()
    return np.dstack([np.abs(oriented).max(axis=0) for oriented in np.split(responses, 2)])


@cache
def _build_filter_bank() -> torch.Tensor:
    """Return (12, 1, 19, 19) first and second derivatives of a Gaussian with σ = (1, 3).

    Each filter has zero mean and unit L1 norm.
    """
    y, x = np.mgrid[-_KERNEL_RADIUS : _KERNEL_RADIUS + 1, -_KERNEL_RADIUS : _KERNEL_RADIUS + 1]
    angles = np.arange(_ORIENTATION_COUNT)[:, None, None] * np.pi / _ORIENTATION_COUNT
    minor_axis = x * np.cos(angles) + y * np.sin(angles)
    major_axis = y * np.cos(angles) - x * np.sin(angles)
    gaussian = np.exp(-(minor_axis**2 + (major_axis / 3) ** 2) / 2)
    filters = np.concatenate([minor_axis * gaussian, (minor_axis**2 - 1) * gaussian])
    filters -= filters.mean(axis=(1, 2), keepdims=True)
    filters /= np.abs(filters).sum(axis=(1, 2), keepdims=True)
    return torch.from_numpy(filters[:, None].astype(np.float32))
