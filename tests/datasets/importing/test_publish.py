import json
import os
import shutil
from dataclasses import replace

import pytest

from datasets import selectors, services, versions
from datasets.formats.writing import Exporter, ExportImage
from datasets.generated.collection import write_collection
from datasets.importing import start_import
from datasets.models import Annotation, Dataset, Image
from ftsite.errors import UserError
from tests.datasets.collection import (
    CAR,
    ROAD,
    SKY,
    get_stored_photo_hashes,
    load_labels,
    make_photo_bytes,
    write_image,
    write_streets,
)


def has_note(report, substring):
    return any(substring in note for note in report["notes"])


def test_import_report_accounts_for_every_file(run_import, source_directory):
    write_image(source_directory, "negative", [])
    write_image(source_directory, "unannotated", None)
    write_image(
        source_directory, "crowd", [SKY, ROAD, ("__ignore__", 0, 0, 5, 5), ("Car ", 1, 1, 1, 9)]
    )
    (write_image(source_directory, "broken") / "broken.bmp").write_bytes(b"not a photo")

    report = run_import(source_directory)

    assert (report["dataset"], report["format"]) == ("streets", "labelme-json")
    assert (report["images"], report["objects"], report["ignore_regions"]) == (7, 14, 1)
    assert report["classes"] == ["car", "road", "sky"]
    assert report["splits"]["train"] + report["splits"]["test"] == 6
    assert {record["file"] for record in report["skipped"]} == {"broken.bmp", "crowd.json"}
    assert load_labels("negative.bmp") == []
    assert selectors.load_scene(Image.objects.get(name="unannotated.bmp")) is None


def test_reimport_of_same_files_changes_nothing(run_import, source_directory, tmp_path):
    first_report = run_import(source_directory)
    original_rows = list(Image.objects.values())
    copied_directory = shutil.copytree(source_directory, tmp_path / "elsewhere" / "streets")
    for report in (run_import(source_directory), run_import(copied_directory)):
        assert (report["dataset"], report["added"], report["unchanged"]) == ("streets", 0, 4)
        assert (report["images"], report["objects"]) == (
            first_report["images"],
            first_report["objects"],
        )
    assert list(Image.objects.values()) == original_rows


def test_reimport_adds_images_and_replaces_changed_annotations(
    dataset, run_import, source_directory
):
    run_import(write_image(source_directory, "later", None))
    write_image(source_directory, "later", [SKY])
    write_image(source_directory, "p0", [ROAD])
    write_image(source_directory, "new", [CAR])
    (source_directory / "p1.json").unlink()
    (source_directory / "p2.bmp").unlink()

    report = run_import(source_directory)

    assert (report["images"], report["added"], report["replaced"]) == (6, 1, 2)
    assert report["splits"]["unannotated"] == 0
    assert (load_labels("p0.bmp"), load_labels("later.bmp")) == (["road"], ["sky"])
    assert load_labels("p1.bmp") == load_labels("p2.bmp") == ["sky", "road", "car"]


def test_reimport_keeps_file_order_unless_inference_is_requested(run_import, tmp_path):
    collection = write_collection(tmp_path / "xml", train=1, test=1)
    run_import(collection, order="file")
    assert run_import(collection)["replaced"] == 0
    assert selectors.load_scene(Image.objects.first()).ordered
    assert run_import(collection, order="infer")["replaced"] == 2
    assert not selectors.load_scene(Image.objects.first()).ordered


def test_import_sanitizes_text_that_postgresql_rejects(run_import, tmp_path):
    source_directory = tmp_path / os.fsdecode(b"caf\xe9")
    write_image(source_directory, "a", [("c\0r", *CAR[1:]), ("\ud800\0", 1, 1, 1, 9)])
    report = run_import(source_directory)
    assert (report["dataset"], report["classes"], len(report["skipped"])) == ("caf_", ["c r"], 1)


