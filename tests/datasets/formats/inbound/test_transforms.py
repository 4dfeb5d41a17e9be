import numpy as np
import pytest

from tests.datasets.formats.files import (
    SHAPE,
    create_photo,
    encode_image,
    make_json_shape,
    make_labelme_json,
    make_rectangle,
)

ROTATED_PHOTO = create_photo(orientation=6)
ORIGINAL_BOX, ROTATED_BOX = (3, 2, 8, 12), (2, 22, 12, 27)


@pytest.mark.parametrize(("size", "expected_box"), [((40, 30), ORIGINAL_BOX), (SHAPE, ROTATED_BOX)])
def test_infer_transform_detects_exif_from_declared_size(import_files, size, expected_box):
    result = import_files(
        {"a.jpg": ROTATED_PHOTO, "a.json": make_labelme_json(make_json_shape(), size=size)}
    )
    assert (result.scene.shape, result.item.boxes, result.skipped) == ((40, 30), [expected_box], [])


def test_infer_transform_detects_exif_from_shape_bounds(import_files):
    right_edge_shape = make_json_shape(points=make_rectangle(30, 0, 40, 5))
    result = import_files(
        {
            "a.jpg": ROTATED_PHOTO,
            "a.json": make_labelme_json(make_json_shape(), right_edge_shape, size=None),
        }
    )
    assert (result.item.boxes[0], result.skipped) == (ROTATED_BOX, [])


def test_infer_transform_reports_ambiguous_exif(import_files):
    result = import_files(
        {"a.jpg": ROTATED_PHOTO, "a.json": make_labelme_json(make_json_shape(), size=None)}
    )
    assert result.item.boxes == [ORIGINAL_BOX]
    assert "EXIF orientation" in result.report


def test_transform_mask_applies_exif_to_label_map(import_files):
    values = np.zeros(SHAPE, np.uint8)
    values[3:8, 2:12] = 1
    files = {
        "a.jpg": ROTATED_PHOTO,
        "labels/a.png": encode_image(values),
        "classes.csv": "id,name\n1,car",
    }
    assert import_files(files).item.boxes == [ROTATED_BOX]


@pytest.mark.parametrize(
    ("size", "points", "boxes", "expected_message"),
    [
        (
            (60, 80),
            make_rectangle(4, 6, 24, 16),
            [ORIGINAL_BOX],
            "80×60 pixels and the image has 40×30; the shapes were scaled",
        ),
        ((50, 50), make_rectangle(), [ORIGINAL_BOX], "kept as drawn"),
        ((90, 90), make_rectangle(0, 0, 80, 80), [], "do not fit"),
    ],
)
def test_infer_transform_reports_size_mismatch(import_files, size, points, boxes, expected_message):
    result = import_files(
        {
            "a.jpg": create_photo(),
            "a.json": make_labelme_json(make_json_shape(points=points), size=size),
        }
    )
    assert result.items["a.jpg"].boxes == boxes
    assert expected_message in result.report
