"""Parse and validate environment variables. Does not import Django."""

import os
import re
from pathlib import Path

from ftsite.errors import UserError

PATH_VARIABLES = [
    "FT_HOME",
    "FT_SAM_DIRECTORY",
    "HF_HOME",
    "HF_HUB_CACHE",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
    "TMPDIR",
]


def make_paths_absolute() -> None:
    """Rewrite relative paths in `os.environ`, because child processes run in the directory /."""

    def make_absolute(path: str) -> str:
        return str(Path(path).expanduser().absolute())

    for variable in PATH_VARIABLES:
        if path := os.environ.get(variable):
            os.environ[variable] = make_absolute(path)
    if search_path := os.environ.get("FT_SERVER_BIN"):
        os.environ["FT_SERVER_BIN"] = ":".join(map(make_absolute, search_path.split(":")))


def read_positive_int(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip()
    if not text:
        return default
    if not text.isdecimal() or int(text) < 1:
        raise UserError(f"{variable} must be a positive integer, not {text!r}.")
    return int(text)


def read_origin(variable: str) -> str:
    """Return `scheme://host[:port]` in lower case, or an empty string if `variable` is unset."""
    text = os.environ.get(variable, "").strip().lower().rstrip("/")
    if text and not re.fullmatch(r"https?://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d+)?", text):
        # The value is not quoted, because a URL may contain a password.
        raise UserError(f"{variable} must have the form https://things.example.org, with no path.")
    return text


def read_list(variable: str) -> list[str]:
    """Return the non-empty items of a comma-separated variable."""
    return [item.strip() for item in os.environ.get(variable, "").split(",") if item.strip()]
