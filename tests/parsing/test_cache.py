import os
from datetime import timedelta

import numpy as np
import pytest
from django.core.files.storage import default_storage
from django.utils import timezone

from ftsite import storage
from ftsite.jobs.models import Job
from parsing.cache import StorageCache, trim_cache
from parsing.files import MODEL_PREFIX
from parsing.services.cleaning import clean_storage


def backdate_file(name, hours):
    timestamp = (timezone.now() - timedelta(hours=hours)).timestamp()
    os.utime(default_storage.path(name), (timestamp, timestamp))


@pytest.fixture
def store(db):
    trim_cache(0)
    store = StorageCache()
    for age_hours, key in enumerate(["new", "middle", "old"], 1):
        store.put(key, {"values": np.full(1000, age_hours, np.uint8)})
        backdate_file(f"cache/{key}", age_hours)
    return store


def test_trim_cache_evicts_least_recently_used(store, settings):
    assert store.get("old")["values"].tolist() == [3] * 1000
    settings.FT_CACHE_BYTES = 2500
    trim_cache()
    assert [store.has(key) for key in ("new", "middle", "old")] == [True, False, True]


def test_trim_cache_evicts_nothing_while_job_is_running(store):
    job = Job.objects.create(kind="train", status="running", started_at=timezone.now())
    trim_cache(0)
    assert store.has("old")
    Job.objects.filter(pk=job.pk).update(status="failed")
    trim_cache(0)
    assert not store.has("new")


def test_clean_storage_deletes_only_expired_unreferenced_files(model_evaluation):
    old_file, recent_file = (
        storage.save_by_digest(data, MODEL_PREFIX) for data in (b"old", b"recent")
    )
    for file in list(storage.list_files()):
        if file.name != recent_file:
            backdate_file(file.name, 2)
    result = clean_storage(clear_cache=True)
    assert not storage.file_exists(old_file)
    assert not list(storage.list_files("cache"))
    assert result.file_count > 1
    assert storage.file_exists(recent_file)
    assert storage.file_exists(model_evaluation.model.file)
    assert (
        len(list(storage.list_files("dataset-photos")))
        == model_evaluation.model.dataset.images.count()
    )
    assert model_evaluation.images.count() == model_evaluation.image_count
