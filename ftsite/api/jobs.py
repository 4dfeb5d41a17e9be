from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from ftsite.api.errors import Conflict
from ftsite.api.job_submission import (
    AcceptedJob,
    accept_job,
    document_wait_parameter,
    job_action,
    wait_if_requested,
)
from ftsite.api.serializers import JobSerializer
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import cancel_job, retry_job


class JobViewSet(viewsets.ReadOnlyModelViewSet):
    """Queued, running and ended jobs, newest first."""

    queryset = Job.objects.select_related("owner").order_by("-id")
    serializer_class = JobSerializer
    filterset_fields = ["kind", "status"]

    @document_wait_parameter
    def retrieve(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        """Return a job's progress, and its result or error message."""
        job = self.get_object()
        wait_if_requested(request, job)
        return Response(self.get_serializer(job).data)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        """Cancel a job. A job that has already ended is unchanged."""
        job = self.get_object()
        cancel_job(job)
        return Response(self.get_serializer(job).data)

    @job_action(request=None)
    def retry(self, request: Request, pk: str) -> AcceptedJob:
        """Requeue a failed or cancelled job."""
        job = self.get_object()
        try:
            retry_job(job)
        except UserError as error:
            raise Conflict(error.api_message) from error
        return accept_job(job)
