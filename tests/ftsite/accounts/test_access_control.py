"""Iterates over the URLconf, so that every new view's access control is tested automatically."""

import re

import pytest
from django.contrib.admindocs.views import extract_views_from_urlpatterns, simplify_regex
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import get_resolver, resolve

from datasets import access, services
from datasets.models import Dataset, Image
from ftsite import storage
from ftsite.accounts.files import get_file_url
from ftsite.accounts.roles import Role
from ftsite.accounts.services import create_user
from ftsite.jobs.models import Job
from ftsite.jobs.services import cancel_job
from parsing import inputs
from parsing.checks.models import Finding, LabelCheck
from parsing.integrations.services import save_connection
from parsing.models import BatchParse, Mistake
from parsing.services import batches
from parsing.services.parses import start_parse
from tests.model_fixtures import generate_png

UNSAFE_METHODS = ["POST", "PUT", "PATCH", "DELETE"]
PUBLIC_VIEWS = {"healthz", "accounts:sign-in", "accounts:link", "accounts:join"}
# These accept no session. tests/parsing/integrations tests their access control.
ML_BACKEND_VIEWS = {f"integrations:{name}" for name in ("health", "setup", "predict", "webhook")}
SELF_SERVICE_VIEWS = {
    "accounts:sign-out",
    "accounts:password",
    "accounts:tokens",
    "accounts:revoke",
}
ADMIN_VIEWS = {
    "accounts:people",
    "accounts:invite",
    "accounts:role",
    "accounts:shut",
    "webhooks:endpoints",
    "webhooks:test",
    "webhooks:delete",
    "dataset-access",
    "dashboard:create-restricted",
    "dashboard:access",
    "dashboard:restrict",
    "dashboard:unrestrict",
    "dashboard:set-member",
    "integrations:connect",
    "integrations:disconnect",
}
RESTRICTED_NAME = "confidential-streets"
CSRF_TOKEN_PATTERN = re.compile(rb'"[A-Za-z0-9]{64}"')


@pytest.fixture
def urls(model_evaluation):
    """(view name, path) for every route, with existing row ids, and for a sample of files."""
    model, image = model_evaluation.model, model_evaluation.images.first()
    dataset = model.dataset
    batches.start_batch(model, inputs.collect_from_dataset(dataset, "unannotated"))
    upload = start_parse(model, generate_png(0), "upload.png")
    export_job = services.start_export(dataset, "coco")
    for job in Job.objects.filter_active():
        cancel_job(job)
    download_name = f"downloads/{export_job.pk}/export.zip"
    storage.write_file(download_name, b"zip")
    Job.objects.filter(pk=export_job.pk).update(status="succeeded", result={"file": download_name})
    finding = Finding.objects.create(
        label_check=LabelCheck.objects.create(dataset=dataset, image_count=1),
        kind=next(iter(Finding._meta.get_field("kind").choices))[0],
        score=1,
        image=image.image,
        annotation_digest=image.image.annotation_id,
        object_indices=[0],
        labels=["car"],
    )
    row_by_segment = {
        "dataset": dataset,
        "objectclass": dataset.classes.first(),
        "image": image.image,
        "deletedimage": image.image,
        "transfer": export_job,
        "findings": finding,
        "datasets": dataset,
        "classes": dataset.classes.first(),
        "images": image.image,
        "imports": Job.objects.get(kind="import"),
        "jobs": model.job,
        "models": model,
        "evaluations": model_evaluation,
        "evaluated": image,
        "mistakes": Mistake.objects.first(),
        "parses": image.parse,
        "connections": save_connection(dataset, "cvat", "http://tool.invalid", "token"),
        "label-studio": dataset,
        "batches": BatchParse.objects.get(),
    }

    def fill_parameter(match):
        segment, parameter = match.groups()
        has_row = segment in row_by_segment and parameter.endswith(("pk", "object_id"))
        return f"{segment}/{row_by_segment[segment].pk if has_row else 1}"

    paths = [get_file_url(file.name) for file in storage.list_files()][::5]
    assert paths
    paths += [
        get_file_url(download_name),
        f"/api/v1/jobs/{export_job.pk}/download/",
        f"/parses/{upload.pk}/",
        f"/parses/{upload.pk}/preview.jpg",
    ]
    for view, pattern, *_ in extract_views_from_urlpatterns(get_resolver().url_patterns):
        path = simplify_regex(pattern).replace("<app_label>", "datasets")
        path = re.sub("<[^>]+>", "1", re.sub(r"([\w-]+)/<([^>]+)>", fill_parameter, path))
        assert resolve(path).func is view or path.startswith(("/admin/", "/api/v1/")), pattern
        paths.append(path)
    return [(resolve(path).view_name, path) for path in paths]


def test_anonymous_user_is_denied_on_every_url(urls, client):
    assert len(urls) > 100
    for name, path in urls:
        if name in PUBLIC_VIEWS | {"integrations:webhook"}:
            continue
        for method in ["GET", "OPTIONS", *UNSAFE_METHODS]:
            response = client.generic(method, path)
            location = response.get("Location", "")
            assert response.status_code == 401 or location.startswith("/accounts/sign-in/"), path


