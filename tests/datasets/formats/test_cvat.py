import json
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.datasets.formats.files import create_photo
from tests.datasets.formats.test_writing import export_images, make_prediction

BOX_ATTRIBUTES = 'xtl="10" ytl="13" xbr="30" ybr="17"'


def make_cvat_xml(*images):
    return f"<annotations><version>1.1</version>{''.join(images)}</annotations>"


def make_image_element(*shapes, extra_attributes=""):
    attributes = f'name="a.jpg" width="40" height="30" {extra_attributes}'
    return f"<image {attributes}>{''.join(shapes)}</image>"


def import_shapes(import_files, *shapes):
    return import_files(
        {
            "images/a.jpg": create_photo(),
            "annotations.xml": make_cvat_xml(make_image_element(*shapes)),
        }
    )


def test_read_accepts_every_shape_type(import_files):
    result = import_shapes(
        import_files,
        '<polygon label="a" z_order="-3" points="2,3;12,3;12,8;2,8"/>',
        f'<box label="a" z_order="-2" {BOX_ATTRIBUTES} rotation="90"/>',
        '<ellipse label="a" z_order="-1" cx="20" cy="15" rx="10" ry="5"/>',
        '<mask label="a" rle="1, 3, 2" left="4" top="5" width="3" height="2"/>',
        '<polyline label="b" points="2,3;12,3;12,8"/>',
    )
    assert [scene_object.is_box for scene_object in result.scene.objects] == [0, 1, 0, 0]
    assert result.item.boxes == [(3, 2, 8, 12), (5, 18, 25, 22), (10, 10, 20, 30), (5, 4, 7, 7)]
    assert result.item.areas[2] == pytest.approx(np.pi * 50, rel=0.03)
    assert result.scene.compute_masks()[3].pixels.tolist() == [[0, 1, 1], [1, 0, 0]]
    assert [record.object for record in result.skipped] == ["a.jpg: polyline 5 (b)"]


def test_read_rotates_boxes_clockwise(import_files):
    pixels = (
        import_shapes(import_files, f'<box label="a" {BOX_ATTRIBUTES} rotation="45"/>')
        .scene.compute_masks()[0]
        .to_array((30, 40))
    )
    assert (pixels[20, 25], pixels[9, 25]) == (True, False)


def test_read_sorts_by_z_order_and_merges_groups(import_files):
    rows = [("a", 10, 0), ("b", 2, 1), ("c", -1, 0), ("b", 2, 1), ("d", 2, 0), ("d", 2, 0)]
    boxes = [
        f'<box label="{name}" z_order="{z_order}" group_id="{group}" {BOX_ATTRIBUTES}/>'
        for name, z_order, group in rows
    ]
    assert import_shapes(import_files, *boxes).labels == ["c", "b", "d", "d", "a"]


def test_scan_disambiguates_photo_names_by_subset(import_files):
    subsets = ["Train", "Validation", "Test"]
    images = [
        make_image_element(
            f'<box label="{name}" {BOX_ATTRIBUTES}/>', extra_attributes=f'subset="{name}"'
        )
        for name in subsets
    ]
    photos = {f"images/{name}/a.jpg": create_photo() for name in subsets[:2]}
    result = import_files(photos | {"annotations.xml": make_cvat_xml(*images)})
    assert result.labels_by_photo == {f"images/{name}/a.jpg": [name] for name in subsets[:2]}
    assert list(result.splits.values()) == ["train", "val"]
    assert [record.object for record in result.skipped] == ["Test/a.jpg"]


def test_read_infers_order_among_equal_z_orders(import_files):
    result = import_shapes(
        import_files,
        '<box label="inner" z_order="0" xtl="15" ytl="14" xbr="20" ybr="16"/>',
        f'<box label="outer" z_order="0" {BOX_ATTRIBUTES}/>',
    )
    assert (result.labels, result.scene.ordered) == (["outer", "inner"], False)


def test_read_takes_crowds_and_attributes_from_shape(import_files):
    attributes = '<attribute name="is_crowd">true</attribute><attribute name="doors">4</attribute>'
    shape = f'<box label="a" occluded="1" {BOX_ATTRIBUTES}>{attributes}</box>'
    [scene_object] = import_shapes(import_files, shape).scene.objects
    assert (scene_object.ignore, scene_object.attributes) == (True, {"occluded": True, "doors": 4})


def test_scan_takes_split_from_task_and_leaves_empty_frame_unreviewed(import_files):
    meta = "<meta><task><subset>Validation</subset></task></meta>"
    document = make_cvat_xml(meta, make_image_element())
    item = import_files({"a.jpg": create_photo(), "annotations.xml": document}).item
    assert (item.split, item.is_reviewed) == ("val", False)


def test_export_has_only_what_cvat_imports(tmp_path):
    root = ElementTree.parse(
        export_images(tmp_path, "cvat", [make_prediction()]) / "annotations.xml"
    )
    image = root.find("image")
    assert int(image.get("id")) >= 10**9
    assert [shape.tag for shape in image] == ["polygon"] * 3
    declared_names = {
        label["name"]: {attribute["name"] for attribute in label["attributes"]}
        for label in json.loads((tmp_path / "labels.json").read_bytes())
    }
    for shape in image:
        assert {attribute.get("name") for attribute in shape} <= declared_names[shape.get("label")]
        assert "score" not in declared_names[shape.get("label")]
