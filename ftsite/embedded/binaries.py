"""Locate the PostgreSQL and Valkey binaries: in FT_SERVER_BIN if set, else from conda-forge."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from platformdirs import user_cache_path

from ftsite.errors import UserError

CONDA_PACKAGES = ["postgresql 17.*", "valkey-server >=8,<10"]


def find_binary(*names: str) -> str:
    """Return the absolute path of the first of `names` that exists, downloading if necessary."""
    search_path = os.environ.get("FT_SERVER_BIN") or str(_ensure_installed() / "bin")
    for name in names:
        if path := shutil.which(name, path=search_path):
            return str(Path(path).absolute())
    raise UserError(
        f"{names[0]} was not found in {search_path}. Set FT_SERVER_BIN to the colon-separated "
        "directories that contain initdb, postgres and valkey-server, or unset it to download them."
    )


def _ensure_installed() -> Path:
    """Install the conda packages into the user's cache, once, and return their prefix."""
    cache_directory = user_cache_path("findthings")
    prefix = cache_directory / "servers-17"
    completion_marker = prefix / ".complete"
    if completion_marker.exists():
        return prefix
    cache_directory.mkdir(parents=True, exist_ok=True)
    with (cache_directory / "lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        if not completion_marker.exists():
            print("Downloading PostgreSQL and Valkey (about 50 MB, once) ...", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            _download_packages(prefix)
            completion_marker.touch()
    return prefix


def _download_packages(prefix: Path) -> None:
    script = Path(__file__).with_name("download.py")
    channel = os.environ.get("FT_CONDA_CHANNEL") or "conda-forge"
    command = [sys.executable, "-P", str(script), str(prefix), channel, *CONDA_PACKAGES]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise UserError(
            f"Could not download PostgreSQL and Valkey: {result.stderr.strip()[-300:]}\n"
            "Check the network and retry. Or set FT_CONDA_CHANNEL to a mirror of conda-forge, "
            "FT_SERVER_BIN to an existing installation, or DATABASE_URL and CELERY_BROKER_URL to "
            "running servers."
        )
