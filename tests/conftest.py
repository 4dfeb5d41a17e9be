"""Fixtures for real servers, workers and commands. Each starts on first use."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from django.db import connection, connections

from ftsite.embedded.child_process import stop_processes
from ftsite.embedded.supervisor_client import SupervisorClient
from ftsite.embedded.workers import create_workers
from ftsite.schema import migrate_database
from tests.processes import CommandRunner
from tests.worker_pool import WorkerPool

pytest_plugins = ["tests.user_fixtures", "tests.model_fixtures", "tests.browser_fixtures"]


def pytest_unconfigure():
    shutil.rmtree(os.environ["FT_TEST_HOME"], ignore_errors=True)


@pytest.fixture(scope="session")
def django_db_setup(django_db_blocker):
    """Start the embedded servers in this test run's data directory, and migrate the database."""
    with SupervisorClient(), pytest.MonkeyPatch.context() as patch:
        # Workers started by an in-process command would outlive it and run other tests' jobs.
        patch.setattr(SupervisorClient, "start_workers", lambda client: None)
        with django_db_blocker.unblock(), connection.cursor() as cursor:
            cursor.execute("ALTER SYSTEM SET fsync = off")
            cursor.execute("SELECT pg_reload_conf()")
            migrate_database()
        yield
        connections.close_all()


@pytest.fixture(scope="session")
def worker_pool(django_db_setup):
    pool = WorkerPool(create_workers(process_count=2))
    yield pool
    for worker_process in pool:
        worker_process.stop_signal = signal.SIGKILL
    stop_processes(pool)


@pytest.fixture
def worker(transactional_db, worker_pool):
    """The `WorkerPool`, running jobs from the test database for the duration of the test."""
    with worker_pool.resume_workers():
        yield worker_pool


@pytest.fixture
def wait_for_job(worker):
    """`wait_for_job(job)` blocks until `job` has any terminal status, and returns it."""
    return worker.wait_for_job


@pytest.fixture
def cli(tmp_path):
    """A `CommandRunner` with a new data directory, whose path contains a space."""
    with CommandRunner(tmp_path / "data directory") as runner:
        yield runner


@pytest.fixture(scope="session")
def test_data_directory():
    if not os.environ.get("FT_TEST_DATA"):
        pytest.skip("FT_TEST_DATA is not set; expected a directory with the real collections")
    return Path(os.environ["FT_TEST_DATA"])
