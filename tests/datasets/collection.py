"""Small labelme JSON collections whose expected counts and areas can be computed manually."""

import io
import json
import zipfile
import zlib

import numpy as np
from PIL import Image

from datasets import models
from datasets.scene import Scene, SceneObject
from datasets.selectors import load_scene
from datasets.storage.photo_files import PHOTO_PREFIX
from datasets.versions import save_annotation
from ftsite import storage

WIDTH, HEIGHT = 40, 30
# Boxes are (label, left, top, right, bottom).
SKY = ("sky", 0, 0, 40, 10)
ROAD = ("road", 0, 10, 40, 30)
CAR = ("car", 10, 15, 20, 25)
STREET = (SKY, ROAD, CAR)


def make_photo_bytes(seed):
    """Return a BMP file of random noise, determined by the string `seed`."""
    rng = np.random.default_rng(zlib.crc32(seed.encode()))
    buffer = io.BytesIO()
    Image.fromarray(rng.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)).save(buffer, "BMP")
    return buffer.getvalue()


def write_image(directory, name, boxes=STREET, seed=None):
    """Write a photo and, unless `boxes` is None, its annotation. Return `directory`."""
    path = directory / f"{name}.bmp"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(make_photo_bytes(seed or name))
    if boxes is not None:
        shapes = [
            {
                "label": label,
                "points": [[left, top], [right, top], [right, bottom], [left, bottom]],
                "shape_type": "polygon",
            }
            for label, left, top, right, bottom in boxes
        ]
        annotation = {"shapes": shapes, "imagePath": path.name, "imageData": None}
        path.with_suffix(".json").write_text(json.dumps(annotation))
    return directory


def write_streets(directory, image_count=4):
    for index in range(image_count):
        write_image(directory, f"p{index}")
    return directory


def zip_directory(directory):
    """Return an in-memory zip file of `directory`, with a `name` for use as an upload."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in sorted(directory.rglob("*")):
            archive.write(path, path.relative_to(directory))
    buffer.seek(0)
    buffer.name = f"{directory.name}.zip"
    return buffer


def get_labels(scene):
    """Return the labels from back to front, with those of ignore regions in parentheses."""
    return [
        f"({scene_object.label})" if scene_object.ignore else scene_object.label
        for scene_object in scene.objects
    ]


def get_stored_photo_hashes():
    return {storage.get_digest(file.name) for file in storage.list_files(PHOTO_PREFIX)}


def make_scene(*boxes, **object_fields):
    objects = [
        SceneObject(
            label,
            (np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float),),
            **object_fields,
        )
        for label, left, top, right, bottom in boxes
    ]
    return Scene(WIDTH, HEIGHT, objects)


def load_labels(name="p0.bmp"):
    return get_labels(load_scene(models.Image.objects.get(name=name)))


def save_boxes(name, *boxes, **object_fields):
    """Save the boxes as the image's annotation, as a reviewer would."""
    image, scene = models.Image.objects.get(name=name), make_scene(*boxes, **object_fields)
    return save_annotation(image, scene, base_version=image.version, source="review")
