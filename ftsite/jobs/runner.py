"""Run one batch of a job in the current process."""

import functools
import logging
import os
import sys
import time
from dataclasses import dataclass, field
from typing import Any

from django.db import connection, transaction
from django.utils import timezone
from django.utils.module_loading import import_string
from threadpoolctl import threadpool_limits

from ftsite.error_messages import format_job_error, is_storage_outage, is_transient_error
from ftsite.errors import UserError
from ftsite.jobs import leases, memory, progress, queues
from ftsite.jobs.leases import Lease
from ftsite.jobs.lifecycle import Interrupted
from ftsite.jobs.models import Batch, Job
from ftsite.jobs.stage import BatchContext, Stage
from ftsite.logs import current_job_id
from ftsite.registry import get_job_kinds

# The worker exits if a cancelled batch does not call `report_progress` within this time.
CANCEL_TIMEOUT_SECONDS = 5.0
# A heartbeat takes CPU time from the batch, so a quick job's first one is delayed.
QUICK_HEARTBEAT_DELAY_SECONDS = 2.0
STORAGE_RETRY_SECONDS = 1.0

logger = logging.getLogger(__name__)


@dataclass
class RunningBatch:
    """State shared between the thread that runs a batch and the heartbeat thread."""

    lease: Lease
    estimated_seconds: list[float] = field(default_factory=list)
    completed_fraction: float = 0.0
    started_at: float = field(default_factory=time.monotonic)
    cancelled_at: float | None = None

    def report_progress(self, fraction: float) -> None:
        if self.cancelled_at:
            raise Interrupted
        self.completed_fraction = min(1.0, max(0.0, float(fraction)))

    def needs_heartbeat(self) -> bool:
        elapsed_seconds = time.monotonic() - self.started_at
        return not self.lease.job.quick or elapsed_seconds > QUICK_HEARTBEAT_DELAY_SECONDS

    def is_unresponsive(self) -> bool:
        """Return whether the batch still runs `CANCEL_TIMEOUT_SECONDS` after its cancellation."""
        if not self.cancelled_at or time.monotonic() < self.cancelled_at + CANCEL_TIMEOUT_SECONDS:
            return False
        # The last stage may still be deleting temporary files after it has completed the job.
        return not Job.objects.filter(pk=self.lease.job.pk, status=Job.Status.SUCCEEDED).exists()

    @transaction.atomic
    def send_heartbeat(self) -> None:
        """Store the progress, and set `cancelled_at` if the job or the lease has ended."""
        job = self.lease.lock_job()
        self.lease.query_batch().update(share=self.completed_fraction, heartbeat_at=timezone.now())
        if job and self.lease.batch.stage == Batch.CLEAN_UP:
            return
        if job is None or not self.lease.is_current(job):
            self.cancelled_at = self.cancelled_at or time.monotonic()
        elif self.estimated_seconds and job.stage_started_at:
            progress.update_progress(job, self.estimated_seconds)


