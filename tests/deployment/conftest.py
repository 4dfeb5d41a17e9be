"""PostgreSQL, Valkey and SeaweedFS, started separately from the product and reached over TCP."""

import json
import os
import shutil
import signal
import socket
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

import boto3
import psycopg
import pytest
from botocore.exceptions import ClientError

from ftsite.data_directory import DataDirectory
from ftsite.embedded.child_process import ChildProcess, stop_processes
from ftsite.embedded.servers import create_server
from tests.processes import find_free_port, wait_until

ACCESS_KEY, SECRET_KEY = "findthings", "only-for-this-test"


@dataclass
class ExternalServers:
    postgres_port: int
    valkey_port: int
    s3_port: int
    service_ids = count(1)

    def create_environment(self):
        """Create an empty database and bucket. Return the variables for them and a new queue."""
        service_id = next(self.service_ids)
        name = f"service{service_id}"
        postgres_url = f"postgresql://postgres@127.0.0.1:{self.postgres_port}"
        with psycopg.connect(f"{postgres_url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        s3_url = f"http://127.0.0.1:{self.s3_port}"
        s3_client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=s3_url,
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
        )

        def try_bucket_write():
            with suppress(ClientError):
                s3_client.create_bucket(Bucket=name)
            with suppress(ClientError):
                return s3_client.put_object(Bucket=name, Key="cache/first", Body=b"x" * 4096)

        wait_until(try_bucket_write)
        return {
            "DATABASE_URL": f"{postgres_url}/{name}",
            "CELERY_BROKER_URL": f"redis://127.0.0.1:{self.valkey_port}/{service_id}",
            "FT_S3_BUCKET": name,
            "FT_S3_ENDPOINT": s3_url,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
        }


@pytest.fixture
def external_servers(tmp_path, monkeypatch):
    if not os.environ.get("FT_TEST_WEED"):
        pytest.skip("FT_TEST_WEED is not set; expected the path of SeaweedFS's `weed` executable")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    servers = ExternalServers(find_free_port(), find_free_port(), find_free_port())
    data_directory = DataDirectory(tmp_path / "servers")
    data_directory.root.mkdir()
    data_directory.sockets.mkdir(mode=0o700)
    postgres, valkey = (create_server(name, data_directory) for name in ("postgres", "valkey"))
    postgres.child_process.command += [
        "--listen_addresses=127.0.0.1",
        f"--port={servers.postgres_port}",
    ]
    valkey.child_process.command += ["--bind", "127.0.0.1", "--port", str(servers.valkey_port)]
    seaweed_process = _create_seaweed_process(data_directory, servers.s3_port)
    processes = [postgres.child_process, valkey.child_process, seaweed_process]
    try:
        for process in processes:
            process.ensure_running()
        wait_until(
            lambda: postgres.is_ready() and valkey.is_ready() and _is_listening(servers.s3_port)
        )
        yield servers
    finally:
        stop_processes(processes)
        shutil.rmtree(data_directory.sockets)


def _create_seaweed_process(data_directory, s3_port):
    config_path, volume_directory = data_directory.root / "s3.json", data_directory.root / "seaweed"
    volume_directory.mkdir()
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write"]}
    config_path.write_text(json.dumps({"identities": [identity]}))
    options = {
        "dir": volume_directory,
        "ip": "127.0.0.1",
        "master.telemetry": "false",
        "volume.max": 64,
    }
    for service in ("master", "volume", "filer", "s3"):
        options |= {f"{service}.port": find_free_port(), f"{service}.port.grpc": find_free_port()}
    options |= {"s3": "true", "s3.config": config_path, "s3.port": s3_port, "s3.port.iceberg": 0}
    for service in ("filer", "s3"):
        options[f"{service}.localSocket"] = data_directory.sockets / service
    flags = [f"-{name}={value}" for name, value in options.items()]
    command = [os.environ["FT_TEST_WEED"], "server", *flags]
    log_path = data_directory.logs / "weed.log"
    return ChildProcess("weed", command, log_path, stop_signal=signal.SIGKILL)


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
