"""File storage in a local directory or on S3. Every write is atomic."""

import hashlib
import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import batched
from pathlib import Path, PurePosixPath
from typing import IO, Any

from django.core.files import File
from django.core.files.storage import FileSystemStorage, default_storage
from django.db import connection, transaction

from ftsite.scope import FULL_SCOPE, use_scope

CHUNK_BYTES = 2**20
TEMPORARY_FILE_PREFIX = ".draft-"
TEMPORARY_FILE_TTL = timedelta(days=1)
# The first key of the PostgreSQL advisory locks on file names.
FILE_LOCK_NAMESPACE = 0x66696C65
# PostgreSQL's lock table has a fixed size.
FILE_LOCK_BATCH_SIZE = 200


class AtomicFileSystemStorage(FileSystemStorage):
    """Replaces a file atomically, as S3 does. Django's FileSystemStorage writes in place."""

    def get_available_name(self, name: str, max_length: int | None = None) -> str:
        return name

    def _save(self, name: str, content: File) -> str:
        path = Path(self.path(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, temporary_path = tempfile.mkstemp(dir=path.parent, prefix=TEMPORARY_FILE_PREFIX)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.writelines(content.chunks(CHUNK_BYTES))
                file.flush()
                os.fsync(descriptor)
            Path(temporary_path).replace(path)
        except BaseException:
            Path(temporary_path).unlink(missing_ok=True)
            raise
        return name


@dataclass(frozen=True)
class StoredFile:
    name: str
    size: int
    modified: datetime

    @property
    def is_temporary(self) -> bool:
        return PurePosixPath(self.name).name.startswith(TEMPORARY_FILE_PREFIX)


def save_by_digest(data: bytes | IO[bytes] | File, directory: str, suffix: str = "") -> str:
    """Store `data` in `directory` under a name derived from its SHA-256, and return that name.

    Call it in the transaction that creates the referencing row, so that `delete_unreferenced`
    skips the file until the row is visible.
    """
    content = _wrap_in_file(data)
    sha256 = hashlib.sha256()
    for chunk in content.chunks(CHUNK_BYTES):
        sha256.update(chunk)
    digest = sha256.hexdigest()
    name = f"{directory}/{digest[:2]}/{digest}{suffix}"
    if connection.in_atomic_block:
        protect_file(name)
    if not _touch_file(name):
        default_storage.save(name, content)
    return name


def protect_file(name: str) -> None:
    """Make `delete_unreferenced` skip the file `name` until the current transaction ends."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT pg_advisory_xact_lock_shared(%s, hashtext(%s))", [FILE_LOCK_NAMESPACE, name]
        )


@use_scope(FULL_SCOPE)
def delete_unreferenced(
    names: Iterable[str], find_unreferenced: Callable[[list[str]], Iterable[str]]
) -> None:
    """Delete the content-addressed files in `names` that no row references or is about to.

    `find_unreferenced` returns the unreferenced subset of its argument, and is called while those
    files are locked. It sees the rows of all datasets, which can share a file. Call this function
    after the deletion of the rows has committed.
    """
    for batch in batched(names, FILE_LOCK_BATCH_SIZE, strict=False):
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(
                "SELECT name FROM unnest(%s::text[]) AS name "
                "WHERE pg_try_advisory_xact_lock(%s, hashtext(name))",
                [list(batch), FILE_LOCK_NAMESPACE],
            )
            for name in find_unreferenced([name for (name,) in cursor.fetchall()]):
                delete_file(name)


def get_digest(name: str) -> str:
    """Return the hexadecimal SHA-256 in a name that `save_by_digest` returned."""
    return PurePosixPath(name).name[:64]


def write_file(name: str, data: bytes | IO[bytes] | File) -> None:
    default_storage.save(name, _wrap_in_file(data))


def read_file(name: str) -> bytes:
    with open_file(name) as file:
        return file.read()


def open_file(name: str) -> File:
    return default_storage.open(name)


def file_exists(name: str) -> bool:
    return default_storage.exists(name)


def delete_file(name: str) -> None:
    default_storage.delete(name)


def delete_abandoned_temporary_files() -> None:
    """Delete the partial files that killed writers left behind."""
    cutoff = datetime.now().astimezone() - TEMPORARY_FILE_TTL
    for file in list_files():
        if file.is_temporary and file.modified < cutoff:
            delete_file(file.name)


def list_files(directory: str = "") -> Iterator[StoredFile]:
    """Yield every file under `directory`, recursively."""
    if not isinstance(default_storage, AtomicFileSystemStorage):
        bucket: Any = default_storage.bucket  # type: ignore[attr-defined]
        key_prefix = f"{directory.rstrip('/')}/" if directory else ""
        for s3_object in bucket.objects.filter(Prefix=key_prefix):
            yield StoredFile(s3_object.key, s3_object.size, s3_object.last_modified)
        return
    for parent, _, filenames in os.walk(default_storage.path(directory)):
        prefix = Path(parent).relative_to(default_storage.location)
        for filename in filenames:
            with suppress(FileNotFoundError):
                file_stat = Path(parent, filename).stat()
                modified = datetime.fromtimestamp(file_stat.st_mtime).astimezone()
                yield StoredFile((prefix / filename).as_posix(), file_stat.st_size, modified)


@contextmanager
def open_local_path(name: str) -> Iterator[Path]:
    """Yield a local path of the file, valid inside the `with` block. Callers must not modify it."""
    if isinstance(default_storage, AtomicFileSystemStorage):
        yield Path(default_storage.path(name))
        return
    with tempfile.NamedTemporaryFile(suffix=PurePosixPath(name).suffix) as local_copy:
        with open_file(name) as file:
            shutil.copyfileobj(file, local_copy, CHUNK_BYTES)
        local_copy.flush()
        yield Path(local_copy.name)


def _wrap_in_file(data: bytes | IO[bytes] | File) -> File:
    return File(io.BytesIO(data) if isinstance(data, bytes) else data)


def _touch_file(name: str) -> bool:
    """Set an existing file's modification time to now, and return whether that succeeded.

    Garbage collection skips recent files, which protects this one until a row references it. S3
    cannot update the time without rewriting the object, so there the result is always False.
    """
    if isinstance(default_storage, AtomicFileSystemStorage):
        with suppress(FileNotFoundError):
            os.utime(default_storage.path(name))
            return True
    return False
