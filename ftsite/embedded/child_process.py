"""A supervised child process, which the kernel terminates when its parent dies."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

PR_SET_PDEATHSIG = 1
RESTART_INTERVAL_SECONDS = 1.0
MAX_LOG_BYTES = 10 * 2**20

libc = ctypes.CDLL(None, use_errno=True)


@dataclass
class ChildProcess:
    """A restartable process. Start it from the main thread.

    `preexec` runs in the child between fork and exec. `stop_timeout` is the number of seconds
    between `stop_signal` and SIGKILL.
    """

    name: str
    command: list[str]
    log_path: Path | None = None
    stop_signal: signal.Signals = signal.SIGTERM
    parent_death_signal: signal.Signals = signal.SIGKILL
    stop_timeout: float = 3.0
    preexec: Callable[[], None] = lambda: None
    process: subprocess.Popen[bytes] | None = field(default=None, init=False)
    started_at: float = field(default=-RESTART_INTERVAL_SECONDS, init=False)

    @property
    def is_alive(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def ensure_running(self) -> None:
        """Start or restart the process, at most once per `RESTART_INTERVAL_SECONDS`."""
        if self.is_alive or time.monotonic() < self.started_at + RESTART_INTERVAL_SECONDS:
            return
        if self.process:
            print(f"{self.name} exited ({self.process.returncode}); restarting", file=sys.stderr)
        self.started_at = time.monotonic()
        parent_pid = os.getpid()

        def initialize_child() -> None:
            self.preexec()
            # Must follow `preexec`, because changing the user clears the parent-death signal.
            libc.prctl(PR_SET_PDEATHSIG, int(self.parent_death_signal))
            if os.getppid() != parent_pid:
                os._exit(1)

        log_file = open_log(self.log_path) if self.log_path else None
        self.process = subprocess.Popen(
            self.command,
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            cwd="/",
            env=os.environ | get_python_path_environment(),
            preexec_fn=initialize_child,
            # Only the parent receives Ctrl-C, so it controls the order in which children stop.
            process_group=0,
        )
        if log_file:
            log_file.close()


def stop_processes(children: Iterable[ChildProcess]) -> None:
    """Signal all `children`, wait for them, and kill any that exceeds its `stop_timeout`."""
    running = [(child, child.process) for child in children if child.process]
    for child, process in running:
        process.send_signal(child.stop_signal)
    signalled_at = time.monotonic()
    for child, process in running:
        try:
            process.wait(signalled_at + child.stop_timeout - time.monotonic())
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        child.process = None


def get_python_path_environment() -> dict[str, str]:
    """Return a PYTHONPATH that gives a child this process's `sys.path`, including a checkout."""
    return {"PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)}


def open_log(path: Path) -> IO[bytes]:
    """Open `path` for appending, rotating it first if it exceeds `MAX_LOG_BYTES`."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    if path.exists() and path.stat().st_size > MAX_LOG_BYTES:
        path.replace(path.with_suffix(".old.log"))
    return path.open("ab")
