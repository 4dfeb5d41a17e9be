"""The colour of each class, shared by every page, chart and rendered image.

The colour is a function of the class id, so it is stable across renames, and the colours of a
dataset are as distinct as its class count allows.
"""

import colorsys

import numpy as np
from numpy.typing import NDArray

Colour = tuple[int, int, int]

_BASE_HEX_CODES = (
    "20242c 6ec1f5 9a86c8 2a6fd6 a5d65a 6b7285 e9b9c9 e08a4c b5484d 2f9e5b "
    "8c6239 f5c731 18c2c2 f0507e 7a3ff0 d62fd0 fdf08a ff5a2b 0f6f73 c9f5e0 "
    "8a9a1c 1f2f96 c2b49a 7d1f5c 4ef08c ffc89c 3c5a1e d9c2ff b8860b 5c8fa8 "
    "ff96f0 6e1414 e6e9ee c6ff1f"
)
_BASE_COLOURS = [bytes.fromhex(code) for code in _BASE_HEX_CODES.split()]
# The golden angle as a fraction of the hue circle.
_HUE_STEP = (3 - 5**0.5) / 2


def get_class_colour(class_id: int) -> Colour:
    """Return (red, green, blue), each in 0-255. The background, id 0, is nearly black."""
    if class_id < len(_BASE_COLOURS):
        red, green, blue = _BASE_COLOURS[class_id]
    else:
        lightness, saturation = (0.38, 0.55, 0.72)[class_id % 3], (0.85, 0.5)[class_id // 3 % 2]
        channels = colorsys.hls_to_rgb(class_id * _HUE_STEP % 1, lightness, saturation)
        red, green, blue = (round(255 * channel) for channel in channels)
    return red, green, blue


def get_css_colour(class_id: int) -> str:
    """Return the class colour as `#rrggbb`."""
    return "#" + bytes(get_class_colour(class_id)).hex()


def build_palette(max_class_id: int) -> NDArray[np.uint8]:
    """Return a (max_class_id + 1, 3) lookup table from class id to RGB."""
    return np.array([get_class_colour(class_id) for class_id in range(max_class_id + 1)], np.uint8)