def test_import_matches_renamed_photo_by_content(dataset, run_import, tmp_path):
    report = run_import(
        write_image(tmp_path / "fixed", "renamed", [SKY], seed="p0"), name="streets"
    )
    assert (report["images"], load_labels("p0.bmp")) == (4, ["sky"])


def test_import_renames_different_photo_with_duplicate_name(dataset, run_import, tmp_path):
    second_directory = write_image(tmp_path / "second", "p0", [SKY], seed="another")
    assert has_note(run_import(second_directory, name="streets"), "p0 (2).bmp")
    assert run_import(second_directory, name="streets")["images"] == 5
    assert (load_labels("p0.bmp"), load_labels("p0 (2).bmp")) == (["sky", "road", "car"], ["sky"])


def test_import_creates_new_dataset_for_unrelated_directory_with_same_name(
    dataset, run_import, source_directory
):
    shutil.rmtree(source_directory)
    write_image(source_directory, "p0", [SKY], seed="another")
    assert has_note(run_import(source_directory), "has none of these photos")
    assert run_import(source_directory)["dataset"] == "streets-2"
    assert (Dataset.objects.count(), dataset.images.count()) == (2, 4)


def test_import_from_other_source_replaces_annotations_only_with_explicit_name(
    dataset, run_import, tmp_path
):
    other_directory = write_image(tmp_path / "other" / "streets", "p0", [SKY])
    with pytest.raises(UserError, match=r"different annotations for p0\.bmp"):
        run_import(other_directory)
    assert load_labels("p0.bmp") == ["sky", "road", "car"]
    assert run_import(other_directory, name="streets")["replaced"] == 1


def test_dry_run_returns_same_report_and_saves_nothing(run_import, source_directory):
    original_hashes = get_stored_photo_hashes()
    dry_run_report = run_import(write_image(source_directory, "only in this test"), dry_run=True)
    assert not Dataset.objects.exists() and not Annotation.objects.exists()
    assert get_stored_photo_hashes() == original_hashes

    actual_report = run_import(source_directory)
    differing_keys = {key for key, value in actual_report.items() if dry_run_report[key] != value}
    assert differing_keys == {"dry_run", "dataset_id", "id", "contact_sheet"}
    assert run_import(write_image(source_directory, "p0", [SKY]), dry_run=True)["replaced"] == 1
    assert load_labels("p0.bmp") == ["sky", "road", "car"]


@pytest.mark.parametrize(("bottom", "background"), [(19, True), (20, False)])
def test_import_proposes_background_below_two_thirds_coverage(
    run_import, tmp_path, bottom, background
):
    report = run_import(
        write_image(tmp_path, "a", [("wall", 0, 0, 40, bottom), ("door", 0, 0, 9, 9)])
    )
    assert (report["background"], report["coverage"]) == (background, round(bottom / 30, 4))
    assert has_note(report, "is background" if background else "is unlabelled")


def test_import_uses_ids_and_kinds_from_class_table(run_import, source_directory):
    (source_directory / "classes.csv").write_text(
        "id,name,kind\n7,Car,stuff\n0,sky,\n3,moon,thing\n"
    )
    assert has_note(run_import(source_directory), "have a new id")
    rows = Dataset.objects.get().classes.values_list("number", "name", "kind", "kind_proposed")
    assert list(rows) == [
        (3, "moon", "thing", False),
        (7, "Car", "stuff", False),
        (8, "sky", "stuff", True),
        (9, "road", "stuff", True),
    ]


def test_import_reports_photo_in_both_train_and_test(run_import, tmp_path):
    write_image(write_streets(tmp_path / "train"), "copy", seed="p0")
    write_image(tmp_path / "test", "leak", seed="p1")
    report = run_import(tmp_path)
    assert (report["splits"]["train"], report["splits"]["test"]) == (5, 1)
    assert "both trained and tested on" in report["notes"][-1]
    assert "leak.bmp" in report["notes"][-1] and "copy.bmp" not in report["notes"][-1]


