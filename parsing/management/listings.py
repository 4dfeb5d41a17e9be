"""The rows that the `list` command prints, as JSON records and as a text table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from datasets.models import Dataset
from datasets.selectors import get_object_classes, get_split_counts
from ftsite.jobs.models import Job
from parsing.models import Evaluation, TrainedModel

type Record = dict[str, Any]


@dataclass(frozen=True)
class Listing:
    """`select_rows` takes a dataset, or None for all. `columns` are the keys in the text table."""

    select_rows: Callable[[Dataset | None], QuerySet]
    build_record: Callable[[Any], Record]
    columns: str


def format_table(records: Sequence[Record], columns: str) -> str:
    """Return the space-separated keys `columns` of `records`, aligned under their names."""
    keys = columns.split()
    rows = [keys, *([_format_value(record.get(key)) for key in keys] for record in records)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def _format_value(value: object) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case float():
            return f"{value:.1f}"
        case datetime():
            return f"{timezone.localtime(value):%Y-%m-%d %H:%M}"
        case dict():
            return " ".join(f"{key}={item}" for key, item in value.items()) or "-"
    return str(value)


def _filter_by_dataset(rows: QuerySet, lookup: str, dataset: Dataset | None) -> QuerySet:
    return rows.filter(**{lookup: dataset.pk}) if dataset else rows.all()


def _select_jobs(dataset: Dataset | None) -> QuerySet[Job]:
    jobs = Job.objects.filter_by_resource(dataset.resource) if dataset else Job.objects.all()
    return jobs.select_related("owner").defer("params")


def _build_dataset_record(dataset: Dataset) -> Record:
    splits = get_split_counts(dataset)
    return {
        "id": dataset.pk,
        "name": dataset.name,
        "images": sum(splits.values()),
        "splits": splits,
        "classes": get_object_classes(dataset).count(),
        "models": dataset.models.count(),
        "active_model": dataset.models.filter(active=True).values_list("pk", flat=True).first(),
        "created": dataset.created,
    }


def _build_model_record(model: TrainedModel) -> Record:
    return {
        "id": model.pk,
        "dataset": model.dataset.name,
        "active": model.active,
        "preset": model.preset,
        "changes": model.changes,
        "images": model.image_count,
        "previous": model.previous_id,
        "imported": model.imported,
        "owner": model.owner and model.owner.get_username(),
        "created": model.created,
    }


def _build_evaluation_record(evaluation: Evaluation) -> Record:
    return {
        "id": evaluation.pk,
        "dataset": evaluation.model.dataset.name,
        "model": evaluation.model_id,
        "changes": evaluation.changes,
        "images": evaluation.image_count,
        "created": evaluation.created,
        **(evaluation.measures or {}),
    }


def _build_job_record(job: Job) -> Record:
    fields = "kind", "title", "status", "stage", "progress", "error", "created_at", "ended_at"
    return {
        "id": job.pk,
        "owner": job.owner and job.owner.get_username(),
        **{name: getattr(job, name) for name in fields},
    }


LISTINGS = {
    "datasets": Listing(
        lambda dataset: _filter_by_dataset(Dataset.objects.all(), "pk", dataset),
        _build_dataset_record,
        "id name images classes models active_model created",
    ),
    "models": Listing(
        lambda dataset: _filter_by_dataset(
            TrainedModel.objects.select_related("dataset", "owner"), "dataset", dataset
        ),
        _build_model_record,
        "id dataset active preset images previous owner created changes",
    ),
    "evaluations": Listing(
        lambda dataset: _filter_by_dataset(
            Evaluation.objects.select_related("model__dataset").defer("tally"),
            "model__dataset",
            dataset,
        ),
        _build_evaluation_record,
        "id dataset model images miou mask_ap keep_rate created changes",
    ),
    "jobs": Listing(_select_jobs, _build_job_record, "id kind status owner created_at title"),
}
