"""Thumbnail overlays and object crops for the list pages. Independent of Django."""

import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from datasets.masks.mask import Box, Mask, Shape
from datasets.masks.raster import compute_nearest_indices
from datasets.palette import build_palette, get_class_colour
from datasets.scene import Scene, SceneClass
from parsing.engine.truth import UNLABELLED, draw_truth
from parsing.rendering import decode_downscaled_label_map

CROP_SIZE = 224
CROP_MARGIN_FRACTION = 0.18
MIN_CROP_BOX_SIZE = 28
DIMMED_RGBA = (12, 14, 22, 200)
ERROR_RGBA = (255, 59, 92, 255)

LabelMap = NDArray[np.int32]


def scale_shape(shape: Shape, long_side: int) -> Shape:
    """Return `shape` (height, width) scaled so that its longer side is `long_side`."""
    height, width = (max(round(length * long_side / max(shape)), 1) for length in shape)
    return height, width


def resize_label_map(labels: NDArray, shape: Shape) -> LabelMap:
    """Return `labels` resized to `shape` by nearest neighbour, as int32."""
    rows, columns = map(compute_nearest_indices, labels.shape, shape, strict=True)
    return labels[rows][:, columns].astype(np.int32)


def decode_resized_label_map(png: bytes, long_side: int) -> LabelMap:
    """Return the class ids in `png`, resized by nearest neighbour to `long_side` pixels."""
    labels = decode_downscaled_label_map(png, long_side)
    return resize_label_map(labels, scale_shape((labels.shape[0], labels.shape[1]), long_side))


def map_to_class_ids(labels: NDArray, classes: Sequence[SceneClass]) -> LabelMap:
    """Map indices into `classes` to class ids. `UNLABELLED` (-1) indexes the appended entry."""
    return np.array([*(scene_class.id for scene_class in classes), UNLABELLED], np.int32)[labels]


def render_ground_truth_overlay(
    scene: Scene, classes: Sequence[SceneClass], long_side: int, selected_id: int | None = None
) -> bytes:
    """Return an RGBA PNG of `scene`. If `selected_id` is given, every other class is dimmed."""
    ground_truth = draw_truth(scene, classes, scale_shape(scene.shape, long_side))
    class_ids = map_to_class_ids(ground_truth.labels, classes)
    if selected_id is None:
        return render_label_overlay(class_ids, ground_truth.object_indices)
    segment_ids = np.where(class_ids == selected_id, ground_truth.object_indices, UNLABELLED)
    return render_label_overlay(class_ids, segment_ids, dimmed_mask=class_ids != selected_id)


def render_label_overlay(
    class_ids: LabelMap, segment_ids: LabelMap, dimmed_mask: NDArray[np.bool_] | None = None
) -> bytes:
    """Return an RGBA PNG in class colours, with white boundaries between `segment_ids`.

    All arrays have shape (height, width). Background and unlabelled pixels are transparent.
    """
    rgb_palette = build_palette(max(int(class_ids.max()), 0))
    rgba_palette = np.pad(rgb_palette, ((0, 0), (0, 1)), constant_values=255)
    rgba_palette[0] = 0
    pixels = rgba_palette[class_ids.clip(0)]
    if dimmed_mask is not None:
        pixels[dimmed_mask] = DIMMED_RGBA
    pixels[1:][segment_ids[1:] != segment_ids[:-1]] = 255
    pixels[:, 1:][segment_ids[:, 1:] != segment_ids[:, :-1]] = 255
    return _encode_png(pixels)


def render_error_overlay(error_mask: NDArray[np.bool_], long_side: int) -> bytes:
    """Return an RGBA PNG that is red where `error_mask` is true and dimmed elsewhere."""
    height, width = error_mask.shape
    resized_mask = resize_label_map(error_mask, scale_shape((height, width), long_side))
    return _encode_png(np.array([DIMMED_RGBA, ERROR_RGBA], np.uint8)[resized_mask])


def render_crop(pixels: NDArray[np.uint8], objects: Sequence[tuple[Mask, int]]) -> bytes:
    """Return a JPEG crop of `pixels` (height, width, 3) around the smallest of `objects`.

    Each object is (amodal mask, class id). Its contour is drawn, and the background is dimmed.
    """
    photo = Image.fromarray(pixels)
    smallest_mask = min((mask for mask, _ in objects), key=lambda mask: mask.area)
    box = _compute_crop_box(smallest_mask.box, photo.width, photo.height)
    height, width = scale_shape(box.shape, CROP_SIZE)

    def crop_and_resize(image: Image.Image) -> Image.Image:
        corners = box.left, box.top, box.right, box.bottom
        return image.resize((width, height), Image.Resampling.BICUBIC, corners)

    foreground = crop_and_resize(photo)
    output_image = foreground.point(lambda value: value * 0.55)
    alpha_masks = [
        crop_and_resize(Image.fromarray(mask.to_array((photo.height, photo.width)) * np.uint8(255)))
        for mask, _ in objects
    ]
    for alpha_mask in alpha_masks:
        output_image.paste(foreground, mask=alpha_mask)
    for alpha_mask, (_, class_id) in zip(alpha_masks, objects, strict=True):
        edges = alpha_mask.point(lambda value: 255 * (value > 127)).filter(ImageFilter.FIND_EDGES)
        output_image.paste(get_class_colour(class_id), mask=edges.filter(ImageFilter.MaxFilter(3)))
    buffer = io.BytesIO()
    output_image.save(buffer, "JPEG", quality=88, subsampling=0)
    return buffer.getvalue()


def _compute_crop_box(box: Box, image_width: int, image_height: int) -> Box:
    """Return a square around `box`, shifted and clipped to lie inside the image."""
    size = max(round(max(box.shape) * (1 + 2 * CROP_MARGIN_FRACTION)), MIN_CROP_BOX_SIZE)
    width, height = min(size, image_width), min(size, image_height)
    left = min(max((box.left + box.right - width) // 2, 0), image_width - width)
    top = min(max((box.top + box.bottom - height) // 2, 0), image_height - height)
    return Box(top, left, top + height, left + width)


def _encode_png(pixels: NDArray[np.uint8]) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=2)
    return buffer.getvalue()
