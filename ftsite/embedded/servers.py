"""Configuration of the embedded PostgreSQL and Valkey. Both listen only on Unix sockets."""

import os
import shutil
import signal
import socket
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ftsite.data_directory import DataDirectory
from ftsite.embedded.binaries import find_binary
from ftsite.embedded.child_process import ChildProcess
from ftsite.embedded.privileges import prepare_unprivileged_user
from ftsite.errors import UserError


@dataclass(frozen=True)
class Server:
    child_process: ChildProcess
    is_ready: Callable[[], bool]


def list_required_servers() -> list[str]:
    """Return the names of the servers for which the environment has no external URL."""
    url_variables = {"postgres": "DATABASE_URL", "valkey": "CELERY_BROKER_URL"}
    return [name for name, variable in url_variables.items() if not os.environ.get(variable)]


def find_server_binary(name: str) -> str:
    binary_names = {"postgres": ["postgres"], "valkey": ["valkey-server", "redis-server"]}
    return find_binary(*binary_names[name])


def create_server(name: str, data_directory: DataDirectory) -> Server:
    """Return the server "postgres" or "valkey", configured but not started."""
    return {"postgres": _create_postgres, "valkey": _create_valkey}[name](data_directory)


def _create_valkey(data_directory: DataDirectory) -> Server:
    socket_path = str(data_directory.broker_socket)
    command = [find_server_binary("valkey"), "--port", "0", "--unixsocket", socket_path]
    # Persistence is off: the sweeper rebuilds the queues from the Job rows.
    command += ["--save", "", "--dir", str(data_directory.sockets)]

    def is_ready() -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(socket_path) == 0

    return Server(ChildProcess("valkey", command, data_directory.logs / "valkey.log"), is_ready)


def _create_postgres(data_directory: DataDirectory) -> Server:
    cluster_directory = data_directory.database
    pid_path = cluster_directory / "postmaster.pid"
    preexec = prepare_unprivileged_user(cluster_directory)
    if not cluster_directory.exists():
        _create_cluster(cluster_directory, preexec)
    for lock_path in (pid_path, data_directory.sockets / ".s.PGSQL.5432.lock"):
        _remove_stale_lock(lock_path, cluster_directory)
    options = {
        "listen_addresses": "",
        "port": 5432,
        "unix_socket_directories": data_directory.sockets,
        "max_connections": 200,
        "shared_buffers": "256MB",
        "work_mem": "32MB",
        "jit": "off",
        "random_page_cost": 1.1,
        "log_checkpoints": "off",
        # A failed statement may contain a session key.
        "log_min_error_statement": "panic",
    }
    command = [find_server_binary("postgres"), "-D", str(cluster_directory)]
    command += [f"--{name}={value}" for name, value in options.items()]
    child = ChildProcess(
        "postgres",
        command,
        data_directory.logs / "postgres.log",
        stop_signal=signal.SIGINT,
        parent_death_signal=signal.SIGQUIT,
        stop_timeout=60,
        preexec=preexec,
    )

    def is_ready() -> bool:
        # The same check as pg_ctl: line 1 of postmaster.pid is the PID, and line 8 the status.
        with suppress(FileNotFoundError, IndexError):
            lines = pid_path.read_text().splitlines()
            return (
                bool(child.process and lines[0] == str(child.process.pid)) and "ready" in lines[7]
            )
        return False

    return Server(child, is_ready)


def _create_cluster(cluster_directory: Path, preexec: Callable[[], None]) -> None:
    temporary_directory = cluster_directory.with_suffix(".new")
    shutil.rmtree(temporary_directory, ignore_errors=True)
    version_command = [find_server_binary("postgres"), "--version"]
    version = subprocess.check_output(version_command, text=True).split()[2]
    locale_options = ["--locale=C", "--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
    if int(version.partition(".")[0]) < 17:
        locale_options = ["--locale=C.UTF-8"]
    command = [find_binary("initdb"), "-D", str(temporary_directory), "-U", "postgres"]
    command += ["-A", "trust", "-E", "UTF8", *locale_options]
    try:
        subprocess.run(command, capture_output=True, text=True, check=True, preexec_fn=preexec)
    except subprocess.CalledProcessError as error:
        raise UserError(f"Could not create the database: {error.stderr.strip()}") from error
    temporary_directory.rename(cluster_directory)


def _remove_stale_lock(lock_path: Path, cluster_directory: Path) -> None:
    """Delete `lock_path` unless its PID is a server of `cluster_directory`.

    After a crash another process may reuse the PID, and PostgreSQL would refuse to start.
    """
    with suppress(FileNotFoundError):
        pid = lock_path.read_text().partition("\n")[0].lstrip("-") or "0"
        cmdline = Path("/proc", pid, "cmdline")
        if not cmdline.exists() or os.fsencode(cluster_directory) not in cmdline.read_bytes():
            lock_path.unlink()
