"""Admin pages that show the progress and the result of import and export jobs."""

from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect

from datasets.admin.base import ServiceAdmin
from datasets.importing import confirm_import, has_input_files
from datasets.importing.report import ImportReport
from datasets.importing.undo import get_import_record, undo_import
from datasets.models import Dataset, ImportRecord, Transfer
from ftsite import storage
from ftsite.accounts.files import get_file_url
from ftsite.jobs.models import Job
from ftsite.jobs.services import can_retry, cancel_job, retry_job

SKIP_RECORDS_PER_PAGE = 500


@admin.register(Transfer)
class TransferAdmin(ServiceAdmin):
    list_display = ["title", "status", "owner", "created_at"]
    list_filter = ["status"]
    list_select_related = ["owner"]
    actions = None

    def get_queryset(self, request: HttpRequest) -> QuerySet[Transfer]:
        is_transfer = Q(kind__in=["import", "export"]) | Q(import_record__isnull=False)
        return super().get_queryset(request).filter(is_transfer).defer("result")

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> Any:
        return self._call_view(self._render_job, request, object_id)

    def _render_job(self, request: HttpRequest, object_id: str) -> HttpResponse:
        if not self.has_change_permission(request):
            raise PermissionDenied
        if not (job := self.get_object(request, object_id)):
            raise Http404(f"There is no import or export with id {object_id}.")
        if request.method == "POST":
            return redirect("admin:datasets_transfer_change", self._run_action(request, job).pk)
        context: dict[str, Any] = {"title": job.title, "job": job, "can_retry": can_retry(job)}
        if job.status == job.Status.SUCCEEDED and job.kind == "export":
            context["download_url"] = _find_file_url(job.result["file"])
        elif job.status == job.Status.SUCCEEDED:
            context |= _build_report_context(job, request.GET.get("page"))
        return self.render_page(request, "transfer", **context)

    def _run_action(self, request: HttpRequest, job: Job) -> Job:
        """Run the action that the submitted button names. Return the job to display next."""
        if "confirm" in request.POST:
            return confirm_import(job, request.user)
        if "undo" in request.POST:
            self.message_user(request, undo_import(get_import_record(job.pk), request.user).summary)
        elif "retry" in request.POST:
            retry_job(job)
        else:
            cancel_job(job)
        return job


def _build_report_context(job: Job, page_number: str | None) -> dict[str, Any]:
    report = ImportReport.from_json(job.result)
    return {
        "report": report,
        "record": ImportRecord.objects.filter(job=job).first(),
        "skip_records": Paginator(report.skip_records, SKIP_RECORDS_PER_PAGE).get_page(page_number),
        "dataset_exists": report.dataset_id
        and Dataset.objects.filter(pk=report.dataset_id).exists(),
        "can_confirm": report.dry_run and has_input_files(job),
        "contact_sheet_url": _find_file_url(report.contact_sheet),
    }


def _find_file_url(storage_name: str | None) -> str | None:
    return (
        get_file_url(storage_name) if storage_name and storage.file_exists(storage_name) else None
    )
