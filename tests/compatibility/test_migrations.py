"""Data migrations, on rows that the backup of format 1 lacks."""

from importlib import import_module

from django.apps import apps

from parsing.services.evaluating import start_evaluation

restart_migration = import_module("parsing.migrations.0004_restart_unfinished_jobs")


def test_unfinished_job_restarts_at_first_stage(trained_model, worker_pool, transactional_db):
    job, finished_timings = start_evaluation(trained_model), trained_model.job.timings
    # A stage index of the released version, which the current plan does not have.
    job.batches.update(stage=99)

    restart_migration.restart_unfinished_jobs(apps, None)

    with worker_pool.resume_workers():
        assert worker_pool.wait_for_job(job).status == "succeeded", job.error
    assert trained_model.evaluations.get().measures
    trained_model.job.refresh_from_db()
    assert trained_model.job.timings == finished_timings != []
