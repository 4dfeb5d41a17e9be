"""A worker process: `python -m ftsite.jobs.worker QUEUE THREADS_PER_WORKER CORE_COUNT`.

It runs one batch at a time in its main thread and never forks, because forking after OpenMP code
has run deadlocks the child. Its supervisor restarts it when it exits.
"""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import django
from django.db import Error, connection
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from kombu.exceptions import KombuError

from ftsite.startup import pause_garbage_collection

if TYPE_CHECKING:
    from ftsite.jobs.runner import Runner

HEARTBEAT_INTERVAL_SECONDS = 0.5
SWEEP_INTERVAL_SECONDS = 1.0
SCHEDULE_INTERVAL_SECONDS = 10.0
WEBHOOK_INTERVAL_SECONDS = 1.0

logger = logging.getLogger("ftsite.jobs.worker")


def main(queue: str, threads_per_worker: int, core_count: int) -> None:
    # Block SIGTERM before any thread starts, so that only `sigwait` receives it.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    os.environ["PGAPPNAME"] = f"findthings {queue} worker {os.getpid()}"
    with pause_garbage_collection():
        django.setup()
    connection_created.connect(_set_connection_timeouts)
    from ftsite.celery import app
    from ftsite.jobs import lifecycle, queues, scheduler, sweeper
    from ftsite.jobs.runner import Runner
    from ftsite.webhooks.delivery import send_due_messages

    runner = Runner(threads_per_worker, core_count)

    @app.task(name=lifecycle.TASK_NAME)
    def run_batch(job_id: int, ticket: int) -> None:
        runner.run_batch(job_id, ticket)

    threading.Thread(target=_exit_on_sigterm, args=[runner], daemon=True).start()
    _start_periodic_task(HEARTBEAT_INTERVAL_SECONDS, lambda: _monitor_runner(runner))
    if queue == "quick":
        _start_periodic_task(SWEEP_INTERVAL_SECONDS, sweeper.recover_jobs)
    if queue == "transfer":
        _start_periodic_task(SCHEDULE_INTERVAL_SECONDS, scheduler.run_due_tasks)
        _start_periodic_task(WEBHOOK_INTERVAL_SECONDS, send_due_messages)
    app.WorkController(
        pool_cls="solo",
        concurrency=1,
        queues=[queues.get_broker_queue_name(name) for name in queues.get_consumed_queues(queue)],
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


def _set_connection_timeouts(connection: BaseDatabaseWrapper, **_: object) -> None:
    """Make PostgreSQL release the locks of an unreachable or hung worker in minutes, not hours."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5;"
            "SET tcp_keepalives_count = 3; SET idle_in_transaction_session_timeout = '10min'"
        )


def _monitor_runner(runner: Runner) -> None:
    """Send the running batch's heartbeat, and exit if the batch ignores its cancellation."""
    runner.evict_stale_plans()
    if (batch := runner.running_batch) and batch.needs_heartbeat():
        batch.send_heartbeat()
        if batch.is_unresponsive() and batch is runner.running_batch:
            logger.warning("A cancelled batch of job %d did not stop; exiting", batch.lease.job.pk)
            _exit_process(runner)


def _exit_on_sigterm(runner: Runner) -> None:
    signal.sigwait([signal.SIGTERM])
    _exit_process(runner)


def _exit_process(runner: Runner) -> None:
    """Exit immediately. Batches tolerate termination at any point, so none is awaited."""
    from ftsite.jobs import leases

    if batch := runner.running_batch:
        _call_and_log_errors(lambda: leases.decrement_attempts(batch.lease))
    os._exit(0)


def _start_periodic_task(interval_seconds: float, function: Callable[[], None]) -> None:
    def run_loop() -> None:
        while True:
            time.sleep(interval_seconds)
            _call_and_log_errors(function)

    threading.Thread(target=run_loop, daemon=True).start()


def _call_and_log_errors(function: Callable[[], None]) -> None:
    try:
        function()
    except Exception as error:
        is_unexpected = not isinstance(error, Error | KombuError)
        logger.warning("Background task failed: %s", error, exc_info=is_unexpected)
        connection.close()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
