"""A command's connection to the supervisor. The kernel closes it if the command is killed."""

import fcntl
import json
import os
import select
import socket
import stat
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Self

from ftsite.data_directory import DataDirectory
from ftsite.embedded import servers
from ftsite.embedded.child_process import get_python_path_environment, open_log
from ftsite.errors import UserError

CONNECT_TIMEOUT_SECONDS = 90


class SupervisorClient:
    """A context manager that keeps the required embedded servers running."""

    def __init__(self) -> None:
        self.data_directory = DataDirectory.from_environment()
        self.required_services = servers.list_required_servers()
        self._socket: socket.socket | None = None
        self._supervisor_process: subprocess.Popen[bytes] | None = None
        self._socket_lock = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        try:
            for name in self.required_services:
                # Download here rather than in the supervisor, so that the user sees the message.
                servers.find_server_binary(name)
            self._request_services()
        except BaseException:
            self.__exit__()
            raise
        threading.Thread(target=self._monitor_supervisor, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        """Disconnect. The last client blocks until all services have stopped."""
        self._closed.set()
        with self._socket_lock:
            if self._socket:
                with self._socket, suppress(OSError):
                    self._socket.shutdown(socket.SHUT_WR)
                    while self._socket.recv(1024):
                        pass
            if self._supervisor_process:
                with suppress(subprocess.TimeoutExpired):
                    self._supervisor_process.wait(0.05)

    def start_workers(self) -> None:
        self.required_services = [*self.required_services, "workers"]
        self._request_services()

    def _request_services(self) -> None:
        deadline = time.monotonic() + CONNECT_TIMEOUT_SECONDS
        with self._socket_lock:
            while self.required_services and not self._closed.is_set() and not self._send_request():
                if time.monotonic() > deadline:
                    raise UserError(
                        f"Could not start or connect to the services of {self.data_directory.root} "
                        f"within {CONNECT_TIMEOUT_SECONDS} seconds. Another user or machine may be "
                        f"using that directory; otherwise see {self.data_directory.logs}."
                    )
                time.sleep(0.05)

    def _send_request(self) -> bool:
        """Request the services once. Return False if no supervisor is reachable."""
        self._socket = self._socket or self._open_connection()
        if not self._socket:
            return False
        with suppress(ConnectionError), self._socket.makefile() as replies:
            self._socket.sendall(" ".join(self.required_services).encode() + b"\n")
            if reply := replies.readline():
                if error_message := json.loads(reply):
                    raise UserError(error_message)
                return True
        self._socket.close()
        self._socket = None
        return False

    def _open_connection(self) -> socket.socket | None:
        """Return a socket connected to the supervisor, which is started if the lock file is free.

        The holder of the lock is the supervisor, or a client that is about to start it.
        """
        self._create_socket_directory()
        client_socket = socket.socket(socket.AF_UNIX)
        with self.data_directory.supervisor_lock.open("w") as lock_file, suppress(BlockingIOError):
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._start_supervisor(client_socket, lock_file.fileno())
            return client_socket
        if client_socket.connect_ex(str(self.data_directory.supervisor_socket)) == 0:
            return client_socket
        client_socket.close()
        return None

    def _start_supervisor(self, client_socket: socket.socket, lock_descriptor: int) -> None:
        # The previous supervisor may have removed the directory while shutting down.
        self._create_socket_directory()
        socket_path = self.data_directory.supervisor_socket
        socket_path.unlink(missing_ok=True)
        environment = os.environ | get_python_path_environment()
        with (
            socket.socket(socket.AF_UNIX) as listener,
            open_log(self.data_directory.logs / "supervisor.log") as log_file,
        ):
            listener.bind(str(socket_path))
            listener.listen()
            client_socket.connect(str(socket_path))
            self._supervisor_process = subprocess.Popen(
                [sys.executable, "-m", "ftsite.embedded.supervisor", str(listener.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                cwd="/",
                env=environment | {"FT_HOME": str(self.data_directory.root)},
                pass_fds=(listener.fileno(), lock_descriptor),
                start_new_session=True,
            )

    def _create_socket_directory(self) -> None:
        """The servers do not authenticate socket clients, so the directory must be private."""
        directory = self.data_directory.sockets
        directory.mkdir(mode=0o700, exist_ok=True)
        with suppress(FileNotFoundError):
            directory_stat = directory.lstat()
            owner_uid, mode = directory_stat.st_uid, stat.filemode(directory_stat.st_mode)
            if owner_uid != os.geteuid() or mode != "drwx------":
                raise UserError(
                    f"{directory} has owner {owner_uid} and mode {mode}, expected {os.geteuid()} "
                    "and drwx------. Remove it and retry."
                )

    def _monitor_supervisor(self) -> None:
        """Reconnect, starting a new supervisor if necessary, whenever the connection is lost."""
        while not self._closed.wait(1):
            with self._socket_lock:
                is_disconnected = not self._closed.is_set() and (
                    not self._socket or select.select([self._socket], [], [], 0)[0]
                )
            if is_disconnected:
                with suppress(UserError):
                    self._request_services()
