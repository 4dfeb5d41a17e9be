"""The "Try it" page: uploading photos, polling their parse jobs and downloading the parses."""

from dataclasses import dataclass
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse

from datasets.models import Image
from datasets.photo import FORMAT_NAMES
from datasets.storage.photo_files import read_photo
from datasets.text_formatting import format_count
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import wait_for_job
from parsing.dashboard.actions import get_user, redirect_after_post
from parsing.dashboard.forms import MAX_UPLOAD_FILES, PARSE_FORMAT_CHOICES
from parsing.dashboard.links import build_url
from parsing.dashboard.pagination import get_page, get_query_ids
from parsing.dashboard.selectors import get_model_summaries, get_parse_summaries
from parsing.inputs import collect_from_parses
from parsing.models import Parse, TrainedModel
from parsing.selectors import get_active_model
from parsing.services.batches import start_batch
from parsing.services.parses import delete_parse, start_parse

UPLOADS_PER_PAGE = 24
JOB_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class UploadGroup:
    """The uploads of one page that `model` parsed. One download covers one model."""

    model: TrainedModel
    parses: list[Parse]

    @property
    def parse_ids(self) -> list[int]:
        return [parse.pk for parse in self.parses]

    @property
    def succeeded_ids(self) -> list[int]:
        return [parse.pk for parse in self.parses if parse.status == Job.Status.SUCCEEDED]


def list_uploads(request: HttpRequest) -> HttpResponse:
    """With `land` in the query, redirect to the viewer once every `parse` in it has ended."""
    selected_ids = get_query_ids(request.GET, "parse")
    uploads = get_parse_summaries().filter(origin=Parse.Origin.UPLOAD).select_related("job")
    uploads = uploads.filter(pk__in=selected_ids).order_by("pk") if selected_ids else uploads
    page = get_page(request, uploads, len(selected_ids) or UPLOADS_PER_PAGE)
    succeeded_ids = [parse.pk for parse in page if parse.status == Job.Status.SUCCEEDED]
    if (
        "land" in request.GET
        and succeeded_ids
        and all(not parse.job or parse.job.ended for parse in page)
    ):
        for parse in page:
            if parse.job and parse.job.error:
                messages.error(request, f"{parse.name}: {parse.job.error}")
        return redirect(build_url("upload", succeeded_ids[0], parse=selected_ids))
    models = get_model_summaries().select_related("dataset")
    models_by_id = {model.pk: model for model in models.order_by("dataset__name", "-active", "-pk")}
    groups: dict[int, UploadGroup] = {}
    for parse in page:
        group = groups.setdefault(parse.model_id, UploadGroup(models_by_id[parse.model_id], []))
        group.parses.append(parse)
    context = {
        "models": models_by_id.values(),
        "editable_models": [model for model in models_by_id.values() if model.dataset.is_editable],
        "selected_model": _select_model(request, models_by_id, list(groups.values())),
        "page": page,
        "groups": groups.values(),
        "selection_query": urlencode({"parse": selected_ids}, doseq=True),
        "format_choices": PARSE_FORMAT_CHOICES,
        "format_names": FORMAT_NAMES,
        "max_files": MAX_UPLOAD_FILES,
    }
    return render(request, "dashboard/uploads.html", context)


def _select_model(
    request: HttpRequest, models_by_id: dict[int, TrainedModel], groups: list[UploadGroup]
) -> TrainedModel | None:
    """Return the query's `model`, or else the active model of the first group's dataset."""
    for model_id in get_query_ids(request.GET, "model"):
        if model_id in models_by_id:
            return models_by_id[model_id]
    active_models = {model.dataset_id: model for model in models_by_id.values() if model.active}
    return active_models.get(groups[0].model.dataset_id) if groups else None


@redirect_after_post
def upload_photos(request: HttpRequest) -> str | None:
    model = get_object_or_404(TrainedModel, pk__in=get_query_ids(request.POST, "model")[:1])
    files, created_ids = request.FILES.getlist("photos"), []
    if not files:
        raise UserError("Choose at least one photo.")
    for file in files:
        name = file.name or "photo"
        try:
            created_ids.append(start_parse(model, file, name, user=get_user(request)).pk)
        except UserError as error:
            messages.error(request, f"{name}: {error}")
    return build_url("try", parse=created_ids) + "&land" if created_ids else None


@redirect_after_post
def parse_image(request: HttpRequest, pk: int) -> str | None:
    image = get_object_or_404(Image, pk=pk)
    model = get_active_model(image.dataset)
    parse = start_parse(model, read_photo(image.sha256), image.name, user=get_user(request))
    if parse.job and wait_for_job(parse.job, JOB_TIMEOUT_SECONDS).status == Job.Status.SUCCEEDED:
        return build_url("image", pk) + "#view=parse"
    return build_url("try", parse=parse.pk) + "&land"


@redirect_after_post
def download_parses(request: HttpRequest) -> str:
    """Export the query's `parse` ids, which must share one model, in the posted `format`."""
    selected_ids = get_query_ids(request.GET, "parse")
    model = get_object_or_404(get_parse_summaries(), pk__in=selected_ids[:1]).model
    parse_ids = model.parses.filter(pk__in=selected_ids).values_list("pk", flat=True)
    job = start_batch(
        model,
        collect_from_parses(parse_ids),
        format=request.POST.get("format"),
        user=get_user(request),
    )
    if wait_for_job(job, JOB_TIMEOUT_SECONDS).status == Job.Status.SUCCEEDED:
        return reverse("job-download", args=[job.pk])
    return build_url("job", job.pk)


@redirect_after_post
def delete_uploads(request: HttpRequest) -> str:
    """Delete the uploads with the query's `parse` ids."""
    uploads = get_parse_summaries().filter(origin=Parse.Origin.UPLOAD)
    parses = list(uploads.filter(pk__in=get_query_ids(request.GET, "parse")))
    for parse in parses:
        delete_parse(parse)
    messages.success(request, f"Deleted {format_count(len(parses), 'photo')}.")
    return build_url("try")


@redirect_after_post
def delete_upload(request: HttpRequest, pk: int) -> str:
    delete_parse(get_object_or_404(get_parse_summaries(), pk=pk, origin=Parse.Origin.UPLOAD))
    return build_url("try")
