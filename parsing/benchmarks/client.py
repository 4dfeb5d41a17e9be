"""An authenticated HTTP client of the real web server, started on a free local port."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection
from urllib.parse import urlsplit
from uuid import uuid4

from ftsite.accounts.services import create_token, get_or_create_admin
from ftsite.embedded.web import run_server
from ftsite.errors import UserError


@dataclass(frozen=True)
class HttpClient:
    address: str
    token: str

    def send_request(self, path: str, body: bytes | None = None, content_type: str = "") -> bytes:
        """GET `path`, or POST `body` to it, on a new connection. Return the response body."""
        method = "GET" if body is None else "POST"
        headers = {"Authorization": f"Bearer {self.token}"}
        headers |= {"Content-Type": content_type} if content_type else {}
        with closing(HTTPConnection(self.address)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            content = response.read()
        if not HTTPStatus.OK <= response.status < HTTPStatus.MULTIPLE_CHOICES:
            raise UserError(f"{method} {path} returned {response.status} {response.reason}.")
        return content


@contextmanager
def open_client() -> Iterator[HttpClient]:
    """Start the server and yield a client with a temporary admin token."""
    admin, token_name = get_or_create_admin(), f"benchmark {uuid4().hex[:8]}"
    try:
        with run_server("127.0.0.1", 0) as url:
            yield HttpClient(urlsplit(url).netloc, create_token(admin, token_name))
    finally:
        admin.tokens.filter(name=token_name).delete()
