"""Job state transitions. Callers are in a transaction and have locked the row with `lock_job`.

A job with an unclaimed batch has exactly one message in its queue. The worker that receives it
claims one batch and, if more remain, appends a new message. So any number of workers can share a
job, and jobs are scheduled round-robin.
"""

import logging
from functools import partial
from typing import Any

from django.db import connection, transaction
from django.db.models import Max
from django.utils import timezone

from ftsite.jobs import memory, queues
from ftsite.jobs.models import Batch, Job
from ftsite.jobs.signals import job_ended
from ftsite.registry import get_job_kinds

TASK_NAME = "findthings.run_batch"

logger = logging.getLogger(__name__)


class Interrupted(BaseException):
    """The running batch was cancelled or lost its lease.

    Derives from BaseException so that a stage's `except Exception` does not catch it.
    """


def lock_job(job_id: int) -> Job | None:
    return Job.objects.select_for_update(no_key=True).filter(pk=job_id).first()


def get_notify_channel(job: Job) -> str:
    """Return the PostgreSQL NOTIFY channel that signals the end of `job`."""
    return f"job_{job.pk:d}"


def is_running_attempt(job: Job, attempt: int) -> bool:
    return job.status == Job.Status.RUNNING and job.attempt == attempt


def find_next_batch(job: Job) -> Batch | None:
    """Return the batch that a worker should claim next, or None if none is available."""
    unclaimed = job.batches.filter(done=False, lease=None).order_by("index")
    if job.needs_clean_up:
        has_running_batch = job.batches.exclude(lease=None).exists()
        return None if has_running_batch else unclaimed.filter(stage=Batch.CLEAN_UP).first()
    return None if job.ended else unclaimed.first()


def dispatch_job(job: Job) -> None:
    """Save `job` and, if it has an available batch, send a message after the commit."""
    job.sent_at = timezone.now() if find_next_batch(job) else None
    job.save()
    if job.sent_at:
        transaction.on_commit(partial(send_message, job.pk, job.ticket, job.queue))


def send_message(job_id: int, ticket: int, queue: str) -> None:
    from kombu.exceptions import OperationalError

    from ftsite.celery import app

    try:
        app.send_task(TASK_NAME, (job_id, ticket), queue=queues.get_broker_queue_name(queue))
    except OperationalError as error:
        logger.warning("Job %d will be queued when the broker is reachable: %s", job_id, error)


def end_stage(job: Job) -> None:
    """Append the current stage's timing to `job.timings` and delete its batches."""
    now = timezone.now()
    batch_peak = job.batches.aggregate(peak=Max("peak_memory", default=0))["peak"]
    peak_memory = max(batch_peak, memory.get_peak_rss())
    seconds = round((now - (job.stage_started_at or now)).total_seconds(), 3)
    job.timings.append({"stage": job.stage, "seconds": seconds, "peak_memory": peak_memory})
    job.stage_started_at = None
    job.batches.all().delete()


def mark_succeeded(job: Job, result: dict[str, Any]) -> None:
    end_stage(job)
    job.result, job.progress, job.stage = result, 1, ""
    _set_final_status(job, Job.Status.SUCCEEDED)
    job.sent_at = None
    job.save()


def stop_job(job: Job, status: Job.Status, error_message: str = "") -> None:
    """End `job` as failed or cancelled, and queue its clean-up if its kind has one."""
    job.error = error_message
    _schedule_clean_up(job)
    _set_final_status(job, status)
    dispatch_job(job)


def requeue_job(job: Job) -> None:
    """Queue a failed or cancelled job as a new attempt."""
    job.status, job.error, job.attempt = Job.Status.QUEUED, "", job.attempt + 1
    job.ended_at = job.stage_started_at = None
    job.batches.update(tries=0)
    dispatch_job(job)


def reset_job(job: Job) -> None:
    """Reset `job` to its first stage, because the output of its finished batches is gone."""
    job.batches.all().delete()
    Batch.objects.create(job=job, stage=0)
    job.needs_clean_up, job.timings, job.stage_started_at = False, [], None
    if not job.ended:
        job.progress, job.seconds_left = 0, None
    job.progress_seconds = 0
    dispatch_job(job)


def restart_job(job: Job) -> None:
    """Discard the batches of a job that no worker runs. It starts again after its clean-up."""
    job.batches.all().delete()
    if not job.ended:
        job.status = Job.Status.QUEUED
    if job.needs_clean_up or not job.ended:
        _schedule_clean_up(job)
    if job.needs_clean_up:
        dispatch_job(job)
    else:
        reset_job(job)


def _schedule_clean_up(job: Job) -> None:
    if (kind := get_job_kinds().get(job.kind)) and kind.clean_up:
        job.needs_clean_up = True
        Batch.objects.get_or_create(job=job, stage=Batch.CLEAN_UP)


def _set_final_status(job: Job, status: Job.Status) -> None:
    job.status, job.ended_at, job.seconds_left = status, timezone.now(), None
    with connection.cursor() as cursor:
        cursor.execute(f"NOTIFY {get_notify_channel(job)}")
    job_ended.send(Job, job=job)
