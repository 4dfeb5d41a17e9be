"""Kills real processes. The fixtures and the supervisor restart them, as in production."""

import os
import signal
from contextlib import suppress
from datetime import timedelta

import pytest
from django.conf import settings
from django.db import Error, connection
from django.utils import timezone

from ftsite.jobs import leases, services, sweeper
from tests.processes import CommandRunner, wait_until
from tests.worker_pool import is_queue_idle, pause_worker


def find_server_pid(name):
    """Return the lowest PID of this test run's server whose command line contains `name`."""
    return min(CommandRunner(settings.FT_HOME).find_processes(name))


def test_only_killed_worker_batch_is_rerun(fake_job, wait_for_job):
    fake_job.inject_fault("1.0.block")
    job = fake_job.submit(3, 1)
    pid, _ = wait_until(lambda: fake_job.get_worker("1.0"))
    os.kill(pid, signal.SIGKILL)
    fake_job.clear_fault("1.0.block")

    assert wait_for_job(job).status == "succeeded"
    trace = fake_job.read_trace()
    assert [trace.count(f"started {batch}") for batch in ("0.0", "0.2", "1.0")] == [1, 1, 2]
    assert fake_job.count_publications() == 1


def test_job_fails_after_max_attempts_and_can_be_retried(fake_job, wait_for_job):
    fake_job.inject_fault("0.0.kill")
    job = wait_for_job(fake_job.submit(1))
    assert job.status == "failed"
    assert "lost 3 times" in job.error and "Stage 0" in job.error
    assert fake_job.read_trace() == ["started 0.0"] * leases.MAX_ATTEMPTS

    fake_job.clear_fault("0.0.kill")
    services.retry_job(job)
    assert wait_for_job(job).status == "succeeded"


def test_sigterm_does_not_count_as_attempt(fake_job, worker):
    fake_job.inject_fault("0.0.hang")
    job = fake_job.submit(1)
    pid, _ = wait_until(lambda: fake_job.get_worker("0.0"))
    batch_worker = worker.get_worker(pid)
    other_workers = [other for other in worker if other is not batch_worker]
    wait_until(lambda: all(pause_worker(other.process.pid) for other in other_workers))

    batch_worker.process.terminate()
    assert batch_worker.process.wait(60) == 0
    assert job.batches.get().tries == 0

    fake_job.clear_fault("0.0.hang")
    for other in other_workers:
        other.process.send_signal(signal.SIGCONT)


def test_worker_exits_when_batch_ignores_cancellation(fake_job, worker):
    fake_job.inject_fault("0.0.hang")
    job = fake_job.submit(1)
    pid, _ = wait_until(lambda: fake_job.get_worker("0.0"))
    batch_worker = worker.get_worker(pid)
    services.cancel_job(job)

    wait_until(lambda: not batch_worker.is_alive)
    assert fake_job.read_trace() == ["started 0.0"]


def test_suspended_worker_loses_lease_and_cannot_commit_result(fake_job, wait_for_job):
    fake_job.inject_fault("last.0.hang")
    job = fake_job.submit()
    suspended_pid, _ = wait_until(lambda: fake_job.get_worker("last.0"))
    wait_until(lambda: pause_worker(suspended_pid))
    fake_job.clear_fault("last.0.hang")
    job.batches.update(heartbeat_at=timezone.now() - sweeper.HEARTBEAT_TIMEOUT - timedelta(1))
    assert wait_for_job(job).status == "succeeded"

    os.kill(suspended_pid, signal.SIGCONT)
    wait_until(lambda: fake_job.read_trace().count("finished last.0") == 2 and is_queue_idle())
    assert fake_job.count_publications() == 1


def test_jobs_survive_broker_crash_and_message_loss(fake_job, other_fake_job, wait_for_job):
    fake_job.inject_fault("0.0.block")
    fake_job.inject_fault("0.1.block")
    running_job = fake_job.submit(4)
    wait_until(lambda: fake_job.get_worker("0.0") and fake_job.get_worker("0.1"))
    queued_job = other_fake_job.submit()

    os.kill(find_server_pid("valkey-server"), signal.SIGKILL)
    submitted_during_outage = other_fake_job.submit(quick=True)
    fake_job.clear_fault("0.0.block")
    fake_job.clear_fault("0.1.block")

    for job in (running_job, queued_job, submitted_during_outage):
        assert wait_for_job(job).status == "succeeded"
    assert len(fake_job.read_trace()) == len(set(fake_job.read_trace())) == 10


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL], ids=["restart", "kill"])
def test_job_survives_database_restart(fake_job, wait_for_job, stop_signal):
    fake_job.inject_fault("1.0.block")
    job = fake_job.submit(2, 1)
    wait_until(lambda: fake_job.get_worker("1.0"))

    old_pid = find_server_pid("bin/postgres")
    connection.close()
    os.kill(old_pid, stop_signal)
    wait_until(lambda: has_database_restarted(old_pid))
    fake_job.clear_fault("1.0.block")

    assert wait_for_job(job).status == "succeeded"
    assert (fake_job.read_trace().count("started 0.0"), fake_job.count_publications()) == (1, 1)


def has_database_restarted(old_pid):
    with suppress(Error, ValueError):
        if find_server_pid("bin/postgres") != old_pid:
            connection.ensure_connection()
            return True
    return False