def test_viewer_has_read_only_access_on_every_url(urls, client, viewer):
    client.force_login(viewer)
    readable_views = set()
    for name, path in urls:
        with CaptureQueriesContext(connection) as queries:
            status = client.get(path, follow=True).status_code
        writes = [
            query["sql"]
            for query in queries
            if query["sql"].startswith(("INSERT", "UPDATE", "DELETE"))
        ]
        assert not writes, path
        if path.startswith("/admin/") or name in ADMIN_VIEWS:
            assert status == 403, path
        assert status < 500, path
        if status == 200:
            readable_views.add(name)
        if name not in PUBLIC_VIEWS | SELF_SERVICE_VIEWS | ML_BACKEND_VIEWS:
            for method in UNSAFE_METHODS:
                assert client.generic(method, path).status_code == 403, (method, path)
    assert {
        "file",
        "api-docs",
        "parse-overlay",
        "dashboard:image",
        "dashboard:evaluation",
    } <= readable_views


def test_editor_cannot_manage_users(client, editor):
    client.force_login(editor)
    for path in ("", "1/invite/", "1/role/", "1/shut/"):
        assert client.post(f"/accounts/people/{path}").status_code == 403
    assert client.get("/admin/auth/user/").status_code == 404


@pytest.fixture
def restricted_dataset(urls, model_evaluation):
    """The dataset of `urls`, renamed to `RESTRICTED_NAME`."""
    dataset = model_evaluation.model.dataset
    services.update_dataset(dataset, name=RESTRICTED_NAME)
    Job.objects.update(title=f"A job of {RESTRICTED_NAME}")
    access.set_restricted(dataset, True)
    dataset.refresh_from_db()
    return dataset


def log_in_with_own_dataset(client, role, other_dataset):
    """Log in as the editor of a dataset that shares a photo and annotation with `other_dataset`."""
    dataset = Dataset.objects.create(name="own", restricted=True)
    image = other_dataset.images.filter(split="test").first()
    fields = ["sha256", "width", "height", "annotation", "split"]
    Image.objects.create(
        dataset=dataset, name="own.png", **{name: getattr(image, name) for name in fields}
    )
    user = create_user("member", role)
    access.set_member(dataset, user, Role.EDITOR)
    client.force_login(user)
    return user


def fetch_responses(client, paths):
    """Return the status and body of a GET of each path, without CSRF tokens."""
    responses = {path: client.get(path, follow=True) for path in paths}
    return {
        path: (response.status_code, CSRF_TOKEN_PATTERN.sub(b"", response.getvalue()))
        for path, response in responses.items()
    }


def assert_no_url_writes(client, urls):
    for name, path in urls:
        if name in PUBLIC_VIEWS | SELF_SERVICE_VIEWS | {"admin:logout"}:
            continue
        for method in UNSAFE_METHODS:
            with CaptureQueriesContext(connection) as queries:
                status = client.generic(method, path).status_code
            statements = {query["sql"].split()[0] for query in queries}
            assert not statements & {"INSERT", "UPDATE", "DELETE"}, (method, path)
            assert status < 500, (method, path)


@pytest.mark.parametrize("role", [Role.EDITOR, Role.GUEST])
def test_non_member_gets_the_responses_of_a_deleted_dataset(
    urls, restricted_dataset, model_evaluation, client, role
):
    log_in_with_own_dataset(client, role, restricted_dataset)
    dataset_id, model_id = restricted_dataset.pk, model_evaluation.model_id
    own_image = Image.objects.get(name="own.png")
    paths = [path for _, path in urls] + [
        f"/compare/?evaluation={model_evaluation.pk}",
        f"/try/?model={model_id}&parse={model_evaluation.model.parses.first().pk}",
        f"/admin/datasets/image/?dataset__id__exact={dataset_id}",
        f"/admin/datasets/dataset/add/?dataset={dataset_id}",
        "/admin/autocomplete/?app_label=datasets&model_name=image&field_name=dataset",
        f"/api/v1/images/?dataset={dataset_id}",
        f"/api/v1/parses/?model={model_id}",
        *(f"/images/{own_image.pk}/{page}" for page in ("", "similar/", "review/")),
    ]
    responses = fetch_responses(client, paths)
    assert responses[f"/images/{own_image.pk}/review/"][0] == 200
    for path, (status, body) in responses.items():
        assert status < 500, path
        assert RESTRICTED_NAME.encode() not in body, path
    if role is Role.EDITOR:
        assert_no_url_writes(client, urls)
        client.get("/")  # Consumes the messages of those requests.

    services.delete_dataset(restricted_dataset).delete()
    expected_responses = fetch_responses(client, paths)
    assert [path for path in paths if responses[path] != expected_responses[path]] == []


def test_member_viewer_reads_but_cannot_write_on_any_url(urls, restricted_dataset, client):
    user = log_in_with_own_dataset(client, Role.EDITOR, restricted_dataset)
    access.set_member(restricted_dataset, user, Role.VIEWER)
    responses = fetch_responses(client, [path for _, path in urls])
    readable_views = {name for name, path in urls if responses[path][0] == 200}
    assert {"file", "job-download", "dashboard:image", "checks:crop"} <= readable_views
    assert not {"review:image", "dashboard:train"} & readable_views
    assert RESTRICTED_NAME.encode() in responses["/api/v1/datasets/"][1]
    assert b"/train/" not in responses[f"/datasets/{restricted_dataset.pk}/"][1]
    assert_no_url_writes(client, urls)
