"""User management for admins: invitations, roles and deactivation."""

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.core.exceptions import BadRequest, PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from ftsite.accounts import one_time_links, services
from ftsite.accounts.forms import InvitationForm, RoleForm
from ftsite.accounts.hosts import build_shareable_url, get_public_url
from ftsite.accounts.roles import Role, require_role


@require_role(Role.ADMIN)
@never_cache
def manage_users(request: HttpRequest) -> HttpResponse:
    if request.method == "GET" and (invitation := request.session.pop("invitation", None)):
        return render(request, "accounts/invitation.html", invitation)
    form = InvitationForm(request.POST or None)
    if form.is_valid():
        user = services.create_user(form.cleaned_data["username"], form.cleaned_data["role"])
        return _create_invitation(request, user)
    users = User.objects.prefetch_related("groups").order_by("-is_active", "username")
    user_roles = [(user, Role.from_user(user)) for user in users]
    context = {"form": form, "user_roles": user_roles, "role_choices": Role.choices}
    return render(request, "accounts/users.html", context)


@require_role(Role.ADMIN)
@require_POST
def reinvite_user(request: HttpRequest, pk: int) -> HttpResponse:
    user = get_object_or_404(User, pk=pk)
    services.set_active(user, True)
    return _create_invitation(request, user)


@require_role(Role.ADMIN)
@require_POST
def change_role(request: HttpRequest, pk: int) -> HttpResponse:
    user, form = _get_other_user(request, pk), RoleForm(request.POST)
    if not form.is_valid():
        raise BadRequest(f"role is {request.POST.get('role')!r}, expected one of {Role.values}.")
    services.set_role(user, form.cleaned_data["role"])
    messages.success(request, f"{user.username} now has the {form.cleaned_data['role']} role.")
    return redirect("accounts:people")


@require_role(Role.ADMIN)
@require_POST
def deactivate_user(request: HttpRequest, pk: int) -> HttpResponse:
    user = _get_other_user(request, pk)
    services.set_active(user, False)
    messages.success(request, f"{user.username} no longer has access.")
    return redirect("accounts:people")


def _get_other_user(request: HttpRequest, pk: int) -> User:
    if pk == request.user.pk:
        raise PermissionDenied("Only another admin can change your access, so that one remains.")
    return get_object_or_404(User, pk=pk)


def _create_invitation(request: HttpRequest, user: User) -> HttpResponse:
    """Create a link and show it after a redirect, because a repeated POST would revoke it."""
    request.session["invitation"] = {
        "username": user.username,
        "link": build_shareable_url(request, one_time_links.SET_PASSWORD.make_path(user)),
        "ttl_days": settings.PASSWORD_RESET_TIMEOUT // (24 * 3600),
        "is_local_only": not get_public_url(request),
    }
    return redirect("accounts:people")
