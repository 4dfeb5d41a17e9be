"""The import job: concurrency, retries, cancellation and cleanup."""

import csv
import re
import zipfile

import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from datasets.importing import start_import, start_upload
from datasets.importing.job import clean_up_import
from datasets.models import Annotation, Dataset, Image, Import, StagedImage
from ftsite import storage
from ftsite.errors import UserError
from ftsite.jobs.lifecycle import Interrupted
from ftsite.jobs.services import can_retry, cancel_job
from ftsite.jobs.stage import BatchContext, run_sequentially
from tests.datasets.collection import (
    get_stored_photo_hashes,
    write_image,
    write_streets,
    zip_directory,
)
from tests.datasets.formats.files import create_photo, encode_image, write_files
from tests.processes import wait_until

PHOTO_NAME_PATTERN = re.compile(r"\S\.(jpe?g|png)", re.IGNORECASE)
# Cases whose object count differs from the manifest's shape count.
OBJECT_COUNT_OVERRIDES = {
    "labelme_json/instance_segmentation": 7,  # Four shapes are one sofa.
    "cvat_xml/urban_mask_rle": 21,  # The manifest does not count its tag.
    "label_maps/rgb_cvat_labelmap": 1,  # Its other value is the background.
    "label_maps/camvid_grey_index": 58,  # The connected components of ten values.
}


def make_upload(directory):
    return SimpleUploadedFile(f"{directory.name}.zip", zip_directory(directory).read())


def count_import_artifacts():
    row_counts = [model.objects.count() for model in (Dataset, Import, StagedImage, Annotation)]
    return sum(row_counts) + len(get_stored_photo_hashes())


def test_concurrent_imports_of_same_collection_create_one_dataset(wait_for_job, tmp_path):
    source_directory = write_streets(tmp_path / "streets", 70)
    import_jobs = [start_import(source_directory), start_upload(make_upload(source_directory))]
    assert sorted(wait_for_job(job).result["added"] for job in import_jobs) == [0, 70]
    assert (Dataset.objects.get().name, Image.objects.count()) == ("streets", 70)
    assert not Import.objects.exists()
    wait_until(lambda: not storage.file_exists(import_jobs[1].params["place"]))


def test_import_without_readable_images_names_file_and_leaves_no_data(wait_for_job, tmp_path):
    (write_image(tmp_path, "a") / "a.bmp").write_bytes(b"BM, truncated")
    job = wait_for_job(start_upload(make_upload(tmp_path)))
    assert job.status == "failed" and "a.bmp" in job.error
    wait_until(lambda: not count_import_artifacts())
    assert not storage.file_exists(job.params["place"]) and not can_retry(job)


def test_import_stages_are_idempotent(plan_job, source_directory):
    job = start_import(source_directory)
    for stage in plan_job(job):
        assert not Dataset.objects.exists()
        stage.run(BatchContext(0, 1))
        stage.run(BatchContext(0, 1))
    job.refresh_from_db()
    assert (job.result["images"], job.result["objects"]) == (4, 12)


def test_import_cancelled_before_publish_leaves_no_data(plan_job, source_directory):
    job = start_upload(make_upload(source_directory))
    *read_stages, publish_stage = plan_job(job)
    for stage in read_stages:
        stage.run(BatchContext(0, 1))
    cancel_job(job)
    with pytest.raises(Interrupted):
        publish_stage.run(BatchContext(0, 1))
    clean_up_import(job)
    assert not count_import_artifacts() and can_retry(job)


def test_clean_up_import_keeps_photos_staged_by_other_imports(plan_job, source_directory):
    job, other_job = start_import(source_directory), start_import(source_directory, name="other")
    for stage in plan_job(job):
        stage.run(BatchContext(0, 1))
        clean_up_import(other_job)
    assert get_stored_photo_hashes() == set(Image.objects.values_list("sha256", flat=True)) != set()


def test_read_stage_fails_if_photo_cannot_be_stored(plan_job, tmp_path, settings):
    (tmp_path / "files").write_text("a file at the storage directory's path")
    options = {"OPTIONS": {"location": tmp_path / "files"}}
    settings.STORAGES = settings.STORAGES | {"default": settings.STORAGES["default"] | options}
    with pytest.raises(OSError):
        run_sequentially(plan_job(start_import(write_image(tmp_path / "one", "a"))))
    assert not StagedImage.objects.exists()


def test_start_import_copies_directory_for_remote_workers(run_job, source_directory, settings):
    settings.FT_WORKERS_ARE_LOCAL = False
    job = start_import(write_image(source_directory, "nested/image"))
    source_directory.rename(source_directory.with_name("moved"))
    assert run_job(job)["images"] == 5
    assert Image.objects.filter(name="nested/image.bmp").exists()


def test_import_accounts_for_every_object_in_real_samples(
    wait_for_job, test_data_directory, tmp_path
):
    with zipfile.ZipFile(test_data_directory / "annotation_samples.zip") as archive:
        archive.extractall(tmp_path)
    (manifest,) = tmp_path.rglob("MANIFEST.tsv")
    cases = list(csv.DictReader(manifest.read_text().splitlines(), delimiter="\t"))
    import_jobs = [
        start_import(manifest.parent / case["case"], name=case["case"]) for case in cases
    ]
    assert len(cases) == 26

    for case, job in zip(cases, map(wait_for_job, import_jobs), strict=True):
        if case["images_present"] == "0":
            assert job.status == "failed" and PHOTO_NAME_PATTERN.search(job.error), case["case"]
            assert not Dataset.objects.filter(name=case["case"]).exists()
            continue
        assert job.status == "succeeded", (case["case"], job.error)
        report = job.result
        assert report["images"] == int(case["images_present"]), case["case"]
        assert report["splits"]["unannotated"] == 0, case["case"]
        # The other skip records refer to entire files or to missing photos.
        skipped_shape_count = sum("no area" in record["reason"] for record in report["skipped"])
        expected = OBJECT_COUNT_OVERRIDES.get(case["case"], int(case["shapes_on_them"]))
        assert report["objects"] + report["ignore_regions"] + skipped_shape_count == expected, case[
            "case"
        ]


def test_import_fails_if_no_annotation_is_readable(run_import, tmp_path):
    square_mask = encode_image(np.eye(20, dtype=np.uint8))
    write_files(tmp_path / "maps", {"images/a.jpg": create_photo(), "masks/a.png": square_mask})
    with pytest.raises(UserError, match=r"No annotation could be read\. masks/a\.png: .*20×20"):
        run_import(tmp_path / "maps")
    assert not Dataset.objects.exists()
