"""The home page and the job pages."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from datasets.importing.report import ImportReport
from ftsite.jobs import services
from ftsite.jobs.models import Job
from parsing.dashboard.actions import redirect_after_post
from parsing.dashboard.forms import EXPORT_FORMAT_CHOICES
from parsing.dashboard.links import build_url
from parsing.dashboard.measures import find_model_comparison
from parsing.dashboard.pagination import get_page
from parsing.dashboard.selectors import (
    get_job_summaries,
    get_model_summaries,
    list_dataset_overviews,
    list_recent_jobs,
)
from parsing.models import BatchParse
from parsing.services import batches

JOBS_PER_PAGE = 30
# Review mode submits one of these for each click or photo.
UNLISTED_JOB_KINDS = ("segment", "prepare_review")


def show_home(request: HttpRequest) -> HttpResponse:
    context = {
        "overviews": list_dataset_overviews(),
        "jobs": list_recent_jobs(ended_count=5),
        "format_choices": EXPORT_FORMAT_CHOICES,
    }
    return render(request, "dashboard/home.html", context)


def list_jobs(request: HttpRequest) -> HttpResponse:
    page = get_page(
        request, get_job_summaries().exclude(kind__in=UNLISTED_JOB_KINDS), JOBS_PER_PAGE
    )
    return render(request, "dashboard/jobs.html", {"page": page})


def show_job(request: HttpRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(get_job_summaries(), pk=pk)
    context: dict[str, Any] = {"job": job, "jobs": [job]}
    if job.kind == "import" and job.result:
        context["summary_lines"] = ImportReport.from_json(job.result).summary
    if job.kind == "train" and (model := get_model_summaries().filter(job=job).first()):
        context["comparison"] = find_model_comparison(model)
    return render(request, "dashboard/job.html", context)


@redirect_after_post
def cancel_job(request: HttpRequest, pk: int) -> None:
    services.cancel_job(get_object_or_404(Job, pk=pk))


@redirect_after_post
def retry_job(request: HttpRequest, pk: int) -> None:
    services.retry_job(get_object_or_404(Job, pk=pk))


@redirect_after_post
def delete_batch(request: HttpRequest, pk: int) -> str:
    batches.delete_batch(get_object_or_404(BatchParse, job=pk))
    messages.success(request, f"Deleted job {pk} and its download.")
    return build_url("jobs")
