"""Uploads through the real web server."""

import http.client
import json

import pytest
import requests
from django.http import HttpResponse
from django.urls import include, path
from django.views.decorators.csrf import csrf_exempt
from rest_framework.response import Response
from rest_framework.views import APIView
from waitress.buffers import OverflowableBuffer

from ftsite.accounts.services import create_token
from ftsite.api.body_limit import MAX_DISCARDED_BYTES
from ftsite.embedded.web import run_server

LIMIT_BYTES = 8 * 2**20

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.urls(__name__)]


class UploadView(APIView):
    schema = None

    def post(self, request):
        return Response(request.data["file"].size)


@csrf_exempt
def count_bytes(request):
    return HttpResponse(str(len(request.read())))


urlpatterns = [
    path("upload/", UploadView.as_view()),
    path("page/", count_bytes),
    path("", include("ftsite.urls")),
]


@pytest.fixture
def url(settings):
    settings.MAX_UPLOAD_BYTES = LIMIT_BYTES
    with run_server("127.0.0.1", 0) as url:
        yield url


def send_headers(url, headers):
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)
    connection.request("POST", "/upload/", headers=headers)
    response = connection.getresponse()
    return response.status, json.load(response)["error"]["code"]


def test_upload_at_limit_is_accepted_and_one_more_byte_is_not(url, editor):
    headers = {"Authorization": f"Bearer {create_token(editor, 'test')}"}
    empty_request = requests.Request("POST", url, files={"file": b""}).prepare()
    file_size = LIMIT_BYTES - len(empty_request.body)

    response = requests.post(f"{url}/upload/", files={"file": bytes(file_size)}, headers=headers)
    assert response.json() == file_size
    assert send_headers(url, headers | {"Content-Length": LIMIT_BYTES + 1}) == (413, "too_large")


def test_session_of_editor_may_upload(url, client, editor):
    client.force_login(editor)
    cookies = {"sessionid": client.session.session_key}
    assert requests.post(f"{url}/page/", bytes(2**22), cookies=cookies).json() == 2**22


@pytest.mark.parametrize("is_chunked", [False, True])
def test_body_without_editor_credentials_is_not_stored(
    url, viewer, monkeypatch, settings, is_chunked
):
    buffer_sizes, append = [0], OverflowableBuffer.append

    def record_append(buffer, data):
        append(buffer, data)
        buffer_sizes.append(len(buffer))

    monkeypatch.setattr(OverflowableBuffer, "append", record_append)
    for token, expected_status in [("invalid", 401), (create_token(viewer, "test"), 403)]:
        body = iter([bytes(2**20)] * 7) if is_chunked else bytes(7 * 2**20)
        response = requests.post(
            f"{url}/upload/", body, headers={"Authorization": f"Bearer {token}"}
        )
        assert response.status_code == expected_status
    assert max(buffer_sizes) < 1.1 * settings.DATA_UPLOAD_MAX_MEMORY_SIZE


def test_huge_anonymous_upload_is_rejected_before_body_is_sent():
    with run_server("127.0.0.1", 0) as url:
        headers = {"Content-Length": MAX_DISCARDED_BYTES + 1}
        assert send_headers(url, headers) == (401, "not_authenticated")
