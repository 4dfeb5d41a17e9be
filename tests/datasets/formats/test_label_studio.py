import json

import pytest

from tests.datasets.formats.files import create_photo

SIZE = {"original_width": 40, "original_height": 30}
POINTS = [[25, 10], [50, 10], [50, 50], [25, 50]]


def make_region(label="car", **fields):
    value = {"points": POINTS, "polygonlabels": [label]}
    return SIZE | {"type": "polygonlabels", "value": value} | fields


def import_tasks(import_files, *tasks, name="a.jpg"):
    return import_files({name: create_photo(), "project.json": json.dumps(tasks)})


def make_task(*results, url="/data/upload/1/0123abcd-a.jpg"):
    return {"data": {"image": url}, "annotations": [{"result": results}]}


@pytest.mark.parametrize(
    "url",
    [
        "/data/upload/1/0123abcd-my_photo.jpg",
        "/data/local-files/?d=photos/my%20photo.jpg",
        "s3://bucket/my photo.jpg",
    ],
)
def test_scan_resolves_image_url(import_files, url):
    result = import_tasks(import_files, make_task(make_region(), url=url), name="my photo.jpg")
    assert (result.labels, result.item.boxes, result.skipped) == (["car"], [(3, 10, 15, 20)], [])


def test_read_rotates_rectangle_about_corner_and_joins_results_by_id(import_files):
    value = {"x": 50, "y": 10, "width": 25, "height": 20, "rotation": 90}
    task = make_task(
        SIZE | {"id": "r", "type": "rectangle", "value": value},
        {"id": "r", "type": "labels", "value": {"labels": ["car"]}},
        {"id": "r", "type": "choices", "from_name": "colour", "value": {"choices": ["red"]}},
    )
    item = import_tasks(import_files, task).item
    [car] = item.scene.objects
    assert (car.label, car.is_box, car.attributes) == ("car", True, {"colour": "red"})
    assert item.boxes == [(3, 14, 13, 20)]


def test_scan_reads_latest_annotation_that_is_not_cancelled(import_files):
    annotations = [
        {"result": [make_region("latest")], "updated_at": "2026-02"},
        {"result": [make_region("earlier")], "updated_at": "2026-01"},
        {"result": [], "updated_at": "2026-03", "was_cancelled": True},
    ]
    result = import_tasks(import_files, make_task() | {"annotations": annotations})
    assert result.labels == ["latest"]
    assert "several annotations" in result.report


def test_scan_distinguishes_negatives_predictions_and_open_tasks(import_files):
    open_task = make_task() | {"annotations": []}
    predicted_task = open_task | {"predictions": [{"result": [make_region()]}]}
    assert import_tasks(import_files, make_task()).item.is_reviewed
    assert import_tasks(import_files, predicted_task).item.is_prediction
    assert import_tasks(import_files, open_task).items["a.jpg"].scene is None


def test_scan_accepts_json_min(import_files):
    row = {"image": "a.jpg", "label": [SIZE | {"points": POINTS, "polygonlabels": ["car"]}]}
    assert import_tasks(import_files, row).item.boxes == [(3, 10, 15, 20)]
