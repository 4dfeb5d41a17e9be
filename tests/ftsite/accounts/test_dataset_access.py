"""Memberships, and the ways to reach a dataset other than its URLs."""

import io
import shutil
import zipfile
from pathlib import Path

import pytest
from django.apps import apps
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext

from datasets import access, services
from datasets.importing import start_import
from datasets.models import Dataset
from datasets.predictions import get_fingerprints, record_prediction
from ftsite import storage
from ftsite.accounts.dataset_access import load_scope
from ftsite.accounts.roles import Role
from ftsite.accounts.services import create_user
from ftsite.jobs.models import Job
from ftsite.scope import EMPTY_SCOPE, ScopedModel, use_scope
from parsing import files
from parsing.services.parses import start_parse
from tests.model_fixtures import generate_png


@pytest.fixture
def restricted_dataset(db):
    return Dataset.objects.create(name="confidential", restricted=True)


def list_names(client, resource="datasets", key="name"):
    return [row[key] for row in client.get(f"/api/v1/{resource}/").json()["results"]]


def test_every_model_that_references_a_dataset_is_scoped(db):
    for model in apps.get_models():
        parents = [field.related_model for field in model._meta.fields if field.is_relation]
        if any(issubclass(parent, ScopedModel) for parent in parents):
            assert issubclass(model, ScopedModel), model
        if issubclass(model, ScopedModel):
            for manager in model._meta.managers:
                with use_scope(EMPTY_SCOPE), CaptureQueriesContext(connection) as queries:
                    manager.exists()
                assert "= ANY(" in queries[0]["sql"], manager


@pytest.mark.parametrize(
    ("role", "member_role", "restricted", "expected"),
    [
        (Role.GUEST, None, False, None),
        (Role.GUEST, Role.VIEWER, False, Role.VIEWER),
        (Role.GUEST, Role.EDITOR, True, Role.EDITOR),
        (Role.VIEWER, None, False, Role.VIEWER),
        (Role.VIEWER, None, True, None),
        (Role.VIEWER, Role.EDITOR, False, Role.EDITOR),
        (Role.EDITOR, Role.VIEWER, False, Role.EDITOR),
        (Role.EDITOR, Role.VIEWER, True, Role.VIEWER),
        (Role.EDITOR, None, True, None),
        (Role.ADMIN, None, True, Role.EDITOR),
    ],
)
def test_role_and_membership_determine_access(
    db, make_api_client, role, member_role, restricted, expected
):
    dataset, user = Dataset.objects.create(name="a", restricted=restricted), create_user("u", role)
    access.set_member(dataset, user, member_role)
    client = make_api_client(user)
    assert list_names(client) == (["a"] if expected else [])
    response = client.patch(f"/api/v1/datasets/{dataset.pk}/", {"name": "b"})
    assert (response.status_code == 200) == (expected is Role.EDITOR)
    assert Role.from_user(user) is role


def test_admin_restricts_a_dataset_and_manages_members(client, admin, viewer, make_api_client):
    path = f"/datasets/{Dataset.objects.create(name='a').pk}/access/"
    viewer_client = make_api_client(viewer)
    client.force_login(admin)
    assert b"Open to all" in client.post(f"{path}restrict/", follow=True).content
    assert list_names(viewer_client) == []
    client.post(f"{path}members/", {"user": viewer.pk, "role": "editor"})
    assert b"Role of the-viewer" in client.get(path).content
    assert list_names(viewer_client) == ["a"]
    assert viewer_client.get(path).status_code == 403
    assert viewer_client.get("/admin/").status_code == 200
    assert client.post(f"{path}members/", {"user": viewer.pk, "role": "admin"}).status_code == 400
    client.post(f"{path}members/", {"user": viewer.pk, "role": ""})
    assert list_names(viewer_client) == []
    assert viewer_client.get("/admin/", follow=True).status_code == 403
    client.post(f"{path}unrestrict/")
    assert list_names(viewer_client) == ["a"]


def test_admin_creates_a_restricted_dataset(client, admin, editor, make_api_client):
    client.force_login(admin)
    response = client.post("/datasets/restricted/", {"name": "a"}, follow=True)
    assert b"Open to all" in response.content
    assert b"already exists" in client.post("/datasets/restricted/", {"name": "a"}).content
    assert client.get(f"/datasets/{Dataset.objects.get().pk}/").status_code == 200
    assert list_names(make_api_client(editor)) == []


def test_api_replaces_the_members(restricted_dataset, admin, editor, viewer, make_api_client):
    access.set_member(restricted_dataset, editor, Role.EDITOR)
    path, client = f"/api/v1/datasets/{restricted_dataset.pk}/access/", make_api_client(admin)
    member = {"user": viewer.username, "role": "editor"}
    body = {"restricted": True, "members": [member]}
    assert make_api_client(editor).put(path, body, format="json").status_code == 403
    assert client.put(path, body, format="json").json() == body
    for invalid_body in {"members": []}, body | {"members": [member, member]}:
        assert client.put(path, invalid_body, format="json").status_code == 400
    assert client.get(path).json() == body
    assert list_names(make_api_client(editor)) == []


