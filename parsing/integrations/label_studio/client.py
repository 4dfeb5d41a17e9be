"""A client of Label Studio's REST API."""

import time
from typing import Any, Self
from urllib.parse import urljoin

import urllib3

from datasets.formats import limits
from ftsite.errors import UserError
from parsing.integrations.models import Connection
from parsing.integrations.transport import SingleOriginPool

# An access token expires after five minutes.
ACCESS_TOKEN_REUSE_SECONDS = 60


class LabelStudioClient:
    def __init__(self, connection: Connection) -> None:
        self._base_url, self._token = connection.url + "/", connection.token
        self._pool = SingleOriginPool(connection)
        self._access_token, self._refresh_time = "", 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.clear()

    def call_api(self, method: str, path: str, **options: Any) -> Any:
        """Return the JSON response. `path` is relative to /api/, and `options` are urllib3's."""
        return self._request_json(method, path, headers=self._get_headers(), **options)

    def download_photo(self, url: str) -> bytes:
        """Return the file at `url`, which may be relative to Label Studio's address."""
        with self._pool.request(
            "GET", urljoin(self._base_url, url), headers=self._get_headers(), preload_content=False
        ) as response:
            try:
                data = response.read(limits.MAX_FILE_BYTES + 1)
            except urllib3.exceptions.HTTPError:
                raise UserError("The download from Label Studio was interrupted.") from None
        limits.check_limit(len(data), limits.MAX_FILE_BYTES, "file size")
        return data

    def _request_json(self, method: str, path: str, **options: Any) -> Any:
        response = self._pool.request(method, f"{self._base_url}api/{path}", **options)
        try:
            return response.json() if response.data else None
        except ValueError:
            raise UserError(
                f"The response to {method} /api/{path} is not JSON. "
                "Check that the address is Label Studio's."
            ) from None

    def _get_headers(self) -> dict[str, str]:
        """A personal access token is a JWT refresh token. A legacy token is sent as it is."""
        if self._token.count(".") != 2:
            return {"Authorization": f"Token {self._token}"}
        if time.monotonic() >= self._refresh_time:
            response = self._request_json("POST", "token/refresh/", json={"refresh": self._token})
            self._access_token = response["access"]
            self._refresh_time = time.monotonic() + ACCESS_TOKEN_REUSE_SECONDS
        return {"Authorization": f"Bearer {self._access_token}"}
