import pytest

from tests.datasets.formats.files import create_photo

POLYGON = {"name": "polygon", "all_points_x": [2, 12, 12, 2], "all_points_y": [3, 3, 8, 8]}
SHAPES = [
    POLYGON,
    {"name": "rect", "x": 20, "y": 3, "width": 10, "height": 5},
    {"name": "ellipse", "cx": 20, "cy": 20, "rx": 8, "ry": 4, "theta": 1.5708},
]


@pytest.mark.parametrize("is_project", [False, True])
def test_read_takes_class_from_attribute(import_files, is_project):
    attributes = {"quality": {"blurred": True, "dark": False}, "type": "car"}
    regions = [{"shape_attributes": shape, "region_attributes": attributes} for shape in SHAPES]
    images = {
        "a.jpg1": {"filename": "a.jpg", "regions": regions},
        "b.jpg1": {"filename": "b.jpg", "regions": []},
    }
    document = {"_via_img_metadata": images} if is_project else images
    files = {"a.jpg": create_photo(), "b.jpg": create_photo(), "via.json": document}
    annotated, empty = import_files(files, "file").items.values()
    assert annotated.boxes == [(3, 2, 8, 12), (3, 20, 8, 30), (12, 16, 28, 24)]
    box = annotated.scene.objects[1]
    assert (box.label, box.is_box, box.attributes) == ("car", True, {"quality": "blurred"})
    assert not empty.is_reviewed


def test_read_accepts_version_1_without_attributes(import_files):
    document = {"a": {"filename": "a.jpg", "regions": {"0": {"shape_attributes": POLYGON}}}}
    result = import_files({"a.jpg": create_photo(), "via_region_data.json": document})
    assert result.labels == ["object"]
    assert "no attributes" in result.report
