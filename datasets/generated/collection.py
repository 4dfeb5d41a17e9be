"""Writes generated scenes as a LabelMe collection."""

import io
import zipfile
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from datasets.formats.writing import Exporter, ExportImage
from datasets.generated.classes import CLASSES
from datasets.generated.street import generate, get_scene_type
from datasets.masks.mask import Shape
from datasets.scene import SceneClass


def write_collection(
    path: Path,
    train: int = 12,
    test: int = 4,
    unannotated: int = 0,
    shape: Shape = (64, 96),
    seed: int = 0,
    classes: Sequence[SceneClass] = CLASSES,
) -> Path:
    """Write a directory, or a zip archive if `path` ends in .zip, and return `path`.

    `train`, `test` and `unannotated` are image counts. Image i is `generate(seed + i, ...)`.
    """
    splits = ["train"] * train + ["test"] * test + [None] * unannotated
    images = (
        _generate_image(image_seed, split, shape, classes)
        for image_seed, split in enumerate(splits, seed)
    )
    exporter = Exporter("labelme-xml", classes)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            exporter.write_all(
                images, lambda name, chunks: archive.writestr(name, b"".join(chunks))
            )
    else:
        exporter.write_all(images, lambda name, chunks: _write_file(path / name, b"".join(chunks)))
    return path


def _generate_image(
    image_seed: int, split: str | None, shape: Shape, classes: Sequence[SceneClass]
) -> ExportImage:
    pixels, scene = generate(image_seed, shape, classes)
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=92)
    name = f"{get_scene_type(image_seed)}/scene_{image_seed:05}.jpg"
    return ExportImage(name, scene if split else None, buffer.getvalue(), split)


def _write_file(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
