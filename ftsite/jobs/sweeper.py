"""Periodic recovery: requeue batches whose worker or queue message was lost."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from ftsite.celery import app
from ftsite.jobs import leases, lifecycle, queues
from ftsite.jobs.models import Batch, Job

MESSAGE_TIMEOUT = timedelta(seconds=2)
# Detects a hung worker that still holds its lock. Long, because native code can delay heartbeats.
HEARTBEAT_TIMEOUT = timedelta(minutes=10)


def recover_jobs() -> None:
    _revoke_lost_leases()
    for queue in Job.Queue:
        _resend_lost_messages(queue)


def _revoke_lost_leases() -> None:
    heartbeat_cutoff = timezone.now() - HEARTBEAT_TIMEOUT
    for batch in Batch.objects.exclude(lease=None):
        assert batch.lease and batch.heartbeat_at
        if not leases.is_lock_held(batch.lease) or batch.heartbeat_at < heartbeat_cutoff:
            for job in Job.objects.filter(pk=batch.job_id):
                leases.revoke_lease(leases.Lease(job, batch))


def _resend_lost_messages(queue: Job.Queue) -> None:
    """Resend as many of the oldest messages as the broker's queue lacks.

    A job whose message was lost eventually has the oldest `sent_at`. Resending another job's
    message is harmless, because only the first copy matches `Job.ticket`.
    """
    sent_jobs = Job.objects.filter(queue=queue, sent_at__isnull=False)
    overdue_jobs = sent_jobs.filter(sent_at__lt=timezone.now() - MESSAGE_TIMEOUT)
    if not overdue_jobs.exists():
        return
    with app.connection_for_read() as broker:
        queue_name = queues.get_broker_queue_name(queue)
        message_count = broker.default_channel.queue_declare(queue_name).message_count
    lost_count = max(0, sent_jobs.count() - message_count)
    for job_id in overdue_jobs.order_by("sent_at", "pk").values_list("pk", flat=True)[:lost_count]:
        with transaction.atomic():
            if job := lifecycle.lock_job(job_id):
                lifecycle.dispatch_job(job)
