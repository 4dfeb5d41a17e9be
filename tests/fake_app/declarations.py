from ftsite.registry import JobKind

JOB_KINDS = {
    "fake": JobKind("tests.fake_job.plan_stages", can_retry="tests.fake_job.has_directory"),
    "fake_with_cleanup": JobKind("tests.fake_job.plan_stages", "tests.fake_job.clean_up_job"),
    "fake_transfer": JobKind("tests.fake_job.plan_stages", queue="transfer"),
}
