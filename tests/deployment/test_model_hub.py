"""The encoder's download from a loopback model hub that refuses or hangs."""

import os
import subprocess
import sys
import threading

import pytest

from tests.loopback import serve_http
from tests.processes import MANAGE_SCRIPT

# huggingface_hub reads its environment variables on import.
SCRIPT = """
from ftsite.error_messages import format_job_error
from parsing.engine.learned.networks.checkpoint import locate_checkpoint
try:
    locate_checkpoint("facebook/dinov2-small")
except Exception as error:
    print(format_job_error(error))
"""


@pytest.mark.parametrize("status", [403, None], ids=["refuses", "hangs"])
def test_unavailable_hub_gives_actionable_error(tmp_path, status):
    release, paths = threading.Event(), []

    def respond(request):
        paths.append(request.path)
        if status is None:
            release.wait()
        return status or 503, {}, b""

    with serve_http(respond) as url:
        environment = {
            "PATH": os.environ["PATH"],
            "HF_HOME": tmp_path,
            "HF_ENDPOINT": url,
            "HF_HUB_ETAG_TIMEOUT": "1",
            "HF_HUB_DOWNLOAD_TIMEOUT": "1",
        }
        try:
            output = subprocess.check_output(
                [sys.executable, "-c", SCRIPT],
                env=environment,
                cwd=MANAGE_SCRIPT.parent,
                text=True,
                timeout=30,
            )
        finally:
            release.set()

    assert paths
    assert "Check its name and the connection" in output
