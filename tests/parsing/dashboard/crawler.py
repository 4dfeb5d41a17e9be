"""A crawler that follows the dashboard's links and submits its buttons through a test client."""

from collections import Counter, deque
from html.parser import HTMLParser
from urllib.parse import parse_qs, urldefrag, urljoin, urlsplit

from django.db import transaction
from django.urls import resolve

# Requests per method, route and set of query parameters. Job cards' targets are all requested.
MAX_REQUESTS_PER_ROUTE = 1
SKIPPED_PREFIXES = ("/static/", "/accounts/")
# These pages are requested, but their links are not followed.
LEAF_PREFIXES = ("/admin/", "/api/")


class TargetParser(HTMLParser):
    """Collects the (method, URL, form data) of each link, image and button."""

    def __init__(self, html):
        super().__init__()
        self.targets = []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        if url := attributes.get({"a": "href", "img": "src"}.get(tag)):
            self.targets.append(("GET", url, ()))
        elif url := attributes.get("formaction"):
            data = ((attributes["name"], attributes["value"]),) if "name" in attributes else ()
            self.targets.append(("POST", url, data))


def crawl_dashboard(client):
    """Return the names of the requested routes, and a description of each failed request.

    Each POST is rolled back, so every button is submitted in the state that rendered it.
    """
    queue = deque([("GET", "/jobs/", (), "/jobs/")])
    visited, request_counts, failures = set(), Counter(), []
    while queue:
        method, url, data, referrer = queue.popleft()
        parts = urlsplit(url)
        if (method, url) in visited or parts.path.startswith(SKIPPED_PREFIXES):
            continue
        route = method, resolve(parts.path).view_name, frozenset(parse_qs(parts.query))
        if referrer != "/jobs/" and request_counts[route] >= MAX_REQUESTS_PER_ROUTE:
            continue
        visited.add((method, url))
        request_counts[route] += 1
        response = _send_request(client, method, url, dict(data), referrer)
        if response.status_code >= 400 or response["Content-Type"] == "application/json":
            failures.append(f"{method} {url} on {referrer}: {response.status_code}")
        elif (
            method == "GET"
            and "html" in response["Content-Type"]
            and not url.startswith(LEAF_PREFIXES)
        ):
            queue.extend(
                (target_method, urldefrag(urljoin(url, target_url)).url, target_data, url)
                for target_method, target_url, target_data in TargetParser(response.text).targets
            )
    return {view_name for _, view_name, _ in request_counts}, failures


def _send_request(client, method, url, data, referrer):
    with transaction.atomic():
        send = client.post if method == "POST" else client.get
        headers = {"Referer": f"http://testserver{referrer}"}
        response = send(url, data or None, follow=method == "GET", headers=headers)
        transaction.set_rollback(True)
    return response
