from typing import Any

from django.contrib import admin, messages
from django.forms import Form
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.html import format_html
from django.utils.http import urlencode
from django.utils.safestring import SafeString

from ftsite.errors import UserError


class ServiceAdmin(admin.ModelAdmin):
    """An admin that writes only through services and displays a `UserError` as a message."""

    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER

    class Media:
        css = {"all": ["datasets/admin.css"]}

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        """Post each field's displayed value, so that a concurrent edit is not seen as a change."""
        return super().formfield_for_dbfield(db_field, request, show_hidden_initial=True, **kwargs)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return self._call_view(super().changeform_view, request, *args, **kwargs)

    def changelist_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return self._call_view(super().changelist_view, request, *args, **kwargs)

    def delete_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return self._call_view(super().delete_view, request, *args, **kwargs)

    def render_page(
        self, request: HttpRequest, template_name: str, **context: Any
    ) -> TemplateResponse:
        context |= self.admin_site.each_context(request) | {"opts": self.opts}
        return TemplateResponse(request, f"admin/datasets/{template_name}.html", context)

    def _call_view(self, view: Any, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        """Call `view`. On a `UserError`, redirect to the same page and display the message."""
        try:
            return view(request, *args, **kwargs)
        except UserError as error:
            self.message_user(request, str(error), messages.ERROR)
            return HttpResponseRedirect(request.get_full_path())


def get_changed_value(form: Form, field_name: str) -> Any:
    """Return the cleaned value of the field, or None if the user did not change it."""
    return form.cleaned_data[field_name] if field_name in form.changed_data else None


def format_changelist_link(model_name: str, text: object, **filters: object) -> SafeString:
    url = reverse(f"admin:datasets_{model_name}_changelist")
    return format_html('<a href="{}?{}">{}</a>', url, urlencode(filters), text)  # type: ignore[arg-type]
