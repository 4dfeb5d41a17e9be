"""The page on which an admin restricts a dataset and manages its members."""

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from datasets import access
from datasets.models import MAX_NAME_LENGTH, MEMBER_ROLE_CHOICES, Dataset
from ftsite.accounts.roles import Role, require_role
from ftsite.errors import UserError
from parsing.dashboard.actions import redirect_after_post
from parsing.dashboard.links import build_url
from parsing.dashboard.views.datasets import load_dataset_context


class MemberForm(forms.Form):
    """An empty `role` removes the member."""

    user = forms.ModelChoiceField(User.objects.all())
    role = forms.TypedChoiceField(
        choices=MEMBER_ROLE_CHOICES, coerce=Role, required=False, empty_value=None
    )


class DatasetNameForm(forms.Form):
    name = forms.CharField(max_length=MAX_NAME_LENGTH)


@require_role(Role.ADMIN)
def create_restricted_dataset(request: HttpRequest) -> HttpResponse:
    form = DatasetNameForm(request.POST or None)
    if form.is_valid():
        try:
            dataset = access.create_restricted_dataset(form.cleaned_data["name"])
            return redirect("dashboard:access", dataset.pk)
        except UserError as error:
            form.add_error("name", str(error))
    return render(request, "dashboard/forms/restricted_dataset.html", {"form": form})


@require_role(Role.ADMIN)
def show_access(request: HttpRequest, pk: int) -> HttpResponse:
    dataset, context = load_dataset_context(pk)
    other_users = User.objects.filter(is_active=True).exclude(memberships__dataset=dataset)
    context |= {
        "memberships": access.get_memberships(dataset),
        "other_users": other_users.exclude(groups__name=Role.ADMIN).order_by("username"),
        "role_choices": MEMBER_ROLE_CHOICES,
    }
    return render(request, "dashboard/dataset/access.html", context)


@require_role(Role.ADMIN)
@redirect_after_post
def set_restricted(request: HttpRequest, pk: int, restricted: bool) -> str:
    dataset = get_object_or_404(Dataset, pk=pk)
    access.set_restricted(dataset, restricted)
    state = "restricted to its members and admins" if restricted else "open"
    messages.success(request, f"{dataset} is now {state}.")
    return build_url("access", pk)


@require_role(Role.ADMIN)
@redirect_after_post
def set_member(request: HttpRequest, pk: int) -> str:
    dataset, form = get_object_or_404(Dataset, pk=pk), MemberForm(request.POST)
    if not form.is_valid():
        raise BadRequest(f"Invalid {' and '.join(form.errors)}.")
    user, role = form.cleaned_data["user"], form.cleaned_data["role"]
    access.set_member(dataset, user, role)
    state = f"now has the {role} role in" if role else "is no longer a member of"
    messages.success(request, f"{user.username} {state} {dataset}.")
    return build_url("access", pk)
