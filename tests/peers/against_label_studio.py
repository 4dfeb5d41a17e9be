"""The labelling loop against a real Label Studio server on loopback. Run it by path.

FT_TEST_LABEL_STUDIO is the path of the `label-studio` executable, in an environment of its own.
"""

import os
import socket
import subprocess
import time
from contextlib import suppress

import pytest
import requests

from ftsite.accounts.services import create_token
from ftsite.jobs.models import Job
from parsing.integrations.label_studio.client import LabelStudioClient
from parsing.integrations.services import save_connection, start_push
from tests.model_fixtures import generate_png

STARTUP_TIMEOUT_SECONDS = 300
EMAIL, PASSWORD = "test@example.org", "a-test-password"


@pytest.fixture
def label_studio_url(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    environment = {"COLLECT_ANALYTICS": "false", "LATEST_VERSION_CHECK": "false"}
    # The backend and its webhook are on loopback, which these settings refuse by default.
    environment |= {"ML_BLOCK_LOCAL_IP": "false", "SSRF_PROTECTION_ENABLED": "false"}
    environment |= {"SENTRY_DSN": "", "FRONTEND_SENTRY_DSN": "", "HOME": str(tmp_path)}
    command = [os.environ["FT_TEST_LABEL_STUDIO"], "start", "--no-browser", "--port", str(port)]
    command += ["--internal-host", "127.0.0.1", "--data-dir", str(tmp_path / "data")]
    command += ["--username", EMAIL, "--password", PASSWORD]
    with subprocess.Popen(command, env=environment, cwd=tmp_path) as process:
        try:
            deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
            while not is_listening(port):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def create_personal_token(url):
    with requests.Session() as session:
        session.trust_env = False
        session.get(f"{url}/user/login/")
        form = {"email": EMAIL, "password": PASSWORD}
        form["csrfmiddlewaretoken"] = session.cookies["csrftoken"]
        session.post(f"{url}/user/login/", data=form, allow_redirects=False)
        headers = {"X-CSRFToken": session.cookies["csrftoken"]}
        return session.post(f"{url}/api/token/", headers=headers).json()["token"]


def test_project_gets_prelabels_of_the_updated_model(
    label_studio_url, trained_model, wait_for_job, live_server, editor
):
    def wait_for_result(job):
        job = wait_for_job(job)
        assert job.status == "succeeded", job.error
        return job.result

    def get_predictions(task_id):
        rows = client.call_api("GET", f"predictions/?task={task_id}")
        return {row["model_version"]: row for row in rows}

    def request_predictions():
        path = f"dm/actions?id=retrieve_tasks_predictions&project={project_id}"
        client.call_api("POST", path, json={"selectedItems": {"all": True, "excluded": []}})

    dataset, token = trained_model.dataset, create_personal_token(label_studio_url)
    connection = save_connection(dataset, "label-studio", label_studio_url, token)
    project_id = wait_for_result(start_push(connection))["project"]
    client, rows = LabelStudioClient(connection), connection.remote_images.order_by("task_id")
    corrected_id, unedited_id, pending_id = rows.values_list("task_id", flat=True)
    assert client.call_api("GET", f"projects/{project_id}/")["model_version"] == str(
        trained_model.pk
    )

    backend = {"project": project_id, "url": f"{live_server.url}/label-studio/{dataset.pk}"}
    backend |= {"title": "backend", "auth_method": "BASIC_AUTH", "basic_auth_user": "any"}
    backend["basic_auth_pass"] = create_token(editor, "Label Studio")
    backend_id = client.call_api("POST", "ml/", json=backend)["id"]
    path, file = f"projects/{project_id}/import?return_task_ids=true", ("new.png", generate_png(40))
    [uploaded_id] = client.call_api("POST", path, fields={"file": file})["task_ids"]
    request_predictions()

    for task_id in (corrected_id, unedited_id, uploaded_id):
        prediction = get_predictions(task_id)[str(trained_model.pk)]
        result = prediction["result"][1 if task_id == corrected_id else 0 :]
        annotation = {"result": result, "parent_prediction": prediction["id"]}
        client.call_api("POST", f"tasks/{task_id}/annotations/", json=annotation)
    client.call_api("POST", f"ml/{backend_id}/train")
    report = wait_for_result(Job.objects.get(kind="pull"))
    model_id = wait_for_result(Job.objects.get(pk=report["training_job"]))["model"]
    request_predictions()

    assert [row.image.split for row in rows] == ["train", "predicted", "unannotated", "predicted"]
    assert rows.last().image.name == "new.png"
    assert dataset.models.get(pk=model_id).snapshot.size == trained_model.snapshot.size + 1
    assert get_predictions(pending_id)[str(model_id)]["result"]

    # A push adds the new pre-labels to the other pending tasks, and replaces a deleted one.
    client.call_api("DELETE", f"tasks/{pending_id}/")
    assert wait_for_result(start_push(connection))["pushed"] == 3
    assert str(model_id) in get_predictions(rows.all().last().task_id)
    assert client.call_api("GET", f"projects/{project_id}/")["task_number"] == 4
