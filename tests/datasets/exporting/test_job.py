import pytest

from datasets import selectors, services
from datasets.exporting.extraction import extract_download
from datasets.formats.writing import EXPORT_FORMATS
from datasets.importing import start_import
from datasets.models import Dataset, Split
from ftsite.errors import UserError
from tests.datasets.collection import get_labels, write_image, write_streets


def summarize_dataset(dataset):
    classes = list(dataset.classes.values_list("number", "name", "kind", "ignored", "object_count"))
    images = {
        image.sha256: (image.split, sorted(get_labels(scene)))
        for image, scene in selectors.iterate_scenes(dataset, dataset.images.all())
    }
    return dataset.background, classes, images


@pytest.mark.parametrize("format", EXPORT_FORMATS)
def test_export_round_trips_dataset_state_at_submission(
    dataset, run_job, run_import, tmp_path, format
):
    services.update_class(dataset.classes.get(name="car"), name="auto")
    services.update_dataset(dataset, background=True)
    services.set_ignored(dataset.classes.filter(name="sky"), True)
    services.move_images(dataset.images.all(), Split.TRAIN)
    services.move_images(dataset.images.filter(name="p1.bmp"), Split.UNUSED)
    dataset.refresh_from_db()
    expected = summarize_dataset(dataset)
    job = services.start_export(dataset, format)
    services.update_class(dataset.classes.get(name="road"), name="renamed after submission")

    extract_download(run_job(job)["file"], tmp_path / "out")

    assert run_import(tmp_path / "out")["skipped"] == []
    assert summarize_dataset(Dataset.objects.get(name="out")) == expected


@pytest.mark.parametrize("format", EXPORT_FORMATS)
def test_export_after_rename_and_merge_is_imported_as_unchanged(
    dataset, run_job, run_import, tmp_path, format
):
    services.update_class(dataset.classes.get(name="car"), name="auto")
    services.merge_classes([dataset.classes.get(name="sky")], dataset.classes.get(name="road"))
    extract_download(run_job(services.start_export(dataset, format))["file"], tmp_path / "out")
    report = run_import(tmp_path / "out", name="streets")
    assert (report["unchanged"], report["skipped"]) == (4, [])


def test_export_merges_worker_batches_into_one_download(wait_for_job, tmp_path):
    wait_for_job(start_import(write_streets(tmp_path / "streets", 70)))
    job = wait_for_job(services.start_export(Dataset.objects.get(), "labelme-xml"))
    paths = extract_download(job.result["file"], tmp_path / "out")
    assert job.result["images"] == sum(path.suffix == ".xml" for path in paths) == 70


def test_start_export_rejects_dataset_without_annotations(run_import, tmp_path):
    run_import(write_image(tmp_path, "a", None))
    with pytest.raises(UserError, match="no annotated images"):
        services.start_export(Dataset.objects.get(), "coco")
