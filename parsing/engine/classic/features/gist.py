"""Oliva and Torralba's GIST descriptor: Gabor filter energies pooled over a 4×4 grid."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

_ORIENTATIONS_PER_SCALE = (8, 8, 4)
_GRID_SIZE = 4
_LOW_PASS_CYCLES = 4
GIST_DIMENSION = sum(_ORIENTATIONS_PER_SCALE) * _GRID_SIZE**2


def compute_gist(images: NDArray) -> NDArray[np.float32]:
    """Return (n, GIST_DIMENSION) descriptors of (n, side, side) `images` with values in 0–255."""
    image_count, side, _ = images.shape
    low_pass, gabor_filters = _build_filters(side)

    def apply_low_pass(planes: NDArray) -> NDArray:
        return fft.ifft2(fft.fft2(planes) * low_pass).real

    whitened = np.log1p(images.astype(np.float32))
    whitened -= apply_low_pass(whitened)
    whitened /= 0.2 + np.sqrt(np.abs(apply_low_pass(whitened**2)))
    energy = np.abs(fft.ifft2(fft.fft2(whitened)[:, None] * gabor_filters, overwrite_x=True))
    pooling = np.repeat(np.eye(_GRID_SIZE, dtype=np.float32), side // _GRID_SIZE, axis=1)
    pooling *= _GRID_SIZE / side
    return (pooling @ energy @ pooling.T).reshape(image_count, -1)


@cache
def _build_filters(side: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return transfer functions: an illumination low-pass (side, side), Gabors (20, side, side)."""
    fy, fx = np.meshgrid(fft.fftfreq(side), fft.fftfreq(side), indexing="ij")
    radius, angle = np.hypot(fy, fx), np.arctan2(fy, fx)
    gabor_filters = []
    for scale, orientation_count in enumerate(_ORIENTATIONS_PER_SCALE):
        radial_term = 3.5 * (radius / (0.3 / 1.85**scale) - 1) ** 2
        for orientation in range(orientation_count):
            offset = (angle + np.pi * orientation / orientation_count + np.pi) % (2 * np.pi) - np.pi
            angular_term = 2 * np.pi * (orientation_count * offset / 8) ** 2
            gabor_filters.append(np.exp(-radial_term - angular_term))
    low_pass = 0.5 ** ((radius * side / _LOW_PASS_CYCLES) ** 2)
    # Rounding removes denormal values, which would slow down every FFT.
    return low_pass.round(6).astype(np.float32), np.round(gabor_filters, 6).astype(np.float32)
