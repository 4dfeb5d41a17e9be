"""Run management commands as subprocesses, and inspect the processes that they start."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from ftsite.data_directory import DataDirectory

MANAGE_SCRIPT = Path(__file__).parent.parent / "manage.py"


def wait_until(condition, timeout=90):
    """Poll `condition()` for up to `timeout` seconds, and return its first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition is still false after {timeout} s"
        time.sleep(0.05)
    return value


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class CommandRunner:
    """Runs `manage.py` with FT_HOME set to `data_directory`.

    `runner("train", "streets")` blocks until the command exits; `runner.start(...)` does not.
    Leaving the context kills the commands that are still running.
    """

    def __init__(self, data_directory):
        self.data_directory = Path(data_directory)
        self.env = os.environ | {
            "FT_HOME": str(data_directory),
            "DJANGO_SETTINGS_MODULE": "ftsite.settings",
        }
        self.env.pop("DJANGO_ALLOW_ASYNC_UNSAFE", None)
        self.started_processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.started_processes:
            with process:
                process.kill()
        wait_until(lambda: not self.find_processes())

    def __call__(self, *arguments, timeout=600):
        process = self.start(*arguments)
        stdout, stderr = process.communicate(timeout=timeout)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def run_json(self, *arguments):
        """Run a command with `--json`, assert that it succeeds, and return its parsed output."""
        completed = self(*arguments, "--json")
        assert completed.returncode == 0, completed.stderr
        return json.loads(completed.stdout)

    def start(self, *arguments, **popen_options):
        process = subprocess.Popen(
            [sys.executable, MANAGE_SCRIPT, *map(str, arguments)],
            env=self.env,
            text=True,
            # A background test run ignores SIGINT, and its children would inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | popen_options,
        )
        self.started_processes.append(process)
        return process

    def find_processes(self, command_substring=""):
        """Return the pids of this data directory's live processes, filtered by command line."""
        pids = []
        for proc_directory in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if self._owns_process(proc_directory):
                    command_line = (proc_directory / "cmdline").read_text().replace("\0", " ")
                    if command_substring in command_line:
                        pids.append(int(proc_directory.name))
        return pids

    def _owns_process(self, proc_directory):
        environment = (proc_directory / "environ").read_bytes().split(b"\0")
        if f"FT_HOME={self.data_directory}".encode() in environment:
            return True
        # PostgreSQL overwrites its environment with its process title, so match by cwd.
        paths = DataDirectory(self.data_directory.resolve())
        return (proc_directory / "cwd").readlink() in (paths.database, paths.sockets)
