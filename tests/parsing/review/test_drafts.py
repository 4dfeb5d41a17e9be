from dataclasses import replace

import numpy as np
import pytest

from datasets.masks import rle
from datasets.masks.mask import Mask
from datasets.scene import Scene, SceneObject
from ftsite.errors import UserError
from parsing.review import drafts
from parsing.review.payloads import Draft, DraftObject, Source

CORNERS = np.array([[1.25, 1], [5, 1], [5, 3], [1.25, 3]])
CAR = SceneObject("car", (CORNERS,), attributes={"parked": True}, is_box=True)
SOURCE = Scene(
    8, 4, [CAR, replace(CAR, ignore=True), replace(CAR, label="__ignore__", ignore=True)]
)
COUNTS = rle.encode(Mask.from_array(np.eye(4, 8, dtype=bool)), SOURCE.shape)


def build_object(**fields):
    return drafts.build_object(DraftObject(**fields), SOURCE)


def test_class_change_keeps_geometry_and_attributes():
    van = build_object(source_index=0, class_name="van")
    assert vars(van) == vars(CAR) | {"label": "van"}


def test_reshaping_keeps_attributes_and_replaces_geometry():
    car = build_object(source_index=0, class_name="car", rle=COUNTS)
    assert vars(car) == vars(CAR) | {"polygons": (), "rle": COUNTS, "is_box": False}


def test_only_a_region_without_class_stops_being_ignored():
    assert build_object(source_index=1, class_name="van").ignore
    assert not build_object(source_index=2, class_name="van").ignore


@pytest.mark.parametrize("is_reordered", [False, True])
def test_inferred_order_becomes_stated_only_if_edited(is_reordered):
    draft = Draft(source=Source(), objects=[], is_reordered=is_reordered, base_version=0)
    assert drafts.build_scene(draft, replace(SOURCE, ordered=False)).ordered == is_reordered


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "needs a source_index or an rle"),
        ({"source_index": 3}, "source_index is 3"),
        ({"rle": COUNTS + "1"}, "8×4 pixels"),
        ({"rle": "o"}, "8×4 pixels"),
    ],
)
def test_invalid_object_raises_user_error(fields, message):
    with pytest.raises(UserError, match=message):
        build_object(class_name="car", **fields)