class Runner:
    """Runs batches sequentially.

    A stage's only batch gets `core_count` threads; any other batch gets `threads_per_worker`.
    """

    def __init__(self, threads_per_worker: int, core_count: int) -> None:
        self.threads_per_worker, self.core_count = threads_per_worker, core_count
        self.running_batch: RunningBatch | None = None
        # Keyed by (job id, attempt).
        self._plan_cache: dict[tuple[int, int], list[Stage]] = {}

    def run_batch(self, job_id: int, ticket: int) -> None:
        """Handle one queue message: lease the job's next batch, run it and record the outcome."""
        context_token = current_job_id.set(job_id)
        try:
            connection.close_if_unusable_or_obsolete()
            if lease := leases.acquire_lease(job_id, ticket):
                self.running_batch = RunningBatch(lease)
                memory.reset_peak_rss()
                self._run_or_postpone(self.running_batch)
                leases.release_lock(lease)
        except Exception as error:
            # Closing the connection releases the lease, and the sweeper requeues the batch.
            logger.warning("Dropped the batch: %s", error, exc_info=not is_transient_error(error))
            connection.close()
        finally:
            self.running_batch = None
            current_job_id.reset(context_token)

    def evict_stale_plans(self) -> None:
        """Drop the cached plans of ended attempts, since a plan may reference an entire model."""
        if cached_keys := list(self._plan_cache):
            job_ids = [job_id for job_id, _ in cached_keys]
            active_jobs = Job.objects.filter_active().filter(pk__in=job_ids)
            for key in set(cached_keys) - set(active_jobs.values_list("pk", "attempt")):
                self._plan_cache.pop(key, None)

    def _run_or_postpone(self, running_batch: RunningBatch) -> None:
        """Run the batch. During an S3 outage, requeue it without counting the attempt."""
        try:
            self._run_and_record(running_batch)
        except Exception as error:
            if not is_storage_outage(error):
                raise
            logger.warning("S3 is unavailable, so the batch will be retried: %s", error)
            time.sleep(STORAGE_RETRY_SECONDS)
            leases.abort_batch(running_batch.lease)

    def _run_and_record(self, running_batch: RunningBatch) -> None:
        lease = running_batch.lease
        if lease.batch.stage == Batch.CLEAN_UP:
            self._run_clean_up(lease)
            return
        try:
            is_last_stage = self._run_stage_batch(running_batch)
        except Interrupted:
            logger.info("Interrupted")
            leases.abort_batch(lease)
        except Exception as error:
            if is_transient_error(error):
                raise
            error_message = format_job_error(error)
            logger.error("Failed: %s", error_message, exc_info=not isinstance(error, UserError))
            leases.abort_batch(lease, error_message)
        else:
            leases.complete_batch(lease, is_last_stage)

    def _run_stage_batch(self, running_batch: RunningBatch) -> bool:
        """Run the batch and return whether it belongs to the job's last stage."""
        lease = running_batch.lease
        job, batch = lease.job, lease.batch
        if not (stages := self._get_plan(job)):
            return True
        stage = stages[batch.stage]
        batch_count = stage.get_batch_count() if batch.index == 0 else None
        if batch_count is not None:
            planned_seconds = [float(stage.estimated_seconds) for stage in stages]
            leases.start_stage(lease, stage.name, planned_seconds)
            if batch_count > 1:
                leases.create_remaining_batches(lease, batch_count)
            logger.info("%s: %s (%d batches)", job.title, stage.name, batch_count)
        running_batch.estimated_seconds = progress.estimate_stage_seconds(job, stages)
        if batch_count != 0:
            uses_all_cores = batch_count == 1 and not queues.is_sharing_cores(job)
            thread_count = self.core_count if uses_all_cores else self.threads_per_worker
            _limit_threads(thread_count, len(sys.modules))
            stage.run(BatchContext(batch.index, thread_count, running_batch.report_progress))
        return batch.stage == len(stages) - 1

    def _get_plan(self, job: Job) -> list[Stage]:
        key = job.pk, job.attempt
        if (stages := self._plan_cache.get(key)) is None:
            stages = list(import_hook(job, "plan")(job))
            if not job.quick:
                self._plan_cache[key] = stages
        return stages

    def _run_clean_up(self, lease: Lease) -> None:
        try:
            import_hook(lease.job, "clean_up")(lease.job)
        except Exception as error:
            if is_transient_error(error):
                raise
            logger.exception("The clean-up failed")
        leases.complete_clean_up(lease)


def import_hook(job: Job, hook_name: str) -> Any:
    """Return the function that the `JobKind` of `job` names in its attribute `hook_name`."""
    if not (kind := get_job_kinds().get(job.kind)):
        raise UserError(f"Unknown job kind {job.kind!r}. Upgrade the worker and retry.")
    return import_string(getattr(kind, hook_name))


@functools.lru_cache(maxsize=1)
def _limit_threads(thread_count: int, module_count: int) -> None:
    """Limit native thread pools to `thread_count`.

    Scanning the loaded libraries is slow. `module_count` is only a cache key, which repeats the
    scan after an import.
    """
    threadpool_limits(thread_count)
    # These apply to libraries that the batch loads later.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(thread_count)
