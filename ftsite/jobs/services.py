"""Submit, complete, cancel, retry and wait for jobs."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django.db import Error, connection, transaction
from django.utils.module_loading import import_string

from ftsite.errors import UserError
from ftsite.jobs import lifecycle, queues
from ftsite.jobs.models import Batch, Job
from ftsite.registry import get_job_kinds


def submit_job(
    kind: str,
    params: dict[str, Any],
    *,
    title: str,
    owner: Any = None,
    quick: bool = False,
    uses: Iterable[str] = (),
    queue: Job.Queue | None = None,
) -> Job:
    """Create and return a job, which is queued when the current transaction commits.

    `queue` overrides the queue that `quick` and the job's kind select.
    """
    if kind not in (kinds := get_job_kinds()):
        raise LookupError(f"kind is {kind!r}, expected one of {sorted(kinds)}")
    with transaction.atomic():
        job = Job.objects.create(
            kind=kind,
            params=params,
            title=title,
            owner=owner,
            quick=quick,
            queue=queue or (queues.select_quick_queue() if quick else kinds[kind].queue),
            uses=list(uses),
        )
        Batch.objects.create(job=job, stage=0)
        lifecycle.dispatch_job(job)
    return job


def complete_job(job: Job, result: dict[str, Any]) -> None:
    """Mark `job` as succeeded. The last stage calls this in the transaction that saves its output.

    Raises `Interrupted` if the job is no longer running, so the output is committed at most once.
    """
    with transaction.atomic(savepoint=False):
        locked_job = lifecycle.lock_job(job.pk)
        if locked_job is None or not lifecycle.is_running_attempt(locked_job, job.attempt):
            raise lifecycle.Interrupted
        lifecycle.mark_succeeded(locked_job, result)


def cancel_job(job: Job) -> None:
    """Cancel `job`, unless it has ended. Its workers stop within seconds."""
    with transaction.atomic():
        locked_job = lifecycle.lock_job(job.pk)
        if locked_job and not locked_job.ended:
            lifecycle.stop_job(locked_job, Job.Status.CANCELLED)
    if locked_job:
        job.refresh_from_db()


def can_retry(job: Job) -> bool:
    """Return whether `job` failed or was cancelled, and its inputs still exist."""
    kind = get_job_kinds().get(job.kind)
    if not kind or job.status not in (Job.Status.FAILED, Job.Status.CANCELLED):
        return False
    return not kind.can_retry or import_string(kind.can_retry)(job)


def retry_job(job: Job) -> None:
    """Requeue `job`. Unless `can_retry(job)`, raise UserError and leave its error unchanged."""
    with transaction.atomic():
        locked_job = lifecycle.lock_job(job.pk)
        if locked_job is None:
            raise UserError(f"Cannot retry job {job.pk}: it was deleted.")
        if locked_job.status not in (Job.Status.FAILED, Job.Status.CANCELLED):
            raise UserError(
                f"Cannot retry job {job.pk}: status is '{locked_job.status}', "
                "expected 'failed' or 'cancelled'."
            )
        if not can_retry(locked_job):
            raise UserError(
                f"Cannot retry job {job.pk}: its input no longer exists. Start a new job instead."
            )
        lifecycle.requeue_job(locked_job)
    job.refresh_from_db()


def wait_for_job(job: Job, timeout: float) -> Job:
    """Block until `job` ends or `timeout` seconds elapse. Return `job`, refreshed in place."""
    deadline = time.monotonic() + timeout
    channel = lifecycle.get_notify_channel(job)
    with connection.cursor() as cursor, connection.wrap_database_errors:
        cursor.execute(f"LISTEN {channel}")
        try:
            job.refresh_from_db()
            while not job.ended and (remaining_seconds := deadline - time.monotonic()) > 0:
                list(connection.connection.notifies(timeout=remaining_seconds, stop_after=1))
                job.refresh_from_db()
        finally:
            # Ctrl-C can interrupt a query; the resulting error must not mask KeyboardInterrupt.
            with suppress(Error):
                cursor.execute(f"UNLISTEN {channel}")
    return job
