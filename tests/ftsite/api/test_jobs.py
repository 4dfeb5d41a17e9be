from tests.fake_job import FakeJob

JOBS_URL = "/api/v1/jobs/"


def test_job_list_is_paginated_and_filtered(make_api_client, viewer, tmp_path):
    ids = [
        FakeJob(tmp_path).submit(kind=kind).pk
        for kind in ("fake", "fake_with_cleanup", "fake", "fake")
    ]
    api = make_api_client(viewer)
    first_page = api.get(JOBS_URL, {"kind": "fake", "status": "queued", "page_size": 2}).json()
    second_page = api.get(first_page["next"]).json()
    listed_ids = [job["id"] for job in first_page["results"] + second_page["results"]]
    assert listed_ids == [ids[3], ids[2], ids[0]]
    assert (first_page["count"], second_page["next"]) == (3, None)
    assert "status" in api.get(JOBS_URL, {"status": "done"}).json()["error"]["fields"]


def test_retry_requeues_cancelled_job_and_rejects_queued_job(make_api_client, editor, tmp_path):
    api, job_url = make_api_client(editor), f"{JOBS_URL}{FakeJob(tmp_path).submit().pk}/"
    assert api.post(job_url + "retry/").status_code == 409
    assert api.post(job_url + "cancel/").data["status"] == "cancelled"
    response = api.post(job_url + "retry/")
    assert (response.status_code, response.data["status"]) == (202, "queued")
