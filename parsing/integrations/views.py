"""The dataset's Tools tab."""

from dataclasses import dataclass

from django import forms
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse

from datasets.models import Dataset
from ftsite.accounts.roles import Role, require_role
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from parsing.dashboard.actions import get_user, redirect_after_post
from parsing.dashboard.views.datasets import load_dataset_context
from parsing.integrations import services
from parsing.integrations.models import Connection, Tool

RECENT_JOB_COUNT = 4


class ConnectionForm(forms.Form):
    tool = forms.ChoiceField(choices=Tool.choices, widget=forms.HiddenInput)
    url = forms.CharField(label="Address", max_length=2000)
    token = forms.CharField(
        label="Personal access token",
        required=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="It is never shown. Leave it empty to keep the stored one.",
    )
    project_id = forms.IntegerField(
        label="Project id",
        required=False,
        min_value=1,
        max_value=2**31 - 1,
        help_text="If empty, the first push creates a project.",
    )
    organization = forms.CharField(required=False, help_text="If empty, the personal workspace.")


@dataclass(frozen=True)
class ToolCard:
    tool: Tool
    connection: Connection | None
    form: ConnectionForm
    unsent_count: int


def show_tools(request: HttpRequest, pk: int) -> HttpResponse:
    dataset, context = load_dataset_context(pk)
    backend_path = reverse("integrations:health", args=[pk]).removesuffix("/health")
    jobs = Job.objects.filter_by_resource(dataset.resource).filter(kind__in=["push", "pull"])
    context |= {
        "tool_cards": [_build_card(dataset, tool) for tool in Tool],
        "backend_url": request.build_absolute_uri(settings.FT_URL + backend_path),
        "jobs": jobs.order_by("-pk")[:RECENT_JOB_COUNT],
    }
    return render(request, "integrations/tools.html", context)


@require_role(Role.ADMIN)
@redirect_after_post
def save_connection(request: HttpRequest, pk: int) -> None:
    dataset, form = get_object_or_404(Dataset, pk=pk), ConnectionForm(request.POST)
    if not form.is_valid():
        raise UserError(
            " ".join(f"{form[name].label}: {form.errors[name][0]}" for name in form.errors)
        )
    services.save_connection(dataset, **form.cleaned_data)


@require_role(Role.ADMIN)
@redirect_after_post
def delete_connection(request: HttpRequest, pk: int) -> None:
    services.delete_connection(get_object_or_404(Connection, pk=pk))


@redirect_after_post
def start_push(request: HttpRequest, pk: int) -> None:
    services.start_push(get_object_or_404(Connection, pk=pk), user=get_user(request))


@redirect_after_post
def start_pull(request: HttpRequest, pk: int) -> None:
    services.start_pull(get_object_or_404(Connection, pk=pk), user=get_user(request))


def _build_card(dataset: Dataset, tool: Tool) -> ToolCard:
    connection = dataset.connections.filter(tool=tool).first()
    initial = {
        name: getattr(connection, name, "") for name in ("url", "project_id", "organization")
    }
    form = ConnectionForm(initial=initial | {"tool": tool.value}, auto_id=f"{tool}-%s")
    del form.fields["project_id" if tool is Tool.CVAT else "organization"]
    if connection is None:
        return ToolCard(tool, None, form, 0)
    images = services.get_images_to_push(connection, services.find_active_model(dataset))
    return ToolCard(tool, connection, form, images.count())
