"""Label checks through the job, the pages, the API and the command, with the real encoder."""

import io
import json
from dataclasses import replace

import numpy as np
import pytest
from django.core.management import call_command
from django.urls import reverse

from datasets.generated.collection import write_collection
from datasets.importing import start_import
from datasets.models import Dataset, Image, Split, VersionSource
from datasets.selectors import load_editable_scene
from datasets.services import delete_images
from datasets.versions import save_annotation
from ftsite.commands import Command
from ftsite.jobs.models import Job
from ftsite.jobs.runner import import_hook
from ftsite.jobs.stage import run_sequentially
from parsing.checks import embeddings, selectors, services
from parsing.checks.models import PhotoEmbedding
from parsing.dashboard.links import build_url
from parsing.review.links import build_review_url


def run_job(job):
    Job.objects.filter(pk=job.pk).update(status=Job.Status.RUNNING)
    run_sequentially(import_hook(job, "plan")(job))
    job.refresh_from_db()
    return job


def append_object_copy(image):
    """Repeat the image's frontmost object, and return the index of the copy."""
    image.refresh_from_db()
    scene = load_editable_scene(image)
    scene = replace(scene, objects=[*scene.objects, scene.objects[-1]])
    save_annotation(image, scene, base_version=image.version, source=VersionSource.API)
    return len(scene.objects) - 1


@pytest.fixture
def dataset(db, tmp_path):
    directory = write_collection(tmp_path / "generated", 3, 1, 3, (64, 96))
    run_job(start_import(directory, order="file", generated=True))
    return Dataset.objects.get()


def test_findings_open_in_review_until_dismissed_or_edited(dataset, client, editor, viewer):
    # Drawn background adds a leading ignore region to the ground truth, but not to the annotation.
    Dataset.objects.update(background=False, background_drawn=True)
    image = dataset.images.filter(split=Split.TRAIN).first()
    copy_index = append_object_copy(image)
    url = reverse("checks:findings", args=[dataset.pk]) + "?kind=doubled_shape"
    client.force_login(editor)
    assert "Check the labels" in client.get(url).text
    client.post(reverse("checks:start", args=[dataset.pk]))
    job = Job.objects.get(kind="check")
    assert services.start_check(dataset) == job
    assert run_job(job).result["findings"] == selectors.count_findings(dataset)

    findings = selectors.get_findings(dataset).filter(kind="doubled_shape", image=image)
    finding = findings.get(object_indices=[copy_index - 1, copy_index])
    links = [link for tile in client.get(url).context["tiles"] for link in tile.links]
    assert (image, build_review_url(image.pk, copy_index, url)) in links
    assert client.get(build_review_url(image.pk, copy_index, url)).status_code == 200
    assert client.get(reverse("checks:crop", args=[finding.pk]))["Content-Type"] == "image/jpeg"

    client.post(reverse("checks:dismiss", args=[finding.pk]))
    run_job(services.start_check(dataset))
    assert not findings.filter(object_indices=finding.object_indices).exists()
    assert list(selectors.get_findings(dataset, dismissed=True)) == [finding]

    append_object_copy(image)
    client.force_login(viewer)
    assert not selectors.get_findings(dataset, dismissed=True).exists()
    assert client.get(url).context["changed_image_count"] == 1
    assert client.post(reverse("checks:start", args=[dataset.pk])).status_code == 403


def test_api_and_command_list_leaked_photo_first(dataset, make_api_client, editor, monkeypatch):
    original, copy = (dataset.images.filter(split=split).first() for split in ("train", "test"))
    Image.objects.filter(pk=copy.pk).update(sha256=original.sha256)
    api = make_api_client(editor)
    similar_path = f"/api/v1/images/{original.pk}/similar/?count=2"
    assert api.get(similar_path).status_code == 409
    response = api.post(f"/api/v1/datasets/{dataset.pk}/check/")
    run_job(Job.objects.get(pk=response.json()["id"]))

    nearest, _ = api.get(similar_path).json()
    assert (nearest["image"], nearest["similarity"]) == (copy.pk, pytest.approx(1))
    page = api.get(reverse("checks:similar", args=[original.pk]))
    assert page.context["similar_images"][0].image == copy
    first = api.get("/api/v1/findings/?kind=near_duplicate").json()["results"][0]
    assert ({first["image"], first["other_image"]}, first["is_leak"]) == (
        {original.pk, copy.pk},
        True,
    )
    path = f"/api/v1/findings/{first['id']}/"
    assert api.patch(path, {"dismissed": True}, format="json").json()["dismissed"]
    assert not api.patch(path, {"dismissed": False}, format="json").json()["dismissed"]

    monkeypatch.setattr(Command, "requires_services", False)
    monkeypatch.setattr(Command, "follow_job", lambda _command, job: run_job(job))
    call_command(
        "check_labels", dataset.name, "--json", "--count=1", stdout=(output := io.StringIO())
    )
    rows = {row["kind"]: row for row in json.loads(output.getvalue())["findings"]}
    assert rows["near_duplicate"]["description"] == first["description"]

    delete_images(Image.objects.filter(pk=copy.pk))
    remaining = api.get("/api/v1/findings/?page_size=500").json()["results"]
    assert copy.pk not in {row[key] for row in remaining for key in ("image", "other_image")}


def test_select_images_to_label_defers_near_identical_frame(dataset):
    first, second, third = images = list(dataset.images.filter(split=Split.UNANNOTATED))
    uncertainties = {first.pk: 0.9, second.pk: 0.8, third.pk: 0.3}
    assert selectors.select_images_to_label(dataset, uncertainties, 2) == [first.pk, second.pk]
    for image, axis in zip(images, (0, 0, 1), strict=True):
        vector = np.eye(embeddings.EMBEDDING_SIZE, dtype="<f4")[axis]
        PhotoEmbedding.objects.create(sha256=image.sha256, vector=vector.tobytes(), signature=b"")
    assert selectors.select_images_to_label(dataset, uncertainties, 2) == [first.pk, third.pk]
    assert selectors.select_images_to_label(dataset, {}, 2) == []


def test_label_next_without_model_embeds_once_and_unreferenced_rows_are_deleted(
    dataset, editor_client
):
    page_url, rank_url = (build_url(name, dataset.pk) for name in ("label-next", "rank"))
    assert "Put varied photos first" in editor_client.get(page_url).text
    editor_client.post(rank_url)
    assert run_job(Job.objects.get(kind="embed")).status == Job.Status.SUCCEEDED
    assert rank_url not in editor_client.get(page_url).text
    assert services.start_embedding(dataset) is None
    PhotoEmbedding.objects.create(sha256="0" * 64, vector=b"", signature=b"")
    embeddings.delete_unreferenced_embeddings()
    assert PhotoEmbedding.objects.count() == dataset.images.count()
