import numpy as np
import pytest
from pycocotools import mask as coco_mask

from ftsite.errors import UserError
from tests.datasets.formats.files import (
    SHAPE,
    create_photo,
    encode_image,
    make_coco_json,
    make_rectangle,
)

CVAT_LICENSES = [{"name": "", "id": 0, "url": ""}]
PIXELS = np.zeros(SHAPE, np.uint8, order="F")
PIXELS[3:8, 2:12] = 1
COMPRESSED_RLE = {"size": SHAPE, "counts": coco_mask.encode(PIXELS)["counts"].decode()}
UNCOMPRESSED_RLE = {"size": SHAPE, "counts": [63, *[5, 25] * 9, 5, 862]}


def test_read_accepts_every_segmentation_encoding(import_files):
    halves = [np.ravel(make_rectangle(left, 3, left + 5, 8)).tolist() for left in (2, 7)]
    records = [
        {"segmentation": segmentation}
        for segmentation in (
            halves,
            np.ravel(make_rectangle()).tolist(),
            COMPRESSED_RLE,
            UNCOMPRESSED_RLE,
        )
    ]
    records += [{"bbox": [2, 3, 10, 5], "segmentation": empty} for empty in (None, [], [[]])]
    records += [{"bbox": [2, 3, 10, 5], "image_id": "0", "category_id": 3.0}]
    result = import_files({"a.jpg": create_photo(), "coco.json": make_coco_json(*records)})
    assert (result.labels, result.skipped) == (["car"] * 8, [])
    assert all(
        np.array_equal(mask.to_array(SHAPE), PIXELS) for mask in result.scene.compute_masks()
    )
    assert [(category.id, category.kind) for category in result.survey.classes] == [
        (3, None),
        (90, "stuff"),
    ]


@pytest.mark.parametrize(
    ("crowd_fields", "document_fields", "expected"),
    [
        ({}, {}, True),
        ({"attributes": {"occluded": False}}, {}, False),
        ({}, {"licenses": CVAT_LICENSES}, False),
        (
            {"attributes": {"occluded": False, "is_crowd": "true"}},
            {"licenses": CVAT_LICENSES},
            True,
        ),
    ],
)
def test_read_ignores_crowds_but_not_cvat_masks(
    import_files, crowd_fields, document_fields, expected
):
    crowd = {"segmentation": UNCOMPRESSED_RLE, "iscrowd": 1} | crowd_fields
    document = make_coco_json(crowd, {"bbox": [20, 20, 5, 5]}, **document_fields)
    result = import_files({"a.jpg": create_photo(), "c.json": document}, "file")
    assert [scene_object.ignore for scene_object in result.scene.objects] == [expected, False]
    assert ("ignored as crowds" in result.report) == (not crowd_fields and not document_fields)


def test_read_treats_iscrowd_on_every_object_as_ordinary(import_files):
    document = make_coco_json({"segmentation": UNCOMPRESSED_RLE, "iscrowd": 1})
    assert not import_files({"a.jpg": create_photo(), "c.json": document}).scene.objects[0].ignore


def test_read_rotates_box_and_keeps_other_attributes(import_files):
    attributes = {"rotation": 90.0, "occluded": False, "colour": "red"}
    document = make_coco_json({"bbox": [10, 13, 20, 4], "attributes": attributes})
    item = import_files({"a.jpg": create_photo(), "c.json": document}).item
    assert item.boxes == [(5, 18, 25, 22)]
    assert (item.scene.objects[0].attributes, item.scene.objects[0].is_box) == (
        {"colour": "red"},
        True,
    )


def test_read_prefers_rle_size_to_swapped_image_size(import_files):
    document = make_coco_json({"segmentation": UNCOMPRESSED_RLE})
    document["images"][0] |= {"height": SHAPE[1], "width": SHAPE[0]}
    assert import_files({"a.jpg": create_photo(), "c.json": document}).item.boxes == [(3, 2, 8, 12)]


def test_scan_omits_roboflow_parent_category(import_files):
    categories = [
        {"id": 0, "name": "vehicles", "supercategory": "none"},
        {"id": 3, "name": "car", "supercategory": "vehicles"},
    ]
    document = make_coco_json({"bbox": [2, 3, 10, 5]}, categories=categories)
    assert import_files({"a.jpg": create_photo(), "c.json": document}).class_names == ["car"]


def test_scan_makes_no_negative_example_from_captions(import_files):
    files = {"a.jpg": create_photo(), "c.json": make_coco_json({"caption": "A car."})}
    with pytest.raises(UserError, match="captions or tags"):
        import_files(files)


@pytest.mark.parametrize(("licenses", "expected"), [([], True), (CVAT_LICENSES, False)])
def test_empty_image_is_reviewed_unless_cvat_listed_it(import_files, licenses, expected):
    document = make_coco_json({"bbox": [2, 3, 10, 5]}, names=["a.jpg", "b.jpg"], licenses=licenses)
    result = import_files({"a.jpg": create_photo(), "b.jpg": create_photo(), "c.json": document})
    assert [item.is_reviewed for item in result.items.values()] == [True, expected]


def test_read_reports_missing_and_invalid_records(import_files):
    records = [
        {"segmentation": UNCOMPRESSED_RLE},
        {"segmentation": {"size": SHAPE, "counts": [5, 10**12]}},
        {"segmentation": UNCOMPRESSED_RLE, "category_id": 5},
        {"segmentation": UNCOMPRESSED_RLE, "image_id": 9},
    ]
    result = import_files(
        {
            "a.jpg": create_photo(),
            "c.json": make_coco_json(*records, names=["a.jpg", "missing.jpg"]),
        }
    )
    assert sorted(result.labels) == ["__ignore__", "car"]
    for expected_message in (
        "missing.jpg is not in",
        "do not add up",
        "no class",
        "image 9 that is not listed",
    ):
        assert expected_message in result.report


def test_scan_prefers_panoptic_over_instances(import_files):
    colours = np.zeros((*SHAPE, 3), np.uint8)
    colours[:10], colours[3:8, 2:12] = (1, 0, 2), (7, 0, 0)
    segments = [
        {"id": 1 + 2 * 256**2, "category_id": 90},
        {"id": 7, "category_id": 3, "iscrowd": 1},
    ]
    result = import_files(
        {
            "photos/a.png": create_photo(image_format="PNG"),
            "instances.json": make_coco_json({"segmentation": UNCOMPRESSED_RLE}, names=["a.png"]),
            "panoptic.json": make_coco_json(
                {"file_name": "a.png", "segments_info": segments}, names=["a.png"]
            ),
            "panoptic/a.png": encode_image(colours),
        }
    )
    assert result.labels_by_photo == {"photos/a.png": ["sky", "car"]}
    assert (result.item.areas, result.scene.objects[1].ignore) == ([350, 50], True)
    assert result.survey.unannotated_count == 0
