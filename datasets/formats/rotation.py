"""Rotated shapes, which several tools store as an unrotated shape and an angle."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from datasets.formats.inbound import geometry


def rotate_polygon(
    points: NDArray[np.float64], degrees: float | None, centre: ArrayLike | None = None
) -> NDArray[np.float64]:
    """Return `points`, (n, 2), rotated clockwise on screen about `centre` (default: their mean)."""
    if not degrees:
        return points
    origin = points.mean(axis=0) if centre is None else np.asarray(centre, float)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return geometry.parse_polygon(((points - origin) @ [[cos, sin], [-sin, cos]] + origin).round(3))
