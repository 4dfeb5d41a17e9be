"""Start label checks and embedding jobs, and dismiss findings."""

from typing import Any

from django.contrib.auth.models import User
from django.db import transaction

from datasets.models import GROUND_TRUTH_SPLITS, Dataset
from datasets.selectors import get_active_jobs, lock_dataset
from datasets.snapshots import create_snapshot
from ftsite.jobs.models import Job
from ftsite.jobs.services import submit_job
from parsing.checks.embeddings import get_unembedded_images
from parsing.checks.models import Finding


@transaction.atomic
def start_check(dataset: Dataset, user: User | None = None) -> Job:
    """Submit a check of the current annotations, or return the identical active job."""
    dataset = lock_dataset(dataset.pk)
    snapshot_ids = {create_snapshot(dataset, split).pk for split in GROUND_TRUTH_SPLITS}
    params = {"dataset": dataset.pk, "snapshots": sorted(snapshot_ids)}
    return _submit_once(dataset, "check", params, f"Check the labels of {dataset}", user)


@transaction.atomic
def start_embedding(dataset: Dataset, user: User | None = None) -> Job | None:
    """Return a job that embeds the dataset's photos, or None if each has an embedding."""
    dataset = lock_dataset(dataset.pk)
    if not get_unembedded_images(dataset.pk).exists():
        return None
    params = {"dataset": dataset.pk}
    return _submit_once(dataset, "embed", params, f"Index the photos of {dataset}", user)


def set_dismissed(finding: Finding, dismissed: bool) -> None:
    """Hide `finding`, or show it again. Later checks keep the choice."""
    finding.dismissed = dismissed
    Finding.objects.filter(pk=finding.pk).update(dismissed=dismissed)


def _submit_once(
    dataset: Dataset, kind: str, params: dict[str, Any], title: str, user: User | None
) -> Job:
    duplicate = get_active_jobs(dataset).filter(kind=kind, params=params).first()
    return duplicate or submit_job(kind, params, title=title, owner=user, uses=[dataset.resource])
