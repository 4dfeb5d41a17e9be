"""Shared behaviour of endpoints that submit a job: queue limit, idempotency keys and `?wait=`."""

import functools
import hashlib
import json
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.http import Http404, QueryDict
from django.urls import resolve, reverse
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from rest_framework import exceptions, serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from ftsite.api.errors import Conflict
from ftsite.api.models import IdempotencyKey
from ftsite.api.serializers import JobSerializer
from ftsite.jobs.models import Job
from ftsite.jobs.services import wait_for_job
from ftsite.scope import FULL_SCOPE, use_scope

MAX_WAIT_SECONDS = 60
RETRY_AFTER_SECONDS = 10
MAX_KEY_LENGTH = 255
# Each waiting request blocks one server thread; the remaining threads stay available for pages.
MAX_WAITING_REQUESTS = 24

_wait_semaphore = threading.BoundedSemaphore(MAX_WAITING_REQUESTS)


class WaitSerializer(serializers.Serializer):
    wait = serializers.FloatField(
        default=0,
        min_value=0,
        max_value=MAX_WAIT_SECONDS,
        help_text="Seconds to wait for the job to end before responding.",
    )


IDEMPOTENCY_HEADER = OpenApiParameter(
    "Idempotency-Key",
    {"type": "string", "maxLength": MAX_KEY_LENGTH},
    OpenApiParameter.HEADER,
    description="Any text. Repeating the request with the same key returns the original job.",
)
LOCATION_HEADER = OpenApiParameter("Location", str, OpenApiParameter.HEADER, response=[200, 202])

document_wait_parameter = extend_schema(parameters=[WaitSerializer])


@dataclass(frozen=True)
class AcceptedJob:
    job: Job
    location: str


def accept_job(job: Job, location: str | None = None) -> AcceptedJob:
    """Pair a submitted job with the URL path of its output (default: the path of the job)."""
    return AcceptedJob(job, location or reverse("job-detail", args=[job.pk]))


def job_endpoint(
    request: Any, response: Any = JobSerializer
) -> Callable[[Callable[..., AcceptedJob]], Callable[..., Response]]:
    """Decorate a handler that returns an AcceptedJob to respond with the resource at its location.

    `request` and `response` are the serializers that the OpenAPI schema documents.
    """
    document_endpoint = extend_schema(
        request=request,
        parameters=[WaitSerializer, IDEMPOTENCY_HEADER, LOCATION_HEADER],
        responses={
            200: OpenApiResponse(response, "The job ended within `wait`."),
            202: OpenApiResponse(response, "The job is accepted. Follow `Location`."),
        },
    )

    def decorate_handler(handler: Callable[..., AcceptedJob]) -> Callable[..., Response]:
        @functools.wraps(handler)
        def handle_request(view: Any, request: Request, *args: Any, **kwargs: Any) -> Response:
            def call_handler() -> AcceptedJob:
                check_queue_capacity()
                return handler(view, request, *args, **kwargs)

            # Validate `wait` first, so that an invalid value submits no job.
            is_wait_requested = _parse_wait_seconds(request) > 0
            accepted = _submit_idempotently(request, call_handler)
            wait_if_requested(request, accepted.job)
            return Response(
                _serialize_resource(request, accepted.location),
                status=200 if is_wait_requested and accepted.job.ended else 202,
                headers={"Location": request.build_absolute_uri(accepted.location)},
            )

        return document_endpoint(handle_request)

    return decorate_handler


def job_action(
    request: Any, url_path: str | None = None
) -> Callable[[Callable[..., AcceptedJob]], Callable[..., Response]]:
    """Combine `job_endpoint` with a POST detail `action`."""

    def decorate_handler(handler: Callable[..., Any]) -> Callable[..., Response]:
        # Applied in the opposite order, `action` would discard the schema.
        return job_endpoint(request)(action(["post"], detail=True, url_path=url_path)(handler))

    return decorate_handler


@use_scope(FULL_SCOPE)
def check_queue_capacity() -> None:
    """Raise Throttled if FT_MAX_QUEUE jobs are queued."""
    if Job.objects.filter_queued().count() >= settings.FT_MAX_QUEUE:
        message = f"The queue is full: FT_MAX_QUEUE is {settings.FT_MAX_QUEUE:,} jobs."
        raise exceptions.Throttled(RETRY_AFTER_SECONDS, message, "queue_full")


def wait_if_requested(request: Request, job: Job) -> None:
    """Wait up to `?wait=` seconds for `job` and refresh it, unless too many requests wait."""
    timeout = _parse_wait_seconds(request)
    if timeout > 0 and not job.ended and _wait_semaphore.acquire(blocking=False):
        try:
            wait_for_job(job, timeout)
        finally:
            _wait_semaphore.release()


def _parse_wait_seconds(request: Request) -> float:
    serializer = WaitSerializer(data=request.query_params)
    serializer.is_valid(raise_exception=True)
    return serializer.validated_data["wait"]


def _submit_idempotently(request: Request, call_handler: Callable[[], AcceptedJob]) -> AcceptedJob:
    """Return the job recorded for the request's idempotency key, or else `call_handler()`.

    If the job's resource has been deleted, the request is handled again.
    """
    header_name = IDEMPOTENCY_HEADER.name
    key = request.headers.get(header_name)
    if not key:
        return call_handler()
    if len(key) > MAX_KEY_LENGTH or "\0" in key:
        message = f"Expected at most {MAX_KEY_LENGTH} characters and no NUL."
        raise exceptions.ValidationError({header_name: message})
    assert request.user.is_authenticated
    fingerprint = _compute_fingerprint(request)
    # A concurrent duplicate blocks on the unique index until this transaction ends. A rollback
    # releases the key.
    with transaction.atomic():
        record, _ = IdempotencyKey.objects.get_or_create(
            user=request.user, key=key, defaults={"fingerprint": fingerprint}
        )
        if record.fingerprint != fingerprint:
            raise Conflict(f"This {header_name} was used for a different request.")
        if record.job is None or not _resource_exists(request, record.location):
            accepted = call_handler()
            record.job, record.location = accepted.job, accepted.location
            record.save()
    return AcceptedJob(record.job, record.location)


def _compute_fingerprint(request: Request) -> str:
    """Return the SHA-256 of the path and parsed body. A raw multipart body's boundary is random."""

    def hash_upload(upload: UploadedFile) -> str:
        digest = hashlib.file_digest(upload, "sha256").hexdigest()
        upload.seek(0)
        return f"{digest} {upload.name}"

    data = dict(request.data.lists()) if isinstance(request.data, QueryDict) else request.data
    canonical_json = json.dumps([request.path, data], sort_keys=True, default=hash_upload)
    return hashlib.sha256(canonical_json.encode()).hexdigest()


def _resource_exists(request: Request, location: str) -> bool:
    try:
        _create_view(request, location).get_object()
    except Http404:
        return False
    return True


def _serialize_resource(request: Request, location: str) -> Any:
    """Return the data of a GET response for the URL path `location`."""
    view = _create_view(request, location)
    return view.get_serializer(view.get_object()).data


def _create_view(request: Request, location: str) -> Any:
    route = resolve(location)
    return route.func.cls(  # type: ignore[attr-defined]
        request=request, kwargs=route.kwargs, action="retrieve", format_kwarg=None
    )
