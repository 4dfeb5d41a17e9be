"""Where a browser goes after a request that could not be served."""

from urllib.parse import urlsplit

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from ftsite.accounts.roles import SAFE_METHODS


def redirect_to_sign_in(request: HttpRequest) -> HttpResponse:
    """Redirect to the sign-in page, which returns to the requested page or to the form's page."""
    if request.method in SAFE_METHODS:
        return redirect_to_login(request.get_full_path())
    # A redirect cannot repeat a POST.
    sign_in_url = reverse("accounts:sign-in") + "?expired=1"
    return redirect_to_login(get_referring_path(request), sign_in_url)


def get_referring_path(request: HttpRequest) -> str:
    """Return the path and query of the Referer header if it is on this site, else "/"."""
    referrer = request.headers.get("Referer", "")
    if not url_has_allowed_host_and_scheme(referrer, request.headers.get("Host", "")):
        return "/"
    parts = urlsplit(referrer)
    return "/" + parts.path.lstrip("/\\") + (f"?{parts.query}" if parts.query else "")
