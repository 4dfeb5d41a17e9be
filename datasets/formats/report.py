"""The log of what an import skipped or assumed, with the reasons."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from datasets.formats.class_names import sanitize_text
from ftsite.errors import UserError

MAX_TEXT_LENGTH = 500

_NUMBER_ERROR_PATTERN = re.compile(r"(?:string to float|with base \d+): (.+)")

# Raised while reading a syntactically valid file in which a value is missing or has the wrong type.
MALFORMED_VALUE_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    OverflowError,
    RecursionError,
    zlib.error,
)


@dataclass(frozen=True)
class SkipRecord:
    """One log entry. `object` identifies the item within `file`, or is "" for the entire file."""

    file: str
    reason: str
    object: str = ""


class SkipLog(list[SkipRecord]):
    def add_entry(self, file: str, reason: str, object_name: str = "") -> None:
        self.append(SkipRecord(file, _sanitize_message(reason), _sanitize_message(object_name)))

    @contextmanager
    def catch_errors(self, file: str, object_name: str = "") -> Iterator[None]:
        """Log and suppress an error that invalid content of `file` raises inside the block."""
        try:
            yield
        except UserError as error:
            self.add_entry(file, str(error), object_name)
        except MALFORMED_VALUE_ERRORS as error:
            self.add_entry(file, _describe_malformed_value(error), object_name)


def _describe_malformed_value(error: Exception) -> str:
    """Return the cause of `error` in terms of the file, without Python's own wording."""
    if isinstance(error, KeyError) and isinstance(error.args[0], str):
        return f"The field {error} is missing."
    if isinstance(error, ValueError) and (match := _NUMBER_ERROR_PATTERN.search(str(error))):
        return f"The value {match[1]} is not a valid number."
    return "A field is empty, or does not have the type or length that this format requires."


def _sanitize_message(text: str) -> str:
    """Return `text`, which may quote a user's file, truncated and safe to store and print."""
    return sanitize_text(text if len(text) <= MAX_TEXT_LENGTH else f"{text[:MAX_TEXT_LENGTH]}…")
