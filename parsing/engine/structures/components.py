"""Connected components of a binary image."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from datasets.masks.mask import Mask


def iterate_components(binary_image: NDArray[np.bool_], min_area: float = 0) -> Iterator[Mask]:
    """Yield the 8-connected components of `binary_image` (h, w) with `min_area` pixels or more."""
    _, component_map, statistics, _ = cv2.connectedComponentsWithStats(binary_image.view(np.uint8))
    for component_id, (left, top, width, height, area) in enumerate(statistics.tolist()):
        if component_id and area >= min_area:
            crop = component_map[top : top + height, left : left + width]
            yield Mask(top, left, crop == component_id)
