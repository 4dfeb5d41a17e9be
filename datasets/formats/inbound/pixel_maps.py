"""Decoding of files with an integer per pixel, and extraction of their regions."""

import io
from collections.abc import Container
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageSequence

from datasets import photo
from datasets.formats import limits
from datasets.formats.inbound import matlab
from datasets.masks.mask import Mask
from ftsite.errors import UserError

# The packed colour of grey level v is v * GREY_MULTIPLIER.
GREY_MULTIPLIER = 0x010101

_MAX_CLASS_COLOURS = 256


@dataclass(frozen=True, eq=False)
class PixelMap:
    """`values` is (height, width): indices or, if `is_colour`, three channels packed in 24 bits.

    `class_names[i]` is the class of value i + 1, if the file lists its classes. `palette` has the
    packed colour of each of 256 indices.
    """

    values: NDArray[np.integer]
    is_colour: bool = False
    class_names: list[str] = field(default_factory=list)
    metadata: dict[str, object] = field(default_factory=dict)
    palette: NDArray[np.int32] | None = None
    is_lossy: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]


def read_image(data: bytes, channels: str = "RGB") -> PixelMap:
    """Return an image's values, or indices if it has a palette. `channels` is high byte first."""
    with photo.open_image(data) as image:
        return _convert_image(image, channels)


def read_label_image(data: bytes) -> PixelMap:
    """Return `read_image(data)`, with transparency as 0, or the alpha channel if it is the mask."""
    with photo.open_image(data, extra_formats=["GIF"]) as image:
        pixel_map = _convert_image(image, "RGB")
        if image.format == "TIFF" and _has_stacked_pages(image):
            raise UserError("The label map has several pages. Save one binary mask per class.")
        if image.mode not in ("RGBA", "LA"):
            return pixel_map
        alpha, values = np.asarray(image.getchannel("A")), pixel_map.values
    if alpha.min() == 255 or (not alpha.any() and values.min() < values.max()):
        return pixel_map
    is_visible = alpha > alpha.max() // 2
    colours = find_unique_values(values[is_visible])
    is_grey = not pixel_map.is_colour or not any(colour % GREY_MULTIPLIER for colour in colours)
    is_uniform = values.min() == values.max() or colours == [0]
    if (is_uniform and is_grey) or len(colours) > _MAX_CLASS_COLOURS:
        return PixelMap(alpha, metadata=pixel_map.metadata)
    return replace(pixel_map, values=values * is_visible)


def read_mat(data: bytes) -> PixelMap:
    """Return a MAT-file in SIFT Flow's layout: the array `S` and an optional cell array `names`."""
    arrays = matlab.read_variables(data, {"S", "names"})
    if not isinstance(values := arrays.get("S"), np.ndarray) or values.ndim != 2 or not values.size:
        raise UserError("The file contains no two-dimensional array `S`.")
    limits.check_limit(values.size, photo.MAX_PIXELS, "pixel")
    integer_values = _convert_to_integers(values)
    class_names = [str(name).strip() for name in arrays.get("names", [])]
    return PixelMap(integer_values, class_names=class_names)


def read_npy(data: bytes) -> PixelMap:
    try:
        values = np.squeeze(np.load(io.BytesIO(data), allow_pickle=False))
    except ValueError, EOFError, MemoryError:
        raise UserError("The file is not a complete NumPy array of numbers.") from None
    if values.ndim != 2 or not values.size:
        raise UserError(f"The array has the shape {values.shape}; expected (height, width).")
    limits.check_limit(values.size, photo.MAX_PIXELS, "pixel")
    return PixelMap(_convert_to_integers(values))


def find_unique_values(values: NDArray[np.integer]) -> list[int]:
    """Return the sorted unique values. Sorting one element per run is far faster than all."""
    flat = values.ravel()
    return np.unique(np.append(flat[:1], flat[1:][flat[1:] != flat[:-1]])).tolist()


def extract_regions(
    values: NDArray[np.integer], selected_values: Container[int]
) -> dict[int, Mask]:
    """Return the mask of each of `selected_values` that occurs in `values`, in ascending order."""
    return {
        value: Mask.from_array(values == value)
        for value in find_unique_values(values)
        if value in selected_values
    }


def find_connected_components(mask: Mask) -> list[Mask]:
    """Return the 8-connected components of `mask`."""
    import cv2

    pixels = np.ascontiguousarray(mask.pixels).view(np.uint8)
    # Most masks have a single contour, and tracing it is far faster than labelling the pixels.
    if len(cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]) == 1:
        return [mask]
    label_count, labels, statistics, _ = cv2.connectedComponentsWithStats(pixels, connectivity=8)
    limits.check_limit(label_count - 1, limits.MAX_OBJECTS, "object count")
    return [
        Mask(mask.top + y, mask.left + x, labels[y : y + height, x : x + width] == label)
        for label, (x, y, width, height, _) in enumerate(statistics[1:].tolist(), 1)
    ]


def _has_stacked_pages(image: Image.Image) -> bool:
    """Return whether a second page has the size of the first, unlike a thumbnail or an overview."""
    size = image.size
    page_sizes = [page.size for page in islice(ImageSequence.Iterator(image), 1, 2)]
    image.seek(0)
    return size in page_sizes


def _convert_image(image: Image.Image, channels: str) -> PixelMap:
    image.load()
    metadata = {str(key): value for key, value in image.info.items()}
    is_lossy = image.format in ("JPEG", "MPO")
    if len(image.getbands()) >= 3:
        rgb_image = image.convert("RGB")
        values = _pack_channels(*(np.asarray(rgb_image.getchannel(name)) for name in channels))
        return PixelMap(values, is_colour=True, metadata=metadata, is_lossy=is_lossy)
    palette = None
    if entries := image.getpalette():
        palette = _pack_channels(*np.pad(entries, (0, 768 - len(entries))).reshape(256, 3).T)
    values = np.asarray(image.getchannel(0) if len(image.getbands()) == 2 else image)
    return PixelMap(_convert_to_integers(values), False, [], metadata, palette, is_lossy)


def _pack_channels(high: NDArray, middle: NDArray, low: NDArray) -> NDArray[np.int32]:
    return ((high.astype(np.int32) << 8 | middle) << 8 | low).astype(np.int32, copy=False)


def _convert_to_integers(values: NDArray) -> NDArray[np.integer]:
    if values.dtype.kind in "iu":
        return values
    if not (np.abs(values) < 2**31).all() or (values != np.round(values)).any():
        raise UserError("The label map contains values that are not 32-bit integers.")
    return values.astype(np.int32)
