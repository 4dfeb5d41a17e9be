"""Tests `job_endpoint` through a view that submits a fake job."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.cache import cache
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.urls import include, path
from rest_framework import serializers
from rest_framework.views import APIView

from datasets.storage.photo_files import read_photo
from ftsite.api import job_submission
from ftsite.errors import UserError
from ftsite.jobs import services
from ftsite.jobs.models import Job

pytestmark = pytest.mark.urls(__name__)


class SubmissionSerializer(serializers.Serializer):
    directory = serializers.CharField()
    photo = serializers.FileField()


class FakeJobView(APIView):
    @job_submission.job_endpoint(request=SubmissionSerializer)
    def post(self, request):
        serializer = SubmissionSerializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        title = serializer.validated_data["photo"].read().decode()
        if title == "bad":
            raise UserError("Invalid photo.")
        params = {"directory": serializer.validated_data["directory"], "batch_counts": []}
        return job_submission.accept_job(services.submit_job("fake", params, title=title))


urlpatterns = [path("fake-jobs/", FakeJobView.as_view()), path("", include("ftsite.urls"))]


@pytest.fixture
def post_job(make_api_client, editor, tmp_path):
    def post_job(photo="cat", key=None, query="", user=editor):
        data = {"directory": tmp_path, "photo": SimpleUploadedFile("a.jpg", photo.encode())}
        headers = {"Idempotency-Key": key} if key else {}
        return make_api_client(user).post(f"/fake-jobs/{query}", data, headers=headers)

    return post_job


def test_response_equals_resource_at_location(post_job, make_api_client, viewer):
    response = post_job()
    assert (response.status_code, response.data["status"]) == (202, "queued")
    assert make_api_client(viewer).get(response["Location"]).json() == response.json()


@pytest.mark.parametrize("max_memory_bytes", [0, 2**20])
def test_idempotency_key_is_scoped_to_user_and_request(post_job, admin, settings, max_memory_bytes):
    settings.FILE_UPLOAD_MAX_MEMORY_SIZE = max_memory_bytes
    first = post_job(key="k")
    assert first.data["title"] == "cat"
    assert post_job(key="k")["Location"] == first["Location"]
    assert post_job("dog", key="k").status_code == 409
    assert Job.objects.count() == 1
    assert post_job(key="k", user=admin)["Location"] != first["Location"]


def test_rejected_request_releases_idempotency_key(post_job):
    rejected = post_job("bad", key="k")
    assert rejected.status_code == 400
    assert rejected.json() == {
        "error": {"code": "invalid", "message": "Invalid photo.", "fields": {}}
    }
    assert post_job(key="k").status_code == 202


def test_concurrent_duplicates_submit_one_job(transactional_db, post_job):
    barrier = threading.Barrier(6)

    def send_request(_):
        barrier.wait()
        try:
            return post_job(key="k")["Location"]
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(send_request, range(6)))) == 1
    assert Job.objects.count() == 1


def test_full_queue_rejects_new_job_but_accepts_repeated_key(post_job, settings):
    settings.FT_MAX_QUEUE = 2
    assert [post_job(key=key).status_code for key in "ab"] == [202, 202]
    rejected = post_job()
    assert (rejected.status_code, rejected["Retry-After"]) == (429, "10")
    assert rejected.data["error"]["code"] == "queue_full"
    assert post_job(key="a").status_code == 202
    services.cancel_job(Job.objects.first())
    assert post_job().status_code == 202


def test_rate_limit_is_per_user_and_exempts_reads(
    post_job, settings, make_api_client, editor, admin
):
    cache.clear()
    settings.FT_MAX_RATE = 2
    responses = [post_job() for _ in range(3)]
    assert [response.status_code for response in responses] == [202, 202, 429]
    assert 0 < int(responses[-1]["Retry-After"]) <= 60
    assert make_api_client(editor).get("/api/v1/jobs/").status_code == 200
    assert post_job(user=admin).status_code == 202


def test_wait_returns_finished_job(worker, post_job):
    response = post_job(query="?wait=60")
    assert (response.status_code, response.data["status"]) == (200, "succeeded")
    assert response.data["result"]["job"] == response.data["id"]


def test_wait_returns_202_on_timeout(transactional_db, post_job):
    assert post_job(query="?wait=0.05").status_code == 202


def test_wait_is_skipped_when_semaphore_is_exhausted(post_job, monkeypatch):
    monkeypatch.setattr(job_submission, "_wait_semaphore", threading.Semaphore(0))
    monkeypatch.delattr(job_submission, "wait_for_job")
    assert post_job(query="?wait=60").status_code == 202


@pytest.mark.parametrize("wait", ["61", "-1", "soon", "nan", "inf"])
def test_invalid_wait_submits_no_job(post_job, wait):
    assert list(post_job(query=f"?wait={wait}").data["error"]["fields"]) == ["wait"]
    assert not Job.objects.exists()


def test_idempotency_key_of_deleted_parse_submits_again(make_api_client, editor, trained_model):
    api = make_api_client(editor)
    photo = read_photo(trained_model.dataset.images.first().sha256)

    def post_parse():
        data = {"model": trained_model.pk, "image": SimpleUploadedFile("a.jpg", photo)}
        return api.post("/api/v1/parses/", data, headers={"Idempotency-Key": "k"})

    first = post_parse()
    assert api.delete(first["Location"]).status_code == 204
    second = post_parse()
    assert second.status_code == 202
    assert post_parse()["Location"] == second["Location"] != first["Location"]
