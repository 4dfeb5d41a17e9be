import numpy as np
import pytest

from tests.datasets.formats.files import create_photo, make_rectangle

REGIONS = [
    {"name": name, "order": order, "isStuff": int(name == "grass")}
    | {"segmentation": np.ravel(make_rectangle()).tolist()}
    for name, order in [("dog", 1), ("grass", 3), ("ball", 2)]
]


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [("", ["grass", "ball", "dog"]), ("1-2,3-1", ["grass", "dog", "ball"])],
)
def test_read_sorts_by_depth_constraint_then_order(import_files, constraint, expected):
    record = {"image_id": 7, "regions": REGIONS, "depth_constraint": constraint}
    document = {"images": [{"id": 7, "file_name": "a.jpg"}], "annotations": [record]}
    result = import_files({"a.jpg": create_photo(), "COCO_amodal_val2014.json": document})
    assert (result.labels, result.scene.ordered, result.item.split) == (expected, True, "val")
    assert [row.kind for row in result.survey.classes] == ["thing", "thing", "stuff"]


def test_scan_accepts_one_file_per_image(import_files):
    result = import_files({"4.jpg": create_photo(), "4.json": {"regions": REGIONS}})
    assert result.item.areas == [50] * 3
