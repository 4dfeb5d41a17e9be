"""Ultralytics' own dataset check, on the YOLO export. Run it by path.

FT_TEST_ULTRALYTICS is the path of a Python interpreter that has Ultralytics installed.
"""

import json
import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from tests.datasets.formats.test_writing import CLASSES, export_images, make_prediction


@pytest.mark.parametrize("splits", [("train", "val"), ("train", "test"), (None, None)])
def test_ultralytics_accepts_export(tmp_path, splits):
    images = [
        replace(make_prediction(name), split=split)
        for name, split in zip(["a.jpg", "sub/b 1.jpg"], splits, strict=True)
    ]
    directory = export_images(tmp_path / "export", "yolo", images)
    script_path, output_path = (
        Path(__file__).with_name("with_ultralytics.py"),
        tmp_path / "out.json",
    )
    subprocess.run(
        [os.environ["FT_TEST_ULTRALYTICS"], script_path, directory / "data.yaml", output_path],
        check=True,
        env=os.environ | {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(tmp_path)},
    )
    expected_labels = ["sky", "Car", CLASSES[2].name]
    assert json.loads(output_path.read_bytes()) == {
        "a.jpg": expected_labels,
        "b 1.jpg": expected_labels,
    }
