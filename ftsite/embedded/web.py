"""The web server: waitress, in a thread of the calling process."""

import errno
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.urls import get_resolver
from waitress import create_server

from ftsite.accounts import hosts
from ftsite.api.channel import JsonErrorChannel
from ftsite.data_directory import DataDirectory
from ftsite.errors import UserError

# Most threads are blocked in `?wait=` requests. Each may hold a database connection.
THREAD_COUNT = 40


@contextmanager
def run_server(host: str, port: int, advertise: bool = False) -> Iterator[str]:
    """Serve during the `with` block and yield the server's URL. Port 0 selects a free port.

    With `advertise`, the public URL, if there is one, is yielded instead and used in shared links.
    """
    listener = _bind_socket(host, port)
    bound_port = listener.getsockname()[1]
    public_url = hosts.derive_public_url(host, bound_port) if advertise else ""
    # Import every view now, so that the first request is not slow.
    _ = get_resolver().url_patterns
    proxy_options = {
        "trusted_proxy": "*",
        "trusted_proxy_headers": "x-forwarded-for x-forwarded-proto",
    }
    server = create_server(
        _create_application(public_url),
        sockets=[listener],
        threads=THREAD_COUNT,
        connection_limit=500,
        asyncore_use_poll=True,
        # waitress treats this limit as exclusive.
        max_request_body_size=settings.MAX_UPLOAD_BYTES + 1,
        ident="findthings",
        **(proxy_options if settings.SECURE_PROXY_SSL_HEADER else {}),
    )
    server.channel_class = JsonErrorChannel
    link_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    link_url = public_url or hosts.format_http_url(link_host, bound_port)
    DataDirectory.from_environment().server_url_file.write_text(link_url)
    threading.Thread(target=server.run, daemon=True).start()
    try:
        yield public_url or hosts.format_http_url(host, bound_port)
    finally:
        server.accepting = False
        server.task_dispatcher.shutdown(timeout=1)


def wait_for_interrupt() -> None:
    """Block until Ctrl-C or SIGTERM, both of which are a normal shutdown."""
    with suppress(KeyboardInterrupt):
        threading.Event().wait()


def _create_application(public_url: str) -> WSGIApplication:
    """Return Django's WSGI application, with `public_url` added to each request's environ."""
    django_application = get_wsgi_application()

    def handle_request(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        environ[hosts.PUBLIC_URL_ENVIRON_KEY] = public_url
        return django_application(environ, start_response)

    return handle_request


def _bind_socket(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OverflowError:
        raise UserError(f"--port must be between 1 and 65535, not {port}.") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UserError(
                f"Port {port} is in use. Stop the process that uses it, or set another with --port."
            ) from error
        if error.errno == errno.EACCES:
            raise UserError(f"Port {port} requires root privileges. Try --port 8000.") from error
        raise UserError(
            f"Cannot listen on {host}. Set --host to an address of this machine, or to 0.0.0.0 "
            "for all interfaces."
        ) from error
