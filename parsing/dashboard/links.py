"""URLs of dashboard pages, built without a call to `reverse` for each row of a list.

`reverse` acquires a process-wide lock (asgiref's `Local`) twice per call. On busy cores, request
threads contend for it, and a page with hundreds of links takes seconds to render.
"""

from functools import cache
from urllib.parse import urlencode

from django.urls import reverse

PLACEHOLDER_ID = 9_876_543_210


def build_url(url_name: str, /, *ids: int, **query: object) -> str:
    """Return the URL of the pattern `dashboard:<url_name>`, with `query` as its query string."""
    path = reverse_cached(f"dashboard:{url_name}", *ids)
    query_string = urlencode(query, doseq=True)
    return f"{path}?{query_string}" if query_string else path


def reverse_cached(view_name: str, *ids: int) -> str:
    """Return `reverse(view_name, args=ids)` for a pattern whose arguments are all integers."""
    return _get_path_format(view_name, len(ids)).format(*ids)


@cache
def _get_path_format(view_name: str, argument_count: int) -> str:
    """Cached per process, since the site is always served at the root of its host."""
    path = reverse(view_name, args=[PLACEHOLDER_ID] * argument_count)
    return path.replace(str(PLACEHOLDER_ID), "{:d}")
