from typing import Any

from django.db.models import Q
from django.http import FileResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, parsers, views, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.settings import api_settings

from datasets.api.serializers import ImportRequestSerializer, ImportSerializer, UndoReportSerializer
from datasets.api.validation import validate_request
from datasets.importing import OPTION_NAMES, confirm_import, start_upload
from datasets.importing.undo import get_import_record, undo_import
from ftsite.accounts.files import make_file_response
from ftsite.api.job_submission import (
    AcceptedJob,
    accept_job,
    document_wait_parameter,
    job_endpoint,
    wait_if_requested,
)
from ftsite.jobs.models import Job


class ImportViewSet(viewsets.ReadOnlyModelViewSet):
    """Import jobs, newest first. Cancel or retry one under `/jobs/`, by the same id."""

    queryset = Job.objects.filter(Q(kind="import") | Q(import_record__isnull=False)).select_related(
        "owner"
    )
    serializer_class = ImportSerializer
    parser_classes = [parsers.MultiPartParser]
    filterset_fields = ["status"]

    @job_endpoint(request=ImportRequestSerializer, response=ImportSerializer)
    def create(self, request: Request) -> AcceptedJob:
        """Import a zip file into a new or existing dataset."""
        request_data = validate_request(ImportRequestSerializer, request)
        job = start_upload(
            request_data["file"],
            name=request_data.get("name"),
            dry_run=request_data["dry_run"],
            user=request.user,
            **{name: request_data[name] for name in OPTION_NAMES},
        )
        return accept_job(job, reverse("import-detail", args=[job.pk]))

    @document_wait_parameter
    def retrieve(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        """Return the import's progress and, once it has succeeded, its report."""
        job = self.get_object()
        wait_if_requested(request, job)
        return Response(self.get_serializer(job).data)

    @job_endpoint(request=None, response=ImportSerializer)
    @action(  # type: ignore[type-var]
        ["post"], detail=True, parser_classes=api_settings.DEFAULT_PARSER_CLASSES
    )
    def confirm(self, request: Request, pk: str) -> AcceptedJob:
        """Import the files of this dry run, which are retained for a day."""
        job = confirm_import(self.get_object(), request.user)
        return accept_job(job, reverse("import-detail", args=[job.pk]))

    @extend_schema(request=None, responses=UndoReportSerializer)
    @action(["post"], detail=True, parser_classes=api_settings.DEFAULT_PARSER_CLASSES)
    def undo(self, request: Request, pk: str) -> Response:
        """Revert the annotations that this import changed, and delete the images that it added."""
        record = get_import_record(self.get_object().pk)
        return Response(undo_import(record, request.user).to_json())

    @extend_schema(responses={(200, "image/jpeg"): OpenApiTypes.BINARY})
    @action(detail=True, url_path="contact-sheet")
    def contact_sheet(self, request: Request, pk: str) -> FileResponse:
        """Return a few of the photos with their masks, as they were read."""
        if not (storage_name := self.get_object().result.get("contact_sheet")):
            raise exceptions.NotFound(f"Import {pk} has no contact sheet.")
        return make_file_response(storage_name)


class DownloadView(views.APIView):
    @extend_schema(responses={(200, "application/zip"): OpenApiTypes.BINARY})
    def get(self, request: Request, pk: int) -> FileResponse:
        """Download the zip file produced by an export job or a batch parse job."""
        job = get_object_or_404(Job, pk=pk)
        if "file" not in job.result:
            raise exceptions.NotFound(f"Job {pk} has no download. Its status is '{job.status}'.")
        return make_file_response(job.result["file"])
