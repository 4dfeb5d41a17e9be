import http.client
import json

import pytest
from django.db import OperationalError
from django.test import Client

from ftsite.api.jobs import JobViewSet
from ftsite.embedded import web

JOBS_URL = "/api/v1/jobs/"
RETRY_URL = "/api/v1/jobs/1/retry/"


def get_status_and_code(response):
    error = response.json()["error"]
    assert set(error) == {"code", "message", "fields"}
    assert error["message"]
    return response.status_code, error["code"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/api/v1/nothing/", (404, "not_found")),
        ("/api/v1/jobs", (404, "not_found")),
        (JOBS_URL + "0/", (404, "not_found")),
        (JOBS_URL + "seven/", (404, "not_found")),
        (JOBS_URL + "?page=9", (404, "not_found")),
        (JOBS_URL + "?kind=%00", (400, "invalid")),
        (JOBS_URL + "?" + "a=1&" * 20_000, (413, "too_large")),
        (RETRY_URL, (405, "method_not_allowed")),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_url_returns_error_body(make_api_client, viewer, path, expected):
    assert get_status_and_code(make_api_client(viewer).get(path)) == expected


@pytest.mark.parametrize(
    ("body", "content_type", "expected"),
    [
        ("{", "application/json", (400, "parse_error")),
        ("[" * 200_000, "application/json", (400, "parse_error")),
        (" " * 2**24, "application/json", (413, "too_large")),
        ("x", "multipart/form-data", (400, "parse_error")),
        ("x", "text/csv", (415, "unsupported_media_type")),
    ],
    ids=["malformed", "deep", "long", "no boundary", "csv"],
)
def test_invalid_request_body_returns_error_body(
    make_api_client, editor, body, content_type, expected
):
    response = make_api_client(editor).post(
        RETRY_URL, body, content_type=content_type, headers={"Idempotency-Key": "k"}
    )
    assert get_status_and_code(response) == expected


def test_missing_or_invalid_token_returns_401(client, db):
    assert get_status_and_code(client.get(JOBS_URL)) == (401, "not_authenticated")
    response = client.get(JOBS_URL, headers={"Authorization": "Bearer ft_é"})
    assert get_status_and_code(response) == (401, "authentication_failed")
    assert response["WWW-Authenticate"] == "Bearer"


def test_session_write_without_csrf_token_returns_403(editor):
    client = Client(enforce_csrf_checks=True)
    client.force_login(editor)
    assert get_status_and_code(client.post(RETRY_URL)) == (403, "permission_denied")


@pytest.mark.parametrize(
    ("error", "expected"),
    [(KeyError, (500, "server_error")), (OperationalError, (503, "unavailable"))],
)
def test_internal_error_is_logged_and_not_exposed(
    make_api_client, viewer, monkeypatch, caplog, error, expected
):
    def raise_error(self):
        raise error("internal details")

    monkeypatch.setattr(JobViewSet, "get_queryset", raise_error)
    response = make_api_client(viewer).get(JOBS_URL)
    assert get_status_and_code(response) == expected
    assert "internal details" in caplog.text
    assert "internal details" not in response.text


def test_oversized_upload_is_rejected_before_body_is_sent(settings):
    with web.run_server("127.0.0.1", 0) as url:
        connection = http.client.HTTPConnection(url.removeprefix("http://"))
        connection.request(
            "POST", RETRY_URL, headers={"Content-Length": settings.MAX_UPLOAD_BYTES + 1}
        )
        response = connection.getresponse()
        assert (response.status, json.load(response)["error"]["code"]) == (413, "too_large")
