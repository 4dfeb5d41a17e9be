"""Comparison with Datumaro. Run it by path, with `-s`.

FT_TEST_DATUMARO is the path of a Python interpreter that has Datumaro installed.
"""

import json
import os
import subprocess
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from datasets.formats.writing import ExportImage
from datasets.generated.classes import CLASSES
from datasets.generated.street import generate
from datasets.importing import start_import
from tests.datasets.formats.files import create_photo
from tests.datasets.formats.test_writing import export_images, make_prediction


def load_with_datumaro(directory, datumaro_format):
    script_path = Path(__file__).with_name("with_datumaro.py")
    command = [os.environ["FT_TEST_DATUMARO"], script_path, directory, datumaro_format]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


@pytest.mark.parametrize(
    ("export_format", "datumaro_format"), [("cvat", "cvat"), ("labelme-xml", "label_me")]
)
def test_datumaro_reads_exported_labels_and_areas(tmp_path, export_format, datumaro_format):
    scenes = {f"scene{seed}": generate(seed, (192, 320))[1] for seed in range(4)}
    images = [
        ExportImage(f"{name}.jpg", scene, create_photo(scene.shape))
        for name, scene in scenes.items()
    ]
    output_directory = export_images(tmp_path, export_format, images, CLASSES)
    objects_by_image = load_with_datumaro(output_directory, datumaro_format)["images"]
    assert objects_by_image.keys() == scenes.keys()
    for name, scene in scenes.items():
        labels, areas = zip(*objects_by_image[name], strict=True)
        assert list(labels) == [scene_object.label for scene_object in scene.objects]
        expected_areas = [mask.area for mask in scene.compute_masks()]
        assert list(areas) == pytest.approx(expected_areas, rel=0.1, abs=30)


@pytest.mark.parametrize(
    ("export_format", "datumaro_format"), [("cvat", "cvat"), ("labelme-xml", "label_me")]
)
def test_datumaro_reads_exported_masks(tmp_path, export_format, datumaro_format):
    """One of the masks has a hole."""
    image = replace(make_prediction("sub/a.jpg"), is_prediction=False)
    output_directory = export_images(tmp_path, export_format, [image])
    assert load_with_datumaro(output_directory, datumaro_format)["images"]["a"] == [
        [scene_object.label, pytest.approx(mask.area, rel=0.02)]
        for scene_object, mask in zip(image.scene.objects, image.scene.compute_masks(), strict=True)
    ]


def test_import_reads_as_many_images_as_datumaro(test_data_directory, wait_for_job, tmp_path):
    """Also prints the duration of both imports."""
    zip_path = test_data_directory / "streets.zip"
    with zipfile.ZipFile(zip_path) as archive:
        archive.extractall(tmp_path)
    reference = load_with_datumaro(next(tmp_path.rglob("Annotations")).parent, "label_me")
    start_time = time.perf_counter()
    report = wait_for_job(start_import(zip_path, order="file")).result
    elapsed_seconds = time.perf_counter() - start_time
    print(f"\nImport {elapsed_seconds:.1f} s, Datumaro {reference['seconds']:.1f} s")
    assert report["images"] == len(reference["images"])
