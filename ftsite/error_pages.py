"""Pages for the errors that Django would answer with an empty or unstyled response."""

from django.conf import settings
from django.core import exceptions
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin

from ftsite.accounts.redirects import get_referring_path, redirect_to_sign_in


def describe_exceeded_limit(error: Exception) -> str | None:
    """Return the message for a request that exceeds one of Django's size limits, else None."""
    match error:
        case exceptions.RequestDataTooBig():
            limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
            return f"The request size limit, excluding files, is {limit:,} bytes."
        case exceptions.TooManyFilesSent():
            limit = settings.DATA_UPLOAD_MAX_NUMBER_FILES
            return f"The limit is {limit:,} files per request. Send more in one zip."
        case exceptions.TooManyFieldsSent():
            return f"The limit is {settings.DATA_UPLOAD_MAX_NUMBER_FIELDS:,} fields per request."
    return None


def show_bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if message := describe_exceeded_limit(exception):
        return _render_error(request, 413, "Too much at once", message)
    message = "The request is not valid."
    if isinstance(exception, exceptions.DisallowedHost):
        message = "The server does not accept this host name. Add it to FT_ALLOWED_HOSTS."
    elif isinstance(exception, exceptions.BadRequest):
        message = str(exception) or message
    return _render_error(request, 400, "Bad request", message)


def show_csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    view = request.resolver_match.func if request.resolver_match else None
    if getattr(view, "login_required", True) and not request.user.is_authenticated:
        return redirect_to_sign_in(request)
    message = f"Nothing was changed. Reload the page and try again. ({reason})"
    return _render_error(request, 403, "This form has expired", message)


class MethodNotAllowedMiddleware(MiddlewareMixin):
    """Shows a page when a browser opens the URL of a button, for example from its history."""

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if request.method == "GET" and isinstance(response, HttpResponseNotAllowed):
            message = "This address belongs to a button, and shows no page. Nothing was changed."
            response.content = _render_error(request, 405, "Nothing to show", message).content
        return response


def _render_error(request: HttpRequest, status: int, title: str, message: str) -> HttpResponse:
    context = {"title": title, "message": message, "back_path": get_referring_path(request)}
    return render(request, "error.html", context, status=status)
