"""Validation of the geometry in annotation files, and polygons for rectangles and ellipses."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from datasets import photo
from datasets.formats import limits
from datasets.masks.mask import Shape
from ftsite.errors import UserError


def validate_run_lengths(run_lengths: NDArray[np.int64], shape: Shape) -> None:
    """Raise `UserError` unless `run_lengths` encode a mask of `shape`. Call it before decoding."""
    pixel_count = shape[0] * shape[1]
    limits.check_limit(pixel_count, photo.MAX_PIXELS, "pixel")
    if (
        min(shape) < 1
        or run_lengths.sum() != pixel_count
        or not 0 <= run_lengths.min() <= run_lengths.max() <= pixel_count
    ):
        raise UserError(f"The mask's runs do not add up to its {shape[1]}×{shape[0]} pixels.")


def parse_polygon(coordinates: ArrayLike) -> NDArray[np.float64]:
    """Return validated (n, 2) vertices from x, y pairs or from a flat list of coordinates."""
    values = np.asarray(coordinates, np.float64)
    limits.check_limit(values.size // 2, limits.MAX_VERTICES, "vertex")
    if values.size % 2 or values.shape[1:] not in ((), (2,)):
        raise UserError("The coordinates are not pairs of x and y.")
    if values.size and not np.abs(values).max() < 1e9:
        raise UserError("A coordinate is not a finite number.")
    return values.reshape(-1, 2)


def create_rectangle(left: float, top: float, right: float, bottom: float) -> NDArray[np.float64]:
    return parse_polygon([left, top, right, top, right, bottom, left, bottom])


def create_ellipse(
    centre_x: float, centre_y: float, radius_x: float, radius_y: float
) -> NDArray[np.float64]:
    """Return (n, 2) vertices that approximate the ellipse to about 0.02 pixels."""
    vertices_per_quadrant = int(np.clip(4 * np.sqrt(max(abs(radius_x), abs(radius_y))), 4, 250))
    angles = np.linspace(0, 2 * np.pi, 4 * vertices_per_quadrant, endpoint=False)
    x, y = centre_x + radius_x * np.cos(angles), centre_y + radius_y * np.sin(angles)
    return parse_polygon(np.stack([x, y], axis=1).round(3))
