"""Queue selection, which determines a job's workers and its thread count.

Quick jobs have a dedicated queue and worker. A burst of them finishes sooner in parallel than
sequentially on all cores, so it overflows into the bulk queue while no long-running job is active.
That also keeps the quick queue short for a client that submits a single job.

Imports and exports use the transfer queue. Its dedicated worker keeps them from waiting for a
training, and idle bulk workers consume it too.
"""

from ftsite.jobs.models import Job
from ftsite.scope import FULL_SCOPE, use_scope

# The quick queue overflows when it holds this many jobs.
BACKLOG_THRESHOLD = 4


def get_broker_queue_name(queue: str) -> str:
    return f"findthings.{queue}"


def get_consumed_queues(worker_queue: str) -> list[str]:
    """Return the queues that a worker started for `worker_queue` takes messages from."""
    return [worker_queue, Job.Queue.TRANSFER] if worker_queue == Job.Queue.BULK else [worker_queue]


@use_scope(FULL_SCOPE)
def select_quick_queue() -> Job.Queue:
    long_running_jobs = Job.objects.filter_long_running().filter_active()
    if _has_backlog() and not long_running_jobs.exists():
        return Job.Queue.BULK
    return Job.Queue.QUICK


def is_sharing_cores(job: Job) -> bool:
    """Return whether `job` belongs to a burst of quick jobs that overflowed into the bulk queue."""
    overflow_jobs = Job.objects.filter_active().filter(quick=True, queue=Job.Queue.BULK)
    return job.quick and overflow_jobs.exists()


def _has_backlog() -> bool:
    return Job.objects.filter_queued().filter(queue=Job.Queue.QUICK).count() >= BACKLOG_THRESHOLD
