"""The HTTP transport of every request to a tool, which is restricted to the tool's origin."""

from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import urllib3
from urllib3.util import parse_url

from ftsite.errors import UserError
from parsing.integrations.models import Connection

TIMEOUT = urllib3.Timeout(connect=10, read=300)
# A request that may have reached the tool is not repeated, since it can create a task.
RETRIES = urllib3.Retry(connect=1, read=0, other=0, redirect=3, respect_retry_after_header=False)
MAX_ERROR_CHARACTERS = 300


class ToolError(UserError):
    """A request to a tool failed. `status` is the HTTP status, or None if there was no response."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class SingleOriginPool(urllib3.PoolManager):
    """Raises `ToolError` for a failed request, and `UserError` for a URL on another origin.

    urllib3 follows a redirect by calling `urlopen` again, so redirects are checked too.
    """

    def __init__(self, connection: Connection) -> None:
        super().__init__(retries=RETRIES)
        self._tool_name, self._origin = str(connection), get_origin(connection.url)
        self._token = connection.token

    def urlopen(  # type: ignore[override]
        self, method: str, url: str, redirect: bool = True, **options: Any
    ) -> urllib3.BaseHTTPResponse:
        if get_origin(url) != self._origin:
            raise UserError(
                f"{self._tool_name} referred to a URL outside its configured address. "
                "No request was sent there."
            )
        description = f"{method} {urlsplit(url).path}"
        try:
            response = super().urlopen(method, url, redirect, **options | {"timeout": TIMEOUT})
        except urllib3.exceptions.HTTPError as error:
            cause = type(getattr(error, "reason", None) or error).__name__
            message = f"{self._tool_name} did not answer {description} ({cause})."
            raise ToolError(f"{message} An admin can check its address.") from None
        if response.status >= HTTPStatus.BAD_REQUEST:
            detail = self._describe_failure(response)
            message = f"{self._tool_name} answered {description} with HTTP {response.status}"
            raise ToolError(f"{message}: {detail}", response.status)
        return response

    def _describe_failure(self, response: urllib3.BaseHTTPResponse) -> str:
        if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return "its token is invalid or lacks permission. An admin can replace it."
        if "json" not in response.headers.get("Content-Type", ""):
            return response.reason or ""
        text = response.data.decode(errors="replace").replace(self._token, "***")
        return text[:MAX_ERROR_CHARACTERS]


def get_origin(url: str) -> tuple[str | None, str | None, int] | None:
    """Return the scheme, host and port that urllib3 would connect to, or None if it is invalid."""
    try:
        parts = parse_url(url)
    except ValueError:
        return None
    return parts.scheme, parts.host, parts.port or (443 if parts.scheme == "https" else 80)
