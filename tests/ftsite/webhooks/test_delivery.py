import threading

import pytest
from django.utils import timezone
from standardwebhooks import Webhook

from ftsite.jobs.services import cancel_job
from ftsite.webhooks import delivery
from ftsite.webhooks.models import Endpoint, Message
from tests.fake_job import FakeJob
from tests.loopback import serve_http
from tests.processes import wait_until


def create_responder(received, statuses):
    def respond(request):
        received.append(request)
        return statuses.pop(0), {"Location": "/moved"}, b""

    return respond


def test_worker_delivers_signed_event_to_address_that_admin_added(
    client, admin, wait_for_job, tmp_path
):
    client.force_login(admin)
    received = []
    with serve_http(create_responder(received, [204])) as url:
        client.post("/webhooks/", {"url": f"{url}/hook"})
        job = wait_for_job(FakeJob(tmp_path).submit())
        wait_until(lambda: Message.objects.get().delivered_at)

    secret = Endpoint.objects.get().secret
    event = Webhook(secret).verify(received[0].body, dict(received[0].headers))
    assert (event["type"], event["data"]["id"]) == ("job.succeeded", job.pk)
    assert client.get(event["data"]["url"]).json()["id"] == job.pk
    page = client.get("/webhooks/").text
    assert secret in page and "delivered" in page


def test_failed_message_is_retried_with_same_id_then_abandoned(db, tmp_path):
    received = []
    with serve_http(create_responder(received, [307] + [500] * 9)) as url:
        Endpoint.objects.create(url=url)
        cancel_job(FakeJob(tmp_path).submit())
        for attempt_count in range(1, 11):
            Message.objects.update(due_at=timezone.now())
            delivery.send_due_messages()
            delivery.send_due_messages()
            assert len(received) == attempt_count

    message = Message.objects.get()
    assert (message.due_at, message.delivered_at, message.error) == (None, None, "HTTP 500")
    assert {request.headers["webhook-id"] for request in received} == {str(message)}


def test_hanging_endpoint_times_out_once_and_others_are_served(db, tmp_path, monkeypatch):
    monkeypatch.setattr(delivery, "TIMEOUT_SECONDS", 0.5)
    release = threading.Event()

    def respond(request):
        if request.path == "/hang":
            release.wait()
        return 200, {}, b""

    with serve_http(respond) as url:
        for path in ("hang", "ok"):
            Endpoint.objects.create(url=f"{url}/{path}")
        for _ in range(2):
            cancel_job(FakeJob(tmp_path).submit())
        delivery.send_due_messages()
        release.set()

    outcomes = Message.objects.order_by("endpoint", "id").values_list("attempt_count", "error")
    assert list(outcomes) == [(1, "ReadTimeout"), (0, ""), (1, ""), (1, "")]


def test_quick_jobs_are_reported_only_on_request(db, tmp_path):
    Endpoint.objects.create(url="http://127.0.0.1/a")
    subscriber = Endpoint.objects.create(url="http://127.0.0.1/b", includes_quick_jobs=True)
    cancel_job(FakeJob(tmp_path).submit(quick=True))

    assert Message.objects.get().endpoint == subscriber


@pytest.mark.parametrize(
    "url", ["file:///tmp/hook", "hook", "http://", "http://a:port/", "http://["]
)
def test_invalid_address_is_rejected(client, admin, url):
    client.force_login(admin)
    assert "Expected an address" in client.post("/webhooks/", {"url": url}).text


def test_editor_cannot_manage_webhooks(client, editor):
    client.force_login(editor)
    for path in ("", "1/test/", "1/delete/"):
        assert client.post(f"/webhooks/{path}").status_code == 403
