"""The review page, and the JSON views that its scripts call."""

from collections.abc import Callable
from functools import wraps
from http import HTTPStatus

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from datasets.models import GROUND_TRUTH_SPLITS, Dataset, Image, Split
from datasets.selectors import get_split_counts
from datasets.versions import StaleVersion
from ftsite.accounts.roles import Role, require_role
from ftsite.errors import UserError
from parsing.dashboard.actions import get_user
from parsing.dashboard.links import build_url
from parsing.dashboard.pagination import get_query_ids
from parsing.dashboard.selectors import find_active_model_parse
from parsing.dashboard.viewer_data import Json, compute_grid_shape
from parsing.dashboard.views.viewer_lists import get_back_url
from parsing.review import page_data, services
from parsing.review.links import build_review_url
from parsing.review.payloads import Draft, MergeRequest, PrepareRequest, SegmentRequest, Source
from parsing.review.selectors import find_active_model_id, list_upcoming_ids

# Bounds the length of the URL. The photos skipped earliest are offered again.
MAX_SKIPPED_COUNT = 200
ACTION_NAMES = ("parse", "prepare", "segment", "merge", "accept")


@require_safe
@require_role(Role.EDITOR)
def redirect_to_next(request: HttpRequest, pk: int) -> HttpResponse:
    dataset = get_object_or_404(Dataset, pk=pk)
    if upcoming_ids := list_upcoming_ids(dataset):
        return redirect(build_review_url(upcoming_ids[0]))
    messages.info(request, "No photo is waiting for review.")
    return redirect(build_url("label-next", pk))


@require_safe
@never_cache
@require_role(Role.EDITOR)
def show_review(request: HttpRequest, pk: int) -> HttpResponse:
    """The query is that of `build_review_url`."""
    image = _get_image(pk)
    dataset, parse = image.dataset, find_active_model_parse(image)
    model_id = find_active_model_id(image)
    uses_parse = parse and (not image.annotation_id or request.GET.get("source") == "parse")
    source = Source(parse=parse.pk) if parse and uses_parse else Source(version=image.version)

    back_url = get_back_url(request)
    skipped_ids = get_query_ids(request.GET, "skipped")[-MAX_SKIPPED_COUNT:]
    upcoming_ids = [] if back_url else list_upcoming_ids(dataset, {pk, *skipped_ids})
    next_url, skip_url = back_url or build_url("label-next", dataset.pk), None
    if upcoming_ids:
        next_url = build_review_url(upcoming_ids[0], skipped_ids=skipped_ids)
        skip_url = build_review_url(upcoming_ids[0], skipped_ids=[*skipped_ids, pk])
    source_urls = {
        name: build_review_url(pk, back=back_url, source=name, skipped_ids=skipped_ids)
        for name in ("annotation", "parse")
    }

    height, width = compute_grid_shape(image.shape)
    data = page_data.serialize_source(image, source) | {
        "name": image.name,
        "dataset_id": dataset.pk,
        "width": width,
        "height": height,
        "source": source.model_dump(),
        "base_version": image.version,
        "selected_index": next(iter(get_query_ids(request.GET, "object")), None),
        "new_class_colors": page_data.list_new_class_colours(dataset),
        "needs_parse": bool(model_id and not parse and not image.annotation_id),
        "upcoming_ids": upcoming_ids,
        "urls": {name: reverse(f"review:{name}", args=[pk]) for name in ACTION_NAMES}
        | {"next": next_url, "annotation": source_urls["annotation"]},
    }
    split_counts = get_split_counts(dataset)
    context = {
        "data": data,
        "image": image,
        "parse": parse,
        "uses_parse": uses_parse,
        "model_id": model_id,
        "source_urls": source_urls,
        "back_url": back_url,
        "skip_url": skip_url,
        "annotated_count": sum(split_counts[split] for split in GROUND_TRUTH_SPLITS),
        "pending_count": split_counts[Split.UNANNOTATED] + split_counts[Split.PREDICTED],
    }
    return render(request, "review/review.html", context)


def respond_with_json(view: Callable[[HttpRequest, Image], Json]) -> Callable[..., JsonResponse]:
    """Decorate a POST-only `view` of one image. A `UserError` becomes `{"error": message}`."""

    @require_POST
    @wraps(view)
    def handle_post(request: HttpRequest, pk: int) -> JsonResponse:
        image = _get_image(pk)
        try:
            return JsonResponse(view(request, image))
        except StaleVersion as error:
            version = error.current_version
            newer_version = page_data.serialize_newer_version(image, version) if version else None
            body = {"error": str(error), "newer_version": newer_version}
            return JsonResponse(body, status=HTTPStatus.CONFLICT)
        except UserError as error:
            return JsonResponse({"error": str(error)}, status=HTTPStatus.BAD_REQUEST)

    return handle_post


@respond_with_json
def parse_image(request: HttpRequest, image: Image) -> Json:
    services.parse_image(image, get_user(request))
    return {}


@respond_with_json
def prepare_images(request: HttpRequest, image: Image) -> Json:
    upcoming_ids = PrepareRequest.from_body(request.body).upcoming_ids
    services.prepare_images(image, upcoming_ids, get_user(request))
    return {}


@respond_with_json
def segment_prompt(request: HttpRequest, image: Image) -> Json:
    segment_request = SegmentRequest.from_body(request.body)
    return {"outlines": services.segment_prompt(image, segment_request, get_user(request))}


@respond_with_json
def merge_objects(request: HttpRequest, image: Image) -> Json:
    return services.merge_objects(image, MergeRequest.from_body(request.body))


@respond_with_json
def accept_draft(request: HttpRequest, image: Image) -> Json:
    version = services.accept_draft(image, Draft.from_body(request.body), get_user(request))
    return {"version": version.number}


def _get_image(pk: int) -> Image:
    return get_object_or_404(Image.objects.select_related("dataset"), pk=pk)
