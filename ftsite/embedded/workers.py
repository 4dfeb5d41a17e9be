"""A machine's worker processes: one quick, one transfer, and one bulk worker per core."""

import os
import sys
from pathlib import Path

from ftsite import environment
from ftsite.embedded.child_process import ChildProcess

MEMORY_BYTES_PER_PROCESS = 2 * 2**30
MAX_PROCESSES = 16


def create_workers(
    process_count: int | None = None, log_path: Path | None = None
) -> list[ChildProcess]:
    """Return a quick worker, a transfer worker and `process_count` bulk workers, not yet started.

    `process_count` defaults to FT_WORKERS, or else to the core count, limited by memory.
    """
    core_count = _count_cores()
    max_count_for_memory = max(1, _get_memory_bytes() // MEMORY_BYTES_PER_PROCESS - 1)
    process_count = process_count or environment.read_positive_int(
        "FT_WORKERS", min(core_count, max_count_for_memory, MAX_PROCESSES)
    )
    threads_per_worker = max(1, core_count // process_count)
    command = [sys.executable, "-m", "ftsite.jobs.worker"]
    return [
        ChildProcess(
            f"{queue} worker", [*command, queue, str(threads_per_worker), str(core_count)], log_path
        )
        for queue in ["quick", "transfer"] + ["bulk"] * process_count
    ]


def _count_cores() -> int:
    core_count = len(os.sched_getaffinity(0))
    match _read_cgroup_limit("cpu.max"):
        case [quota, period]:
            return min(core_count, max(1, round(quota / period)))
    return core_count


def _get_memory_bytes() -> int:
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical_bytes, *_read_cgroup_limit("memory.max")])


def _read_cgroup_limit(filename: str) -> list[int]:
    """Return the integers in a cgroup v2 control file, omitting "max" (unlimited)."""
    path = Path("/sys/fs/cgroup", filename)
    values = path.read_text().split() if path.exists() else []
    return [int(value) for value in values if value != "max"]
