import io
import zipfile

import jsonschema
import numpy as np
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from drf_spectacular.generators import SchemaGenerator
from PIL import Image
from pycocotools import mask as coco

from datasets.services import update_class
from ftsite import storage
from parsing.models import Parse
from parsing.selectors import select_suggestions
from tests.model_fixtures import IMAGE_SHAPE, TEST_COUNT, UNANNOTATED_COUNT, generate_png

API_ROOT = "/api/v1"


@pytest.fixture
def api_client(make_api_client, editor):
    return make_api_client(editor)


@pytest.fixture(scope="module")
def validate_response():
    """Return a function that validates a response against the schema and returns its JSON."""
    schema = _convert_nullable(SchemaGenerator().get_schema(public=True))

    def validate_json(response, route):
        operation = schema["paths"][API_ROOT + route][response.request["REQUEST_METHOD"].lower()]
        body = operation["responses"][str(response.status_code)]["content"]["application/json"]
        jsonschema.validate(response.json(), body["schema"] | {"components": schema["components"]})
        return response.json()

    return validate_json


def _convert_nullable(node):
    """Return `node` with OpenAPI's `nullable` rewritten as JSON Schema's `anyOf`."""
    if isinstance(node, list):
        return [_convert_nullable(item) for item in node]
    if not isinstance(node, dict):
        return node
    converted = {key: _convert_nullable(value) for key, value in node.items()}
    return (
        {"anyOf": [converted, {"type": "null"}]} if converted.pop("nullable", False) else converted
    )


def make_upload(name="street.png", seed=100):
    return SimpleUploadedFile(name, generate_png(seed))


def test_create_parse_returns_202_then_result(trained_model, worker, api_client, validate_response):
    response = api_client.post(
        f"{API_ROOT}/parses/", {"image": make_upload(), "dataset": "generated"}
    )
    assert response.status_code == 202
    assert validate_response(response, "/parses/")["model"] == trained_model.pk
    parse = validate_response(api_client.get(response["Location"], {"wait": 60}), "/parses/{id}/")
    assert parse["status"] == "succeeded"
    assert parse["result"].keys() == {"width", "height", "classes", "instances"}
    labels = np.array(Image.open(io.BytesIO(api_client.get(parse["labels"]).getvalue())))
    sky_id = next(row["id"] for row in parse["result"]["classes"] if row["name"] == "sky")
    assert labels.shape == IMAGE_SHAPE
    assert sky_id in labels[0]
    assert (
        Image.open(io.BytesIO(api_client.get(parse["overlay"]).getvalue())).size
        == IMAGE_SHAPE[::-1]
    )

    blocking_response = api_client.post(
        f"{API_ROOT}/parses/?wait=60", {"image": make_upload(), "model": trained_model.pk}
    )
    assert (blocking_response.status_code, blocking_response.json()["result"]) == (
        200,
        parse["result"],
    )

    # Both parses reference one stored photo, which is deleted with the last reference.
    upload = Parse.objects.first().upload
    assert api_client.delete(parse["url"]).status_code == 204
    assert storage.file_exists(upload)
    api_client.delete(blocking_response["Location"])
    assert not storage.file_exists(upload)


def test_create_parse_applies_options_and_current_class_names(
    trained_model, worker, api_client, validate_response
):
    options = {"classes": ["sky", "road"], "masks": "visible", "polygons": True, "format": "cvat"}
    request_data = {"image": make_upload(), "dataset": "generated", "min_score": 0.01, **options}
    parse = validate_response(
        api_client.post(f"{API_ROOT}/parses/?wait=60", request_data), "/parses/"
    )
    instances = parse["result"]["instances"]
    assert {instance["label"] for instance in instances} == {"sky", "road"}
    assert any(instance["polygons"] for instance in instances)
    masks = [instance["segmentation"] for instance in instances]
    assert coco.area(coco.merge(masks)) == coco.area(masks).sum()
    download = zipfile.ZipFile(io.BytesIO(api_client.get(parse["download"]).getvalue()))
    assert b'label="sky"' in download.read("annotations.xml")

    update_class(trained_model.dataset.classes.get(name="sky"), name="heaven")
    expected = [item | {"label": item["label"].replace("sky", "heaven")} for item in instances]
    assert api_client.get(parse["url"]).json()["result"]["instances"] == expected


def test_create_batch_accepts_empty_form_fields(trained_model, api_client):
    fields = dict.fromkeys(("images", "model", "format", "classes", "masks", "sam"), "")
    response = api_client.post(f"{API_ROOT}/batches/", fields | {"dataset": "generated"})
    assert response.status_code == 202, response.json()


