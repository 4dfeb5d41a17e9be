"""The engine's `Store`, backed by the service's file storage, with LRU eviction."""

import contextlib
import os

from django.conf import settings
from django.db import transaction
from safetensors import numpy as safetensors

from datasets import locks
from ftsite import storage
from ftsite.jobs.models import Job
from parsing.engine.store import Arrays, serialize_arrays

CACHE_PREFIX = "cache"
DEPENDENT_JOB_KINDS = ("train", "evaluate", "check")


class StorageCache:
    """Create it inside a running job: no entry is evicted from then until the job ends."""

    def __init__(self) -> None:
        # Block until any `trim_cache` call that started before this job has finished.
        with locks.hold_shared_lock(locks.Lock.CACHE):
            pass

    def has(self, key: str) -> bool:
        return storage.file_exists(f"{CACHE_PREFIX}/{key}")

    def get(self, key: str) -> Arrays:
        with storage.open_local_path(f"{CACHE_PREFIX}/{key}") as path:
            # The mtime records the last use. It cannot be set on a file that another user owns.
            with contextlib.suppress(PermissionError):
                os.utime(path)
            return safetensors.load_file(path)

    def put(self, key: str, arrays: Arrays) -> None:
        storage.write_file(f"{CACHE_PREFIX}/{key}", serialize_arrays(arrays))


@transaction.atomic
def trim_cache(max_bytes: int | None = None) -> None:
    """Evict the least recently used entries down to `max_bytes` (default: `FT_CACHE_BYTES`).

    Does nothing while a started job of one of `DEPENDENT_JOB_KINDS` is active.
    """
    locks.acquire_transaction_lock(locks.Lock.CACHE)
    dependent_jobs = Job.objects.filter_active().filter(kind__in=DEPENDENT_JOB_KINDS)
    if dependent_jobs.filter(started_at__isnull=False).exists():
        return
    remaining_bytes = settings.FT_CACHE_BYTES if max_bytes is None else max_bytes
    files = storage.list_files(CACHE_PREFIX)
    for file in sorted(files, key=lambda file: file.modified, reverse=True):
        remaining_bytes -= file.size
        if remaining_bytes < 0:
            storage.delete_file(file.name)
