"""A grid of a few imported photos with their masks, which makes a misread file obvious."""

import base64
import io
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from datasets import photo
from datasets.formats.class_names import normalize_name
from datasets.formats.inbound.surveying import PHOTOS_PER_BATCH
from datasets.palette import get_class_colour
from datasets.scene import Scene

TILE_COUNT = 6
COLUMN_COUNT = 3
TILE_SIDE = 400
CAPTION_HEIGHT = 20
GAP = 6
FONT_SIZE = 12
MASK_OPACITY = 0.45
# A class is named once, on its largest object, up to this many classes.
MAX_LABELS = 12
BACKDROP_COLOUR = (32, 36, 44)
IGNORE_COLOUR = (128, 128, 128)


def count_batch_tiles(batch_index: int, annotated_count: int) -> int:
    """Return the batch's share of the tiles, which are spread over the annotated photos."""
    photo_indices = np.arange(TILE_COUNT) * annotated_count // TILE_COUNT
    return int(np.count_nonzero(photo_indices // PHOTOS_PER_BATCH == batch_index))


def render_tile(name: str, data: bytes, scene: Scene | None, class_names: Sequence[str]) -> str:
    """Return the captioned photo with the objects of `scene` outlined, as a base64 JPEG file."""
    thumbnail = Image.fromarray(photo.decode(data, TILE_SIDE).pixels)
    scale = TILE_SIDE / max(thumbnail.size)
    width, height = (max(1, round(side * scale)) for side in thumbnail.size)
    pixels = np.array(thumbnail.resize((width, height)))
    labels = _draw_masks(pixels, scene, class_names) if scene else {}

    tile = Image.new("RGB", (TILE_SIDE, height + CAPTION_HEIGHT), BACKDROP_COLOUR)
    tile.paste(Image.fromarray(pixels))
    draw, font = ImageDraw.Draw(tile), ImageFont.load_default(FONT_SIZE)
    for label, position in labels.items():
        draw.text(position, label, "white", font, "mm", stroke_width=2, stroke_fill="black")
    status = "unannotated" if scene is None else f"objects: {len(scene.objects):,}"
    draw.text((2, height + 3), f"{name[-40:]} ({status})", "white", font)
    return base64.b64encode(_encode_jpeg(tile)).decode()


def compose_sheet(encoded_tiles: Sequence[str]) -> bytes:
    """Return a JPEG file with the results of `render_tile` in rows."""
    tiles = [Image.open(io.BytesIO(base64.b64decode(tile))) for tile in encoded_tiles]
    cell_width, cell_height = TILE_SIDE + GAP, max(tile.height for tile in tiles) + GAP
    column_count, row_count = min(len(tiles), COLUMN_COUNT), math.ceil(len(tiles) / COLUMN_COUNT)
    size = column_count * cell_width + GAP, row_count * cell_height + GAP
    sheet = Image.new("RGB", size, BACKDROP_COLOUR)
    for index, tile in enumerate(tiles):
        row, column = divmod(index, COLUMN_COUNT)
        sheet.paste(tile, (column * cell_width + GAP, row * cell_height + GAP))
    return _encode_jpeg(sheet)


def _draw_masks(
    pixels: np.ndarray, scene: Scene, class_names: Sequence[str]
) -> dict[str, tuple[float, float]]:
    """Tint and outline each object's visible part in place. Return an (x, y) for each label."""
    class_ids = {normalize_name(name): index for index, name in enumerate(class_names, 1)}
    shape = pixels.shape[0], pixels.shape[1]
    # Each pixel's frontmost object, counted from 1.
    object_map = np.zeros(shape, np.int32)
    colours = [BACKDROP_COLOUR]
    for number, scene_object in enumerate(scene.objects, 1):
        scene.compute_mask(scene_object, shape).paint(object_map, number)
        colour = get_class_colour(class_ids.get(normalize_name(scene_object.label), 0))
        colours.append(IGNORE_COLOUR if scene_object.ignore else colour)
    tint = np.array(colours)[object_map]
    blended = pixels * (1 - MASK_OPACITY) + tint * MASK_OPACITY
    pixels[object_map > 0] = blended[object_map > 0]
    pixels[1:][np.diff(object_map, axis=0) != 0] = 255
    pixels[:, 1:][np.diff(object_map, axis=1) != 0] = 255

    areas = np.bincount(object_map.ravel())[1:]
    positions: dict[str, tuple[float, float]] = {}
    for index in np.argsort(-areas)[: np.count_nonzero(areas)]:
        label = scene.objects[index].label[:30]
        if label not in positions and len(positions) < MAX_LABELS:
            rows, columns = np.nonzero(object_map == index + 1)
            row = rows[len(rows) // 2]
            column = np.quantile(columns[rows == row], 0.5, method="lower")
            positions[label] = float(column), float(row)
    return positions


def _encode_jpeg(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90)
    return buffer.getvalue()
