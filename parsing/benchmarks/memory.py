"""The combined resident memory of a command, its embedded servers and its workers."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

from django.conf import settings

SAMPLE_INTERVAL_SECONDS = 1.0


class MemoryMonitor:
    """A context manager that samples the combined memory in a background thread."""

    def __init__(self) -> None:
        self._samples: list[tuple[float, int]] = []
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._collect_samples, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._thread.join()

    def get_peak_bytes(self, start_time: float, end_time: float) -> int:
        """Return the largest sample between two Unix times, or 0 if there is none.

        The range is padded by one sample interval, so that a short range contains a sample.
        """
        start_time -= SAMPLE_INTERVAL_SECONDS
        end_time += SAMPLE_INTERVAL_SECONDS
        sizes = (size for timestamp, size in self._samples if start_time <= timestamp <= end_time)
        return max(sizes, default=0)

    def _collect_samples(self) -> None:
        while True:
            self._samples.append((time.time(), measure_resident_bytes(find_service_pids())))
            if self._stop_event.wait(SAMPLE_INTERVAL_SECONDS):
                return


def measure_resident_bytes(pids: Iterable[int]) -> int:
    """Return the processes' total private resident bytes plus their largest shared size.

    An exact total (PSS) requires a page table walk, which would slow down the measured processes.
    """
    private_pages, max_shared_pages = 0, 0
    for pid in pids:
        with suppress(OSError):
            _, resident, shared, *_ = map(int, Path(f"/proc/{pid}/statm").read_text().split())
            private_pages += resident - shared
            max_shared_pages = max(max_shared_pages, shared)
    return (private_pages + max_shared_pages) * os.sysconf("SC_PAGE_SIZE")


def find_service_pids() -> set[int]:
    """Return the PIDs of this process, the supervisor of `FT_HOME`, and their descendants."""
    children_by_pid, pending_pids = defaultdict(list), [os.getpid()]
    home_variable = b"FT_HOME=" + os.fsencode(settings.FT_HOME)
    for directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            parent_pid = (directory / "stat").read_bytes().rpartition(b")")[2].split()[1]
            children_by_pid[int(parent_pid)].append(int(directory.name))
            is_supervisor = b"ftsite.embedded.supervisor" in (directory / "cmdline").read_bytes()
            if is_supervisor and home_variable in (directory / "environ").read_bytes().split(b"\0"):
                pending_pids.append(int(directory.name))
    pids = set()
    while pending_pids:
        pids.add(pid := pending_pids.pop())
        pending_pids += children_by_pid.pop(pid, [])
    return pids
