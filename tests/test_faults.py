"""Imports, training runs and parses give identical results when their worker is killed."""

import os
import signal
from contextlib import contextmanager

import psycopg
from django.db import connection

from datasets.importing import start_import
from datasets.models import Dataset, Image, Split, StagedImage
from datasets.snapshots import create_snapshot, load_snapshot
from ftsite import storage
from ftsite.jobs.models import Job
from parsing.models import Exemplar, Parse, TrainedModel
from parsing.services.parses import start_parse
from parsing.services.training import start_training
from tests.model_fixtures import FAST_TRAINING_OVERRIDES
from tests.worker_pool import pause_worker


@contextmanager
def lock_table(model):
    """Block any worker that writes to the table of `model`, in the middle of its transaction."""
    with psycopg.connect(**connection.get_connection_params()) as lock_connection:
        lock_connection.execute(f"LOCK {model._meta.db_table} IN SHARE MODE")
        yield


def kill_blocked_worker(worker_pool):
    def find_blocked_session():
        assert Job.objects.filter_active(), Job.objects.first().error
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT application_name FROM pg_stat_activity WHERE wait_event = 'relation'"
            )
            return cursor.fetchone()

    (application_name,) = worker_pool.wait_until(find_blocked_session)
    os.kill(int(application_name.split()[-1]), signal.SIGKILL)


def get_dataset_content(dataset):
    training_images = load_snapshot(create_snapshot(dataset, Split.TRAIN).pk).images
    image_rows = dataset.images.order_by("name").values_list("name", "sha256", "split")
    return list(image_rows), [image.annotation_hash for image in training_images]


def test_import_recovers_from_kills_while_reading_and_publishing(
    trained_model, generated_directory, worker
):
    with lock_table(Image):
        with lock_table(StagedImage):
            job = start_import(generated_directory, name="reimported", order="file")
            kill_blocked_worker(worker)
        worker.wait_until(lambda: job.batches.filter(stage=2))
        kill_blocked_worker(worker)
        assert not Dataset.objects.filter(name="reimported")

    assert worker.wait_for_job(job).status == "succeeded", job.error
    reimported = Dataset.objects.get(name="reimported")
    assert get_dataset_content(reimported) == get_dataset_content(trained_model.dataset)


def test_training_recovers_from_kills_while_training_and_publishing(trained_model, worker):
    for cache_file in list(storage.list_files("cache")):
        storage.delete_file(cache_file.name)
    # An identical training is refused, so the stored model must appear to have other settings.
    TrainedModel.objects.update(settings=trained_model.settings | {"seed": 1})
    with lock_table(Exemplar):
        job = start_training(trained_model.dataset, changes=FAST_TRAINING_OVERRIDES)
        worker.wait_until(lambda: job.batches.filter(stage__gte=2).exclude(lease=None))
        for worker_process in worker[1:]:
            worker_process.process.kill()
        kill_blocked_worker(worker)
        assert list(TrainedModel.objects.all()) == [trained_model]

    assert worker.wait_for_job(job).status == "succeeded", job.error
    retrained_model = TrainedModel.objects.exclude(pk=trained_model.pk).get()
    assert retrained_model.file == trained_model.file
    assert retrained_model.exemplars.count() == trained_model.exemplars.count()
    assert len({timing["stage"] for timing in job.timings}) == len(job.timings)


def test_parse_recovers_from_kill_while_publishing(trained_model, generated_directory, worker):
    photo_bytes = min(generated_directory.rglob("*.jpg")).read_bytes()
    baseline_job = start_parse(trained_model, photo_bytes, "photo.jpg").job
    assert worker.wait_for_job(baseline_job).status == "succeeded", baseline_job.error

    worker.wait_until(lambda: pause_worker(worker[0].process.pid))
    interrupted_job = start_parse(trained_model, photo_bytes, "photo.jpg").job
    with lock_table(Parse):
        worker[0].process.send_signal(signal.SIGCONT)
        kill_blocked_worker(worker)

    assert worker.wait_for_job(interrupted_job).status == "succeeded", interrupted_job.error
    expected, actual = Parse.objects.order_by("pk")
    assert expected.result and actual.result == expected.result
    assert bytes(actual.labels) == bytes(expected.labels)
