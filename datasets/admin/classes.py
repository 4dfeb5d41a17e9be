from typing import Any

from django.contrib import admin
from django.contrib.admin.widgets import AdminTextInputWidget
from django.db.models import QuerySet
from django.db.models.functions import Lower
from django.http import HttpRequest, HttpResponse
from django.utils.safestring import SafeString

from datasets import services
from datasets.admin.base import ServiceAdmin, format_changelist_link, get_changed_value
from datasets.formats.class_names import normalize_name
from datasets.models import ObjectClass
from datasets.scene import Kind
from datasets.text_formatting import format_count
from ftsite.errors import UserError

ClassQuerySet = QuerySet[ObjectClass]


@admin.register(ObjectClass)
class ClassAdmin(ServiceAdmin):
    list_display = [
        "name",
        "number",
        "format_kind",
        "format_image_link",
        "object_count",
        "is_learned",
        "format_aliases",
        "dataset",
    ]
    list_filter = ["dataset", "kind", "kind_proposed", "ignored"]
    list_per_page = 500
    # Sorting by name lists a misspelled class next to the intended one.
    ordering = ["dataset", Lower("name")]
    search_fields = ["name"]
    fields = [
        "name",
        "kind",
        "ignored",
        "number",
        "format_aliases",
        "format_image_link",
        "object_count",
    ]
    readonly_fields = ["number", "format_aliases", "format_image_link", "object_count"]
    actions = [
        "merge_classes",
        "mark_as_things",
        "mark_as_stuff",
        "ignore_classes",
        "unignore_classes",
    ]

    @admin.display(description="kind", ordering="kind")
    def format_kind(self, row: ObjectClass) -> str:
        return f"{row.kind} (proposed)" if row.kind_proposed else row.kind

    @admin.display(description="images", ordering="image_count")
    def format_image_link(self, row: ObjectClass) -> SafeString:
        return format_changelist_link(
            "image", row.image_count, dataset__id__exact=row.dataset_id, showing=row.pk
        )

    @admin.display(description="learned", boolean=True, ordering="-ignored")
    def is_learned(self, row: ObjectClass) -> bool:
        return not row.ignored

    @admin.display(description="also named")
    def format_aliases(self, row: ObjectClass) -> str:
        return ", ".join(alias for alias in row.aliases if alias != normalize_name(row.name))

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "name":
            kwargs["widget"] = AdminTextInputWidget
        return super().formfield_for_dbfield(db_field, request, **kwargs)

    def save_model(self, request: HttpRequest, obj: ObjectClass, form: Any, change: bool) -> None:
        services.update_class(
            obj,
            name=get_changed_value(form, "name"),
            kind=get_changed_value(form, "kind"),
            ignored=get_changed_value(form, "ignored"),
        )

    @admin.action(description="Merge into one class…", permissions=["change"])
    def merge_classes(self, request: HttpRequest, classes: ClassQuerySet) -> HttpResponse | None:
        rows = sorted(classes, key=lambda row: -row.object_count)
        if len(rows) < 2 or len({row.dataset_id for row in rows}) > 1:
            raise UserError("Select two or more classes of one dataset.")
        target = next((row for row in rows if str(row.pk) == request.POST.get("target")), None)
        if target is None:
            return self.render_page(request, "merge", title="Merge classes", classes=rows)
        services.merge_classes(rows, target)
        self.message_user(
            request, f"Merged {format_count(len(rows) - 1, 'class', 'es')} into {target}."
        )
        return None

    @admin.action(description="Set as things", permissions=["change"])
    def mark_as_things(self, request: HttpRequest, classes: ClassQuerySet) -> None:
        self._report_update(request, services.set_kind(classes, Kind.THING), "set as things")

    @admin.action(description="Set as stuff", permissions=["change"])
    def mark_as_stuff(self, request: HttpRequest, classes: ClassQuerySet) -> None:
        self._report_update(request, services.set_kind(classes, Kind.STUFF), "set as stuff")

    @admin.action(description="Ignore: neither learn nor score", permissions=["change"])
    def ignore_classes(self, request: HttpRequest, classes: ClassQuerySet) -> None:
        self._report_update(request, services.set_ignored(classes, True), "ignored")

    @admin.action(description="Stop ignoring", permissions=["change"])
    def unignore_classes(self, request: HttpRequest, classes: ClassQuerySet) -> None:
        self._report_update(request, services.set_ignored(classes, False), "no longer ignored")

    def _report_update(self, request: HttpRequest, class_count: int, outcome: str) -> None:
        self.message_user(request, f"{format_count(class_count, 'class', 'es')} {outcome}.")
