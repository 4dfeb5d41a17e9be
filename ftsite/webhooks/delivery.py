"""Send due messages, at least once each. Workers on several machines may do so concurrently."""

from datetime import timedelta

from django.utils import timezone

from ftsite import __version__
from ftsite.webhooks.models import Message

TIMEOUT_SECONDS = 15
# The delay after each failed attempt.
RETRY_DELAYS = [
    timedelta(seconds=5),
    *(timedelta(minutes=minutes) for minutes in (5, 30)),
    *(timedelta(hours=hours) for hours in (2, 5, 10, 14, 20, 24)),
]
# If a worker is killed while sending, another sends the message after this time.
CLAIM_TIMEOUT = timedelta(minutes=1)
MESSAGE_TTL = timedelta(days=30)
MAX_MESSAGES_PER_CALL = 100


def send_due_messages() -> None:
    """Send the oldest due messages. An endpoint that fails gets no more of them in this call."""
    due_messages = Message.objects.filter(due_at__lte=timezone.now())
    for endpoint_id in due_messages.order_by().values_list("endpoint", flat=True).distinct():
        messages = due_messages.filter(endpoint=endpoint_id).select_related("endpoint")
        for message in messages[:MAX_MESSAGES_PER_CALL]:
            is_claimed = due_messages.filter(pk=message.pk).update(
                due_at=timezone.now() + CLAIM_TIMEOUT
            )
            if is_claimed and not _attempt_delivery(message):
                break


def delete_old_messages() -> None:
    Message.objects.filter(created_at__lt=timezone.now() - MESSAGE_TTL).delete()


def _attempt_delivery(message: Message) -> bool:
    """Send `message`, record the outcome, and return whether it was delivered."""
    error = _post_message(message)
    should_retry = error and message.attempt_count < len(RETRY_DELAYS)
    Message.objects.filter(pk=message.pk).update(
        attempt_count=message.attempt_count + 1,
        error=error,
        delivered_at=None if error else timezone.now(),
        due_at=timezone.now() + RETRY_DELAYS[message.attempt_count] if should_retry else None,
    )
    return not error


def _post_message(message: Message) -> str:
    """Return the reason for a failure, or "" after a 2xx response. Redirects are not followed."""
    import requests
    from standardwebhooks import Webhook

    now = timezone.now()
    headers = {
        "Content-Type": "application/json",
        "User-Agent": f"findthings/{__version__}",
        "webhook-id": str(message),
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(message.endpoint.secret).sign(str(message), now, message.body),
    }
    try:
        # With `stream`, the response body is never read.
        with requests.post(
            message.endpoint.url,
            message.body.encode(),
            headers=headers,
            timeout=TIMEOUT_SECONDS,
            allow_redirects=False,
            stream=True,
        ) as response:
            return "" if 200 <= response.status_code < 300 else f"HTTP {response.status_code}"
    except (requests.RequestException, ValueError) as error:
        # The exception's text contains the URL, which may contain a secret.
        return type(error).__name__
