"""Import of third-party annotation samples, checked against their manifest."""

import csv
import zipfile

import pytest

from ftsite.errors import UserError
from tests.datasets.formats.files import read_collection

MISSING_IMAGES = {
    "mit_xml/artebin_no_image": "p1010844.jpg",
    "cvat_xml/parking_no_image": "images/32.png",
}


def count_shapes(result):
    """Return the manifest's count: distinct values for label maps, else shapes except tags."""
    format = result.survey.format
    objects = [
        scene_object for item in result.items.values() for scene_object in item.scene.objects
    ]
    if format == "label-maps":
        labels = {scene_object.label for scene_object in objects}
        return len(labels) + bool(result.survey.background)
    empty_shapes = [
        record
        for record in result.skipped
        if "no area" in record.reason and ": tag " not in record.object
    ]
    counts_polygons = format == "labelme-json"
    return len(empty_shapes) + sum(
        max(1, counts_polygons * len(scene_object.polygons)) for scene_object in objects
    )


def test_import_accounts_for_every_image_and_shape_in_manifest(test_data_directory, tmp_path):
    with zipfile.ZipFile(test_data_directory / "annotation_samples.zip") as archive:
        archive.extractall(tmp_path)
    manifest = next(tmp_path.rglob("MANIFEST.tsv"))
    cases = list(csv.DictReader(manifest.read_text("utf-8").splitlines(), delimiter="\t"))
    assert len(cases) == 26
    for case in cases:
        name = case["case"]
        if name in MISSING_IMAGES:
            with pytest.raises(UserError, match=MISSING_IMAGES[name]):
                read_collection(manifest.parent / name)
        else:
            result = read_collection(manifest.parent / name)
            actual = name, len(result.items), count_shapes(result)
            assert actual == (name, int(case["images_present"]), int(case["shapes_on_them"]))