def test_request_body_cannot_select_a_restricted_dataset(trained_model, editor, make_api_client):
    dataset, client = trained_model.dataset, make_api_client(editor)
    access.set_restricted(dataset, True)
    own_dataset = Dataset.objects.create(name="own")
    job_count = Job.objects.count()
    for resource, body in [
        ("models", {"dataset": dataset.pk}),
        ("evaluations", {"model": trained_model.pk}),
        ("batches", {"dataset": "own", "model": trained_model.pk}),
        ("classes", {"dataset": dataset.pk, "name": "new"}),
    ]:
        response = client.post(f"/api/v1/{resource}/", body)
        assert response.status_code == 400, resource
        assert b"generated" not in response.content
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zip_file:
        zip_file.writestr("a.png", generate_png(0))
    for resource in "imports", "models/import":
        body = {"name": dataset.name, "file": SimpleUploadedFile("a.zip", archive.getvalue())}
        assert b"Cannot import into" in client.post(f"/api/v1/{resource}/", body).content
    response = client.patch(f"/api/v1/datasets/{own_dataset.pk}/", {"name": dataset.name})
    assert response.status_code == 400
    assert Job.objects.count() == job_count


def test_idempotency_key_returns_nothing_after_access_is_lost(
    trained_model, editor, make_api_client
):
    client = make_api_client(editor)
    arguments = {"data": {"model": trained_model.pk}, "headers": {"Idempotency-Key": "key"}}
    assert client.post("/api/v1/batches/", **arguments).status_code == 202
    access.set_restricted(trained_model.dataset, True)
    assert client.post("/api/v1/batches/", **arguments).status_code == 400


def test_shared_file_is_not_deleted_with_a_visible_row(trained_model, editor):
    upload = start_parse(trained_model, generate_png(0), "a.png").upload
    access.set_restricted(trained_model.dataset, True)
    with use_scope(load_scope(editor)):
        storage.delete_unreferenced([upload], files.find_unreferenced_files)
    assert storage.file_exists(upload)


def test_fingerprints_of_a_restricted_dataset_are_hidden(restricted_dataset, editor):
    record_prediction("hash", "restricted", restricted_dataset.pk)
    record_prediction("hash", "shared")
    with use_scope(load_scope(editor)):
        assert get_fingerprints("hash") == ["shared"]
    services.delete_dataset(restricted_dataset)
    assert get_fingerprints("hash") == ["shared"]


def test_job_without_a_dataset_is_visible_to_its_owner(
    restricted_dataset, editor, viewer, make_api_client
):
    params = {"name": restricted_dataset.name}
    Job.objects.create(title="dry run", owner=editor, params=params, ended_at="2026-01-01T00:00Z")
    assert list_names(make_api_client(editor), "jobs", "title") == ["dry run"]
    assert list_names(make_api_client(viewer), "jobs", "title") == []
    services.delete_dataset(restricted_dataset)
    assert list_names(make_api_client(viewer), "jobs", "title") == [
        "Remove the files of a restricted dataset"
    ]


def test_import_writes_only_to_a_dataset_that_its_owner_edits(
    trained_model, generated_directory, wait_for_job, editor, make_api_client, tmp_path
):
    dataset, vendor = trained_model.dataset, create_user("vendor", Role.GUEST)
    access.set_restricted(dataset, True)
    access.set_member(dataset, vendor, Role.EDITOR)
    job = wait_for_job(start_import(generated_directory, order="file", user=editor))
    assert job.result["dataset_id"] != dataset.pk

    client = make_api_client(vendor)
    archive_path = shutil.make_archive(tmp_path / "upload", "zip", generated_directory)
    with Path(archive_path).open("rb") as file:
        assert client.post("/api/v1/imports/", {"file": file, "name": "new"}).status_code == 400
        file.seek(0)
        body = {"file": file, "name": dataset.name, "order": "file"}
        assert client.post("/api/v1/imports/?wait=60", body).json()["status"] == "succeeded"
    assert list_names(client) == [dataset.name]


def test_membership_adds_no_queries(model_evaluation, client, editor):
    dataset = model_evaluation.model.dataset
    paths = [
        "/",
        "/jobs/",
        f"/datasets/{dataset.pk}/",
        f"/evaluations/{model_evaluation.pk}/images/",
    ]
    client.force_login(editor)

    def count_queries():
        with CaptureQueriesContext(connection) as queries:
            assert all(client.get(path).status_code == 200 for path in paths)
        return len(queries)

    count_queries()  # Fills the process's caches.
    expected_count = count_queries()
    access.set_restricted(dataset, True)
    access.set_member(dataset, editor, Role.EDITOR)
    Dataset.objects.bulk_create(Dataset(name=str(index), restricted=True) for index in range(5))
    assert count_queries() == expected_count
