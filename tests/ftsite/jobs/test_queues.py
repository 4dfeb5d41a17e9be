from ftsite.jobs import queues


def submit_burst(fake_job):
    return [fake_job.submit(quick=True) for _ in range(queues.BACKLOG_THRESHOLD + 2)]


def test_burst_overflows_to_bulk_queue_and_shares_cores(db, fake_job):
    jobs = submit_burst(fake_job)
    assert [job.queue for job in jobs[-3:]] == ["quick", "bulk", "bulk"]
    assert all(queues.is_sharing_cores(job) for job in jobs)
    assert not queues.is_sharing_cores(fake_job.submit())


def test_burst_stays_in_quick_queue_while_long_running_job_is_active(db, fake_job):
    assert fake_job.submit().queue == "bulk"
    for job in submit_burst(fake_job):
        assert (job.queue, queues.is_sharing_cores(job)) == ("quick", False)
