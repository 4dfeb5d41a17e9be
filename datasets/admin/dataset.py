"""Admin pages that import, edit, export and delete a dataset."""

from typing import Any

from django.conf import settings
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path
from django.utils.html import format_html_join
from django.utils.safestring import SafeString

from datasets import selectors, services
from datasets.admin.base import ServiceAdmin, format_changelist_link, get_changed_value
from datasets.admin.forms import ExportForm, ImportForm
from datasets.importing import OPTION_NAMES, start_upload
from datasets.models import Dataset
from datasets.text_formatting import format_count
from ftsite.errors import UserError


@admin.register(Dataset)
class DatasetAdmin(ServiceAdmin):
    list_display = [
        "name",
        "format_image_links",
        "format_class_link",
        "format_object_count",
        "format_background",
        "changed",
    ]
    fields = [
        "name",
        "format_image_links",
        "format_class_link",
        "format_object_count",
        "format_coverage",
        "background",
    ]
    readonly_fields = [
        "format_image_links",
        "format_class_link",
        "format_object_count",
        "format_coverage",
    ]
    change_form_template = "admin/datasets/dataset_change_form.html"
    change_list_template = "admin/datasets/dataset_change_list.html"
    delete_confirmation_template = "admin/datasets/dataset_delete_confirmation.html"
    actions = None

    has_add_permission = admin.ModelAdmin.has_add_permission
    has_delete_permission = admin.ModelAdmin.has_delete_permission

    @admin.display(description="images")
    def format_image_links(self, dataset: Dataset) -> SafeString:
        links = [
            [
                format_changelist_link(
                    "image",
                    f"{image_count:,} {split}",
                    dataset__id__exact=dataset.pk,
                    split__exact=split,
                )
            ]
            for split, image_count in selectors.get_split_counts(dataset).items()
            if image_count
        ]
        return format_html_join(", ", "{}", links)

    @admin.display(description="classes")
    def format_class_link(self, dataset: Dataset) -> SafeString:
        classes = selectors.get_object_classes(dataset)
        text = format_count(classes.count(), "class", "es")
        if proposed_count := classes.filter(kind_proposed=True).count():
            text += f" ({proposed_count} with a proposed kind)"
        return format_changelist_link("objectclass", text, dataset__id__exact=dataset.pk)

    @admin.display(description="objects")
    def format_object_count(self, dataset: Dataset) -> str:
        return f"{selectors.count_objects(dataset):,}"

    @admin.display(description="annotated pixels")
    def format_coverage(self, dataset: Dataset) -> str:
        return f"{dataset.coverage:.0%}"

    @admin.display(description="pixels outside objects")
    def format_background(self, dataset: Dataset) -> str:
        label = "background" if dataset.background else "unlabelled"
        return f"{label} (proposed)" if dataset.background_proposed else label

    def save_model(self, request: HttpRequest, obj: Dataset, form: Any, change: bool) -> None:
        services.update_dataset(
            obj,
            name=get_changed_value(form, "name"),
            background=get_changed_value(form, "background"),
        )

    def get_urls(self) -> list[URLPattern]:
        export_view = self.admin_site.admin_view(self.export_view)
        return [
            path("<int:pk>/export/", export_view, name="datasets_dataset_export"),
            *super().get_urls(),
        ]

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = ImportForm(initial={"dataset": request.GET.get("dataset")})
        if request.method == "POST":
            form = ImportForm(request.POST, request.FILES)
        if form.is_valid():
            form_data = form.cleaned_data
            try:
                job = start_upload(
                    form_data["upload"],
                    form_data["listing"],
                    name=form_data["dataset"].name if form_data["dataset"] else form_data["name"],
                    dry_run=form_data["dry_run"],
                    user=request.user,
                    **{name: form_data[name] for name in OPTION_NAMES if form_data[name]},
                )
                return redirect("admin:datasets_transfer_change", job.pk)
            except UserError as error:
                form.add_error(None, str(error))
        return self.render_page(
            request,
            "import",
            title="Import annotated photos",
            form=form,
            max_upload_bytes=settings.MAX_UPLOAD_BYTES,
        )

    def export_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        dataset = get_object_or_404(Dataset, pk=pk)
        if not self.has_change_permission(request, dataset):
            raise PermissionDenied
        form = ExportForm(request.POST or None)
        if form.is_valid():
            try:
                job = services.start_export(
                    dataset, form.cleaned_data["format"], request.user, form.cleaned_data["masks"]
                )
                return redirect("admin:datasets_transfer_change", job.pk)
            except UserError as error:
                form.add_error(None, str(error))
        return self.render_page(request, "export", title=f"Export {dataset}", form=form)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> tuple:
        """Return row counts instead of Django's list of rows, and the jobs that block deletion."""
        (dataset,) = objs
        blocking_jobs = [f"Job {job.pk}: {job.title}" for job in selectors.get_active_jobs(dataset)]
        return [], selectors.count_related_rows(dataset), set(), blocking_jobs

    def delete_model(self, request: HttpRequest, obj: Dataset) -> None:
        services.delete_dataset(obj)
