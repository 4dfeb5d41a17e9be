from dataclasses import replace

import pytest
import yaml

from datasets.scene import BACKGROUND
from tests.datasets.formats.files import create_photo, read_collection
from tests.datasets.formats.test_writing import (
    export_images,
    generate_images,
    get_labelled_masks,
    index_by_export_name,
)

POLYGON = "1 0.25 0.1 0.5 0.1 0.5 0.5 0.25 0.5"
PHOTO = create_photo()


@pytest.mark.parametrize(
    ("definition", "directory", "split"),
    [
        ({"data.yaml": "train: images/x\nval: images/y\nnames: {0: a, 1: no}"}, "{}/y", "val"),
        ({"data.yaml": "train: ../train/images\nnames: [a, 'no']"}, "train/{}", "train"),
        ({"classes.txt": "a\r\nno\r\n"}, "{}", None),
    ],
)
def test_read_accepts_each_layout(import_files, definition, directory, split):
    images, labels = directory.format("images"), directory.format("labels")
    files = {f"{images}/a.jpg": PHOTO, f"{images}/b.jpg": PHOTO, f"{labels}/a.txt": POLYGON}
    result = import_files(definition | files)
    assert list(result.labels_by_photo.values()) == [["no"], []]
    assert [(item.split, item.is_reviewed) for item in result.items.values()] == [(split, True)] * 2
    assert (result.items[f"{images}/a.jpg"].boxes, result.skipped) == ([(3, 10, 15, 20)], [])


def test_empty_frame_of_cvat_export_is_unreviewed(import_files):
    files = {
        "data.yaml": "Train: Train.txt\nnames: [a, b]",
        "Train.txt": "data/images/Train/a.jpg\ndata/images/Train/b.jpg",
        "labels/Train/a.txt": POLYGON,
    }
    result = import_files(files | {f"images/Train/{stem}.jpg": PHOTO for stem in "ab"})
    assert [item.is_reviewed for item in result.items.values()] == [True, False]


def test_read_accepts_boxes_and_scores_and_reports_invalid_lines(import_files):
    lines = ["0 0.5 0.5 0.5 0.2", f"{POLYGON} 0.75", "0 10 10 20 10 20 20", "0 0.5 x 0.1 0.1"]
    result = import_files({"a.jpg": PHOTO, "a.txt": "\n".join(lines)}, "file")
    assert [(item.label, item.is_box, item.score) for item in result.scene.objects] == [
        ("class 0", True, None),
        ("class 1", False, 0.75),
    ]
    assert result.item.boxes[0] == (12, 10, 18, 30)
    assert [record.object for record in result.skipped[1:]] == [
        "line 3 (class 0)",
        "line 4 (class 0)",
    ]


@pytest.mark.parametrize("seed", range(8))
def test_export_keeps_masks_classes_and_splits(tmp_path, seed):
    images = []
    for image in generate_images(seed):
        objects = [
            item for item in image.scene.objects if item.label != BACKGROUND and not item.ignore
        ]
        images.append(replace(image, scene=replace(image.scene, objects=objects)))
    result = read_collection(export_images(tmp_path, "yolo", images), "file")
    items = index_by_export_name(result)
    assert result.skipped == []
    assert yaml.safe_load((tmp_path / "data.yaml").read_bytes())["val"] == "val.txt"
    for image in images:
        assert get_labelled_masks(items[image.name].scene) == get_labelled_masks(image.scene)
        assert items[image.name].split == image.split
