"""Host names: which ones the server accepts, and the public URL used in shared links."""

import os
import socket
from argparse import ArgumentParser

from django.conf import settings
from django.http import HttpRequest

from ftsite import environment

WILDCARD_HOSTS = ("0.0.0.0", "::")
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
PUBLIC_URL_ENVIRON_KEY = "findthings.public_url"


def configure_allowed_hosts(arguments: list[str]) -> None:
    """Accept every Host header if `arguments` run `up` on a non-loopback host without FT_URL.

    Call this before `django.setup()`, which reads FT_ALLOWED_HOSTS. Clients may know the machine by
    any name. Accepting all is safe, because no link is ever emailed and browsers do not send this
    site's cookies to another host name.
    """
    if arguments[0] != "up" or environment.read_origin("FT_URL"):
        return
    parser = ArgumentParser(add_help=False)
    # The command's own parser reports a missing value.
    parser.add_argument("--host", nargs="?")
    if parser.parse_known_args(arguments[1:])[0].host not in (None, *LOOPBACK_HOSTS):
        os.environ["FT_ALLOWED_HOSTS"] = "*"


def format_http_url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def derive_public_url(host: str, port: int) -> str:
    """Return the URL at which other machines reach a server bound to `host` and `port`.

    FT_URL takes precedence. Without it, the result is empty if `host` is a loopback address.
    """
    if settings.FT_URL or host in LOOPBACK_HOSTS:
        return settings.FT_URL
    return format_http_url(socket.gethostname() if host in WILDCARD_HOSTS else host, port)


def get_public_url(request: HttpRequest) -> str:
    """Return FT_URL or the public URL in the WSGI environ; an empty string if there is neither."""
    return settings.FT_URL or request.META.get(PUBLIC_URL_ENVIRON_KEY, "")


def build_shareable_url(request: HttpRequest, path: str) -> str:
    """Return an absolute URL for other users, even if `request` used a loopback host name."""
    public_url = get_public_url(request)
    is_loopback = request.get_host().rsplit(":", 1)[0].strip("[]") in LOOPBACK_HOSTS
    return public_url + path if is_loopback and public_url else request.build_absolute_uri(path)
