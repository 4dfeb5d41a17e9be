from typing import Any

from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from datasets import selectors, services, versions
from datasets.admin.base import ServiceAdmin, format_changelist_link
from datasets.models import DeletedImage, Image, ObjectClass, Split
from datasets.text_formatting import format_count

ImageQuerySet = QuerySet[Image]


class ClassFilter(admin.SimpleListFilter):
    """Filters images by class. Classes are per dataset, so a dataset must be selected first."""

    title = "class"
    parameter_name = "showing"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[Any, str]]:
        dataset_id = request.GET.get("dataset__id__exact", "")
        if not dataset_id.isdecimal():
            return []
        classes = ObjectClass.objects.filter(dataset_id=int(dataset_id)).order_by("name")
        return list(classes.values_list("pk", "name"))

    def queryset(self, request: HttpRequest, queryset: ImageQuerySet) -> ImageQuerySet:
        if not (class_id := self.value()):
            return queryset
        row = ObjectClass.objects.filter(pk=class_id).first() if class_id.isdecimal() else None
        return queryset & selectors.get_images_with_class(row) if row else queryset.none()


def _create_move_action(split: Split, description: str) -> Any:
    def move_images(
        model_admin: admin.ModelAdmin, request: HttpRequest, images: ImageQuerySet
    ) -> None:
        selected_count = images.count()
        moved_count = services.move_images(images, split)
        model_admin.message_user(request, f"Moved {format_count(moved_count, 'image')} to {split}.")
        if moved_count < selected_count:
            skipped_count = selected_count - moved_count
            message = f"Not moved: {skipped_count:,} unannotated, or predicted and not accepted."
            model_admin.message_user(request, message, messages.WARNING)

    move_images.__name__ = f"move_to_{split}"
    return admin.action(description=description, permissions=["change"])(move_images)


@admin.register(Image)
class ImageAdmin(ServiceAdmin):
    list_display = [
        "format_thumbnail",
        "name",
        "split",
        "get_object_count",
        "format_size",
        "dataset",
    ]
    list_display_links = ["format_thumbnail", "name"]
    list_filter = ["dataset", "split", ClassFilter]
    list_select_related = ["dataset", "annotation"]
    list_per_page = 50
    search_fields = ["name"]
    fields = ["format_preview", "name", "dataset", "split", "get_object_count", "format_size"]
    readonly_fields = ["format_preview", "get_object_count", "format_size"]
    actions = [
        _create_move_action(Split.TRAIN, "Move to train"),
        _create_move_action(Split.VAL, "Move to val"),
        _create_move_action(Split.TEST, "Move to test"),
        _create_move_action(Split.UNUSED, "Leave unused: neither train nor test on them"),
        "accept_predictions",
        "delete_images",
    ]

    def has_change_permission(self, request: HttpRequest, obj: Image | None = None) -> bool:
        """Allow the changelist actions, but keep the detail page read-only."""
        return obj is None and super().has_change_permission(request)

    @admin.display(description="photo")
    def format_thumbnail(self, image: Image) -> SafeString:
        return _format_image_tag("thumbnail", image, "max-width: 128px; max-height: 72px")

    @admin.display(description="photo")
    def format_preview(self, image: Image) -> SafeString:
        return _format_image_tag("preview", image, "max-width: 100%; max-height: 70vh")

    @admin.display(description="objects", ordering="annotation__object_count")
    def get_object_count(self, image: Image) -> int | None:
        return image.annotation.object_count if image.annotation else None

    @admin.display(description="size")
    def format_size(self, image: Image) -> str:
        return f"{image.width}×{image.height}"

    @admin.action(description="Accept predictions as annotations", permissions=["change"])
    def accept_predictions(self, request: HttpRequest, images: ImageQuerySet) -> None:
        accepted_count = versions.accept_predictions(images, request.user)
        self.message_user(request, f"Accepted {format_count(accepted_count, 'prediction')}.")

    @admin.action(description="Delete", permissions=["change"])
    def delete_images(self, request: HttpRequest, images: ImageQuerySet) -> None:
        deleted_count = services.delete_images(images)
        self.message_user(
            request,
            format_html(
                "Deleted {}. For {} days, you can restore them from the {}.",
                format_count(deleted_count, "image"),
                services.DELETED_IMAGE_TTL.days,
                format_changelist_link("deletedimage", "deleted images"),
            ),
        )


@admin.register(DeletedImage)
class DeletedImageAdmin(ServiceAdmin):
    list_display = fields = ("name", "dataset", "split", "deleted_at", "expires_at")
    list_display_links = None
    list_filter = ["dataset"]
    search_fields = ["name"]
    actions = ["restore_images", "purge_images"]

    def get_queryset(self, request: HttpRequest) -> ImageQuerySet:
        return super().get_queryset(request).filter(deleted_at__isnull=False)

    def has_change_permission(self, request: HttpRequest, obj: Image | None = None) -> bool:
        return obj is None and super().has_change_permission(request)

    @admin.action(description="Restore", permissions=["change"])
    def restore_images(self, request: HttpRequest, images: ImageQuerySet) -> None:
        restored_count = services.restore_images(images)
        self.message_user(request, f"Restored {format_count(restored_count, 'image')}.")

    @admin.action(description="Delete permanently…", permissions=["change"])
    def purge_images(self, request: HttpRequest, images: ImageQuerySet) -> HttpResponse | None:
        if "confirm" in request.POST:
            services.purge_images(images)
            self.message_user(request, "The images are being deleted permanently.")
            return None
        return self.render_page(
            request,
            "purge",
            title="Delete permanently",
            image_count=images.count(),
            selected_ids=request.POST.getlist("_selected_action"),
        )


def _format_image_tag(url_name: str, image: Image, style: str) -> SafeString:
    url = reverse(f"datasets:{url_name}", args=[image.pk])
    return format_html('<img src="{}" alt="{}" loading="lazy" style="{}">', url, image.name, style)
