import pytest

from datasets import selectors
from datasets.importing.undo import get_import_record, undo_import
from datasets.management.commands.undo_import import Command
from datasets.models import Image
from datasets.versions import restore_version
from ftsite.errors import UserError
from tests.datasets.collection import CAR, SKY, load_labels, save_boxes, write_image

BUS = ("bus", 1, 1, 9, 9)


def undo_report(report):
    return undo_import(get_import_record(report["id"]))


def summarize_dataset(dataset):
    return (
        list(dataset.images.values_list("name", "annotation", "split", "stated_split")),
        list(dataset.classes.values()),
    )


def test_undo_restores_annotations_splits_and_classes(dataset, run_import, source_directory):
    expected = summarize_dataset(dataset)
    write_image(write_image(source_directory, "p0", [BUS]), "new", [BUS])
    (source_directory / "classes.csv").write_text("name,kind\ncar,stuff\n")
    (source_directory / "val.txt").write_text("p1\np2\n")
    report = run_import(source_directory)
    assert summarize_dataset(dataset) != expected

    result = Command().run_command(job=report["id"])

    assert summarize_dataset(dataset) == expected
    assert (result["reverted"], result["removed"]) == (["p0.bmp", "p1.bmp", "p2.bmp"], ["new.bmp"])
    with pytest.raises(UserError, match="already been undone"):
        undo_report(report)


def test_undo_keeps_images_edited_since(dataset, run_import, source_directory):
    report = run_import(write_image(write_image(source_directory, "p0", [SKY]), "new", [SKY]))
    save_boxes("p0.bmp", CAR)
    save_boxes("new.bmp", CAR)
    assert undo_report(report).kept == ["p0.bmp", "new.bmp"]
    assert load_labels("p0.bmp") == load_labels("new.bmp") == ["car"]


def test_undone_annotation_can_be_restored_with_its_class(dataset, run_import, source_directory):
    undo_report(run_import(write_image(source_directory, "p0", [BUS])))
    restore_version(dataset.images.first(), 2)
    assert dataset.classes.get(name="bus").object_count == 1


def test_undone_import_can_be_repeated(run_import, source_directory):
    report = run_import(source_directory)
    undo_report(report)
    assert run_import(source_directory) | {"id": 0, "contact_sheet": ""} == report | {
        "id": 0,
        "contact_sheet": "",
    }
    versions = selectors.get_versions(Image.objects.first())
    assert [version.source for version in versions] == ["import", "undo", "import"]
