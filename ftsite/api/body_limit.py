"""Keep waitress, which buffers a request before Django sees it, from storing anonymous uploads.

A large body is stored only if the request has an editor's token or session. Otherwise it is
discarded as it arrives and Django rejects the request as usual, since a browser shows no response
that interrupts its upload. Beyond `MAX_DISCARDED_BYTES` the connection is closed with a 401.
"""

from django.conf import settings
from django.contrib import auth
from django.contrib.sessions.backends.db import SessionStore
from django.db import Error, connection
from django.http import HttpRequest, parse_cookie
from waitress.buffers import OverflowableBuffer
from waitress.parser import HTTPRequestParser
from waitress.utilities import Error as RequestError

from ftsite.accounts.roles import Role
from ftsite.accounts.services import authenticate_bearer

MAX_DISCARDED_BYTES = 256 * 2**20


class Unauthorized(RequestError):
    code = 401
    reason = "Unauthorized"


class DiscardingBuffer(OverflowableBuffer):
    def append(self, data: bytes) -> None:
        pass


class AuthenticatingParser(HTTPRequestParser):
    error: RequestError | None
    # None until the body is known to be large.
    may_upload: bool | None = None

    def received(self, data: bytes) -> int:
        consumed_count = super().received(data)
        # The size of a chunked body is known only as it arrives.
        body_size = max(self.content_length, self.body_bytes_received)
        if self.error or body_size <= settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            return consumed_count
        if self.may_upload is None:
            self.may_upload = _is_editor(self.headers)
            if not self.may_upload:
                self.body_rcv.buf.close()
                self.body_rcv.buf = DiscardingBuffer(self.adj.inbuf_overflow)
        if not self.may_upload:
            self.headers["CONTENT_LENGTH"] = "0"
            if body_size > MAX_DISCARDED_BYTES:
                self.error, self.completed = Unauthorized(""), True
        return consumed_count


def _is_editor(headers: dict[str, str]) -> bool:
    """Return whether `headers`, with waitress's upper-case names, authenticate an editor."""
    request = HttpRequest()
    cookies = parse_cookie(headers.get("COOKIE", ""))
    request.session = SessionStore(cookies.get(settings.SESSION_COOKIE_NAME))
    try:
        user = authenticate_bearer(headers.get("AUTHORIZATION", "")) or auth.get_user(request)
        return Role.EDITOR.is_held_by(user)
    except Error, ValueError:
        return False
    finally:
        # This is the server's I/O thread, where no request signal closes a broken connection.
        connection.close()
