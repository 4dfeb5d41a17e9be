"""Decide whether a stopped job can be retried."""

from datasets.models import Dataset
from datasets.storage.uploads import is_upload
from ftsite import storage
from ftsite.jobs.models import Job
from parsing.models import Evaluation, Parse, TrainedModel


def has_inputs(job: Job) -> bool:
    """Return whether every row and uploaded file that `job` reads still exists."""
    if job.kind == "evaluate":
        return Evaluation.with_drafts.filter(job=job).exists()
    if job.kind == "parse":
        return Parse.objects.filter(job=job).exists()
    if "parse" in job.params:
        return Parse.objects.filter(pk=job.params["parse"]).exists()
    return all(map(_resource_exists, job.uses))


def _resource_exists(resource: str) -> bool:
    if is_upload(resource):
        return storage.file_exists(resource)
    kind, _, row_id = resource.partition(":")
    rows = Dataset.objects if kind == "dataset" else TrainedModel.objects
    return rows.filter(pk=row_id).exists()
