"""Normalisation and validation of the relative paths that are read from or written to a root."""

from pathlib import PureWindowsPath

from datasets.formats.class_names import sanitize_text
from ftsite.errors import UserError

# NAME_MAX of the common file systems, and macOS's PATH_MAX, which is also S3's key limit.
MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 1024


def normalize_relative_path(path: str) -> str:
    """Return `path` with slashes, sanitised components, and no empty or `.` component.

    Raises `UserError` if the normalised path is absolute or has a `..` component.
    """
    components = [sanitize_text(component) for component in path.replace("\\", "/").split("/")]
    is_absolute = len(components) > 1 and not components[0]
    normalized = "/".join(component for component in components if component not in ("", "."))
    if is_absolute or ".." in components or PureWindowsPath(normalized).anchor:
        raise UserError("The path points outside the collection.")
    return normalized


def validate_relative_path(path: str) -> str:
    """Return `path` if a file can be written there below any directory, else raise `UserError`."""
    components = path.split("/")
    if (
        "\\" in path
        or "\0" in path
        or len(normalize_relative_path(path).split("/")) != len(components)
        or sanitize_text(components[-1]) in ("", ".")
    ):
        raise UserError(f"The path {sanitize_text(path)!r} is not a normalised relative path.")
    for kind, texts, limit in (
        ("name", components, MAX_NAME_BYTES),
        ("path", [path], MAX_PATH_BYTES),
    ):
        if (size := max(len(text.encode(errors="replace")) for text in texts)) > limit:
            raise UserError(f"The {kind} has {size:,} bytes, which exceeds the limit of {limit:,}.")
    return path
