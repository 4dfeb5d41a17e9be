"""Each way of saving a 20×20 car and a 20×15 person must give the same objects."""

import io
from collections import Counter

import cv2
import numpy as np
import pytest
from PIL import Image

from datasets.formats.inbound.maps.background import INVERSION_WARNING
from datasets.formats.label_maps import UNEXPLAINED_VALUES_WARNING
from tests.datasets.formats.files import (
    create_photo,
    encode_image,
    make_json_shape,
    make_labelme_json,
)

SHAPE = (48, 64)
INDICES = np.zeros(SHAPE, np.uint8)
INDICES[5:25, 5:25], INDICES[20:40, 40:55] = 1, 2
CAR, PERSON = ((index == INDICES) * np.uint8(255) for index in (1, 2))
COLOURS = np.array([[0, 0, 0], [200, 0, 0], [0, 200, 50]], np.uint8)
VOC_COLOURS = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0]], np.uint8)
BLACK = np.zeros((*SHAPE, 3), np.uint8)
PHOTO = create_photo(SHAPE)
NAMES = {"classes.txt": "background\ncar\nperson"}
COLOUR_TABLE = {"labelmap.txt": "background:0,0,0::\ncar:200,0,0::\nperson:0,200,50::"}
EXPECTED = [("car", 400), ("person", 300)]


def encode_palette_image(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return encode_image(image)


def encode_array(values):
    buffer = io.BytesIO()
    np.save(buffer, values)
    return buffer.getvalue()


def blur(pixels):
    return cv2.GaussianBlur(pixels, (5, 5), 0.8)


def assert_objects(result, expected, tolerance=0):
    objects = sorted(zip(result.labels, result.item.areas, strict=True))
    assert objects == [(name, pytest.approx(area, abs=tolerance)) for name, area in expected]
    assert len(result.items) == 1


@pytest.mark.parametrize(
    ("table", "content"),
    [
        (NAMES, INDICES + 1),
        (NAMES, np.where(np.arange(64) == 63, np.uint8(0), INDICES + 1)),
        (NAMES, np.array([0, 127, 255], np.uint8)[INDICES]),
        (NAMES, VOC_COLOURS[INDICES]),
        (NAMES, np.dstack([INDICES, BLACK[..., :2]])),
        (NAMES, np.dstack([BLACK, INDICES])),
        ({"classes.txt": "car\nperson"}, INDICES),
        ({"classes.txt": "background, car, person"}, INDICES),
        ({"classes.csv": "id,name\n0,background\n1,car\n2,person"}, INDICES + 1),
        (
            {"labelmap.txt": "background:0,0,0::\ncar:90,90,90::\nperson:255,255,255::"},
            np.array([0, 90, 255], np.uint8)[INDICES],
        ),
        (COLOUR_TABLE, np.asarray(Image.fromarray(COLOURS[INDICES]).convert("L"))),
        (COLOUR_TABLE, COLOURS[INDICES][..., ::-1]),
        (
            COLOUR_TABLE,
            np.dstack([np.where(INDICES[..., None], COLOURS[INDICES], 9), CAR | PERSON]),
        ),
        (COLOUR_TABLE, encode_palette_image(2 - INDICES, COLOURS[::-1])),
    ],
    ids=lambda _: "",
)
def test_values_are_matched_to_table(import_files, table, content):
    content = content if isinstance(content, bytes) else encode_image(content)
    result = import_files(table | {"images/a.jpg": PHOTO, "masks/a.png": content})
    objects = zip(result.labels, result.item.areas, strict=True)
    assert sorted(pair for pair in objects if pair[0] != "__ignore__") == EXPECTED
    assert (result.class_names, result.item.warnings) == (["car", "person"], [])


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("label_names.txt", "0 background 1\n1 car 3\n2 person 2"),
        ("legend.txt", "id name\n1 car\n2 person"),
        ("info.txt", "car = 1\nperson = 2"),
        ("masks/key.txt", "1 - car\n2 - person"),
        ("obj.names", "car\nperson"),
        ("categories.csv", "1,car\n2,person"),
        ("classes.csv", "1;car\n2;person"),
        ("snap.txt", '0 0 0 0 0 0 0 "background"\n1 9 0 0 1 1 1 "car"\n2 0 9 0 1 1 1 "person"'),
        ("id2label.json", '{"0": "background", "1": "car", "2": "person"}'),
        ("class_map.json", '{"person": 2, "car": 1, "comment": "draft"}'),
        ("meta.json", '{"classes": [{"id": 1, "name": "car"}, {"id": 2, "name": "person"}]}'),
        ("config.yaml", "names: [background, car, person]"),
    ],
)
def test_any_small_table_names_classes(import_files, name, table):
    files = {"images/a.jpg": PHOTO, "masks/a.png": encode_image(INDICES), "README.txt": "a\nb"}
    result = import_files(files | {name: table})
    assert_objects(result, EXPECTED)
    assert "none of the formats" not in result.report


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.png", encode_image(CAR)),
        ("a.png", encode_image(CAR > 0)),
        ("a.png", encode_image(CAR * np.uint16(257))),
        ("a.png", encode_image(np.dstack([CAR] * 3))),
        ("a.png", encode_image(np.dstack([CAR, BLACK[..., :2]]))),
        ("a.png", encode_image(np.dstack([BLACK, CAR]))),
        ("a.png", encode_image(np.dstack([~BLACK, blur(CAR)]))),
        (
            "a.png",
            encode_image(
                np.dstack([np.random.default_rng(0).integers(0, 255, (*SHAPE, 3), np.uint8), CAR])
            ),
        ),
        ("a.png", encode_palette_image(np.uint8(CAR == 0), [[255] * 3, [0] * 3])),
        ("a.png", encode_image(blur(CAR))),
        ("a.png", encode_image(blur(np.dstack([CAR, BLACK[..., :2]])))),
        ("a.jpg", encode_image(CAR, "JPEG")),
        ("a_mask.gif", encode_image(CAR, "GIF")),
        ("a.npy", encode_array(CAR > 0)),
        ("a.jpg", encode_image(np.dstack([CAR] * 3), "JPEG")),
        ("a.png", encode_image(Image.open(io.BytesIO(encode_image(CAR, "JPEG"))))),
    ],
    ids=lambda _: "",
)
@pytest.mark.parametrize(
    "table", [{}, {"classes.txt": "background\ncar"}, {"classes.csv": "id,name\n0,car"}]
)
def test_binary_mask_is_one_class_on_background(import_files, table, name, content):
    result = import_files(table | {"images/a.jpg": PHOTO, f"masks/{name}": content})
    [class_name] = result.class_names
    assert_objects(result, [("car" if table else class_name, 400)], tolerance=4)


