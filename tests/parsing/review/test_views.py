import pytest
from django.urls import reverse

from datasets.models import Split
from parsing.review.links import build_review_url
from parsing.review.selectors import list_upcoming_ids
from parsing.selectors import load_parse_result


def post_json(client, action, image, body):
    return client.post(reverse(f"review:{action}", args=[image.pk]), body, "application/json")


def test_viewer_role_cannot_review(client, viewer, trained_model):
    image = trained_model.dataset.images.first()
    client.force_login(viewer)
    assert client.get(build_review_url(image.pk)).status_code == 403
    assert post_json(client, "accept", image, {}).status_code == 403


def test_accepting_a_parse_saves_its_masks_without_scores(editor_client, model_evaluation):
    row = model_evaluation.images.first()
    data = editor_client.get(build_review_url(row.image_id, source="parse")).context["data"]
    objects = [
        {"source_index": index, "class_name": item["class_name"]}
        for index, item in enumerate(data["objects"])
    ]
    draft = {"source": data["source"], "objects": objects, "base_version": data["base_version"]}

    assert post_json(editor_client, "accept", row.image, draft).status_code == 200

    stored_objects = row.image.versions.first().annotation.annotatedobject_set.order_by("depth")
    expected = [(instance.rle, None) for instance in load_parse_result(row.parse).instances]
    assert expected
    assert list(stored_objects.values_list("rle", "score")) == expected
    assert post_json(editor_client, "accept", row.image, draft).status_code == 409


def test_skipping_visits_each_pending_photo_once(editor_client, trained_model):
    dataset = trained_model.dataset
    url, visited_ids = editor_client.get(reverse("review:next", args=[dataset.pk])).url, []
    while url:
        context = editor_client.get(url).context
        url, visited_ids = context["skip_url"], [*visited_ids, context["image"].pk]
    pending_ids = dataset.images.filter(split=Split.UNANNOTATED).values_list("pk", flat=True)
    assert sorted(visited_ids) == sorted(pending_ids)
    assert visited_ids[:2] == list_upcoming_ids(dataset)


def test_external_back_url_is_ignored(editor_client, trained_model):
    url = build_review_url(trained_model.dataset.images.first().pk, back="//example.org/")
    assert editor_client.get(url).context["back_url"] is None


@pytest.mark.parametrize(
    ("action", "body", "message"),
    [
        ("segment", {}, "The prompt is empty"),
        ("segment", {"points": [{"x": -1, "y": 0}]}, "Invalid points.0.x"),
        ("accept", {"source": {"version": 9}, "objects": [], "base_version": 1}, "no version 9"),
        ("accept", {"source": {"parse": 0}, "objects": [], "base_version": 1}, "Parse 0 has been"),
    ],
)
def test_invalid_request_gives_a_message(editor_client, trained_model, action, body, message):
    response = post_json(editor_client, action, trained_model.dataset.images.first(), body)
    assert response.status_code == 400
    assert message in response.json()["error"]
