"""The layout of the data directory, FT_HOME. Does not import Django."""

import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_data_path

from ftsite.errors import UserError


@dataclass(frozen=True)
class DataDirectory:
    root: Path

    @classmethod
    def from_environment(cls) -> DataDirectory:
        """Return the directory that FT_HOME names, creating it if necessary."""
        root = Path(os.environ.get("FT_HOME") or user_data_path("findthings"))
        root = root.expanduser().resolve()
        try:
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise _make_access_error(root, error) from error
        return cls(root)

    @property
    def files(self) -> Path:
        return self.root / "files"

    @property
    def database(self) -> Path:
        return self.root / "postgres"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def server_url_file(self) -> Path:
        """Contains the URL of the web server that was started last."""
        return self.root / "server_url"

    @property
    def sockets(self) -> Path:
        """Outside `root`, because a Unix socket path is limited to 107 bytes."""
        root_digest = hashlib.sha256(os.fsencode(self.root)).hexdigest()[:16]
        return Path(f"/tmp/findthings-{os.geteuid()}-{root_digest}")

    @property
    def broker_socket(self) -> Path:
        return self.sockets / "valkey"

    # All releases use the same socket and lock names, so they exclude each other from `root`.
    @property
    def supervisor_socket(self) -> Path:
        return self.sockets / "keeper"

    @property
    def supervisor_lock(self) -> Path:
        return self.root / "keeper.lock"

    def load_secret_key(self) -> str:
        """Return the secret key, generating it on first use. Concurrent callers get one key."""
        path = self.root / "secret_key"
        try:
            if not path.exists():
                with tempfile.NamedTemporaryFile("w", dir=self.root) as temporary_file:
                    temporary_file.write(secrets.token_urlsafe(50))
                    temporary_file.flush()
                    os.fsync(temporary_file.fileno())
                    with suppress(FileExistsError):
                        path.hardlink_to(temporary_file.name)
            return path.read_text().strip()
        except OSError as error:
            raise _make_access_error(self.root, error) from error


def _make_access_error(root: Path, error: OSError) -> UserError:
    return UserError(
        f"Cannot use {root} as the data directory: {error.strerror}. "
        "Set FT_HOME to a writable directory."
    )
