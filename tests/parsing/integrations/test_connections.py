import io

import pytest
from django.core.management import call_command

from datasets.models import Dataset
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from parsing.integrations.cvat.transfer import open_client
from parsing.integrations.label_studio.client import LabelStudioClient
from parsing.integrations.models import Connection
from parsing.integrations.services import save_connection
from tests.loopback import serve_http

URL, TOKEN = "http://tool.invalid", "secret-token"
FIELDS = {"tool": "cvat", "url": URL, "token": TOKEN}


@pytest.fixture
def dataset(db):
    return Dataset.objects.create(name="streets")


def call_cvat(url):
    with open_client(Connection(tool="cvat", url=url, token=TOKEN)) as client:
        client.tasks.retrieve(1)


def call_label_studio(url):
    with LabelStudioClient(Connection(tool="label-studio", url=url, token=TOKEN)) as client:
        client.download_photo("/data/upload/1/a.jpg")


@pytest.mark.parametrize("call_tool", [call_cvat, call_label_studio])
def test_redirect_to_another_origin_is_not_followed(call_tool):
    requests = []
    with (
        serve_http(lambda request: requests.append(request) or (200, {}, b"{}")) as other_url,
        serve_http(lambda request: (307, {"Location": other_url}, b"")) as url,
        pytest.raises(UserError, match="outside its configured address"),
    ):
        call_tool(url)
    assert not requests


@pytest.mark.parametrize("call_tool", [call_cvat, call_label_studio])
def test_error_message_omits_an_echoed_token(call_tool):
    def echo_token(request):
        return 400, {"Content-Type": "application/json"}, request.headers["Authorization"].encode()

    with serve_http(echo_token) as url, pytest.raises(UserError, match=r"400: \w+ \*\*\*$"):
        call_tool(url)


@pytest.mark.parametrize(
    "url", ["tool.invalid", "ftp://tool.invalid", "http://a:b@tool.invalid", f"{URL}:x", f"{URL}?a"]
)
def test_invalid_address_is_refused(dataset, url):
    with pytest.raises(UserError, match="address is invalid"):
        save_connection(dataset, "cvat", url, TOKEN)


def test_stored_token_is_kept_only_for_the_same_address(dataset, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{TOKEN}\n"))
    call_command("connect", "streets", "cvat", URL, stdout=io.StringIO())
    assert save_connection(dataset, "cvat", f"{URL}/", organization="team").token == TOKEN
    with pytest.raises(UserError, match="needs a token"):
        save_connection(dataset, "cvat", "http://other.invalid")


def test_only_an_admin_configures_and_nobody_reads_the_token(
    dataset, admin, editor, make_api_client, client
):
    editor_api, body = make_api_client(editor), FIELDS | {"dataset": "streets"}
    page_url = f"/datasets/{dataset.pk}/tools/"
    client.force_login(editor)
    assert client.post(f"{page_url}connect/", FIELDS).status_code == 403
    assert editor_api.post("/api/v1/connections/", body).status_code == 403
    created = make_api_client(admin).post("/api/v1/connections/", body)
    assert created.status_code == 201 and TOKEN not in created.text
    connection_path = f"/connections/{created.json()['id']}/"
    assert editor_api.delete(f"/api/v1{connection_path}").status_code == 403
    assert client.post(f"{connection_path}delete/").status_code == 403
    for response in (editor_api.get("/api/v1/connections/"), client.get(page_url)):
        assert "cvat" in response.text and URL not in response.text and TOKEN not in response.text
    client.force_login(admin)
    client.post(f"{page_url}connect/", FIELDS | {"tool": "label-studio", "project_id": 5})
    page = client.get(page_url).text
    assert URL in page and f"/label-studio/{dataset.pk}<" in page and TOKEN not in page


def test_buttons_and_api_submit_jobs(label_studio, editor, client, make_api_client):
    connection, api_client = label_studio.connection, make_api_client(editor)
    path = f"/connections/{connection.pk}/"
    client.force_login(editor)
    assert "Push 3 photos" in client.get(f"/datasets/{connection.dataset_id}/tools/").text
    assert "has been pushed" in api_client.post(f"/api/v1{path}pull/").text
    assert api_client.post(f"/api/v1{path}push/", {"count": 2}).status_code == 202
    assert "already pushing" in client.post(f"{path}push/", follow=True).text
    Connection.objects.update(project_id=3)
    client.post(f"{path}pull/")
    assert list(
        Job.objects.filter(owner=editor).order_by("pk").values_list("title", flat=True)
    ) == [
        "Push 2 photos of generated to Label Studio",
        "Pull annotations of generated from Label Studio",
    ]
