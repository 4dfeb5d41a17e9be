"""Builders of minimal annotation files in each tool's layout, and a reader for collections."""

import io
import json
import struct
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image

from datasets.formats.reading import Order, Survey, read_batch, survey

SHAPE = (30, 40)


@dataclass
class ImportResult:
    survey: Survey
    items: dict

    @property
    def item(self):
        """The only annotated item."""
        [item] = [item for item in self.items.values() if item.scene]
        return item

    @property
    def scene(self):
        return self.item.scene

    @property
    def labels(self):
        return [scene_object.label for scene_object in self.scene.objects]

    @property
    def class_names(self):
        return [named_class.name for named_class in self.survey.classes]

    @property
    def labels_by_photo(self):
        return {
            name: [scene_object.label for scene_object in item.scene.objects]
            for name, item in self.items.items()
            if item.scene
        }

    @property
    def splits(self):
        return {name: item.split for name, item in self.items.items()}

    @property
    def skipped(self):
        item_records = [record for item in self.items.values() for record in item.skip_log]
        return [*self.survey.skipped, *item_records]

    @property
    def report(self):
        return "\n".join(
            f"{record.file} | {record.object} | {record.reason}" for record in self.skipped
        )


def read_collection(path, order="auto"):
    result = survey(path, Order(order))
    items = {item.name: item for batch in result.batches for item in read_batch(path, batch)}
    return ImportResult(result, items)


def write_files(directory, files):
    for name, content in files.items():
        content = json.dumps(content) if isinstance(content, dict) else content
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory


def encode_image(pixels, image_format="PNG", **options):
    """Return the file content for `pixels`, an array or a Pillow image."""
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def create_photo(shape=SHAPE, image_format="JPEG", orientation=1):
    """Return the file content of a seeded noise image with the given EXIF `orientation`."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    return encode_image(pixels, image_format, exif=exif)


def make_rectangle(left=2, top=3, right=12, bottom=8):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def make_xml_object(name="car", points=None, extra_xml=""):
    points = points or make_rectangle()
    polygon = "".join(f"<pt><x>{x + 1}</x><y>{y + 1}</y></pt>" for x, y in points)
    return f"<object><name>{name}</name>{extra_xml}<polygon>{polygon}</polygon></object>"


def make_labelme_xml(*objects, filename="a.jpg", directory="", size=None):
    size_xml = f"<nrows>{size[0]}</nrows><ncols>{size[1]}</ncols>" if size else "<nrows/><ncols/>"
    return (
        f"<annotation><filename>{filename}</filename><folder>{directory}</folder>"
        f"{''.join(objects)}<imagesize>{size_xml}</imagesize></annotation>"
    )


def make_json_shape(label="car", points=None, **fields):
    return {"label": label, "points": points or make_rectangle(), **fields}


def make_labelme_json(*shapes, path="a.jpg", size=SHAPE, **fields):
    size_fields = {"imageHeight": size[0], "imageWidth": size[1]} if size else {}
    return {"shapes": list(shapes), "imagePath": path, "imageData": None, **size_fields, **fields}


def make_coco_json(*annotations, names=("a.jpg",), **fields):
    return {
        "images": [
            {"id": image_id, "file_name": name, "height": SHAPE[0], "width": SHAPE[1]}
            for image_id, name in enumerate(names)
        ],
        "categories": [{"id": 3, "name": "car"}, {"id": 90, "name": "sky", "isthing": 0}],
        "annotations": [{"image_id": 0, "category_id": 3} | record for record in annotations],
    } | fields


def create_oversized_bmp():
    """Return a BMP file whose header states just over 120 megapixels."""
    buffer = io.BytesIO()
    Image.new("RGB", (1, 1)).save(buffer, "BMP")
    struct.pack_into("<ii", buffer.getbuffer(), 18, 12_001, 10_000)
    return buffer.getvalue()
