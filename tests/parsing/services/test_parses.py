import io
import json
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction
from PIL import Image

from ftsite import storage
from ftsite.errors import UserError
from ftsite.jobs import queues
from parsing.inputs import collect_from_parses
from parsing.models import Parse, ParseRendering
from parsing.rendering import decode_label_map
from parsing.services import parses
from parsing.services.batches import start_batch
from parsing.services.parses import start_parse
from tests.datasets.formats.files import create_oversized_bmp
from tests.model_fixtures import IMAGE_SHAPE, generate_png


def test_start_parse_gives_same_labels_on_quick_and_bulk_queues(
    trained_model, wait_for_job, monkeypatch
):
    def parse_photo(expected_queue):
        parse = start_parse(trained_model, generate_png(100), "street.png")
        assert (parse.job.queue, wait_for_job(parse.job).status) == (expected_queue, "succeeded")
        parse.refresh_from_db()
        return decode_label_map(bytes(parse.labels))

    quick_labels = parse_photo("quick")
    monkeypatch.setattr(queues, "BACKLOG_THRESHOLD", 0)
    assert (parse_photo("bulk") == quick_labels).mean() > 0.99


def test_delete_parse_keeps_file_of_uncommitted_upload(trained_model, transactional_db):
    first_parse = start_parse(trained_model, generate_png(100), "first.png")

    def delete_first_parse():
        parses.delete_parse(first_parse)
        connection.close()

    with transaction.atomic(), ThreadPoolExecutor() as executor:
        second_parse = start_parse(trained_model, generate_png(100), "second.png")
        executor.submit(delete_first_parse).result(timeout=30)
    assert storage.file_exists(second_parse.upload)


def test_start_parse_rejects_large_non_image_without_reading_it(trained_model, tmp_path):
    with (tmp_path / "large.jpg").open("w+b") as file:
        file.truncate(2**29)
        tracemalloc.start()
        with pytest.raises(UserError, match="not an image"):
            start_parse(trained_model, file, "large.jpg")
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak_bytes < 2**25


def test_worker_renders_overlay_of_large_photo(trained_model, wait_for_job, monkeypatch):
    parse = start_parse(trained_model, generate_png(100), "street.png")
    wait_for_job(parse.job)
    parse = Parse.objects.get(pk=parse.pk)
    expected_overlay = parses.get_overlay(parse)
    assert not ParseRendering.objects.exists()

    monkeypatch.setattr(parses, "MAX_WEB_PIXELS", 100)
    monkeypatch.delattr(parses.photo, "decode")
    assert parses.get_overlay(parse) == expected_overlay
    assert Image.open(io.BytesIO(parses.get_preview(parse))).size == IMAGE_SHAPE[::-1]


def test_download_of_evaluation_parse_is_stored_parse(model_evaluation, wait_for_job):
    parse = model_evaluation.images.first().parse
    parse.result["instances"], parse.exemplars = parse.result["instances"][:1], [None]
    parse.save()
    job = wait_for_job(start_batch(model_evaluation.model, collect_from_parses([parse.pk])))
    with zipfile.ZipFile(io.BytesIO(storage.read_file(job.result["file"]))) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(".json"))
        assert json.loads(archive.read(name)) == parse.result


def test_start_parse_refuses_oversized_photo_from_its_header(trained_model):
    with pytest.raises(UserError, match="pixel limit of 120,000,000 for BMP"):
        start_parse(trained_model, create_oversized_bmp(), "large.bmp")
