"""Render a parse as a label map (`STEM.png`) and an overlay (`STEM.overlay.jpg`). No Django."""

import io
import threading
from collections.abc import Mapping
from contextlib import closing

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from datasets.masks.raster import compute_nearest_indices
from datasets.palette import build_palette
from parsing.engine.structures.result import ParseResult

OVERLAY_OPACITY = 0.55

# A label map is decoded at its photo's size, and the web process serves dozens concurrently.
_decode_lock = threading.Lock()


def encode_label_map(labels: NDArray[np.uint16]) -> bytes:
    """Return (H, W) class ids as a palette PNG, or as a 16-bit PNG if an id exceeds 255."""
    max_class_id = int(labels.max())
    if max_class_id < 256:
        image = Image.fromarray(labels.astype(np.uint8, copy=False))
        image.putpalette(build_palette(max_class_id).tobytes())
        return _encode_image(image, "PNG", bits=8, compress_level=3)
    return _encode_image(Image.fromarray(labels), "PNG", compress_level=3)


def decode_label_map(png: bytes) -> NDArray[np.uint16]:
    """Return the (H, W) class ids in a PNG from `encode_label_map`."""
    return np.asarray(Image.open(io.BytesIO(png))).astype(np.uint16, copy=False)


def decode_downscaled_label_map(png: bytes, max_side: int) -> NDArray[np.uint16]:
    """Return the class ids in `png`, downscaled by nearest neighbour to at most `max_side`.

    The process holds at most one full-size map, at the file's 1 or 2 bytes per pixel.
    """
    with _decode_lock, closing(Image.open(io.BytesIO(png))) as image:
        scale = min(1, max_side / max(image.size))
        width, height = (max(round(length * scale), 1) for length in image.size)
        return np.asarray(image.resize((width, height), Image.Resampling.NEAREST), np.uint16)


def remap_label_map(png: bytes, class_map: Mapping[int, int]) -> bytes:
    """Return `png` with each class id mapped through `class_map`, in the smallest dtype."""
    lookup_table = np.zeros(max(class_map) + 1, np.min_scalar_type(max(class_map.values())))
    lookup_table[list(class_map)] = list(class_map.values())
    with _decode_lock:
        return encode_label_map(lookup_table[np.asarray(Image.open(io.BytesIO(png)))])


def render_overlay(pixels: NDArray[np.uint8], parse: ParseResult) -> bytes:
    """Return a JPEG of `pixels` tinted by class, with each instance's visible mask outlined.

    `pixels` is (H, W, 3) RGB and sets the output size; it may be a downscaled copy of the photo.
    """
    shape = pixels.shape[0], pixels.shape[1]
    rows, columns = map(compute_nearest_indices, parse.shape, shape, strict=True)
    labels = parse.labels[rows][:, columns]
    tint = build_palette(int(labels.max()))[labels]
    tint[labels == 0] = pixels[labels == 0]
    overlay = np.array(Image.blend(Image.fromarray(pixels), Image.fromarray(tint), OVERLAY_OPACITY))

    instance_map = np.zeros(shape, np.int32)
    for instance_id, mask in enumerate(parse.to_scene().compute_masks(shape), 1):
        mask.paint(instance_map, instance_id)
    overlay[1:][instance_map[1:] != instance_map[:-1]] = 255
    overlay[:, 1:][instance_map[:, 1:] != instance_map[:, :-1]] = 255
    return encode_preview(overlay)


def encode_preview(pixels: NDArray[np.uint8]) -> bytes:
    """Return the (H, W, 3) RGB `pixels` as a JPEG."""
    return _encode_image(Image.fromarray(pixels), "JPEG", quality=88)


def _encode_image(image: Image.Image, format: str, **options: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()
