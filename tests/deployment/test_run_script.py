"""`run` in a minimal checkout, with loopback package indexes that serve stand-ins for torch."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.loopback import serve_http

CHECKOUT = Path(__file__).parents[2]
TORCH_VERSIONS = {"cpu": "1.0+cpu", "default": "1.0"}


def respond_as_index(request):
    _, index_name, _, filename = request.path.split("/")
    if not (version := TORCH_VERSIONS.get(index_name)):
        return 403, {}, b""
    if not filename:
        link = f'<a href="torch-{version}-py3-none-any.whl">torch</a>'
        return 200, {"Content-Type": "text/html"}, link.encode()
    with ZipFile(buffer := io.BytesIO(), "w") as wheel:
        directory = f"torch-{version}.dist-info"
        wheel.writestr(
            f"{directory}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n"
        )
        wheel.writestr(f"{directory}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{directory}/RECORD", "")
    return 200, {}, buffer.getvalue()


@pytest.fixture
def checkout(tmp_path):
    """Its virtual environment borrows this one's pip, because installing pip takes seconds."""
    import pip

    for name in ("run", ".python-version"):
        shutil.copy(CHECKOUT / name, tmp_path)
    (tmp_path / "requirements.txt").write_text("torch==1.0\n")
    (tmp_path / "requirements-graph-cut.txt").touch()
    (tmp_path / "manage.py").write_text("import importlib.metadata as m; print(m.version('torch'))")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    (tmp_path / ".venv/requirements-graph-cut.txt").touch()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/pip").symlink_to(Path(pip.__file__).parent)
    return tmp_path


@pytest.mark.parametrize(
    ("gpu_list", "torch_index", "expected_version"),
    [("", "cpu", "1.0+cpu"), ("", "blocked", "1.0"), ("GPU 0: A GPU", "cpu", "1.0")],
)
def test_torch_build_follows_gpu_and_index(checkout, gpu_list, torch_index, expected_version):
    nvidia_smi = checkout / "bin/nvidia-smi"
    nvidia_smi.write_text(f"#!/bin/sh\necho {gpu_list}\n")
    nvidia_smi.chmod(0o755)
    with serve_http(respond_as_index) as url:
        environment = {
            "HOME": checkout,
            "PATH": f"{checkout}/bin:{os.environ['PATH']}",
            "PYTHONPATH": checkout / "bin",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{url}/default",
            "FT_TORCH_INDEX": f"{url}/{torch_index}",
        }
        result = subprocess.run([checkout / "run"], env=environment, capture_output=True, text=True)

    assert result.stdout.strip() == expected_version, result.stderr
    assert ("CPU build is not available" in result.stderr) == (torch_index == "blocked")
