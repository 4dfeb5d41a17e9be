import base64

import numpy as np
import pytest

from tests.datasets.formats.files import (
    create_photo,
    encode_image,
    make_json_shape,
    make_labelme_json,
    make_rectangle,
)


def encode_base64(data):
    return base64.b64encode(data).decode()


def test_read_accepts_every_shape_type(import_files):
    shapes = [
        make_json_shape(),
        make_json_shape(points=[[12, 8], [2, 3]], shape_type="rectangle"),
        make_json_shape(shape_type="rectangle"),
        make_json_shape(points=[[20, 15], [26, 23]], shape_type="circle"),
        make_json_shape(
            points=[[38.4, 4], [40, 6]],
            shape_type="mask",
            mask=encode_base64(encode_image(np.eye(3, dtype="u1"))),
        ),
        make_json_shape(shape_type="linestrip"),
    ]
    result = import_files({"a.jpg": create_photo(), "a.json": make_labelme_json(*shapes)})
    assert result.item.boxes == [(3, 2, 8, 12)] * 3 + [(5, 10, 25, 30), (4, 38, 6, 40)]
    assert result.item.areas[3] == pytest.approx(np.pi * 100, rel=0.02)
    assert result.report == "a.json | shape 6 (car) | The shape has no area in the image."


def test_read_merges_shapes_with_same_label_and_group(import_files):
    shapes = [
        make_json_shape("sofa", group_id=0),
        make_json_shape("cat", group_id=0),
        make_json_shape("Sofa", make_rectangle(20, 3, 30, 8), group_id=0),
        make_json_shape("__ignore__"),
        make_json_shape("cat"),
    ]
    result = import_files({"a.jpg": create_photo(), "a.json": make_labelme_json(*shapes)})
    assert result.labels == ["cat", "sofa", "__ignore__", "cat"]
    assert result.item.areas == [50, 100, 50, 50]
    assert [scene_object.ignore for scene_object in result.scene.objects] == [
        False,
        False,
        True,
        False,
    ]


def test_read_uses_embedded_image_if_photo_is_missing(import_files):
    data = create_photo(image_format="PNG")
    document = make_labelme_json(
        make_json_shape(), path="D:\\scans\\x.png", imageData=encode_base64(data)
    )
    result = import_files({"one/a.json": document, "two/a.json": document})
    assert {name: item.data for name, item in result.items.items()} == {
        "one/a.png": data,
        "two/a.png": data,
    }
    assert list(import_files({"a.json": document, "a.jpg": create_photo()}).items) == ["a.jpg"]
