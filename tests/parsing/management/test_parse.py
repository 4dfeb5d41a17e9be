import json
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

from datasets.formats.prediction_matching import is_unedited_prediction
from datasets.formats.writing import EXPORT_FORMATS
from datasets.generated.street import generate
from datasets.importing import start_import
from datasets.predictions import get_fingerprints
from datasets.scene import Scene, SceneObject
from datasets.services import merge_classes, update_class
from ftsite.errors import UserError
from parsing.models import Parse
from tests.model_fixtures import IMAGE_SHAPE, TEST_COUNT, TRAIN_COUNT, UNANNOTATED_COUNT


def save_scene(path, seed=100, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(generate(seed, IMAGE_SHAPE)[0]).save(path, **options)


def read_files(directory):
    return {
        str(path.relative_to(directory)): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file()
    }


def test_parse_mirrors_directory_and_skips_corrupt_photo(
    trained_model, worker, run_command, tmp_path
):
    photos, output_directory = tmp_path / "photos", tmp_path / "out"
    save_scene(photos / "images/a.b.jpg")
    save_scene(photos / "images/a.b.png", 101)
    (photos / "images/truncated.jpg").write_bytes((photos / "images/a.b.jpg").read_bytes()[:300])

    result = run_command("parse", "generated", photos, "--out", output_directory)
    assert (result["parsed"], result["model"]) == (2, trained_model.pk)
    assert [skip["file"] for skip in result["skipped"]] == [str(photos / "images/truncated.jpg")]
    assert "truncated.jpg" in result["text"]
    initial_files = read_files(output_directory)
    suffixes = (".png", ".json", ".overlay.jpg")
    assert initial_files.keys() == {
        f"images/{stem}{suffix}" for stem in ("a.b", "a.b-2") for suffix in suffixes
    }

    parse = json.loads(initial_files["images/a.b.json"])
    labels = np.array(Image.open(output_directory / "images/a.b.png"))
    assert (parse["height"], parse["width"]) == labels.shape == IMAGE_SHAPE
    assert set(np.unique(labels)) <= {scene_class["id"] for scene_class in parse["classes"]}
    assert parse["instances"]
    for instance in parse["instances"]:
        assert coco.toBbox(instance["segmentation"]).tolist() == instance["bbox"]
        assert all(occluded_id < instance["id"] for occluded_id in instance["occludes"])

    # A rerun reuses the stored parses and does not overwrite a modified file.
    parse_ids = list(Parse.objects.values_list("pk"))
    (output_directory / "images/a.b.png").unlink()
    run_command("parse", "generated", photos, "--out", output_directory)
    assert read_files(output_directory) == initial_files
    assert list(Parse.objects.values_list("pk")) == parse_ids
    (output_directory / "images/a.b.json").write_text("modified")
    with pytest.raises(UserError, match=r"a\.b\.json"):
        run_command("parse", "generated", photos, "--out", output_directory)
    assert (output_directory / "images/a.b.json").read_text() == "modified"


def test_parse_handles_exif_rotation_colour_modes_and_extreme_sizes(
    trained_model, worker, run_command, tmp_path
):
    upright, photos = Image.fromarray(generate(100, (96, 64))[0]), tmp_path / "photos"
    photos.mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.save(photos / "rgb.png")
    upright.transpose(Image.Transpose.ROTATE_90).save(photos / "rotated.png", exif=exif)
    upright.convert("CMYK").save(photos / "cmyk.jpg", quality=95)
    Image.fromarray(np.array(upright.convert("L"), np.uint16) * 257).save(photos / "16_bit.png")
    upright.resize((3000, 90)).save(photos / "panorama.jpg")
    upright.resize((1, 1)).save(photos / "one_pixel.png")

    assert run_command("parse", "generated", photos, "--out", tmp_path / "out")["parsed"] == 6
    labels = {path.stem: np.array(Image.open(path)) for path in (tmp_path / "out").glob("*.png")}
    assert np.array_equal(labels["rotated"], labels["rgb"])
    assert (labels["cmyk"] == labels["rgb"]).mean() > 0.8
    shapes = [labels[stem].shape for stem in ("16_bit", "panorama", "one_pixel")]
    assert shapes == [(96, 64), (90, 3000), (1, 1)]


def test_parse_filters_zip_by_min_score_and_classes(trained_model, worker, run_command, tmp_path):
    save_scene(tmp_path / "photos/a.jpg")
    photos = shutil.make_archive(tmp_path / "photos", "zip", tmp_path, "photos")

    def parse_instances(*options):
        run_command("parse", "generated", photos, "--out", tmp_path / "out", *options)
        return json.loads((tmp_path / "out/a.json").read_text())["instances"]

    unfiltered = parse_instances()
    max_score = max(instance["score"] for instance in unfiltered)
    filtered = parse_instances("--min-score", max_score)
    assert {instance["score"] for instance in filtered} == {max_score}
    expected_masks = [
        instance["segmentation"] for instance in unfiltered if instance["label"] in ("sky", "road")
    ]
    assert 0 < len(expected_masks) < len(unfiltered)
    filtered = parse_instances("--classes", "Sky,road")
    assert [instance["segmentation"] for instance in filtered] == expected_masks
    class_ids = {
        scene_class.id
        for scene_class in trained_model.scene_classes
        if scene_class.name in ("sky", "road")
    }
    assert set(np.unique(Image.open(tmp_path / "out/a.png"))) == {0, *class_ids}


def test_unedited_polygons_are_recognised_as_prediction(
    trained_model, worker, run_command, tmp_path
):
    photo_path = tmp_path / "a.png"
    Image.fromarray(generate(100, (384, 576))[0]).save(photo_path)
    run_command("parse", "generated", photo_path, "--polygons", "--out", tmp_path / "out")
    objects = [
        SceneObject(
            instance["label"],
            tuple(np.reshape(polygon, (-1, 2)) for polygon in instance["polygons"]),
            "" if instance["polygons"] else instance["segmentation"]["counts"],
        )
        for instance in json.loads((tmp_path / "out/a.json").read_text())["instances"]
    ]
    fingerprints = get_fingerprints(Parse.objects.get().sha256)
    assert len(fingerprints) == 2
    assert is_unedited_prediction(Scene(576, 384, objects), fingerprints)


@pytest.mark.parametrize("format", EXPORT_FORMATS)
def test_unedited_prelabels_do_not_import_as_ground_truth(
    trained_model, wait_for_job, run_command, tmp_path, format
):
    result = run_command("parse", "generated", "--format", format, "--out", tmp_path / "out")
    assert result["parsed"] == UNANNOTATED_COUNT
    report = wait_for_job(start_import(tmp_path / "out", name="reimported")).result
    assert report["objects"] == 0
    assert report["splits"]["predicted"] == report["images"] == UNANNOTATED_COUNT


def test_export_writes_annotations_or_parses(trained_model, worker, run_command, tmp_path):
    def export_coco(*options):
        output_directory = tmp_path / str(len(options))
        run_command("export", "generated", "--format", "coco", "--out", output_directory, *options)
        (file,) = (
            path for path in output_directory.rglob("*.json") if "annotations" in path.read_text()
        )
        return json.loads(file.read_text())

    ground_truth, parses = export_coco(), export_coco("--parses", "test")
    assert len(ground_truth["images"]) >= TRAIN_COUNT + TEST_COUNT
    assert not any("score" in annotation for annotation in ground_truth["annotations"])
    assert len(parses["images"]) == TEST_COUNT
    assert all("score" in annotation for annotation in parses["annotations"])


def test_suggest_defers_duplicate_photos_with_or_without_model(trained_model, worker, run_command):
    images = trained_model.dataset.images.filter(split="unannotated")
    for image in images.all():
        image.pk, image.name = None, f"copy of {image.name}"
        image.save()
    hashes = dict(images.values_list("name", "sha256"))

    photos = run_command("suggest", "generated", "--count", UNANNOTATED_COUNT)["photos"]
    assert len({hashes[photo["file"]] for photo in photos}) == UNANNOTATED_COUNT
    uncertainties = dict(Parse.objects.values_list("image__name", "uncertainty"))
    assert all(photo["uncertainty"] == uncertainties[photo["file"]] for photo in photos)

    trained_model.delete()
    names = run_command("suggest", "generated", "--count", UNANNOTATED_COUNT)["text"].splitlines()
    assert len({hashes[name] for name in names}) == UNANNOTATED_COUNT


def test_parse_reads_phone_formats_and_writes_any_name_inside_output_directory(
    trained_model, worker, run_command, tmp_path
):
    for name in ("a.heic", "b.avif", "c.gif", "d.jpg"):
        save_scene(tmp_path / name)
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        for name in ("a.heic", "b.avif", "c.gif"):
            archive.write(tmp_path / name, name)
        for name in (" ../up.jpg", " /abs/x.jpg", "n" * 250 + ".jpg", "deep/" * 640 + "e.jpg"):
            archive.writestr(name, (tmp_path / "d.jpg").read_bytes())
    output_directory = tmp_path / "parent/out"
    result = run_command("parse", "generated", tmp_path / "photos.zip", "--out", output_directory)
    assert {"a.png", "b.png"} <= read_files(output_directory).keys()
    assert any(skip["file"].endswith("c.gif") for skip in result["skipped"])
    assert result["parsed"] + len(result["skipped"]) == 7
    assert len(read_files(tmp_path / "parent")) == len(read_files(output_directory))
    assert result["files"] == 3 * result["parsed"] >= 12


def test_stored_parses_are_exported_and_recorded_under_current_classes(
    trained_model, worker, run_command, tmp_path
):
    def parse_dataset(name, *options):
        run_command("parse", "generated", "--out", tmp_path / name, *options)
        path = min((tmp_path / name).rglob("*.json"))
        return json.loads(path.read_text()), np.array(Image.open(path.with_suffix(".png")))

    classes = {row.name: row for row in trained_model.dataset.classes.all()}
    before, old_labels = parse_dataset("before")
    update_class(classes["sky"], name="heaven")
    merge_classes([classes["road"]], target=classes["building"])
    after, new_labels = parse_dataset("after", "--polygons")
    new_names = {"sky": "heaven", "road": "building"}
    assert [instance["label"] for instance in after["instances"]] == [
        new_names.get(instance["label"], instance["label"]) for instance in before["instances"]
    ]
    is_road = old_labels == classes["road"].number
    assert is_road.any()
    assert np.array_equal(new_labels, np.where(is_road, classes["building"].number, old_labels))
    assert any(instance["polygons"] for instance in after["instances"])
    assert Parse.objects.count() == UNANNOTATED_COUNT
    assert all(get_fingerprints(parse.sha256) for parse in Parse.objects.all())


def test_parse_fails_if_no_photo_is_readable(trained_model, worker, run_command, tmp_path):
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        archive.writestr("a.jpg", "not a photo")
    with pytest.raises(UserError, match=r"No photo could be read.*a\.jpg"):
        run_command("parse", "generated", tmp_path / "photos.zip", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()
