"""PostgreSQL advisory locks. They synchronize processes and are released on disconnect."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from django.db import connection


class Lock(IntEnum):
    # Held in shared mode while storing photos and annotations that no row references yet,
    # and exclusively during garbage collection.
    CONTENT = 0x46540001
    # Held while annotation rows are inserted.
    ANNOTATIONS = 0x46540002
    # Held while an import selects its target dataset and writes to it.
    PUBLISHING = 0x46540003
    # Held while cache entries are evicted.
    CACHE = 0x46540004


def acquire_transaction_lock(lock: Lock) -> None:
    """Acquire `lock` exclusively until the current transaction ends."""
    _call_lock_function("pg_advisory_xact_lock", lock)


def acquire_shared_transaction_lock(lock: Lock) -> None:
    _call_lock_function("pg_advisory_xact_lock_shared", lock)


@contextmanager
def hold_shared_lock(lock: Lock) -> Iterator[None]:
    _call_lock_function("pg_advisory_lock_shared", lock)
    try:
        yield
    finally:
        _call_lock_function("pg_advisory_unlock_shared", lock)


def _call_lock_function(function_name: str, lock: Lock) -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {function_name}(%s)", [lock.value])
