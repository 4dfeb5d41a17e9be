"""Run the container image's entry points without Docker, with a data directory per machine."""

import os
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import requests

from tests.processes import CommandRunner, find_free_port, wait_until


@contextmanager
def deploy_service(environment, directory, worker_count):
    """Start a web server and workers. Yield a `CommandRunner`, the API URL and the worker logs."""
    with ExitStack() as stack:

        def create_machine(name):
            runner = stack.enter_context(CommandRunner(directory / name))
            runner.env |= environment
            return runner

        port = find_free_port()
        log_paths = [directory / f"worker{index}.log" for index in range(worker_count)]
        directory.mkdir()
        create_machine("web").start("web", "--port", port, stderr=None)
        for log_path, core in zip(log_paths, os.sched_getaffinity(0), strict=False):
            with log_path.open("w") as log_file, _pin_to_core(core):
                machine = create_machine(log_path.stem)
                machine.start("worker", stdout=log_file, stderr=subprocess.STDOUT)
        wait_until(lambda: _is_healthy(f"http://127.0.0.1:{port}/healthz"))
        yield create_machine("client"), f"http://127.0.0.1:{port}/api/v1", log_paths


def create_api_session(cli):
    session = requests.Session()
    session.headers["Authorization"] = f"Bearer {cli('token').stdout.strip()}"
    return session


@contextmanager
def _pin_to_core(core):
    original_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    yield
    os.sched_setaffinity(0, original_cores)


def _is_healthy(url):
    with suppress(requests.ConnectionError):
        return requests.get(url).ok
