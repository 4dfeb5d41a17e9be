"""Verify that every file that a row references is in storage."""

from collections.abc import Collection

from ftsite import storage
from ftsite.registry import list_referenced_files

MAX_LISTED_NAMES = 5


def find_missing_files() -> set[str]:
    """Return the referenced storage names that do not exist. The service may be running."""
    missing_names = list_referenced_files() - {file.name for file in storage.list_files()}
    if missing_names:
        # A file may have been deleted together with its row since the first query.
        missing_names &= list_referenced_files()
    return missing_names


def format_missing_files(names: Collection[str]) -> str:
    listed_names = sorted(names)[:MAX_LISTED_NAMES]
    suffix = ", ..." if len(names) > len(listed_names) else "."
    return f"Referenced files are missing ({len(names):,}): {', '.join(listed_names)}{suffix}"
