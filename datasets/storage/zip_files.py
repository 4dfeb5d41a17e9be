"""Streaming reads and writes of zip files in storage."""

import tempfile
import time
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import PurePosixPath

from django.conf import settings

from datasets import photo
from datasets.formats.writing import Sink
from ftsite import storage


@contextmanager
def open_zip_reader(storage_name: str) -> Iterator[zipfile.ZipFile]:
    with storage.open_file(storage_name) as file, zipfile.ZipFile(file) as archive:
        yield archive


@contextmanager
def open_zip_writer(storage_name: str, compress: bool = True) -> Iterator[Sink]:
    """Yield a sink that adds members to a zip file, which is stored when the context exits."""
    with tempfile.TemporaryFile(dir=settings.FILE_UPLOAD_TEMP_DIR) as file:
        with zipfile.ZipFile(file, "w") as archive:

            def write_member(path: str, chunks: Iterable[bytes]) -> None:
                member = zipfile.ZipInfo(path, time.localtime()[:6])
                member.external_attr = 0o644 << 16
                if compress and PurePosixPath(path).suffix.lower() not in photo.SUFFIXES:
                    member.compress_type = zipfile.ZIP_DEFLATED
                with archive.open(member, "w", force_zip64=True) as stream:
                    stream.writelines(chunks)

            yield write_member
        file.seek(0)
        storage.write_file(storage_name, file)


def iterate_chunks(archive: zipfile.ZipFile, member_name: str) -> Iterator[bytes]:
    with archive.open(member_name) as stream:
        yield from iter(partial(stream.read, storage.CHUNK_BYTES), b"")
