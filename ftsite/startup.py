"""Start-up shared by commands and workers. Does not import Django."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Wrap imports. They create no garbage, so later collections skip their objects."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
