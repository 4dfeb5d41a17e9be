from urllib.parse import parse_qs, urlsplit

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client


@pytest.mark.parametrize("enforce_csrf_checks", [True, False])
@pytest.mark.parametrize(
    ("referrer", "expected_next"),
    [
        ("http://localhost/jobs/?page=2", "/jobs/?page=2"),
        ("http://localhost//other.example/", "/other.example/"),
        ("http://other.example/jobs/", "/"),
        ("", "/"),
    ],
)
def test_post_without_session_returns_to_referrer(db, enforce_csrf_checks, referrer, expected_next):
    headers = {"Host": "localhost", "Referer": referrer}
    response = Client(enforce_csrf_checks).post("/accounts/tokens/1/revoke/", headers=headers)
    assert parse_qs(urlsplit(response.url).query)["next"] == [expected_next]


def test_stale_form_and_button_url_show_pages(viewer):
    client = Client(enforce_csrf_checks=True)
    client.force_login(viewer)
    assert "Reload the page" in client.post("/accounts/tokens/").text
    response = client.get("/accounts/tokens/1/revoke/")
    assert (response.status_code, "Go back" in response.text) == (405, True)


def test_too_many_files_names_limit(client, editor):
    client.force_login(editor)
    photos = [SimpleUploadedFile(f"{index}.jpg", b"x") for index in range(101)]
    response = client.post("/accounts/tokens/", {"photos": photos})
    assert response.status_code == 413
    assert "The limit is 100 files per request" in response.text
