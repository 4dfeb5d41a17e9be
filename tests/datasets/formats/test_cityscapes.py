import numpy as np

from tests.datasets.formats.files import SHAPE, create_photo, encode_image, make_rectangle


def make_files(split, *records):
    prefix = f"{split}/ulm/ulm_{split}_0"
    objects = [{"polygon": make_rectangle()} | record for record in records]
    document = {"imgHeight": 30, "imgWidth": 40, "objects": objects}
    return {
        f"leftImg8bit/{prefix}_leftImg8bit.png": create_photo(image_format="PNG"),
        f"gtFine/{prefix}_gtFine_labelIds.png": encode_image(np.zeros(SHAPE, np.uint8)),
        f"gtFine/{prefix}_gtFine_polygons.json": document,
    }


def test_read_keeps_order_and_ignores_crowds_and_void(import_files):
    labels = ["car", "road", "persongroup", "license plate", "ego vehicle"]
    records = [{"label": "bus", "deleted": 1}, *({"label": label} for label in labels)]
    result = import_files(make_files("val", *records) | make_files("test", records[-1]))
    assert [(item.label, item.ignore) for item in result.scene.objects] == [
        ("car", False),
        ("road", False),
        ("person", True),
        ("__ignore__", True),
    ]
    assert (result.scene.ordered, result.item.split, len(result.items)) == (True, "val", 2)
    assert "license plate" in result.report