def test_import_excludes_unchanged_predictions_until_accepted(dataset, run_import, tmp_path):
    ground_truth = selectors.load_scene(dataset.images.first())
    predicted_scene = replace(ground_truth, objects=ground_truth.objects[:2])
    export_images = [
        ExportImage(f"{name}.bmp", predicted_scene, make_photo_bytes(name), is_prediction=True)
        for name in ("p0", "a", "b")
    ]

    def write_file(path, chunks):
        (tmp_path / "out" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "out" / path).write_bytes(b"".join(chunks))

    Exporter("labelme-json", selectors.get_scene_classes(dataset)).write_all(
        export_images, write_file
    )
    corrected_path = next((tmp_path / "out").rglob("b.json"))
    corrected_path.write_text(corrected_path.read_text().replace('"sky"', '"car"'))

    report = run_import(tmp_path / "out", name="streets")

    assert [image.name[-5:] for image in dataset.images.filter(split="predicted")] == ["a.bmp"]
    assert (report["images"], report["objects"]) == (6, 14)
    assert "keeps its existing annotation" in report["skipped"][0]["reason"]
    assert load_labels("p0.bmp") == ["sky", "road", "car"]

    assert versions.accept_predictions(dataset.images.all()) == 1
    report = run_import(tmp_path / "out", name="streets")
    assert (report["splits"]["predicted"], report["objects"]) == (0, 16)


def test_background_is_chosen_once_from_the_first_annotations(
    run_import, source_directory, tmp_path
):
    run_import(write_image(tmp_path / "photos", "a", None), name="streets")
    assert not run_import(source_directory, name="streets")["background"]
    for index in range(8):
        write_image(source_directory, f"sparse{index}", [CAR])
    report = run_import(source_directory)
    assert (report["coverage"] < 0.5, report["background"]) == (True, False)
    assert has_note(report, "chosen from the first annotations")


@pytest.mark.parametrize("name", ["streets", None])
def test_import_follows_dataset_renamed_after_submission(dataset, run_job, source_directory, name):
    job = start_import(write_image(source_directory, "new"), name=name)
    services.update_dataset(dataset, name="town")
    assert (run_job(job)["dataset"], Dataset.objects.get().images.count()) == ("town", 5)


def test_import_warns_if_it_finds_no_objects(run_import, tmp_path):
    assert "No annotations" in run_import(write_image(tmp_path / "a", "a", None))["warnings"][0]
    assert "contain no objects" in run_import(write_image(tmp_path / "b", "b", []))["warnings"][0]


def test_import_reports_small_things_and_small_held_out_split(run_import, source_directory):
    write_image(
        source_directory, "large", [SKY, ROAD, ("car", 10, 12, 25, 25), ("sky", 0, 0, 2, 2)]
    )
    report = run_import(source_directory)
    assert has_note(report, "likely to be missed: 4 objects (4 car) in 4 images")
    assert has_note(report, "too small to judge")


def test_import_adds_annotation_file_to_existing_photos(run_import, tmp_path):
    for name in ("a", "left/b", "right/b"):
        write_image(tmp_path / "photos", name, None)
    run_import(tmp_path / "photos")
    document = {
        "images": [{"id": 1, "file_name": "a.bmp"}, {"id": 2, "file_name": "b.bmp"}],
        "categories": [{"id": 1, "name": "car"}],
        "annotations": [
            {"id": index, "image_id": index, "category_id": 1, "segmentation": [[1, 1, 9, 1, 5, 9]]}
            for index in (1, 2)
        ],
    }
    (tmp_path / "instances.json").write_text(json.dumps(document))
    report = run_import(tmp_path / "instances.json", name="photos")
    assert (report["images"], report["replaced_images"]) == (3, ["a.bmp"])
    assert "b.bmp" in str(report["skipped"])
