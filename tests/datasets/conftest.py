import pytest

from datasets.importing import start_import
from datasets.models import Dataset
from ftsite.jobs.models import Job
from ftsite.jobs.runner import import_hook
from ftsite.jobs.stage import run_sequentially
from tests.datasets.collection import write_streets


@pytest.fixture
def plan_job(db):
    """`plan_job(job)` marks the job as running and returns its stages.

    The stages run in the test's transaction. Tests that need real workers use `wait_for_job`.
    """

    def plan_stages(job):
        Job.objects.filter(pk=job.pk).update(status=Job.Status.RUNNING)
        return import_hook(job, "plan")(job)

    return plan_stages


@pytest.fixture
def run_job(plan_job):
    """`run_job(job)` runs every stage in this process and returns the job's result."""

    def run_stages(job):
        run_sequentially(plan_job(job))
        job.refresh_from_db()
        Job.objects.filter(pk=job.pk).update(status=Job.Status.SUCCEEDED)
        return job.result

    return run_stages


@pytest.fixture
def run_import(run_job):
    """`run_import(path, **options)` imports `path` and returns the report as JSON."""
    return lambda path, **options: run_job(start_import(path, **options))


@pytest.fixture
def source_directory(tmp_path):
    """A directory named `streets` with four photos, each annotated with a sky, a road and a car."""
    return write_streets(tmp_path / "streets")


@pytest.fixture
def dataset(run_import, source_directory):
    return Dataset.objects.get(pk=run_import(source_directory)["dataset_id"])
