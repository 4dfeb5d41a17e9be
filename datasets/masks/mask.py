"""A binary mask stored as a tight crop, so that its cost scales with the object, not the image.

Coordinate convention for the whole project: the origin is the image's top-left corner, x increases
rightwards and y downwards, and pixel (row, column) has its centre at (column + 0.5, row + 0.5).
Shapes are (height, width).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, int]


class Box(NamedTuple):
    """The half-open pixel ranges `top:bottom` (rows) and `left:right` (columns)."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> Shape:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def xywh(self) -> tuple[int, int, int, int]:
        """The box in COCO's layout: (left, top, width, height)."""
        return self.left, self.top, self.right - self.left, self.bottom - self.top

    def intersect(self, other: Box) -> Box | None:
        """Return the intersection of the two boxes, or None if it is empty."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Box(top, left, bottom, right) if top < bottom and left < right else None


@dataclass(frozen=True, eq=False)
class Mask:
    """The crop `pixels` at offset (`top`, `left`) in the image. Construct with `from_array`."""

    top: int
    left: int
    pixels: NDArray[np.bool_]

    @classmethod
    def from_array(cls, pixels: NDArray[np.bool_], top: int = 0, left: int = 0) -> Mask:
        """Return the tight crop of `pixels`, a 2-D array at offset (`top`, `left`) in the image."""
        rows = np.flatnonzero(pixels.any(axis=1))
        if not len(rows):
            return cls(0, 0, np.zeros((0, 0), bool))
        columns = np.flatnonzero(pixels.any(axis=0))
        crop = pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        return cls(top + int(rows[0]), left + int(columns[0]), crop.copy())

    @cached_property
    def box(self) -> Box:
        height, width = self.pixels.shape
        return Box(self.top, self.left, self.top + height, self.left + width)

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.pixels))

    def get_crop(self, box: Box) -> NDArray[np.bool_]:
        """Return a view of the pixels in `box`, which must be contained in `self.box`."""
        return self.pixels[
            box.top - self.top : box.bottom - self.top, box.left - self.left : box.right - self.left
        ]

    def compute_intersection_area(self, other: Mask) -> int:
        box = self.box.intersect(other.box)
        return int(np.count_nonzero(self.get_crop(box) & other.get_crop(box))) if box else 0

    def __and__(self, other: Mask) -> Mask:
        box = self.box.intersect(other.box)
        if box is None:
            return Mask.from_array(np.zeros((0, 0), bool))
        return Mask.from_array(self.get_crop(box) & other.get_crop(box), box.top, box.left)

    def compute_iou(self, other: Mask) -> float:
        """Return the intersection over union, which is 0 if both masks are empty."""
        intersection = self.compute_intersection_area(other)
        return intersection / (self.area + other.area - intersection) if intersection else 0.0

    def select_pixels(self, image: NDArray) -> NDArray:
        """Return the values of `image` (height, width, ...) under the mask, as (area, ...)."""
        return image[self.box.slices][self.pixels]

    def paint(self, image: NDArray, value: object) -> None:
        """Set the pixels of `image` under the mask to `value`, in place."""
        image[self.box.slices][self.pixels] = value

    def to_array(self, shape: Shape) -> NDArray[np.bool_]:
        """Return the uncropped mask for an image of `shape`."""
        image = np.zeros(shape, bool)
        image[self.box.slices] = self.pixels
        return image
