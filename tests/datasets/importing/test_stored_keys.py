"""The JSON keys under which import jobs store their parameters and results."""

from datasets.importing.report import ImportReport
from datasets.importing.request import ImportOptions, ImportRequest


def test_import_request_round_trips_stored_params():
    params = {
        "place": "uploads/a.zip",
        "source": "/data/streets",
        "name": "streets",
        "named": True,
        "order": "file",
        "dry_run": False,
        "generated": False,
    }
    request = ImportRequest.from_json(params)
    assert request == ImportRequest(
        "uploads/a.zip", "/data/streets", "streets", True, ImportOptions("file"), False
    )
    assert request.to_json().items() >= params.items()


def test_import_report_round_trips_stored_result():
    result = {
        "dataset": "streets",
        "dataset_id": 7,
        "dry_run": False,
        "format": "coco",
        "images": 9,
        "objects": 20,
        "classes": ["car", "road"],
        "splits": {"train": 8, "val": 0, "test": 1, "unused": 0, "predicted": 0, "unannotated": 0},
        "background": True,
        "coverage": 0.5,
        "added": 4,
        "replaced": 3,
        "unchanged": 2,
        "ignore_regions": 1,
        "skipped": [{"file": "a.json", "object": "", "reason": "Invalid JSON."}],
        "notes": ["A note."],
    }
    report = ImportReport.from_json(result)
    assert report.summary == [
        "Dataset streets holds 9 images (8 train, 1 test) with 20 objects of 2 classes.",
        "Read as coco: 4 added, 3 with a changed annotation, 2 unchanged.",
    ]
    assert report.to_json().items() >= result.items()
