import pytest

from ftsite import storage
from ftsite.accounts.files import get_file_url
from ftsite.jobs.models import Job

SVG_WITH_SCRIPT = b"<svg xmlns='http://www.w3.org/2000/svg'><script>alert(1)</script></svg>"


def create_job_file(filename):
    """Store a file that a job's result names, and return its storage name."""
    job = Job.objects.create(kind="export", status=Job.Status.SUCCEEDED)
    job.result = {"file": f"downloads/{job.pk}/{filename}"}
    job.save()
    storage.write_file(job.result["file"], SVG_WITH_SCRIPT)
    return job.result["file"]


@pytest.mark.parametrize(
    ("suffix", "content_type", "disposition"),
    [
        (".html", "application/octet-stream", "attachment"),
        (".svg", "application/octet-stream", "attachment"),
        (".js", "application/octet-stream", "attachment"),
        ("", "application/octet-stream", "attachment"),
        (".PNG", "image/png", "inline"),
    ],
)
def test_serve_stored_file_never_serves_active_content(
    make_api_client, viewer, suffix, content_type, disposition
):
    response = make_api_client(viewer).get(get_file_url(create_job_file(f"sample{suffix}")))
    assert response.getvalue() == SVG_WITH_SCRIPT
    assert response["Content-Type"] == content_type
    assert response["Content-Disposition"].startswith(disposition)
    assert response["X-Content-Type-Options"] == "nosniff"
    assert "sandbox" in response["Content-Security-Policy"]
    assert "private" in response["Cache-Control"]


@pytest.mark.parametrize(
    "name", ["../secret_key", "%2e%2e/secret_key", "samples", "no/such", "a%00b", "n" * 300]
)
def test_serve_stored_file_returns_404_for_invalid_name(make_api_client, viewer, name):
    storage.save_by_digest(SVG_WITH_SCRIPT, "samples")
    assert make_api_client(viewer).get(f"/files/{name}").status_code == 404


def test_serve_stored_file_returns_404_for_file_that_no_job_result_names(make_api_client, admin):
    part_name = create_job_file("export.zip").replace("export.zip", "part.zip")
    storage.write_file(part_name, SVG_WITH_SCRIPT)
    for name in part_name, storage.save_by_digest(SVG_WITH_SCRIPT, "samples"):
        assert make_api_client(admin).get(get_file_url(name)).status_code == 404
