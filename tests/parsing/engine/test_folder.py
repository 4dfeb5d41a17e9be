import pytest

from parsing.engine.folder import read_collections
from tests.datasets.collection import STREET, write_image


def test_read_collections_infers_kinds_and_warns_about_invalid_photo(tmp_path):
    write_image(tmp_path, "a", STREET)
    (tmp_path / "broken.jpg").write_bytes(b"not a photo")
    with pytest.warns(UserWarning, match=r"broken\.jpg"):
        [(split, collection)] = read_collections(tmp_path).items()
    assert (split, len(collection.examples)) == ("train", 1)
    kinds = [
        (scene_class.id, scene_class.name, scene_class.kind) for scene_class in collection.classes
    ]
    assert kinds == [(1, "car", "thing"), (2, "road", "stuff"), (3, "sky", "stuff")]


def test_read_collections_adds_background_for_sparse_annotations(tmp_path):
    write_image(tmp_path, "a", [("cat", 8, 5, 20, 20)])
    classes = read_collections(tmp_path)["train"].classes
    assert [(scene_class.id, scene_class.name) for scene_class in classes] == [
        (0, "background"),
        (1, "cat"),
    ]


def test_read_collections_groups_warnings_by_reason(tmp_path):
    write_image(tmp_path, "a", STREET)
    for index in range(9):
        (tmp_path / f"{index}.jpg").write_bytes(b"not a photo")
    with pytest.warns(UserWarning, match="4 more") as caught_warnings:
        read_collections(tmp_path)
    assert len(caught_warnings) == 1
