"""Leases: a worker's exclusive claim on a batch, from acquisition to release.

A lease is a session-level PostgreSQL advisory lock. It lasts as long as the worker's connection, so
a crashed worker is detected immediately and a worker blocked in native code keeps its batch.
"""

import logging
import secrets
from dataclasses import dataclass

from django.db import connection, transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from ftsite.jobs import lifecycle, memory
from ftsite.jobs.models import Batch, Job

MAX_ATTEMPTS = 3

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Lease:
    """`job` and `batch` are the rows as they were when the lease was acquired."""

    job: Job
    batch: Batch

    def query_batch(self) -> QuerySet[Batch]:
        """Return a queryset of the leased batch, which is empty once the lease is revoked."""
        return Batch.objects.filter(pk=self.batch.pk, lease=self.batch.lease)

    def lock_job(self) -> Job | None:
        """Lock and return the current job row, or None if the lease is no longer valid."""
        job = lifecycle.lock_job(self.job.pk)
        return job if job and self.query_batch().exists() else None

    def is_current(self, job: Job) -> bool:
        """Return whether `job` is still running the attempt that this lease belongs to."""
        return lifecycle.is_running_attempt(job, self.job.attempt)


@transaction.atomic
def acquire_lease(job_id: int, ticket: int) -> Lease | None:
    """Lease the job's next batch. Return None if `ticket` is stale or no batch is available."""
    job = lifecycle.lock_job(job_id)
    if job is None or job.ticket != ticket:
        return None
    job.ticket += 1
    if batch := lifecycle.find_next_batch(job):
        now = timezone.now()
        batch.lease, batch.heartbeat_at = 1 + secrets.randbits(62), now
        batch.tries += 1
        batch.save()
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_lock(%s)", [batch.lease])
        if batch.stage != Batch.CLEAN_UP:
            job.status, job.started_at = Job.Status.RUNNING, job.started_at or now
            job.stage_started_at = job.stage_started_at or now
    lifecycle.dispatch_job(job)
    return Lease(job, batch) if batch else None


def start_stage(lease: Lease, name: str, planned_seconds: list[float]) -> None:
    """Record the stage that the leased batch 0 starts, or raise `Interrupted`.

    `planned_seconds` has the plan's estimate for every stage, and is stored at the first.
    """
    fields: dict[str, object] = {"stage": name}
    if lease.batch.stage == 0:
        fields["planned_seconds"] = planned_seconds
    running = Job.objects.filter(status=Job.Status.RUNNING, attempt=lease.job.attempt)
    if not running.filter(pk=lease.job.pk, batches__lease=lease.batch.lease).update(**fields):
        raise lifecycle.Interrupted


@transaction.atomic
def create_remaining_batches(lease: Lease, batch_count: int) -> None:
    """Create batches 1 to `batch_count - 1` of the stage that the leased batch 0 starts."""
    job = lease.lock_job()
    if job is None or not lease.is_current(job):
        raise lifecycle.Interrupted
    batches = (Batch(job=job, stage=lease.batch.stage, index=i) for i in range(1, batch_count))
    Batch.objects.bulk_create(batches, batch_size=1000, ignore_conflicts=True)
    lifecycle.dispatch_job(job)


@transaction.atomic
def complete_batch(lease: Lease, is_last_stage: bool) -> None:
    """Mark the batch as done. After a stage's last batch, start the next stage or end the job."""
    if not (job := lease.lock_job()):
        return
    if not lease.is_current(job):
        _requeue_batch(lease, job)
        return
    lease.query_batch().update(done=True, share=1, lease=None, peak_memory=memory.get_peak_rss())
    if job.batches.filter(done=False).exists():
        return
    if is_last_stage:
        lifecycle.mark_succeeded(job, {})
        return
    lifecycle.end_stage(job)
    Batch.objects.create(job=job, stage=lease.batch.stage + 1)
    lifecycle.dispatch_job(job)


@transaction.atomic
def complete_clean_up(lease: Lease) -> None:
    if job := lease.lock_job():
        lifecycle.reset_job(job)


@transaction.atomic
def abort_batch(lease: Lease, error_message: str | None = None) -> None:
    """Release the batch unfinished. If `error_message` is given, also fail the job."""
    if job := lease.lock_job():
        _requeue_batch(lease, job)
        if error_message and lease.is_current(job):
            lifecycle.stop_job(job, Job.Status.FAILED, error_message)


def decrement_attempts(lease: Lease) -> None:
    """Exclude this attempt from `MAX_ATTEMPTS`, because it was stopped deliberately."""
    lease.query_batch().filter(tries__gt=0).update(tries=F("tries") - 1)


@transaction.atomic
def revoke_lease(lease: Lease) -> None:
    """Requeue the batch of a lost worker, or fail the job after `MAX_ATTEMPTS` such losses."""
    if not (job := lease.lock_job()):
        return
    logger.warning("Lost the worker of %s", lease.batch)
    attempts_exhausted = lease.query_batch().filter(tries__gte=MAX_ATTEMPTS).exists()
    lease.query_batch().update(lease=None, share=0)
    if attempts_exhausted and lease.batch.stage == Batch.CLEAN_UP:
        lifecycle.reset_job(job)
    elif attempts_exhausted and not job.ended:
        error_message = (
            f"The worker process was lost {MAX_ATTEMPTS} times in the same batch "
            f"({job.stage or 'first stage'}). The usual cause is insufficient memory: free memory "
            "or lower FT_WORKERS, then retry."
        )
        lifecycle.stop_job(job, Job.Status.FAILED, error_message)
    else:
        lifecycle.dispatch_job(job)


def release_lock(lease: Lease) -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_unlock(%s)", [lease.batch.lease])


def is_lock_held(lock_id: int) -> bool:
    """Return whether another database session holds the advisory lock `lock_id`."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [lock_id])
        return not cursor.fetchone()[0]


def _requeue_batch(lease: Lease, job: Job) -> None:
    decrement_attempts(lease)
    lease.query_batch().update(lease=None, share=0)
    lifecycle.dispatch_job(job)
