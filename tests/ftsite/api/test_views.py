from playwright.sync_api import expect

from ftsite.accounts.services import make_admin_sign_in_path
from ftsite.embedded import web
from tests.fake_job import FakeJob


def test_swagger_ui_sends_request_without_csp_violations(transactional_db, page, tmp_path):
    job, console_errors, request_urls = FakeJob(tmp_path).submit(), [], []
    with web.run_server("127.0.0.1", 0) as url:
        page.goto(url + make_admin_sign_in_path())
        page.on(
            "console",
            lambda message: message.type == "error" and console_errors.append(message.text),
        )
        page.on("request", lambda request: request_urls.append(request.url))
        response = page.goto(f"{url}/api/v1/docs/")
        assert "default-src 'self'" in response.headers["content-security-policy"]
        page.get_by_text("/api/v1/jobs/{id}/cancel/").click()
        page.get_by_placeholder("id", exact=True).fill(str(job.pk))
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text("cancelled", timeout=60_000)
    assert console_errors == []
    assert all(request_url.startswith((url, "data:", "blob:")) for request_url in request_urls)
