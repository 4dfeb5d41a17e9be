"""The content of job cards. A job outlives its resources, so each action checks its target."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from datasets.models import Dataset, ImportRecord
from ftsite import storage
from ftsite.jobs.models import Job
from ftsite.jobs.services import can_retry
from parsing.dashboard.links import build_url, reverse_cached
from parsing.models import BatchParse, Evaluation, Parse, TrainedModel

# By the prefix of a resource key, such as "model" in "model:3".
RESOURCE_MANAGERS: dict[str, Any] = {
    "dataset": Dataset.objects,
    "model": TrainedModel.objects,
    "evaluation": Evaluation.objects,
    "parse": Parse.objects,
}
# Job kinds that have an import report and can be undone.
IMPORT_KINDS = ("import", "pull")
# Job kinds whose `params` name a parse.
PARSE_PARAMETER_KINDS = ("explain", "render")
RESOURCE_TYPES_BY_RESULT_KEY = {
    "dataset_id": "dataset",
    "model": "model",
    "evaluation": "evaluation",
    "parse": "parse",
}


@dataclass(frozen=True)
class JobAction:
    """A link, or with `is_post` a button. A button always needs the editor role."""

    label: str
    url: str
    is_post: bool = False
    needs_editor: bool = False
    is_primary: bool = False
    confirmation: str = ""


@dataclass(frozen=True)
class JobCard:
    """`note` says why an expected action is absent."""

    job: Job
    actions: list[JobAction]
    note: str

    @property
    def title_parts(self) -> tuple[str, str]:
        """The job's title, and the settings that a training's title ends with in parentheses."""
        title, separator, settings = self.job.title.rpartition(" (")
        if self.job.kind == "train" and separator and settings.endswith(")"):
            return title, settings.removesuffix(")")
        return self.job.title, ""


def build_job_cards(jobs: Sequence[Job]) -> list[JobCard]:
    """Return a card for each of `jobs`, with a query count that is independent of their number."""
    resources_by_job = _get_resources_by_job(jobs)
    deleted = _find_deleted_resources(key for keys in resources_by_job.values() for key in keys)
    batches = BatchParse.objects.filter(job__in=[job for job in jobs if job.kind == "batch"])
    batch_job_ids = set(batches.values_list("job", flat=True))
    records = ImportRecord.objects.filter(job__in=[job for job in jobs if job.kind in IMPORT_KINDS])
    undoable_job_ids = set(records.filter(undone_at=None).values_list("job", flat=True))
    cards = []
    for job in jobs:
        deleted_key = next((key for key in resources_by_job[job.pk] if key in deleted), "")
        note = f"Its {deleted_key.partition(':')[0]} has been deleted." if deleted_key else ""
        actions = list(_iterate_actions(job, has_resources=not deleted_key))
        if file_name := job.result.get("file"):
            if storage.file_exists(file_name):
                actions = [
                    JobAction("Download", reverse_cached("job-download", job.pk), is_primary=True),
                    *actions,
                ]
            else:
                note = "Its download has expired."
        if job.pk in batch_job_ids and job.ended:
            confirmation = "Delete this job and its download?"
            url = build_url("delete-batch", job.pk)
            actions.append(JobAction("Delete", url, is_post=True, confirmation=confirmation))
        if job.kind in IMPORT_KINDS and job.result and not deleted_key:
            label = "Undo…" if job.pk in undoable_job_ids else "Report"
            url = reverse_cached("admin:datasets_transfer_change", job.pk)
            actions.append(JobAction(label, url, needs_editor=True))
        cards.append(JobCard(job, actions, note))
    return cards


def _get_resources_by_job(jobs: Sequence[Job]) -> dict[int, list[str]]:
    """Return the keys of the rows that each job's actions need, by job id."""
    parse_job_ids = [job.pk for job in jobs if job.kind == "parse"]
    parse_ids = dict(Parse.objects.filter(job__in=parse_job_ids).values_list("job", "pk"))
    other_job_ids = [job.pk for job in jobs if job.kind in PARSE_PARAMETER_KINDS]
    parse_ids.update(Job.objects.filter(pk__in=other_job_ids).values_list("pk", "params__parse"))
    resources_by_job = {}
    for job in jobs:
        keys = [
            f"{resource_type}:{job.result[result_key]}"
            for result_key, resource_type in RESOURCE_TYPES_BY_RESULT_KEY.items()
            if job.result.get(result_key)
        ]
        if job.status != Job.Status.SUCCEEDED:
            keys += [key for key in job.uses if key.partition(":")[0] in RESOURCE_MANAGERS]
        if job.kind in ("parse", *PARSE_PARAMETER_KINDS):
            # No row has id 0, so a job without a `Parse` row reports it as deleted.
            keys.append(f"parse:{parse_ids.get(job.pk, 0)}")
        resources_by_job[job.pk] = keys
    return resources_by_job


def _find_deleted_resources(keys: Iterable[str]) -> set[str]:
    ids_by_type = defaultdict(set)
    for key in keys:
        resource_type, _, resource_id = key.partition(":")
        ids_by_type[resource_type].add(int(resource_id))
    deleted_keys: set[str] = set()
    for resource_type, ids in ids_by_type.items():
        rows = RESOURCE_MANAGERS[resource_type].filter(pk__in=ids)
        deleted_ids = ids.difference(rows.values_list("pk", flat=True))
        deleted_keys.update(f"{resource_type}:{resource_id}" for resource_id in deleted_ids)
    return deleted_keys


def _iterate_actions(job: Job, has_resources: bool) -> Iterator[JobAction]:
    result = job.result
    if not job.ended:
        yield JobAction("Cancel", build_url("cancel", job.pk), is_post=True)
    elif not has_resources:
        return
    elif job.status != Job.Status.SUCCEEDED:
        if can_retry(job):
            yield JobAction("Try again", build_url("retry", job.pk), is_post=True)
    elif result.get("evaluation"):
        yield JobAction("See the results", build_url("evaluation", result["evaluation"]))
    elif job.kind == "embed":
        yield JobAction("Label next", build_url("label-next", result["dataset_id"]))
    elif job.kind == "check":
        yield JobAction("See the findings", reverse_cached("checks:findings", result["dataset_id"]))
    elif result.get("comparison_jobs"):
        yield JobAction("Compare with the old model", build_url("job", job.pk))
    elif result.get("dataset_id") and result.get("model"):
        yield JobAction("See the model", build_url("models", result["dataset_id"]))
    elif result.get("dataset_id"):
        yield JobAction("Open the dataset", build_url("images", result["dataset_id"]))
    elif job.kind == "parse":
        yield JobAction("See the parse", build_url("upload", result["parse"]))
    elif job.kind == "train":
        url = build_url("evaluate", result["model"])
        yield JobAction(f"Evaluate model {result['model']}", url, is_post=True)
