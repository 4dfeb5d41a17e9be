"""Content-addressed storage of photo files, shared by all datasets."""

from collections import deque
from collections.abc import Callable, Container, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager

from datasets import photo
from ftsite import storage

PHOTO_PREFIX = "dataset-photos"
MAX_CONCURRENT_WRITES = 4
THUMBNAIL_SIZE = 320
RESIZED_SIZES = (THUMBNAIL_SIZE, photo.MAX_WORKING_SIDE)

# Threads start on first use and persist, so each reuses its S3 connection.
_write_executor = ThreadPoolExecutor(MAX_CONCURRENT_WRITES)


@contextmanager
def open_photo_writer() -> Iterator[Callable[[str, bytes], None]]:
    """Yield `write_photo(sha256, data)`. All writes are complete when the context exits.

    Writes run concurrently because they are I/O-bound.
    """
    pending_writes: deque[Future[None]] = deque()

    def write_photo(sha256: str, data: bytes) -> None:
        if len(pending_writes) == MAX_CONCURRENT_WRITES:
            pending_writes.popleft().result()
        storage_name = get_original_name(sha256)
        pending_writes.append(_write_executor.submit(_write_if_missing, storage_name, data))

    try:
        yield write_photo
    finally:
        wait(pending_writes)
    for future in pending_writes:
        future.result()


def get_original_name(sha256: str) -> str:
    """Return the storage name of the original file."""
    return f"{PHOTO_PREFIX}/{sha256[:2]}/{sha256}"


def read_photo(sha256: str) -> bytes:
    """Return the original file's bytes."""
    return storage.read_file(get_original_name(sha256))


def load_photo(sha256: str) -> photo.Photo:
    return photo.decode(read_photo(sha256))


def get_thumbnail(sha256: str) -> bytes:
    return _get_resized_jpeg(sha256, THUMBNAIL_SIZE)


def get_preview(sha256: str) -> bytes:
    return _get_resized_jpeg(sha256, photo.MAX_WORKING_SIDE)


def delete_unreferenced_photos(referenced_hashes: Container[str]) -> None:
    """Delete each photo whose hash is not in `referenced_hashes`, with its resized copies."""
    for file in list(storage.list_files(PHOTO_PREFIX)):
        if (sha256 := storage.get_digest(file.name)) not in referenced_hashes:
            for max_side in RESIZED_SIZES:
                storage.delete_file(_get_resized_name(sha256, max_side))
            storage.delete_file(file.name)


def _write_if_missing(storage_name: str, data: bytes) -> None:
    if not storage.file_exists(storage_name):
        storage.write_file(storage_name, data)


def _get_resized_name(sha256: str, max_side: int) -> str:
    return f"cache/views/{sha256[:2]}/{sha256}-{max_side}.jpg"


def _get_resized_jpeg(sha256: str, max_side: int) -> bytes:
    """Return a browser-compatible JPEG with EXIF orientation applied, cached on first request."""
    storage_name = _get_resized_name(sha256, max_side)
    if storage.file_exists(storage_name):
        return storage.read_file(storage_name)
    jpeg = photo.create_thumbnail(read_photo(sha256), max_side)
    storage.write_file(storage_name, jpeg)
    return jpeg
