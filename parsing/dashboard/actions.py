"""Support for the POST views behind buttons."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from ftsite.errors import UserError


def redirect_after_post(view: Callable[..., str | None]) -> Callable[..., HttpResponse]:
    """Decorate a POST-only `view` that returns a redirect URL, or None for the referring page.

    A `UserError` is shown as a message on the referring page.
    """

    @require_POST
    @wraps(view)
    def handle_post(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        try:
            redirect_url = view(request, **kwargs)
        except UserError as error:
            messages.error(request, str(error))
            redirect_url = None
        referrer = request.headers.get("Referer", "")
        is_same_host = url_has_allowed_host_and_scheme(referrer, request.get_host())
        return HttpResponseRedirect(redirect_url or (referrer if is_same_host else "/"))

    return handle_post


def get_user(request: HttpRequest) -> User:
    """Return `request.user`, which is never anonymous because every view requires login."""
    return cast(User, request.user)
