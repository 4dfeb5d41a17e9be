import time

import pytest
from django.db import transaction

from ftsite.errors import UserError
from ftsite.jobs import leases, lifecycle, services
from ftsite.jobs.models import Job
from tests.processes import wait_until


def refresh_job(job):
    job.refresh_from_db()
    return job


def test_stages_run_in_order_and_each_batch_runs_once(fake_job, wait_for_job):
    job = wait_for_job(fake_job.submit(3, 0, 2))

    assert (job.status, job.progress, job.result["job"]) == ("succeeded", 1, job.pk)
    finished_batches = [
        line.split()[1] for line in fake_job.read_trace() if line.startswith("finished")
    ]
    assert sorted(finished_batches) == ["0.0", "0.1", "0.2", "2.0", "2.1", "last.0"]
    stages = [line.split()[1].split(".")[0] for line in fake_job.read_trace()]
    assert stages == sorted(stages)
    timed_stages = [timing["stage"] for timing in job.timings]
    assert timed_stages == ["Stage 0", "Stage 1", "Stage 2", "Publishing"]
    assert all(timing["peak_memory"] > 10**7 for timing in job.timings)


def test_batches_run_on_multiple_workers_and_report_progress(fake_job, wait_for_job, worker):
    fake_job.inject_fault("0.0.block")
    fake_job.inject_fault("0.1.block")
    job = fake_job.submit(2)
    first_pid, first_thread_count = wait_until(lambda: fake_job.get_worker("0.0"))
    second_pid, _ = wait_until(lambda: fake_job.get_worker("0.1"))
    assert first_pid != second_pid

    wait_until(lambda: 0 < refresh_job(job).progress < 1)
    assert (job.status, job.stage) == ("running", "Stage 0")
    assert job.seconds_left > 0

    fake_job.clear_fault("0.0.block")
    fake_job.clear_fault("0.1.block")
    wait_for_job(job)
    threads_per_worker, core_count = map(int, worker[-1].command[-2:])
    _, last_thread_count = fake_job.get_worker("last.0")
    assert (first_thread_count, last_thread_count) == (threads_per_worker, core_count)


def test_quick_job_runs_while_bulk_workers_are_busy(fake_job, other_fake_job, wait_for_job):
    fake_job.inject_fault("0.0.block")
    fake_job.inject_fault("0.1.block")
    fake_job.submit(2)
    wait_until(lambda: fake_job.get_worker("0.0") and fake_job.get_worker("0.1"))

    assert wait_for_job(other_fake_job.submit(quick=True)).status == "succeeded"


def test_short_job_is_interleaved_with_long_job(fake_job, other_fake_job, wait_for_job):
    fake_job.inject_fault("0.0.block")
    fake_job.inject_fault("0.1.block")
    fake_job.inject_fault("0.20.block")
    fake_job.submit(30)
    wait_until(lambda: fake_job.get_worker("0.0") and fake_job.get_worker("0.1"))
    short_job = other_fake_job.submit()
    fake_job.clear_fault("0.1.block")

    assert wait_for_job(short_job).status == "succeeded"


def test_duplicate_messages_run_batch_once(fake_job, wait_for_job):
    fake_job.inject_fault("0.0.block")
    job = fake_job.submit(1)
    wait_until(lambda: fake_job.get_worker("0.0"))
    for ticket in [0, 0, 1, 1, 2]:
        lifecycle.send_message(job.pk, ticket, job.queue)
    wait_until(lambda: refresh_job(job).ticket == 3)
    fake_job.clear_fault("0.0.block")

    assert wait_for_job(job).status == "succeeded"
    assert fake_job.read_trace() == [
        "started 0.0",
        "finished 0.0",
        "started last.0",
        "finished last.0",
    ]
    assert fake_job.count_publications() == 1


@pytest.mark.parametrize(
    ("fault", "expected_error"),
    [
        ("user_error", "Injected user error."),
        ("disk_full", "The disk is full. Free some space and retry."),
        ("crash", "Unexpected KeyError: 'postgresql://me:***@db/x'"),
    ],
)
def test_failure_sets_error_message_and_retry_resumes(
    fake_job, wait_for_job, fault, expected_error
):
    fake_job.inject_fault(f"1.0.{fault}")
    job = wait_for_job(fake_job.submit(2, 1))
    assert job.status == "failed"
    assert job.error.startswith(expected_error)

    fake_job.clear_fault(f"1.0.{fault}")
    services.retry_job(job)

    assert (wait_for_job(job).status, job.error) == ("succeeded", "")
    assert fake_job.read_trace().count("started 0.1") == 1
    with pytest.raises(UserError, match="status is 'succeeded', expected 'failed' or 'cancelled'"):
        services.retry_job(job)


