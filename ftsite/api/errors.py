"""Every API error has the same body: {"error": {"code", "message", "fields"}}."""

import logging
from collections.abc import Iterator
from typing import Any

from django.core import exceptions as django_errors
from django.db import InterfaceError, OperationalError
from django.http import Http404
from rest_framework import exceptions
from rest_framework.response import Response
from rest_framework.settings import api_settings
from rest_framework.views import exception_handler

from ftsite.error_messages import is_storage_outage
from ftsite.error_pages import describe_exceeded_limit
from ftsite.errors import UserError

logger = logging.getLogger(__name__)


class Conflict(exceptions.APIException):
    status_code = 409
    default_code = "conflict"


class TooLarge(exceptions.APIException):
    status_code = 413
    default_code = "too_large"


class Unavailable(exceptions.APIException):
    status_code = 503
    default_code = "unavailable"
    default_detail = "The database is unreachable. Retry the request shortly."
    wait = 5


def handle_exception(error: Exception, context: dict[str, Any]) -> Response:
    """Django REST framework's exception handler."""
    api_error = _convert_to_api_error(error)
    response = exception_handler(api_error, context)
    assert response is not None
    fields: dict[str, list[str]] = {}
    messages = []
    for field, message in _flatten_details(api_error.detail):
        messages.append(f"{field}: {message}" if field else message)
        if field:
            fields.setdefault(field, []).append(message)
    code = getattr(api_error.detail, "code", api_error.default_code)
    response.data = make_error_body(code, " ".join(messages), fields)
    return response


def make_error_body(code: str, message: str, fields: dict[str, list[str]]) -> dict[str, Any]:
    return {"error": {"code": code, "message": message, "fields": fields}}


def _convert_to_api_error(error: Exception) -> exceptions.APIException:
    match error:
        case exceptions.APIException():
            return error
        case UserError():
            return exceptions.ValidationError(error.api_message)
        case Http404():
            return exceptions.NotFound(*error.args)
        case django_errors.PermissionDenied():
            return exceptions.PermissionDenied(*error.args)
        case _ if limit_message := describe_exceeded_limit(error):
            return TooLarge(limit_message)
        case django_errors.SuspiciousOperation() | django_errors.BadRequest():
            return exceptions.ParseError(str(error))
        case RecursionError():
            return exceptions.ParseError("The request is nested too deeply.")
    logger.error("A request failed", exc_info=error)
    if isinstance(error, OperationalError | InterfaceError):
        return Unavailable()
    if is_storage_outage(error):
        return Unavailable("The file storage is unavailable. Retry the request shortly.")
    return exceptions.APIException("Internal error; see the server log.", "server_error")


def _flatten_details(detail: Any, field: str = "") -> Iterator[tuple[str, str]]:
    """Yield (dotted field name, message) pairs. The name is empty for a non-field error."""
    if isinstance(detail, dict):
        for key, nested_detail in detail.items():
            is_non_field = key == api_settings.NON_FIELD_ERRORS_KEY
            nested_field = field if is_non_field else f"{field}.{key}".lstrip(".")
            yield from _flatten_details(nested_detail, nested_field)
    elif isinstance(detail, list):
        for nested_detail in detail:
            yield from _flatten_details(nested_detail, field)
    else:
        yield field, str(detail)