def test_queued_parse_has_no_result_and_is_cancellable(
    trained_model, api_client, validate_response
):
    parse = api_client.post(
        f"{API_ROOT}/parses/", {"image": make_upload(), "dataset": "generated"}
    ).json()
    assert (parse["status"], parse["result"]) == ("queued", None)
    assert api_client.get(parse["labels"]).status_code == 409
    api_client.post(f"{API_ROOT}/jobs/{parse['job']}/cancel/")
    page = validate_response(
        api_client.get(f"{API_ROOT}/parses/", {"status": "cancelled"}), "/parses/"
    )
    assert [row["id"] for row in page["results"]] == [parse["id"]]


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"image": SimpleUploadedFile("notes.jpg", b"plain text")}, "not an image"),
        ({"image": SimpleUploadedFile("empty.jpg", b"")}, "empty"),
        ({"image": None}, "image"),
        ({"dataset": None}, "Send `dataset`"),
        ({"dataset": "generatd"}, "The datasets are: generated"),
        ({"dataset": None, "model": 999_999}, "no model 999999"),
    ],
)
def test_create_parse_rejects_invalid_request_with_message(
    trained_model, api_client, overrides, expected_message
):
    request_data = {"image": make_upload(), "dataset": "generated"} | overrides
    response = api_client.post(
        f"{API_ROOT}/parses/", {key: value for key, value in request_data.items() if value}
    )
    assert response.status_code == 400
    assert expected_message in response.json()["error"]["message"]
    assert not Parse.objects.exists()


def test_create_batch_produces_one_zip_and_skips_invalid_files(
    trained_model, worker, api_client, validate_response
):
    images = [
        make_upload("a.png"),
        make_upload("a.png", 101),
        SimpleUploadedFile("b.jpg", b"plain text"),
    ]
    response = api_client.post(f"{API_ROOT}/batches/", {"images": images, "dataset": "generated"})
    validate_response(response, "/batches/")
    batch = validate_response(api_client.get(response["Location"], {"wait": 60}), "/batches/{id}/")
    assert (batch["parsed"], [row["file"] for row in batch["skipped"]]) == (2, ["b.jpg"])
    download = zipfile.ZipFile(io.BytesIO(api_client.get(batch["download"]).getvalue()))
    assert download.read("a.png") != download.read("a-2.png")

    assert api_client.delete(batch["url"]).status_code == 204
    assert api_client.get(batch["download"]).status_code == 404
    assert not Parse.objects.exists()
    assert not list(storage.list_files(f"downloads/{batch['job']}"))


def test_suggestions_match_selector_after_ranking(
    trained_model, worker, api_client, validate_response
):
    assert (
        api_client.post(f"{API_ROOT}/models/{trained_model.pk}/rank/?wait=60").json()["status"]
        == "succeeded"
    )
    response = api_client.get(f"{API_ROOT}/models/{trained_model.pk}/suggestions/")
    rows = validate_response(response, "/models/{id}/suggestions/")["results"]
    expected = select_suggestions(trained_model.dataset, trained_model)
    assert len(rows) == UNANNOTATED_COUNT
    assert [(row["image"], row["uncertainty"]) for row in rows] == list(expected.items())


def test_model_and_evaluation_responses_match_schema(
    model_evaluation, api_client, validate_response
):
    (model,) = validate_response(
        api_client.get(f"{API_ROOT}/models/?dataset=generated"), "/models/"
    )["results"]
    assert {"id": 1, "name": "sky", "kind": "stuff"} in model["classes"]
    assert api_client.get(f"{API_ROOT}/models/?active=false").json()["count"] == 0
    page = validate_response(
        api_client.get(f"{API_ROOT}/evaluations/?model={model['id']}"), "/evaluations/"
    )
    evaluation = validate_response(api_client.get(page["results"][0]["url"]), "/evaluations/{id}/")
    assert evaluation["measures"] == pytest.approx(model_evaluation.measures)
    assert evaluation["leading_measures"][0] == "miou"
    assert "too small" in evaluation["warning"]
    assert api_client.get(f"{model['url']}comparison/").status_code == 404
    images = validate_response(
        api_client.get(f"{evaluation['url']}images/"), "/evaluations/{id}/images/"
    )["results"]
    rates = [image["per_pixel"] for image in images]
    assert (len(rates), rates) == (TEST_COUNT, sorted(rates))

    parse = validate_response(
        api_client.get(f"{API_ROOT}/parses/{images[0]['parse']}/"), "/parses/{id}/"
    )
    assert api_client.delete(parse["url"]).status_code == 400
    assert api_client.delete(evaluation["url"]).status_code == 204
    assert not Parse.objects.exists()
    assert api_client.delete(model["url"]).status_code == 204


def test_create_model_and_evaluation_queue_jobs(trained_model, api_client, editor):
    def post_json(path, **request_data):
        return api_client.post(f"{API_ROOT}/{path}/", request_data, format="json")

    job = post_json("models", dataset="generated", preset="paper", changes={"seed": 3}).json()
    assert (job["kind"], job["status"], job["owner"]) == ("train", "queued", editor.username)
    assert post_json("evaluations", dataset="generated").json()["kind"] == "evaluate"
    assert post_json("evaluations", model=trained_model.pk, changes={"seed": 3}).status_code == 400
    assert (
        "not changed" in post_json(f"models/{trained_model.pk}/update").json()["error"]["message"]
    )
    assert post_json(f"models/{trained_model.pk}/activate").json()["active"]