@pytest.mark.parametrize(
    "files",
    [
        {"masks/a.png": encode_image(~CAR)},
        {"masks/a.png": encode_image(CAR == 0)},
        {"masks/a.png": encode_image(~CAR), "classes.txt": "car"},
        {"masks/a.jpg": encode_image(np.dstack([~CAR] * 3), "JPEG"), "classes.txt": "car"},
        {"masks/a_car.png": encode_image(~CAR)},
    ],
)
def test_dark_mask_on_white_is_inverted_with_warning(import_files, files):
    result = import_files(files | {"images/a.jpg": PHOTO})
    assert result.item.areas == [pytest.approx(400, abs=4)]
    [warning] = result.survey.warnings
    assert INVERSION_WARNING in warning


def test_table_that_lists_white_prevents_inversion(import_files):
    files = {"masks/a.png": encode_image(~CAR), "classes.csv": "id,name\n0,background\n255,wall"}
    result = import_files(files | {"images/a.jpg": PHOTO})
    assert_objects(result, [("wall", CAR.size - 400)])
    assert not result.survey.warnings


@pytest.mark.parametrize("colours", [[[255] * 3, [255, 0, 0]], [[68, 1, 84], [253, 231, 37]]])
@pytest.mark.parametrize("table", [{}, {"classes.txt": "car"}])
def test_white_and_viridis_are_background_colours(import_files, table, colours):
    content = encode_image(np.array(colours, np.uint8)[CAR // 255])
    result = import_files(table | {"images/a.jpg": PHOTO, "masks/a.png": content})
    assert (result.item.areas, result.survey.warnings) == ([400], [])


@pytest.mark.parametrize(
    ("values", "expected_text"),
    [
        (np.array([2, 1, 3], np.uint8)[INDICES], "`class 2` fills the border"),
        (COLOURS[INDICES] + 1, "`#010101` fills the border"),
        (~np.roll(CAR, -5, axis=0), "`class 255` fills the border"),
        (cv2.resize(INDICES[::2, ::2] * 2, SHAPE[::-1]), "resized with interpolation"),
    ],
)
def test_doubtful_map_warns(import_files, values, expected_text):
    result = import_files({"images/a.jpg": PHOTO, "masks/a.png": encode_image(values)})
    [warning] = result.survey.warnings
    assert expected_text in warning


def test_multipage_mask_is_refused(import_files):
    content = encode_image(CAR, "TIFF", save_all=True, append_images=[Image.fromarray(PERSON)])
    result = import_files({"images/a.jpg": PHOTO, "masks/a.tif": content})
    assert "several pages" in result.report and not result.labels_by_photo


def test_binary_mask_with_several_classes_warns(import_files):
    result = import_files(NAMES | {"a.jpg": PHOTO, "masks/a.png": encode_image(CAR)})
    assert_objects(result, [("class 255", 400)])
    assert "do not show which class" in result.survey.warnings[0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.png", encode_image(blur(COLOURS[INDICES]))),
        ("a.jpg", encode_image(COLOURS[INDICES], "JPEG", quality=90)),
    ],
    ids=["blurred", "jpeg"],
)
def test_soft_colour_edges_make_no_classes(import_files, name, content):
    files = {"images/a.jpg": PHOTO, f"masks/{name}": content}
    assert_objects(import_files(files | COLOUR_TABLE), EXPECTED, tolerance=20)
    assert sorted(import_files(files).item.areas) == pytest.approx([300, 400], abs=20)


@pytest.mark.parametrize(
    "pattern",
    [
        "masks/{}/a.png",
        "{}_masks/a.png",
        "{}/a.png",
        "masks/a_{}.png",
        "images/a_{}_mask.png",
        "images/a_mask_{}.png",
        "images/a-{}.png",
        "masks/a/{}.png",
        "masks/{0}/a_{0}.png",
        "masks/a_{}_1.png",
    ],
)
def test_mask_per_class_is_named_by_path(import_files, pattern):
    masks = {pattern.format("car"): CAR, pattern.format("person"): PERSON}
    files = {name: encode_image(mask) for name, mask in masks.items()}
    assert_objects(import_files(files | {"images/a.jpg": PHOTO}), EXPECTED)


@pytest.mark.parametrize(
    "names", [("a_mask.png", "a_mask_1.png"), ("masks/a/0.png", "masks/a/1.png")]
)
def test_mask_per_object_keeps_touching_objects_apart(import_files, names):
    masks = (encode_image(CAR), encode_image(np.roll(CAR, 20, axis=1)))
    result = import_files(dict(zip(names, masks, strict=True)) | {"a.jpg": PHOTO})
    assert_objects(result, [("object", 400)] * 2)


def test_batch_directories_are_not_classes(import_files):
    files = {f"masks/batch{n}/{n}.png": encode_image(CAR) for n in (7, 8)}
    assert import_files(files | {"7.jpg": PHOTO, "8.jpg": PHOTO}).class_names == ["class 255"]


@pytest.mark.parametrize(
    ("photo_name", "map_name", "by_product"),
    [
        ("JPEGImages/a.jpg", "SegmentationClass/a.png", "SegmentationClassVisualization/a.jpg"),
        ("a_json/img.png", "a_json/label.png", "a_json/label_viz.png"),
        ("img_01.jpg", "mask_01.png", "overlays/img_01.jpg"),
        ("a.jpg", "a.jpg.png", "a_overlay.jpg"),
        ("a.jpg", "a_mask.png", "a_color_mask.png"),
    ],
)
def test_by_products_are_not_photos(import_files, photo_name, map_name, by_product):
    content = encode_image(COLOURS[INDICES]) if "color" in by_product else PHOTO
    result = import_files(
        NAMES | {photo_name: PHOTO, map_name: encode_image(INDICES), by_product: content}
    )
    assert_objects(result, EXPECTED)
    assert list(result.items) == [photo_name]


def test_by_products_of_vector_annotation_are_not_photos(import_files):
    annotation = make_labelme_json(make_json_shape(), size=SHAPE)
    files = {"a.jpg": PHOTO, "a.json": annotation, "a.png": encode_image(CAR), "vis/a.jpg": PHOTO}
    result = import_files(files)
    assert (list(result.items), result.class_names) == (["a.jpg"], ["car"])


def test_unmatched_masks_read_as_photos_warn(import_files):
    result = import_files({"x/a.jpg": PHOTO, "y/b.png": encode_image(CAR)})
    assert "y/*.png (1) look like masks" in result.survey.warnings[0]


def test_unexplained_value_is_reported_with_its_share(import_files):
    files = {"classes.txt": "background\ncar", "a.jpg": PHOTO, "a.png": encode_image(INDICES)}
    result = import_files(files)
    assert_objects(result, [("__ignore__", 300), ("car", 400)])
    assert "no row for 2: 9.77% of the pixels" in result.report
    assert result.item.warnings == [UNEXPLAINED_VALUES_WARNING]


def test_voc_palette_without_table_has_background_and_void(import_files):
    indices = INDICES.copy()
    indices[47] = 255
    palette = np.concatenate([VOC_COLOURS, [[224, 224, 192]] * 253])
    result = import_files({"a.jpg": PHOTO, "a.png": encode_palette_image(indices, palette)})
    assert_objects(result, [("__ignore__", 64), ("class 1", 400), ("class 2", 300)])


@pytest.mark.parametrize(
    ("table", "names"), [(COLOUR_TABLE, ("car", "person")), ({}, ("#c80000", "#00c832"))]
)
def test_palette_order_may_differ_per_file(import_files, table, names):
    files = {
        "masks/a.png": encode_palette_image(INDICES, COLOURS),
        "masks/b.png": encode_palette_image(PERSON // 255, COLOURS[::2]),
    }
    result = import_files(files | table | {"a.jpg": PHOTO, "b.jpg": PHOTO})
    labels = {name: Counter(labels) for name, labels in result.labels_by_photo.items()}
    assert labels == {"a.jpg": Counter(names), "b.jpg": Counter(names[1:])}


def test_cityscapes_label_ids_need_no_table(import_files):
    label_ids = encode_image(np.array([1, 26, 24], np.uint8)[INDICES])
    files = {"leftImg8bit/a_leftImg8bit.jpg": PHOTO, "gtFine/a_gtFine_labelIds.png": label_ids}
    assert_objects(import_files(files), EXPECTED)


def test_instance_map_alone_gives_one_object_per_value(import_files):
    result = import_files({"a.jpg": PHOTO, "instance_masks/a.png": encode_image(INDICES)})
    assert_objects(result, [("object", 300), ("object", 400)])
