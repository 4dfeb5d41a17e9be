"""The torch device, the compute dtype, thread counts and allocator settings."""

import ctypes
import logging
import os
import platform
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import cv2
import torch
from numpy.typing import NDArray

from ftsite.errors import UserError

logger = logging.getLogger(__name__)


def select_device() -> torch.device:
    """Return the device that FT_DEVICE names, or else a GPU that this torch can run, or the CPU."""
    if name := os.environ.get("FT_DEVICE"):
        try:
            return _test_device(name)
        except (RuntimeError, AssertionError) as error:
            raise UserError(
                f"FT_DEVICE is '{name}', expected a working device such as 'cpu', 'cuda' or "
                f"'cuda:1': {str(error).partition('\n')[0]}"
            ) from error
    if torch.cuda.is_available():
        try:
            return _test_device("cuda")
        except RuntimeError as error:
            reason = str(error).partition("\n")[0]
            logger.warning("Using the CPU: this build of torch cannot run on the GPU (%s).", reason)
    return torch.device("cpu")


def _test_device(name: str) -> torch.device:
    """Run a kernel: torch reports a GPU as available even if it has no kernels for it."""
    torch.ones(1, device=name).add(1).item()
    return torch.device(name)


DEVICE = select_device()

# bfloat16 is several times faster than float32 in hardware, and several times slower if emulated.
_HAS_NATIVE_BFLOAT16 = (
    torch.cuda.is_bf16_supported(including_emulation=False)
    if DEVICE.type == "cuda"
    else torch.cpu._is_avx512_bf16_supported()
)
COMPUTE_DTYPE = torch.bfloat16 if _HAS_NATIVE_BFLOAT16 else torch.float32
# AVX2 multiplies int8 twice as fast as float32. Hardware with bfloat16 already has that gain.
PREFERS_INT8 = DEVICE.type == "cpu" and torch.cpu._is_avx2_supported() and not _HAS_NATIVE_BFLOAT16

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
if _GLIBC:
    # By default malloc serves every large array with a new mmap, whose page faults take longer
    # than the arithmetic on it.
    _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
    _GLIBC.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
    _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)


def to_tensor(array: NDArray) -> torch.Tensor:
    """Return `array` as a tensor on `DEVICE`. On a CPU the two share memory."""
    return torch.from_numpy(array).to(DEVICE)


def enable_autocast() -> torch.autocast:
    """Return a context manager that runs eligible operations in `COMPUTE_DTYPE`."""
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=_HAS_NATIVE_BFLOAT16)


def release_memory() -> None:
    """Return free heap pages to the OS. After training, glibc would retain gigabytes."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def set_thread_count(thread_count: int) -> None:
    """Set the size of the torch and OpenCV thread pools."""
    torch.set_num_threads(thread_count)
    cv2.setNumThreads(thread_count)


def get_parallel_task_count() -> int:
    """Return how many independent torch computations can run at once."""
    return torch.get_num_threads() if DEVICE.type == "cpu" else 1


@contextmanager
def open_thread_pool(size: int) -> Iterator[ThreadPoolExecutor]:
    """Yield a pool whose threads divide torch's intra-op threads among them.

    Independent tasks use several cores better than the threads of one small operation do.
    """
    total_count = torch.get_num_threads()
    count_per_task = max(1, total_count // size)
    # This also keeps the calling thread from competing with the pool for the cores.
    torch.set_num_threads(count_per_task)
    try:
        with ThreadPoolExecutor(
            size, initializer=torch.set_num_threads, initargs=(count_per_task,)
        ) as pool:
            yield pool
    finally:
        torch.set_num_threads(total_count)
