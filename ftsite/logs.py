"""Log formatting: adds the job id and redacts secrets."""

import logging
import re
from contextvars import ContextVar

current_job_id: ContextVar[int | None] = ContextVar("current_job_id", default=None)

# Matches a password in a URL, a bearer token, and a sign-in or invitation link.
SECRET_PATTERN = re.compile(r"(://[^:/@\s]*:)\S+(?=@)|(Bearer )\S+|(/accounts/(?:link|join)/)\S+")


def redact_secrets(text: str) -> str:
    return SECRET_PATTERN.sub(r"\1\2\3***", text)


class RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        job_id = current_job_id.get()
        source = record.name if job_id is None else f"job={job_id}"
        message = redact_secrets(super().format(record))
        return f"{self.formatTime(record)} {record.levelname} {source} {message}"
