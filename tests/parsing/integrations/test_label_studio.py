import base64
import uuid

import pytest
from rest_framework.test import APIClient

from datasets import access
from datasets.formats.tools.label_studio_config import create_label_config
from datasets.selectors import load_scene
from datasets.storage.photo_files import read_photo
from ftsite.accounts.roles import Role
from ftsite.accounts.services import create_token
from ftsite.jobs.models import Job
from parsing.integrations.services import start_pull, start_push
from tests.loopback import serve_http
from tests.model_fixtures import generate_png

# Replaces a region's geometry. The region keeps its score, as it does in Label Studio.
TRIANGLE = {
    "type": "polygonlabels",
    "value": {"points": [[0, 0], [50, 0], [0, 50]], "polygonlabels": ["sky"]},
}


def submit_annotation(task, result, **fields):
    updated_at = f"2027-01-0{len(task['annotations']) + 1}"
    task["annotations"].append({"result": result, "updated_at": updated_at} | fields)


@pytest.fixture
def call_backend(label_studio, editor):
    """`call_backend(name, user=editor, **body)` posts as the connected project."""
    connection = label_studio.connection
    connection.project_id = 3
    connection.save()

    def post_request(name, user=editor, **body):
        credentials = (
            user
            and base64.b64encode(f"any:{create_token(user, uuid.uuid4().hex)}".encode()).decode()
        )
        client = APIClient(headers={"Authorization": f"Basic {credentials}"} if user else {})
        url = f"/label-studio/{connection.dataset_id}/{name}"
        if name == "health":
            return client.get(url)
        return client.post(url, {"project": "3.1700000000"} | body, format="json")

    return post_request


def test_pull_reads_the_latest_annotation_and_trains_only_on_edits(
    label_studio, trained_model, run_job
):
    connection = label_studio.connection
    assert run_job(start_push(connection))["pushed"] == 3
    assert label_studio.project["model_version"] == str(trained_model.pk)
    tasks = label_studio.tasks
    results = [task["predictions"][0]["result"] for task in tasks]
    submit_annotation(tasks[0], results[0])
    submit_annotation(tasks[0], [results[0][0] | TRIANGLE])
    submit_annotation(tasks[1], results[1])
    submit_annotation(tasks[2], results[2][1:], was_cancelled=True)

    run_job(start_pull(connection))

    splits = connection.remote_images.order_by("task_id").values_list("image__split", flat=True)
    assert list(splits) == ["train", "predicted", "unannotated"]


def test_backend_predicts_uploaded_photos_and_starts_training(
    label_studio, trained_model, call_backend, run_job
):
    # The config has only some of the model's classes, so the predictions are partial.
    config = label_studio.project["label_config"] = create_label_config(["sky", "road"])
    tasks = [label_studio.add_task(f"{seed}.png", generate_png(seed)) for seed in (40, 41)]
    assert call_backend("health").json() == {"status": "UP"}
    assert call_backend("setup", schema=config).json() == {"model_version": str(trained_model.pk)}

    foreign_requests = []
    with serve_http(lambda request: foreign_requests.append(request) or (200, {}, b"")) as url:
        foreign_task = label_studio.add_task("foreign.png", b"")
        foreign_task["data"]["image"] = f"{url}/foreign.png"
        response = call_backend("predict", tasks=[*tasks, foreign_task], label_config=config)
        [first], [second], no_predictions = response.json()["results"]
        assert first["model_version"] == str(trained_model.pk) and no_predictions == []
        submit_annotation(tasks[0], [first["result"][0] | TRIANGLE])
        submit_annotation(tasks[1], second["result"])
        submit_annotation(foreign_task, [])
        response = call_backend("webhook", action="START_TRAINING", project={"id": 3})
        report = run_job(Job.objects.get(pk=response.json()["job"]))

    assert not foreign_requests and "outside its configured" in report["skipped"][0]["reason"]
    images = [trained_model.dataset.images.get(name=f"{seed}.png") for seed in (40, 41)]
    assert [image.split for image in images] == ["train", "predicted"]
    assert read_photo(images[0].sha256) == generate_png(40)
    assert len(load_scene(images[0]).objects) == 1
    model_id = run_job(Job.objects.get(pk=report["training_job"]))["model"]
    assert call_backend("setup", schema=config).json() == {"model_version": str(model_id)}


def test_backend_requires_an_editor_and_the_connected_project(call_backend, viewer):
    config, training = (
        create_label_config(["sky"]),
        {"action": "START_TRAINING", "project": {"id": 3}},
    )
    job_count = Job.objects.count()
    assert call_backend("health", user=None).status_code == 401
    assert call_backend("predict", user=viewer, tasks=[], label_config=config).status_code == 403
    assert call_backend("webhook", user=viewer, **training).status_code == 403
    assert call_backend("webhook", user=None, **training).json() == {}
    response = call_backend("predict", project="4.1", tasks=[], label_config=config)
    assert "not connected to project 4" in response.json()["error"]["message"]
    assert Job.objects.count() == job_count


def test_backend_obeys_dataset_membership(call_backend, trained_model, editor):
    dataset, config = trained_model.dataset, create_label_config(["sky"])
    access.set_restricted(dataset, True)
    for role, expected_statuses in [
        (None, [404, 404, 404]),
        ("viewer", [200, 404, 404]),
        ("editor", [200, 200, 201]),
    ]:
        access.set_member(dataset, editor, role and Role(role))
        responses = [
            call_backend("health"),
            call_backend("setup", schema=config),
            call_backend("webhook", action="START_TRAINING", project={"id": 3}),
        ]
        assert [response.status_code for response in responses] == expected_statuses
