"""The run-length encoding of Label Studio's brush regions.

It is a big-endian bit stream over the image's RGBA values. The header holds the value count (32
bits), the value width minus 1 (5 bits) and four length widths minus 1 (4 bits each). Each run is a
repeat flag (1 bit), the index of its length width (2 bits), its length minus 1, and then one value
if it repeats or else all of its values.
"""

from collections.abc import Sequence

import numpy as np

from datasets import photo
from datasets.formats import limits
from datasets.masks.mask import Mask, Shape
from ftsite.errors import UserError

_CHANNEL_COUNT = 4
_LENGTH_WIDTHS = (3, 4, 8, 16)
_MAX_RUN_LENGTH = 2 ** _LENGTH_WIDTHS[-1]


def encode_brush(mask: Mask, shape: Shape) -> list[int]:
    """Return the bytes that encode `mask` as opaque white in an image of `shape`."""
    value_count = shape[0] * shape[1] * _CHANNEL_COUNT
    rows, columns = np.nonzero(np.diff(mask.pixels, axis=1, prepend=False, append=False))
    boundaries = ((rows + mask.top) * shape[1] + columns + mask.left) * _CHANNEL_COUNT
    fields = [f"{value_count:032b}{7:05b}", *(f"{width - 1:04b}" for width in _LENGTH_WIDTHS)]
    for index, run_length in enumerate(np.diff(boundaries, prepend=0, append=value_count).tolist()):
        for start in range(0, run_length, _MAX_RUN_LENGTH):
            stored_length = min(_MAX_RUN_LENGTH, run_length - start) - 1
            width_index = 2 if stored_length < 256 else 3
            width, value = _LENGTH_WIDTHS[width_index], index % 2 * 255
            fields.append(f"1{width_index:02b}{stored_length:0{width}b}{value:08b}")
    bits = "".join(fields)
    bits += "0" * (-len(bits) % 8)
    return list(int(bits, 2).to_bytes(len(bits) // 8))


def decode_brush(data: Sequence[int], shape: Shape) -> Mask:
    """Return the pixels with over half of the maximum opacity, in an image of `shape`."""
    limits.check_limit(shape[0] * shape[1], photo.MAX_PIXELS, "pixel")
    bits, position = f"{int.from_bytes(bytes(list(data))):0{8 * len(data)}b}", 0

    def read_integer(width: int) -> int:
        nonlocal position
        position += width
        if position > len(bits):
            raise UserError("The brush data is truncated.")
        return int(bits[position - width : position], 2)

    value_count, value_width = read_integer(32), read_integer(5) + 1
    length_widths = [read_integer(4) + 1 for _ in _LENGTH_WIDTHS]
    if (value_count, value_width) != (shape[0] * shape[1] * _CHANNEL_COUNT, 8):
        raise UserError(f"The brush data is not an RGBA image of {shape[1]}×{shape[0]} pixels.")
    alpha, start = np.zeros(shape[0] * shape[1], np.uint8), 0
    while start < value_count:
        is_repeated, width_index = divmod(read_integer(3), 4)
        run_length = read_integer(length_widths[width_index]) + 1
        pixels = alpha[start // _CHANNEL_COUNT : (start + run_length) // _CHANNEL_COUNT]
        if is_repeated:
            pixels[:] = read_integer(8)
        else:
            values = read_integer(8 * run_length).to_bytes(run_length)
            pixels[:] = list(values[(3 - start) % _CHANNEL_COUNT :: _CHANNEL_COUNT])
        start += run_length
    return Mask.from_array(alpha.reshape(shape) > alpha.max() // 2)
