import os

from django.core.files.storage import default_storage
from django.utils.module_loading import import_string

from ftsite import storage
from ftsite.jobs.services import can_retry, cancel_job
from parsing.declarations import PERIODIC_TASKS
from parsing.inputs import collect_from_dataset
from parsing.services.batches import start_batch
from parsing.services.training import delete_model


def test_periodic_task_deletes_expired_download_and_keeps_model(trained_model):
    job = start_batch(trained_model, collect_from_dataset(trained_model.dataset))
    cancel_job(job)
    expired_name, recent_name = (f"downloads/{job.pk}/{name}.zip" for name in ("old", "new"))
    for name in (expired_name, recent_name):
        storage.write_file(name, b"zip")
    for name in (expired_name, trained_model.file):
        os.utime(default_storage.path(name), (0, 0))
    for task in PERIODIC_TASKS:
        import_string(task.function)()
    assert not storage.file_exists(expired_name)
    assert storage.file_exists(recent_name) and storage.file_exists(trained_model.file)


def test_job_cannot_be_retried_after_its_model_is_deleted(trained_model):
    job = start_batch(trained_model, collect_from_dataset(trained_model.dataset))
    cancel_job(job)
    assert can_retry(job)
    delete_model(trained_model)
    assert not can_retry(job)
