"""Fixtures for a real browser."""

import shutil

import pytest
from django.conf import settings


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    executable = executable or shutil.which("google-chrome")
    if not executable:
        pytest.skip("chromium is not on PATH")
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # Playwright runs an event loop in this thread, so Django would reject synchronous queries.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


@pytest.fixture
def open_page(page, live_server, editor_client):
    """`open_page(path)` navigates as an editor.

    The test fails on a console error, an exception, a dialog or a request to another host.
    """
    errors = []

    def record_external_request(request):
        if not request.url.startswith((live_server.url, "data:", "blob:")):
            errors.append(request.url)

    def record_console_error(message):
        if message.type == "error":
            errors.append((message.text, message.location))

    cookie_name = settings.SESSION_COOKIE_NAME
    session_id = editor_client.cookies[cookie_name].value
    page.context.add_cookies([{"name": cookie_name, "value": session_id, "url": live_server.url}])
    page.emulate_media(reduced_motion="reduce")
    page.on("request", record_external_request)
    page.on("console", record_console_error)
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("dialog", lambda dialog: errors.append(dialog.message) or dialog.dismiss())
    yield lambda path: page.goto(live_server.url + path)
    # In-flight image requests would otherwise query the database while it is being flushed.
    page.wait_for_load_state("networkidle")
    page.close()
    assert errors == []
