"""Peak resident set size (RSS) of the current process."""

from contextlib import suppress
from pathlib import Path


def get_peak_rss() -> int:
    """Return the peak RSS in bytes since `reset_peak_rss`, or 0 if the kernel omits it."""
    _, label, remainder = Path("/proc/self/status").read_text().partition("VmHWM:")
    return int(remainder.split()[0]) * 1024 if label else 0


def reset_peak_rss() -> None:
    # Some sandboxes deny this write; the peak then covers the lifetime of the process.
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
