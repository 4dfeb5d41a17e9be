"""A reader for numeric, character and cell arrays in MAT-files of versions 5 to 7.

SciPy reads these too, but a corrupt file can crash its native reader and thus the process.
"""

import struct
import zlib
from collections.abc import Container, Iterator
from typing import Any

import numpy as np

from datasets.formats import limits
from ftsite.errors import UserError

_HEADER_BYTES = 128
_MATRIX_TYPE, _COMPRESSED_TYPE = 14, 15
_CELL_CLASS, _CHAR_CLASS, _NUMERIC_CLASSES = 1, 4, range(6, 16)
_DTYPE_BY_TYPE = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}
_ENCODING_BY_TYPE = {2: "latin-1", 4: "utf-16-le", 16: "utf-8", 17: "utf-16-le", 18: "utf-32-le"}


def read_variables(data: bytes, names: Container[str]) -> dict[str, Any]:
    """Return the variables in `names` that the file contains.

    A numeric array becomes an ndarray, a character array a list with one string per row, and a
    cell array a list with the first row of each cell.
    """
    if data[_HEADER_BYTES - 4 : _HEADER_BYTES] != b"\0\1IM":
        raise UserError("Only MATLAB files of version 5 to 7 are read. Save it with `-v7`.")
    variables = {}
    try:
        for data_type, body in _iterate_elements(memoryview(data)[_HEADER_BYTES:]):
            if data_type == _COMPRESSED_TYPE:
                decompressed = zlib.decompressobj().decompress(body, limits.MAX_FILE_BYTES)
                data_type, body = next(_iterate_elements(memoryview(decompressed)))
            if data_type == _MATRIX_TYPE:
                _, _, (_, name_bytes), *_ = _iterate_elements(body)
                if (name := str(name_bytes, "latin-1")) in names:
                    variables[name] = _parse_array(body)
    except ValueError, LookupError, StopIteration, struct.error, zlib.error:
        raise UserError("The MATLAB file is damaged.") from None
    return variables


def _iterate_elements(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Yield the data type and the bytes of each data element."""
    offset = 0
    while offset < len(data):
        data_type, size = struct.unpack_from("<II", data, offset)
        # A small data element packs its size and type into one 32-bit word.
        if small_size := data_type >> 16:
            yield data_type & 0xFFFF, data[offset + 4 : offset + 4 + small_size]
            offset += 8
        else:
            yield data_type, data[offset + 8 : offset + 8 + size]
            offset += 8 + size + (0 if data_type == _COMPRESSED_TYPE else -size % 8)


def _parse_array(body: memoryview) -> Any:
    if not body:
        return [""]
    (_, flags), (_, dimensions), _, *elements = _iterate_elements(body)
    shape = np.frombuffer(dimensions, "<i4").tolist()
    if flags[0] == _CELL_CLASS:
        return [next(iter(_parse_array(cell)), "") for _, cell in elements]
    data_type, values = elements[0]
    if flags[0] == _CHAR_CLASS:
        text = str(values, _ENCODING_BY_TYPE[data_type])
        return [text[row :: shape[0]] for row in range(min(shape[0], len(text)))]
    if flags[0] not in _NUMERIC_CLASSES:
        raise UserError("The MATLAB file has a struct or a sparse array; expected a numeric array.")
    return np.frombuffer(values, f"<{_DTYPE_BY_TYPE[data_type]}").reshape(shape, order="F")
