import numpy as np
import pytest

from tests.datasets.formats.files import SHAPE, create_photo, encode_image


def make_object(name="car", box=(2, 3, 12, 8), extra_xml=""):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format(*box)
    return f"<object><name>{name}</name><bndbox>{corners}</bndbox>{extra_xml}</object>"


def make_files(*elements):
    size = "<size><width>40</width><height>30</height></size>"
    document = f"<annotation><filename>a.jpg</filename>{size}{''.join(elements)}</annotation>"
    return {"JPEGImages/a.jpg": create_photo(), "Annotations/a.xml": document}


def make_masks():
    """Return two touching objects of class 2, and a void row."""
    objects = np.zeros(SHAPE, np.uint8)
    objects[3:8, 2:12], objects[3:8, 12:20], objects[20] = 1, 2, 255
    classes = np.where(objects == 1, 2, objects)
    return {
        "SegmentationClass/a.png": encode_image(classes),
        "SegmentationObject/a.png": encode_image(objects),
    }


@pytest.mark.parametrize(
    ("source", "expected_box"),
    [("", (3, 2, 8, 12)), ("<source><database>The VOC2007</database></source>", (2, 1, 8, 12))],
)
def test_read_counts_boxes_from_one_only_in_voc_datasets(import_files, source, expected_box):
    flags = "<pose>Left</pose><truncated>1</truncated><difficult>0</difficult>"
    item = import_files(make_files(source, make_object(extra_xml=flags))).item
    [car] = item.scene.objects
    assert (item.boxes, car.is_box) == ([expected_box], True)
    assert car.attributes == {"pose": "Left", "truncated": True}


def test_read_prefers_numbered_polygon_to_box(import_files):
    polygon = "<polygon><x1>0</x1><y1>0</y1><x2>20</x2><y2>0</y2><x3>0</x3><y3>10</y3></polygon>"
    assert import_files(make_files(make_object(extra_xml=polygon))).item.areas == [100]


def test_read_names_object_masks_after_xml_boxes(import_files):
    second_car = make_object(box=(12, 3, 20, 8), extra_xml="<truncated>1</truncated>")
    result = import_files(make_files(second_car, make_object()) | make_masks())
    assert (result.labels, result.item.areas) == (["car", "car", "__ignore__"], [50, 40, 40])
    assert [item.attributes for item in result.scene.objects] == [{}, {"truncated": True}, {}]
    assert (result.survey.background, result.skipped) == (True, [])


def test_read_names_object_masks_after_class_table(import_files):
    table = "background:0,0,0::\nbus:128,0,0::\ncar:0,128,0::"
    result = import_files(
        {"JPEGImages/a.jpg": create_photo(), "labelmap.txt": table} | make_masks()
    )
    assert (result.labels, result.class_names) == (["car", "car", "__ignore__"], ["bus", "car"])
