"""Decoding of PNG and TIFF files a few rows at a time, at their full bit depth, with libvips.

Pillow keeps the whole image in memory at four bytes per pixel, and only the high byte of 16-bit
colour, which for 12-bit data is nearly black.
"""

import numpy as np
from numpy.typing import NDArray


def decode_shrunk(data: bytes, shrink_factor: int) -> NDArray:
    """Return the stored pixels, (height, width, bands), averaged over `shrink_factor`² blocks.

    Raises `OSError` if the file is damaged.
    """
    import pyvips

    pyvips.cache_set_max(0)  # The operation cache would retain `data`.
    try:
        image = pyvips.Image.new_from_buffer(data, "", access="sequential", fail_on="error")
        if shrink_factor > 1:
            image = image.shrink(min(shrink_factor, image.width), min(shrink_factor, image.height))
        return np.asarray(image.numpy()).reshape(image.height, image.width, image.bands)
    except pyvips.Error as error:
        raise OSError((error.detail or error.message).strip().splitlines()[0]) from None
