"""Transfer of users' files to workers, which may run on other machines.

Job parameters refer to the files by a *location*: a file system path if the workers share this
machine's disk, and otherwise the storage name of a zip file.
"""

import uuid
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO

from django.conf import settings
from django.core.files.uploadedfile import UploadedFile

from datasets.storage.zip_files import open_zip_writer
from ftsite import storage
from ftsite.errors import UserError

UPLOAD_PREFIX = "uploads"
# A file with one of these suffixes can be imported alone, into a dataset that has the photos.
ANNOTATION_SUFFIXES = (".json", ".xml")


def share_with_workers(path: Path) -> str:
    """Return the location of a local directory or file, copying it to storage if necessary."""
    if path.is_file() and path.suffix.lower() in ANNOTATION_SUFFIXES:
        with path.open("rb") as file:
            return _store_as_zip([(path.name, _iterate_chunks(file))])
    # Job parameters are JSON, which cannot represent a path that is not valid Unicode.
    if settings.FT_WORKERS_ARE_LOCAL and str(path.resolve()).isprintable():
        return str(path.resolve())
    if path.is_file():
        with path.open("rb") as file:
            return _store_file(file)
    from datasets.formats.file_source import open_source

    source = open_source(path)

    def read_chunks(name: str) -> Iterator[bytes]:
        # A file that cannot be read is stored incomplete, and the import then reports it.
        with suppress(UserError), source.open_file(name) as file:
            yield from _iterate_chunks(file)

    return _store_as_zip((name, read_chunks(name)) for name in source.names)


def save_upload(files: Sequence[UploadedFile]) -> str:
    """Store one uploaded zip file, or individual files as a new zip, and return the location."""
    _check_upload_size(sum(file.size or 0 for file in files))
    names = [file.name or "" for file in files]
    if len(files) > 1 or not names[0].lower().endswith(".zip"):
        _check_unique_names(names)
        return _store_as_zip((name, file.chunks()) for name, file in zip(names, files, strict=True))
    if not zipfile.is_zipfile(files[0]):
        raise UserError(f"{names[0]} is not a zip file, or it is truncated.")
    return _store_file(files[0])


def save_directory_upload(upload: UploadedFile, listing: Sequence[tuple[str, int]]) -> str:
    """Store an uploaded directory as a zip file and return the location.

    `upload` is the concatenation of the files, and `listing` gives each one's path and size in
    bytes. Uploaded separately, thousands of files would each hold a file descriptor.
    """
    _check_upload_size(upload.size or 0)
    _check_unique_names([path for path, _ in listing])
    if (expected_size := sum(size for _, size in listing)) != upload.size:
        raise UserError(
            f"The folder changed during the upload: received {upload.size or 0:,} bytes, "
            f"expected {expected_size:,}. Select it again."
        )

    def read_chunks(size: int) -> Iterator[bytes]:
        for offset in range(0, size, storage.CHUNK_BYTES):
            yield upload.read(min(storage.CHUNK_BYTES, size - offset))

    upload.seek(0)
    return _store_as_zip((path, read_chunks(size)) for path, size in listing)


def is_upload(location: str) -> bool:
    return location.startswith(f"{UPLOAD_PREFIX}/")


def location_exists(location: str) -> bool:
    return storage.file_exists(location) if is_upload(location) else Path(location).exists()


def delete_upload(location: str) -> None:
    """Delete `location` if it is in storage. A user's own file or directory is never deleted."""
    if is_upload(location):
        storage.delete_file(location)


class LocalCopy:
    """A location on this worker's disk, downloaded on first use and released with this object."""

    def __init__(self, location: str) -> None:
        self._location = location
        self._exit_stack = ExitStack()
        self._path = None if is_upload(location) else Path(location)

    @property
    def path(self) -> Path:
        if self._path is None or (is_upload(self._location) and not self._path.exists()):
            if not storage.file_exists(self._location):
                raise UserError("The uploaded files have been deleted. Upload them again.")
            self._path = self._exit_stack.enter_context(storage.open_local_path(self._location))
        return self._path


def _iterate_chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, storage.CHUNK_BYTES), b"")


def _check_upload_size(byte_count: int) -> None:
    if byte_count > settings.MAX_UPLOAD_BYTES:
        raise UserError(
            f"The upload of {byte_count:,} bytes exceeds the upload size limit of "
            f"{settings.MAX_UPLOAD_BYTES:,} bytes. Upload it in parts, or pass its path to a "
            "command on the server."
        )


def _check_unique_names(names: Sequence[str]) -> None:
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"Several files are named {duplicates[0]}. Upload their folders as a zip.")


def _generate_storage_name() -> str:
    return f"{UPLOAD_PREFIX}/{uuid.uuid4().hex}.zip"


def _store_file(file: IO[bytes] | UploadedFile) -> str:
    storage_name = _generate_storage_name()
    storage.write_file(storage_name, file)
    return storage_name


def _store_as_zip(files: Iterable[tuple[str, Iterable[bytes]]]) -> str:
    storage_name = _generate_storage_name()
    with open_zip_writer(storage_name, compress=False) as write_member:
        for path, chunks in files:
            write_member(path, chunks)
    return storage_name
