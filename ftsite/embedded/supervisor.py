"""The process that runs a data directory's servers and workers while any client is connected.

Protocol: a client sends one line of space-separated service names. The reply is one line of JSON:
null once those services are running, otherwise an error message.
"""

import json
import select
import shutil
import signal
import socket
import sys
import time
from contextlib import suppress

from ftsite.data_directory import DataDirectory
from ftsite.embedded.child_process import RESTART_INTERVAL_SECONDS, ChildProcess, stop_processes
from ftsite.embedded.servers import Server, create_server
from ftsite.embedded.workers import create_workers
from ftsite.errors import UserError

MAX_START_ATTEMPTS = 6


class Supervisor:
    def __init__(self, data_directory: DataDirectory, listener: socket.socket) -> None:
        self.data_directory, self.listener = data_directory, listener
        self.servers: dict[str, Server] = {}
        self.workers: list[ChildProcess] = []
        self.clients = [listener.accept()[0]]

    @property
    def server_processes(self) -> list[ChildProcess]:
        return [server.child_process for server in self.servers.values()]

    def run_event_loop(self) -> None:
        try:
            while self._handle_events():
                for process in self.server_processes + self.workers:
                    process.ensure_running()
        finally:
            self.listener.close()
            stop_processes(self.workers)
            stop_processes(self.server_processes)
            shutil.rmtree(self.data_directory.sockets, ignore_errors=True)

    def _handle_events(self) -> bool:
        """Handle pending connections and requests. Return False when the last client disconnects.

        That client's socket stays open, so that it can wait for this process to exit.
        """
        for readable in select.select([self.listener, *self.clients], [], [], 0.25)[0]:
            if readable is self.listener:
                self.clients.append(self.listener.accept()[0])
            elif service_names := _receive_request(readable):
                with suppress(ConnectionError):
                    error_message = self._start_services(service_names)
                    readable.sendall(json.dumps(error_message).encode() + b"\n")
            elif len(self.clients) == 1:
                return False
            else:
                self.clients.remove(readable)
                readable.close()
        return True

    def _start_services(self, service_names: list[str]) -> str | None:
        """Start the named services. Return an error message, or None on success."""
        try:
            for name in service_names:
                if name == "workers":
                    log_path = self.data_directory.logs / "workers.log"
                    self.workers = self.workers or create_workers(log_path=log_path)
                    continue
                if name not in self.servers:
                    self.servers[name] = create_server(name, self.data_directory)
                _start_server(self.servers[name])
        except (UserError, OSError) as error:
            return str(error)
        return None


def _receive_request(client: socket.socket) -> list[str]:
    """Return the requested service names, or an empty list if `client` has disconnected."""
    try:
        return client.recv(1024).decode().split()
    except ConnectionError:
        return []


def _start_server(server: Server) -> None:
    """Start `server` if necessary and block until it is ready.

    Retries, because a start fails while the previous supervisor's server is still shutting down.
    """
    child = server.child_process
    for _ in range(MAX_START_ATTEMPTS):
        while not child.is_alive and time.monotonic() < child.started_at + RESTART_INTERVAL_SECONDS:
            time.sleep(0.05)
        child.ensure_running()
        while child.is_alive:
            if server.is_ready():
                return
            time.sleep(0.01)
    log_lines = child.log_path.read_text(errors="replace").splitlines() if child.log_path else []
    log_tail = "\n".join(log_lines[-3:])
    raise UserError(f"{child.name} did not start. Last lines of {child.log_path}:\n{log_tail}")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    inherited_listener = socket.socket(fileno=int(sys.argv[1]))
    Supervisor(DataDirectory.from_environment(), inherited_listener).run_event_loop()
