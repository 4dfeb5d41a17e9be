"""Fixtures for a small model and its evaluation: built once by real workers, restored per test."""

import io
import shutil
from copy import copy
from dataclasses import dataclass
from pathlib import Path

import pytest
from django.apps import apps
from django.core.files.storage import default_storage
from django.db import connection, transaction
from PIL import Image

from datasets.generated.street import generate

IMAGE_SHAPE = (64, 96)
TRAIN_COUNT, TEST_COUNT, UNANNOTATED_COUNT = 12, 4, 3
FAST_TRAINING_OVERRIDES = {"learned.patches": 48, "learned.views": 1, "learned.effort": 0.1}
EVALUATION_TABLES = {
    f"parsing_{name}" for name in ("evaluation", "evaluatedimage", "confusion", "mistake", "parse")
}


def generate_png(seed):
    """Return a generated photo of `IMAGE_SHAPE` as PNG bytes."""
    buffer = io.BytesIO()
    Image.fromarray(generate(seed, IMAGE_SHAPE)[0]).save(buffer, "PNG")
    return buffer.getvalue()


def copy_row(row, **values):
    """Save and return a copy of the database row `row`, with the fields in `values` replaced."""
    row = copy(row)
    row.pk, row._state.adding = None, True
    for name, value in values.items():
        setattr(row, name, value)
    row.save()
    return row


@dataclass
class ServiceSnapshot:
    """Database tables in PostgreSQL's COPY format, by name, and a copy of the file storage."""

    table_dumps: dict[str, bytes]
    storage_directory: Path

    @transaction.atomic
    def restore_tables(self, table_names):
        with connection.cursor() as cursor:
            for table_name in table_names:
                with cursor.copy(f"COPY {table_name} FROM STDIN") as stream:
                    stream.write(self.table_dumps[table_name])


@pytest.fixture(scope="session")
def generated_directory(tmp_path_factory):
    """The source files of `trained_model`'s dataset. Photo n is `generate(n, IMAGE_SHAPE)`."""
    from datasets.generated.collection import write_collection

    directory = tmp_path_factory.mktemp("collection") / "generated"
    return write_collection(directory, TRAIN_COUNT, TEST_COUNT, UNANNOTATED_COUNT, IMAGE_SHAPE)


@pytest.fixture(scope="session")
def trained_snapshot(worker_pool, django_db_blocker, generated_directory, tmp_path_factory):
    """A `ServiceSnapshot` taken after an import, a training run and an evaluation."""
    from datasets.importing import start_import
    from datasets.models import Dataset
    from parsing.services.evaluating import start_evaluation
    from parsing.services.training import start_training

    def wait_for_success(job):
        assert worker_pool.wait_for_job(job).status == "succeeded", job.error

    table_names = [
        model._meta.db_table
        for app_label in ("jobs", "datasets", "parsing")
        for model in apps.get_app_config(app_label).get_models()
        # A worker writes its schedule at any time, which would collide with the restored rows.
        if not model._meta.proxy and model._meta.model_name != "scheduledrun"
    ]
    with django_db_blocker.unblock(), connection.cursor() as cursor:
        try:
            with worker_pool.resume_workers():
                wait_for_success(start_import(generated_directory, order="file", generated=True))
                dataset = Dataset.objects.get()
                wait_for_success(start_training(dataset, changes=FAST_TRAINING_OVERRIDES))
                wait_for_success(start_evaluation(dataset.models.get()))
            table_dumps = {name: _dump_table(cursor, name) for name in table_names}
        finally:
            cursor.execute(f"TRUNCATE {', '.join(table_names)} CASCADE")
    snapshot = ServiceSnapshot(table_dumps, tmp_path_factory.mktemp("files"))
    shutil.copytree(default_storage.location, snapshot.storage_directory, dirs_exist_ok=True)
    return snapshot


@pytest.fixture
def trained_model(trained_snapshot, db):
    """The active model of the dataset "generated". Add `worker` or `wait_for_job` to run jobs."""
    from parsing.models import TrainedModel

    trained_snapshot.restore_tables(trained_snapshot.table_dumps.keys() - EVALUATION_TABLES)
    shutil.copytree(
        trained_snapshot.storage_directory, default_storage.location, dirs_exist_ok=True
    )
    return TrainedModel.objects.get(dataset__name="generated")


@pytest.fixture
def model_evaluation(trained_snapshot, trained_model):
    """The evaluation of `trained_model` on the test split."""
    trained_snapshot.restore_tables(EVALUATION_TABLES)
    return trained_model.evaluations.get()


def _dump_table(cursor, table_name):
    with cursor.copy(f"COPY {table_name} TO STDOUT") as stream:
        return b"".join(stream)
