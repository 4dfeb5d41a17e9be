"""Access to the artifacts of format 1, and comparison of a parse with the stored one."""

import io
import json
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

FIXTURE_DIRECTORY = Path(__file__).with_name("format_1")
BACKUP_PATH = FIXTURE_DIRECTORY / "backup.zip"
SCENES_PATH = FIXTURE_DIRECTORY / "scenes.zip"
MODEL_IDS = {"default": 1, "paper": 2, "updated": 3}
UNANNOTATED_STEMS = ("scene_00016", "scene_00017", "scene_00018")
# CPUs with bfloat16 round differently from the float32 that the stored parses were computed in.
MIN_LABEL_AGREEMENT = 0.98
MIN_MATCHED_FRACTION = 0.8
MIN_MASK_IOU = 0.9
SCORE_TOLERANCE = 0.05


def read_model_bytes(model_name):
    with ZipFile(BACKUP_PATH) as backup:
        columns = json.loads(backup.read("manifest.json"))["database"]["columns"]
        lines = backup.read("tables/parsing_trainedmodel").decode().splitlines()
        rows = [
            dict(zip(columns["parsing_trainedmodel"], line.split("\t"), strict=True))
            for line in lines
        ]
        [row] = [row for row in rows if int(row["id"]) == MODEL_IDS[model_name]]
        return backup.read(f"files/{row['file']}")


def read_photo_bytes(stem):
    with ZipFile(SCENES_PATH) as scenes:
        [name] = [name for name in scenes.namelist() if name.endswith(f"{stem}.jpg")]
        return scenes.read(name)


def is_same_instance(actual, expected):
    iou = coco_mask.iou([actual["segmentation"]], [expected["segmentation"]], [0])[0, 0]
    return (
        actual["label"] == expected["label"]
        and iou >= MIN_MASK_IOU
        and abs(actual["score"] - expected["score"]) <= SCORE_TOLERANCE
    )


def assert_matches_stored_parse(model_name, stem, labels, parse_json):
    with ZipFile(FIXTURE_DIRECTORY / "parses.zip") as parses:
        expected_labels = np.array(Image.open(io.BytesIO(parses.read(f"{model_name}/{stem}.png"))))
        expected_json = json.loads(parses.read(f"{model_name}/{stem}.json"))
    assert (labels == expected_labels).mean() >= MIN_LABEL_AGREEMENT
    assert parse_json["classes"] == expected_json["classes"]
    actual_instances, expected_instances = parse_json["instances"], expected_json["instances"]
    match_count = sum(
        any(is_same_instance(actual, expected) for actual in actual_instances)
        for expected in expected_instances
    )
    assert match_count >= MIN_MATCHED_FRACTION * max(len(actual_instances), len(expected_instances))