def test_cancel_job_runs_clean_up_and_retry_restarts_from_first_stage(fake_job, wait_for_job):
    fake_job.inject_fault("1.0.block")
    job = fake_job.submit(1, 1, kind="fake_with_cleanup")
    wait_until(lambda: fake_job.get_worker("1.0"))

    services.cancel_job(job)
    assert job.status == "cancelled"
    wait_until(lambda: "cleaned" in fake_job.read_trace())
    assert fake_job.read_trace() == ["started 0.0", "finished 0.0", "started 1.0", "cleaned"]

    fake_job.clear_fault("1.0.block")
    services.retry_job(job)
    assert wait_for_job(job).status == "succeeded"
    assert fake_job.read_trace().count("started 0.0") == 2


def test_cancel_job_interrupts_slow_quick_job(fake_job, worker):
    fake_job.inject_fault("last.0.block")
    job = fake_job.submit(quick=True)
    wait_until(lambda: fake_job.get_worker("last.0"))
    services.cancel_job(job)

    wait_until(lambda: not job.batches.exclude(lease=None))
    assert fake_job.read_trace() == ["started last.0"]


def test_immediate_retry_waits_for_clean_up(fake_job, wait_for_job):
    fake_job.inject_fault("0.0.block")
    job = fake_job.submit(1, kind="fake_with_cleanup")
    wait_until(lambda: fake_job.get_worker("0.0"))
    services.cancel_job(job)
    services.retry_job(job)
    wait_until(lambda: fake_job.read_trace() == ["started 0.0", "cleaned", "started 0.0"])
    fake_job.clear_fault("0.0.block")

    assert wait_for_job(job).status == "succeeded"


def test_complete_job_commits_nothing_after_cancellation(fake_job, worker):
    fake_job.inject_fault("last.0.hang")
    job = fake_job.submit()
    wait_until(lambda: fake_job.get_worker("last.0"))
    services.cancel_job(job)
    fake_job.clear_fault("last.0.hang")
    wait_until(lambda: not job.batches.exclude(lease=None))

    assert (refresh_job(job).status, fake_job.count_publications()) == ("cancelled", 0)


def test_submit_job_is_undone_by_rollback(fake_job, other_fake_job, wait_for_job):
    with pytest.raises(ZeroDivisionError), transaction.atomic():
        fake_job.submit(quick=True)
        raise ZeroDivisionError
    wait_for_job(other_fake_job.submit(quick=True))

    assert fake_job.read_trace() == []


def test_wait_for_job_returns_on_completion_or_timeout(fake_job, worker):
    fake_job.inject_fault("last.0.block")
    job = fake_job.submit()
    assert not services.wait_for_job(job, 0.05).ended

    fake_job.clear_fault("last.0.block")
    started_at = time.monotonic()
    assert services.wait_for_job(job, 120).status == "succeeded"
    assert time.monotonic() < started_at + 100


def test_job_queryset_filters_by_status_and_resource(fake_job, db):
    bulk_job = fake_job.submit(uses=["dataset:1", "model:2"])
    fake_job.submit(quick=True, uses=["dataset:12"])
    services.cancel_job(fake_job.submit(uses=["dataset:1"]))

    assert (
        Job.objects.filter_queued().count(),
        list(Job.objects.filter_long_running().filter_active()),
    ) == (2, [bulk_job])
    assert list(Job.objects.filter_active().filter_by_resource("dataset:1")) == [bulk_job]


def test_transfer_job_runs_while_every_bulk_worker_is_busy(fake_job, other_fake_job, wait_for_job):
    for index in range(2):
        fake_job.inject_fault(f"0.{index}.block")
    fake_job.submit(2)
    wait_until(lambda: fake_job.get_worker("0.0") and fake_job.get_worker("0.1"))

    assert wait_for_job(other_fake_job.submit(kind="fake_transfer")).status == "succeeded"


def test_s3_outage_postpones_batch_without_using_attempts(fake_job, wait_for_job):
    fake_job.inject_fault("0.0.s3_outage")
    job = fake_job.submit(1)
    wait_until(lambda: fake_job.read_trace().count("started 0.0") > leases.MAX_ATTEMPTS)
    fake_job.clear_fault("0.0.s3_outage")

    assert wait_for_job(job).status == "succeeded"


def test_retry_without_input_is_refused_and_keeps_error(db, fake_job):
    job = fake_job.submit()
    assert not services.can_retry(job)
    Job.objects.update(status="failed", error="The real cause.")
    assert services.can_retry(refresh_job(job))
    fake_job.directory.rmdir()

    with pytest.raises(UserError, match="input no longer exists"):
        services.retry_job(job)
    assert (refresh_job(job).status, job.error) == ("failed", "The real cause.")
