"""Runs commands as subprocesses, with the supervisor and servers that they start."""

import json
import os
import re
import signal
import socket
import subprocess
from urllib.request import urlopen

import psycopg
import pytest

from ftsite.data_directory import DataDirectory
from ftsite.embedded import privileges
from ftsite.embedded.binaries import find_binary
from tests.fake_job import FakeJob
from tests.processes import CommandRunner, wait_until


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("supervisor") / "a directory, with spaces and é" / ("long" * 30)


@pytest.fixture
def cli(data_directory):
    """The tests share a data directory, so that the database is created only once."""
    with CommandRunner(data_directory) as cli:
        cli.env |= {"DJANGO_SETTINGS_MODULE": "tests.settings", "FT_WORKERS": "1"}
        yield cli


def start_web_server(cli):
    web = cli.start("web", "--port", 0)
    line = web.stderr.readline()
    assert line.startswith("Serving on"), line + web.stderr.read()
    return web, re.search("http://.*", line)[0]


def is_healthy(url):
    try:
        return urlopen(f"{url}/healthz").status == 200
    except OSError:
        return False


def connect_to_database(cli):
    return psycopg.connect(
        host=str(DataDirectory(cli.data_directory).sockets), user="postgres", autocommit=True
    )


def test_commands_share_servers_and_last_client_stops_them(cli):
    concurrent_command = cli.start("token")
    web, url = start_web_server(cli)
    assert concurrent_command.wait() == 0
    assert is_healthy(url)
    assert len(cli.find_processes("bin/postgres")) == len(cli.find_processes("valkey-server")) == 1
    assert DataDirectory(cli.data_directory).sockets.stat().st_mode & 0o777 == 0o700

    web.send_signal(signal.SIGINT)

    assert (web.wait(60), web.stderr.read()) == (0, "")
    assert cli.find_processes() == []
    assert not DataDirectory(cli.data_directory).sockets.exists()


def test_killed_supervisor_is_replaced_and_killed_command_leaves_no_processes(cli):
    web, url = start_web_server(cli)
    [supervisor_pid] = cli.find_processes("embedded.supervisor")
    [postgres_pid] = cli.find_processes("bin/postgres")

    os.kill(supervisor_pid, signal.SIGKILL)
    wait_until(lambda: postgres_pid not in cli.find_processes() and is_healthy(url))

    web.kill()
    wait_until(lambda: not cli.find_processes())


def start_follow_command(cli, fake_job):
    arguments = ["findthings", "follow", str(fake_job.directory), "--json"]
    script = f"from tests.fake_job import FollowCommand; FollowCommand().run_from_argv({arguments})"
    return cli.start("shell", "--no-imports", "-c", script)


def test_job_resumes_after_command_is_killed(cli, tmp_path):
    fake_job = FakeJob(tmp_path / "fake")
    fake_job.inject_fault("1.0.block")
    command = start_follow_command(cli, fake_job)
    wait_until(lambda: fake_job.get_worker("1.0"))
    command.kill()
    wait_until(lambda: not cli.find_processes())
    fake_job.clear_fault("1.0.block")

    stdout, stderr = start_follow_command(cli, fake_job).communicate(timeout=120)

    assert "job" in json.loads(stdout) and "Fake job: done in" in stderr
    assert [fake_job.read_trace().count(f"started {batch}") for batch in ("0.0", "1.0")] == [1, 2]
    assert "job=" in (cli.data_directory / "logs" / "workers.log").read_text()
    assert cli.find_processes() == []


def test_sigint_cancels_followed_job(cli, tmp_path):
    start_web_server(cli)
    fake_job = FakeJob(tmp_path / "fake")
    fake_job.inject_fault("0.0.block")
    command = start_follow_command(cli, fake_job)
    assert any("Stage 0" in line for line in command.stderr)

    command.send_signal(signal.SIGINT)

    assert (command.wait(60), command.stdout.read()) == (130, "")
    assert "Traceback" not in command.stderr.read()
    with connect_to_database(cli) as connection:
        latest_row = connection.execute("SELECT status FROM jobs_job ORDER BY id DESC").fetchone()
    assert latest_row == ("cancelled",)


def test_web_ignores_stale_pid_file_and_reports_port_in_use(cli):
    if not DataDirectory(cli.data_directory).database.exists():
        cli("token")
    # After a reboot, an unrelated process may have the old server's PID.
    (DataDirectory(cli.data_directory).database / "postmaster.pid").write_text(f"{os.getpid()}\n")
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        port = occupied_socket.getsockname()[1]
        result = cli("web", "--port", port)

    assert result.returncode == 1
    assert result.stderr.startswith(f"Error: Port {port} is in use.")
    assert "--port" in result.stderr and cli.find_processes() == []


def test_command_rejects_database_of_newer_version(cli):
    start_web_server(cli)
    with connect_to_database(cli) as connection:
        connection.execute(
            "INSERT INTO django_migrations (app, name, applied) VALUES ('jobs', '9999_x', now())"
        )
        result = cli("token")
        connection.execute("DELETE FROM django_migrations WHERE name = '9999_x'")

    assert (result.returncode, result.stdout) == (1, "")
    assert "newer version" in result.stderr and "Traceback" not in result.stderr


def test_failed_download_reports_alternatives(tmp_path):
    with CommandRunner(tmp_path / "home") as cli:
        cli.env.pop("FT_SERVER_BIN", None)
        cli.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
        cli.env["FT_CONDA_CHANNEL"] = (tmp_path / "no channel").as_uri()
        result = cli("token")

    assert result.returncode == 1
    assert "Could not download PostgreSQL" in result.stderr and "DATABASE_URL" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root needs to switch user")
def test_switch_to_nobody_lets_root_run_postgres(tmp_path):
    tmp_path.chmod(0o700)
    command = [find_binary("initdb"), "--no-sync", "-A", "trust", "-D", tmp_path / "database"]
    subprocess.run(command, check=True, preexec_fn=privileges.switch_to_nobody)

    assert (tmp_path / "database").stat().st_uid == privileges.NOBODY_ID
