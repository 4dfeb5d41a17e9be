"""Wall-clock timing of function calls."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median


def time_call[Result](function: Callable[[], Result]) -> tuple[Result, float]:
    """Return the result of `function()` and the elapsed seconds."""
    start_time = time.perf_counter()
    return function(), time.perf_counter() - start_time


def measure_median_ms[Item](function: Callable[[Item], object], items: Sequence[Item]) -> float:
    """Return the median milliseconds of `function(item)`, after one untimed warm-up call."""
    function(items[0])
    return 1000 * median(time_call(partial(function, item))[1] for item in items)
