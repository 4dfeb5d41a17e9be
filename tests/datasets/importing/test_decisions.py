"""Which imported annotations become current."""

import re
from xml.etree import ElementTree

import pytest

from datasets import selectors, services
from datasets.exporting.extraction import extract_download
from datasets.formats.writing import Exporter, ExportImage
from datasets.importing.scenes import import_scenes
from datasets.models import Image, VersionSource
from datasets.predictions import record_prediction
from datasets.versions import accept_predictions
from ftsite.jobs.models import Job
from tests.datasets.collection import (
    CAR,
    ROAD,
    SKY,
    load_labels,
    make_photo_bytes,
    make_scene,
    save_boxes,
    write_image,
)


@pytest.fixture
def export_cvat(dataset, run_job, tmp_path):
    """`export_cvat()` exports the dataset and returns the path of its XML file."""

    def export_dataset():
        extract_download(run_job(services.start_export(dataset, "cvat"))["file"], tmp_path / "out")
        return tmp_path / "out/annotations.xml"

    return export_dataset


def write_predictions(directory, dataset, scenes_by_name, record=record_prediction):
    """Export predictions as CVAT returns them if the project declares none of our attributes."""

    def write_file(path, chunks):
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(b"".join(chunks))

    images = [
        ExportImage(f"{name}.bmp", scene, make_photo_bytes(name), is_prediction=True)
        for name, scene in scenes_by_name.items()
    ]
    exporter = Exporter("cvat", selectors.get_scene_classes(dataset), record_prediction=record)
    exporter.write_all(images, write_file)
    (directory / "findthings.toml").unlink()
    path = directory / "annotations.xml"
    path.write_text(re.sub(r'<attribute name="prediction">\w*</attribute>', "", path.read_text()))
    return directory


def test_superseded_annotation_returns_only_with_overwrite(
    dataset, run_import, source_directory, tmp_path
):
    correction = run_import(write_image(tmp_path / "fixed", "p0", [SKY]), name="streets")
    assert correction["replaced_images"] == ["p0.bmp"]

    report = run_import(source_directory, name="streets")
    assert (report["replaced"], report["superseded"], load_labels()) == (0, 1, ["sky"])
    assert "p0.bmp" in report["warnings"][0]

    run_import(source_directory, name="streets", overwrite=True)
    assert load_labels() == ["sky", "road", "car"]


def test_export_made_before_correction_does_not_revert_it(dataset, run_import, export_cvat):
    services.update_class(dataset.classes.get(name="car"), name="auto")
    path = export_cvat()
    save_boxes("p0.bmp", SKY)
    assert (run_import(path.parent, name="streets")["superseded"], load_labels()) == (1, ["sky"])


@pytest.mark.parametrize(("mode", "negative_count"), [("auto", 0), ("negative", 1)])
def test_empty_frame_replaces_nothing(dataset, run_import, tmp_path, mode, negative_count):
    directory = tmp_path / "task"
    for name in ("p0", "empty", "done"):
        write_image(directory, name, None)
    (directory / "annotations.xml").write_text(
        """<annotations><version>1.1</version>
        <image id="0" name="p0.bmp" width="40" height="30"/>
        <image id="1" name="empty.bmp" width="40" height="30"/>
        <image id="2" name="done.bmp" width="40" height="30">
          <polygon label="car" points="1,1;9,1;5,9" z_order="0"/>
        </image></annotations>"""
    )
    report = run_import(directory, name="streets", empty_frames=mode)
    assert load_labels() == ["sky", "road", "car"]
    assert (report["empty_frames"], report["negative_examples"]) == (2, negative_count)
    assert report["splits"]["unannotated"] == 1 - negative_count


def test_predictions_are_recognised_without_their_mark(dataset, run_import, tmp_path):
    scenes = {"p0": make_scene(CAR), "p1": make_scene(), "a": make_scene(CAR), "b": make_scene()}
    directory = write_predictions(tmp_path / "out", dataset, scenes)

    report = run_import(directory, name="streets", empty_frames="negative")
    assert (report["replaced"], report["splits"]["predicted"], report["objects"]) == (0, 2, 12)

    path = directory / "annotations.xml"
    path.write_text(path.read_text().replace('label="car"', 'label="road"'))
    assert set(run_import(directory, name="streets")["replaced_images"]) == {
        "p0.bmp",
        "images/a.bmp",
    }


def test_accepted_predictions_are_exported_as_ground_truth(
    dataset, run_import, export_cvat, tmp_path
):
    scenes = {"a": make_scene(CAR), "b": make_scene()}
    run_import(write_predictions(tmp_path / "parses", dataset, scenes), name="streets")
    assert accept_predictions(dataset.images.all()) == 2
    report = run_import(export_cvat().parent, name="copy")
    assert report["splits"] == selectors.get_split_counts(dataset)


def test_shapes_with_scores_are_predictions_until_accepted(
    dataset, run_import, export_cvat, tmp_path
):
    scenes = {"p0": make_scene(CAR, score=0.8), "a": make_scene(CAR, score=0.8)}
    directory = write_predictions(tmp_path / "scored", dataset, scenes, record=None)
    report = run_import(directory, name="streets")
    assert (report["replaced"], report["splits"]["predicted"]) == (0, 1)

    assert run_import(directory, name="streets", accept_predictions=True)["replaced"] == 2
    assert run_import(export_cvat().parent, name="copy")["splits"]["predicted"] == 0


def test_corrected_order_replaces_inferred_order(
    dataset, run_import, source_directory, export_cvat
):
    run_import(source_directory, order="infer")
    path = export_cvat()
    assert run_import(path.parent, name="streets")["replaced"] == 0

    document = ElementTree.parse(path)
    document.find("image/*[@label='car']").set("z_order", "-1")
    document.write(path)

    assert run_import(path.parent, name="streets")["replaced_images"] == ["p0.bmp"]
    assert load_labels()[0] == "car"
    assert selectors.load_scene(Image.objects.get(name="p0.bmp")).ordered


def test_attributes_survive_export_and_import(dataset, run_import, export_cvat):
    save_boxes("p0.bmp", SKY, CAR, attributes={"colour": "red"})
    path = export_cvat()
    assert run_import(path.parent, name="streets")["replaced"] == 0

    path.write_text(path.read_text().replace('"colour">red<', '"colour">blue<'))
    assert run_import(path.parent, name="streets")["replaced_images"] == ["p0.bmp"]
    scene = selectors.load_scene(Image.objects.get(name="p0.bmp"))
    assert scene.objects[1].attributes["colour"] == "blue"


def test_import_scenes_applies_only_corrections(dataset, editor):
    job = Job.objects.create(kind="import", title="Pull", owner=editor)
    scenes = [
        make_scene(("Bus", 1, 1, 9, 9)),
        make_scene(SKY, ROAD, CAR),
        make_scene(CAR, score=0.5),
        make_scene(),
    ]
    annotations = zip(dataset.images.all(), scenes, strict=True)

    report = import_scenes(job, dataset, annotations, source=VersionSource.CVAT)

    assert (report.replaced_names, load_labels()) == (["p0.bmp"], ["Bus"])
    version = dataset.images.first().versions.first()
    assert (version.source, version.user, version.import_record.job) == ("cvat", editor, job)
