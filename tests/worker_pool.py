"""The worker processes that the test run shares."""

import os
import signal
from contextlib import contextmanager

from django.db import connection

from ftsite.jobs.models import Batch, Job
from ftsite.jobs.services import cancel_job, wait_for_job
from tests.processes import wait_until

JOB_TIMEOUT = 600


class WorkerPool(list):
    """A list of `ChildProcess`, paused outside `resume_workers` so that jobs stay queued."""

    @contextmanager
    def resume_workers(self):
        """Run the workers. On exit, cancel active jobs, drain the queue and pause the workers."""
        for worker in self:
            worker.ensure_running()
            worker.process.send_signal(signal.SIGCONT)
        try:
            yield
        finally:
            try:
                for job in Job.objects.filter_active():
                    cancel_job(job)
                self.wait_until(is_queue_idle)
            finally:
                wait_until(self._pause_workers)

    def wait_for_job(self, job):
        """Block until `job` has any terminal status, and return it."""
        self.wait_until(lambda: wait_for_job(job, 0.5).ended)
        return job

    def wait_until(self, condition):
        """Poll `condition()` and restart workers that exit, as the product's supervisor does."""

        def supervise_and_check():
            for worker in self:
                worker.ensure_running()
            return condition()

        return wait_until(supervise_and_check, JOB_TIMEOUT)

    def get_worker(self, pid):
        return next(worker for worker in self if worker.process.pid == pid)

    def _pause_workers(self):
        return all(pause_worker(worker.process.pid) for worker in self if worker.is_alive)


def pause_worker(pid):
    """Stop a worker with SIGSTOP, and return whether it stays stopped.

    A worker inside a transaction is resumed, because its locks would block the tests.
    """
    os.kill(pid, signal.SIGSTOP)
    os.waitid(os.P_PID, pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT 1 FROM pg_stat_activity WHERE application_name LIKE %s AND state != 'idle'",
            [f"% worker {pid}"],
        )
        if not cursor.fetchall():
            return True
    os.kill(pid, signal.SIGCONT)
    return False


def is_queue_idle():
    """Return whether no cleanup is pending and no lease or advisory lock is held."""
    pending_rows = Job.objects.filter(needs_clean_up=True) or Batch.objects.exclude(lease=None)
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'")
        return not pending_rows and not cursor.fetchall()
