import io

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from ftsite.errors import UserError
from tests.datasets.formats.files import (
    SHAPE,
    create_photo,
    encode_image,
    make_labelme_xml,
    make_xml_object,
)

VALUES = np.zeros(SHAPE, np.uint8)
VALUES[:10], VALUES[20:25, :10], VALUES[20:25, 30:] = 1, 2, 2
COLOURS = np.array([[0, 0, 0], [70, 130, 180], [0, 0, 142]], np.uint8)
TABLE = {"classes.csv": "id,name\n1,sky\n2,car"}


def encode_palette_png():
    image = Image.fromarray(VALUES)
    image.putpalette(COLOURS[::-1].tobytes())
    return encode_image(image)


def encode_mat(**arrays):
    buffer = io.BytesIO()
    savemat(buffer, arrays)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "files",
    [
        TABLE | {"labels/a.png": encode_image(VALUES)},
        TABLE | {"labels/a.png": encode_palette_png()},
        TABLE | {"labels/a.png": encode_image(np.dstack([VALUES] * 3))},
        TABLE | {"images/a_mask.png": encode_image(VALUES)},
        TABLE | {"images/a.png": encode_image(VALUES)},
        TABLE | {"drawn/a.tif": encode_image(VALUES, "TIFF")},
        {
            "classes.csv": "id,name\n300,sky\n600,car",
            "gt/a.png": encode_image(VALUES * np.uint16(300)),
        },
        {
            "class_dict.csv": "name,r,g,b\nsky,70,130,180\ncar,0,0,142",
            "masks/a_L.png": encode_image(COLOURS[VALUES]),
        },
        {
            "label_colors.txt": "70 130 180\tsky\n0 0 142\tcar",
            "masks/a.png": encode_image(COLOURS[VALUES]),
        },
        {
            "labelmap.txt": "# x\nbackground:0,0,0::\nsky:1,1,1::\ncar:2,2,2::",
            "SegmentationClass/a.png": encode_palette_png(),
        },
        {"labels.txt": "__ignore__\n_background_\nsky\ncar", "masks/a.png": encode_image(VALUES)},
        TABLE | {"SemanticLabels/x/a.mat": encode_mat(S=VALUES.astype(float))},
        {"SemanticLabels/x/a.mat": encode_mat(S=VALUES, names=np.array(["sky", "car"], object))},
    ],
)
def test_read_extracts_components_from_every_map_encoding(import_files, files):
    result = import_files(files | {"images/a.jpg": create_photo()})
    assert sorted(zip(result.labels, result.item.areas, strict=True)) == [
        ("car", 50),
        ("car", 50),
        ("sky", 400),
    ]
    assert (result.class_names, list(result.items)) == (["sky", "car"], ["images/a.jpg"])
    assert (result.skipped, result.scene.ordered) == ([], False)


def test_scan_prefers_class_maps_over_auxiliary_maps(import_files):
    maps = {"labelIds": VALUES, "instanceIds": VALUES * 9, "color": COLOURS[VALUES]}
    files = {
        f"gtFine/x/a_gtFine_{suffix}.png": encode_image(values) for suffix, values in maps.items()
    }
    result = import_files(
        TABLE | files | {"leftImg8bit/x/a_leftImg8bit.png": create_photo(image_format="PNG")}
    )
    assert (result.labels, len(result.items)) == (["sky", "car", "car"], 1)


def test_scan_ignores_maps_that_duplicate_another_format(import_files):
    files = {
        "a.jpg": create_photo(),
        "a.xml": make_labelme_xml(make_xml_object("bus")),
        "masks/a.png": encode_image(VALUES),
    }
    result = import_files(files)
    assert (result.class_names, list(result.items)) == (["bus"], ["a.jpg"])


@pytest.mark.parametrize(("first_row", "background"), [("", None), ("0,background\n", True)])
def test_read_marks_unlisted_values_as_ignored(import_files, first_row, background):
    values = VALUES.copy()
    values[29], values[28, 0] = 255, 9
    table = f"id,name\n{first_row}1,sky\n2,car"
    result = import_files(
        {"classes.csv": table, "labels/a.png": encode_image(values), "a.jpg": create_photo()}
    )
    assert (result.scene.objects[-1].ignore, result.item.areas[-1]) == (True, 41)
    assert result.survey.background is background
    assert "no row for 9:" in result.report


@pytest.mark.parametrize(
    ("values", "classes", "background"),
    [
        (VALUES, ["class 1", "class 2"], True),
        (2 - VALUES, ["class 0", "class 1", "class 2"], None),
        ((VALUES > 0) * np.uint8(255), ["class 255"], True),
        (VALUES == 2, ["class 1"], True),
        (COLOURS[VALUES], ["#00008e", "#4682b4"], True),
    ],
)
def test_scan_names_classes_by_value_without_table(import_files, values, classes, background):
    result = import_files(
        {"masks/a.png": encode_image(values), "images/a.png": create_photo(image_format="PNG")}
    )
    assert (result.class_names, sorted(set(result.labels))) == (classes, classes)
    assert result.survey.background is background
    assert "No class table" in result.report


def test_scan_infers_first_id_from_map_values(import_files):
    for rows, first_id in [("sky\ncar", 1), ("road\nsky\ncar", 0)]:
        result = import_files(
            {
                "classes.csv": f"name\n{rows}",
                "labels/a.png": encode_image(VALUES),
                "a.jpg": create_photo(),
            }
        )
        assert result.labels[-3:] == ["sky", "car", "car"]
        assert f"counted from {first_id}" in result.report


def test_find_label_maps_rejects_photos(import_files):
    names = ["face_masks/a.png", "a.png", "a.jpg", "a_label.jpg"]
    result = import_files({name: create_photo(image_format="PNG") for name in names})
    assert (result.survey.unannotated_count, result.skipped) == (4, [])


def test_invalid_maps_are_reported_with_reason(import_files):
    with pytest.raises(UserError, match="labels/a is not in the collection"):
        import_files(TABLE | {"labels/a.png": encode_image(VALUES)})
    with pytest.raises(UserError, match="lossy"):
        import_files(
            TABLE | {"labels/a.jpg": encode_image(VALUES * 0, "JPEG"), "a.jpg": create_photo()}
        )
    for name, content, expected_message in [
        ("a.png", encode_image(COLOURS[VALUES]), "gives no colours"),
        ("a.png", encode_image(VALUES[:, :20]), "do not fit"),
        ("a.mat", encode_mat(T=VALUES), "no two-dimensional array `S`"),
        ("a.mat", encode_mat(S=VALUES)[:300], "damaged"),
    ]:
        assert (
            expected_message
            in import_files(TABLE | {f"labels/{name}": content, "a.jpg": create_photo()}).report
        )
