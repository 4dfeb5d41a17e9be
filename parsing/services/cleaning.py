"""Reclaim storage from unreferenced files, abandoned evaluations and the cache."""

from dataclasses import dataclass
from datetime import timedelta

from django.utils import timezone

from datasets.storage.garbage_collection import collect_garbage
from ftsite import storage
from ftsite.jobs.models import Job
from parsing.cache import trim_cache
from parsing.files import MODEL_PREFIX, UPLOAD_PREFIX, find_unreferenced_files
from parsing.models import Evaluation, Parse
from parsing.services.evaluating import delete_evaluation

# A recent file may be about to get its row, and a recently stopped evaluation may be retried.
GRACE_PERIOD = timedelta(hours=1)


@dataclass(frozen=True)
class CleanupResult:
    file_count: int
    byte_count: int


def clean_storage(*, clear_cache: bool = False) -> CleanupResult:
    """Delete unreferenced data, trim the cache to its limit, and return the amount deleted.

    `clear_cache` empties the cache and also deletes batch parses of photos outside any dataset.
    """
    initial_sizes = {file.name: file.size for file in storage.list_files()}
    delete_expired_data()
    if clear_cache:
        Parse.objects.filter(origin=Parse.Origin.BATCH, image=None).only("pk").delete()
    trim_cache(0 if clear_cache else None)
    deleted_names = initial_sizes.keys() - {file.name for file in storage.list_files()}
    return CleanupResult(len(deleted_names), sum(initial_sizes[name] for name in deleted_names))


def delete_expired_data() -> None:
    """Delete expired downloads and uploads, unreferenced files and abandoned evaluations."""
    drafts = Evaluation.with_drafts.filter(measures__isnull=True)
    retriable_jobs = Job.objects.exclude(ended_at__lt=timezone.now() - GRACE_PERIOD)
    for evaluation in drafts.exclude(job__in=retriable_jobs):
        delete_evaluation(evaluation)
    collect_garbage()
    expired_names = [
        file.name
        for prefix in (MODEL_PREFIX, UPLOAD_PREFIX)
        for file in storage.list_files(prefix)
        if timezone.now() - file.modified > GRACE_PERIOD
    ]
    storage.delete_unreferenced(expired_names, find_unreferenced_files)
