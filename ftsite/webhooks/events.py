"""Queue events as `Message` rows, in the transaction that causes them."""

import json
from typing import Any

from django.conf import settings
from django.utils import timezone

from ftsite.jobs.models import Job
from ftsite.webhooks.models import Endpoint, Message


def queue_job_event(job: Job, **_: Any) -> None:
    """Handle `job_ended`. The event omits the job's result, whose size is unbounded."""
    endpoints = Endpoint.objects.filter(includes_quick_jobs=True) if job.quick else Endpoint.objects
    data = {
        "id": job.pk,
        # `reverse` would import every view into the worker.
        "url": f"{settings.FT_URL}/api/v1/jobs/{job.pk}/",
        "kind": job.kind,
        "title": job.title,
        "status": job.status,
        "error": job.error,
    }
    # The lock keeps a concurrent deletion of the endpoint from failing the job's transaction.
    for endpoint in endpoints.select_for_update(no_key=True):
        queue_event(endpoint, f"job.{job.status}", data)


def queue_event(endpoint: Endpoint, event_type: str, data: dict[str, Any]) -> None:
    event = {"type": event_type, "timestamp": timezone.now().isoformat(), "data": data}
    Message.objects.create(endpoint=endpoint, body=json.dumps(event))
