"""Resolution-independent masks, and resampling of binary masks between grids."""

from dataclasses import dataclass
from math import ceil, floor

import cv2
import numpy as np
from numpy.typing import NDArray

from datasets.masks import raster
from datasets.masks.mask import Mask, Shape

DEFAULT_THRESHOLD = 127


@dataclass(frozen=True, eq=False)
class SoftMask:
    """A mask that rasterises with smooth edges at any image size.

    Attributes:
        values: (h, w) from 0 (outside) to 255 (inside), spanning `extent`.
        extent: top, left, bottom, right, as fractions of the image size. May exceed [0, 1].
    """

    values: NDArray[np.uint8]
    extent: tuple[float, float, float, float]

    @classmethod
    def from_mask(cls, mask: Mask, shape: Shape) -> SoftMask:
        """Convert a binary `mask` on a grid of `shape`."""
        box, (height, width) = mask.box, shape
        # One cell of zero padding rounds the corners. Sides on the image border are not padded,
        # so that the mask still reaches the border.
        margins = box.top, height - box.bottom, box.left, width - box.right
        padding = [int(margin > 0) for margin in margins]
        values = np.pad(mask.pixels * np.uint8(255), [padding[:2], padding[2:]])
        top, bottom = (box.top - padding[0]) / height, (box.bottom + padding[1]) / height
        left, right = (box.left - padding[2]) / width, (box.right + padding[3]) / width
        return cls(np.asarray(values, np.uint8), (top, left, bottom, right))

    def rasterize(self, shape: Shape, threshold: int = DEFAULT_THRESHOLD) -> Mask:
        """Return the pixels of an image of `shape` whose interpolated value exceeds `threshold`."""
        y0, x0, y1, x1 = (
            fraction * size for fraction, size in zip(self.extent, shape * 2, strict=True)
        )
        top, bottom = max(ceil(y0 - 0.5), 0), min(floor(y1 + 0.5), shape[0])
        left, right = max(ceil(x0 - 0.5), 0), min(floor(x1 + 0.5), shape[1])
        if top >= bottom or left >= right:
            return raster.compute_union([])
        scale_y, scale_x = self.values.shape[0] / (y1 - y0), self.values.shape[1] / (x1 - x0)
        output_to_source = [
            [scale_x, 0, (left + 0.5 - x0) * scale_x - 0.5],
            [0, scale_y, (top + 0.5 - y0) * scale_y - 0.5],
        ]
        interpolated = cv2.warpAffine(
            self.values,
            np.array(output_to_source),
            (right - left, bottom - top),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return Mask.from_array(interpolated > threshold, top, left)


def resample_nonempty(mask: Mask, source_shape: Shape, target_shape: Shape) -> Mask:
    """Return `mask` resampled to `target_shape`, or the cell at its centre if that is empty."""
    resampled = raster.resample_mask(mask, source_shape, target_shape)
    if resampled.area:
        return resampled
    row = (mask.box.top + mask.box.bottom) * target_shape[0] // (2 * source_shape[0])
    column = (mask.box.left + mask.box.right) * target_shape[1] // (2 * source_shape[1])
    return Mask(row, column, np.ones((1, 1), bool))
