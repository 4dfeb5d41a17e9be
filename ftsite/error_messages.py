"""Convert exceptions to user-facing messages."""

import errno
import sys

from django.db import InterfaceError, OperationalError

from ftsite.errors import UserError
from ftsite.logs import redact_secrets

DISK_FULL_SQLSTATE = "53100"
# Connection failures, transaction rollbacks and server shutdowns.
TRANSIENT_SQLSTATE_PREFIXES = ("08", "40", "57P")


def get_user_message(error: BaseException) -> str | None:
    """Return an actionable message for `error`, or None if it indicates a bug."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory. Free some, or lower FT_WORKERS, and retry."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "The disk is full. Free some space and retry."
    if _get_sqlstate(error) == DISK_FULL_SQLSTATE:
        return "The database's disk is full. Free some space and retry."
    if is_storage_outage(error):
        return "The S3 server is unavailable. Try again."
    if is_transient_error(error):
        return "The connection to the database was lost. Try again."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return None


def format_job_error(error: BaseException) -> str:
    """Return the text to store in `Job.error`, for expected and unexpected errors alike."""
    message = get_user_message(error) or redact_secrets(
        f"Unexpected {type(error).__name__}: {str(error)[:500]} (see the worker log for details)"
    )
    # PostgreSQL rejects NUL and the surrogates that represent undecodable bytes of a file name.
    return message.replace("\0", "").encode(errors="replace").decode()


def is_transient_error(error: BaseException) -> bool:
    """Return whether `error` is retryable: an S3 outage, a lost connection or a deadlock."""
    if not isinstance(error, OperationalError | InterfaceError):
        return is_storage_outage(error)
    sqlstate = _get_sqlstate(error)
    return sqlstate is None or sqlstate.startswith(TRANSIENT_SQLSTATE_PREFIXES)


def is_storage_outage(error: BaseException) -> bool:
    """Return whether `error` is a failed connection to S3, or a 5xx response from it."""
    # boto3 takes long to import, and has raised nothing unless it is loaded.
    if "boto3" not in sys.modules:
        return False
    from boto3.exceptions import RetriesExceededError
    from botocore import exceptions

    if isinstance(error, exceptions.ClientError):
        return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0) >= 500
    connection_errors = (
        exceptions.ConnectionError,
        exceptions.HTTPClientError,
        exceptions.IncompleteReadError,
        RetriesExceededError,
    )
    # An invalid certificate is a configuration error.
    return isinstance(error, connection_errors) and not isinstance(error, exceptions.SSLError)


def _get_sqlstate(error: BaseException) -> str | None:
    return getattr(error.__cause__, "sqlstate", None)
