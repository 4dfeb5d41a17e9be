"""Assembly of one downloadable zip file from the outputs of a job's batches, on any workers."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any

from django.utils.text import slugify

from datasets.formats.relative_paths import validate_relative_path
from datasets.formats.writing import Sink
from datasets.storage.zip_files import iterate_chunks, open_zip_reader, open_zip_writer
from ftsite import storage
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.jobs.services import complete_job

DOWNLOAD_PREFIX = "downloads"

# Each call starts a new iteration over the fragments of all batches, in batch order.
FragmentReader = Callable[[], Iterable[bytes]]


def write_part(job: Job, batch_index: int, write_batch: Callable[[Sink], bytes]) -> None:
    """Store the files that `write_batch` writes, and the fragment that it returns."""
    with open_zip_writer(_get_part_name(job, batch_index, "zip"), compress=False) as sink:
        fragment = write_batch(lambda path, chunks: sink(validate_relative_path(path), chunks))
    storage.write_file(_get_part_name(job, batch_index, "fragment"), fragment)


def publish_download(
    job: Job,
    batch_count: int,
    result: dict[str, Any],
    *,
    title: str,
    finalize: Callable[[FragmentReader, Sink], None] | None = None,
    report_progress: Callable[[float], None] = lambda fraction: None,
) -> None:
    """Merge the parts into a zip file named after `title`, and complete `job`.

    The job's result is `result` plus the zip's storage name under "file". `finalize` receives the
    fragments and writes the files that span all batches.
    """
    zip_names = [_get_part_name(job, index, "zip") for index in range(batch_count)]
    fragment_names = [_get_part_name(job, index, "fragment") for index in range(batch_count)]
    if not all(storage.file_exists(name) for name in fragment_names):
        raise UserError(
            f"The intermediate files of job {job.pk} have been deleted. Start a new job."
        )

    def read_fragments() -> Iterator[bytes]:
        return (storage.read_file(name) for name in fragment_names)

    download_name = f"{DOWNLOAD_PREFIX}/{job.pk}/{slugify(title) or 'export'}.zip"
    with open_zip_writer(download_name) as sink:
        for batch_index, zip_name in enumerate(zip_names):
            report_progress(batch_index / batch_count)
            with open_zip_reader(zip_name) as partial_archive:
                for member_name in partial_archive.namelist():
                    sink(member_name, iterate_chunks(partial_archive, member_name))
        if finalize:
            finalize(read_fragments, sink)
    complete_job(job, result | {"file": download_name})
    for name in (*fragment_names, *zip_names):
        storage.delete_file(name)


def get_job_id(storage_name: str) -> int:
    """Return the id of the job that wrote a file under `DOWNLOAD_PREFIX`."""
    return int(PurePosixPath(storage_name).parts[1])


def _get_part_name(job: Job, batch_index: int, suffix: str) -> str:
    return f"{DOWNLOAD_PREFIX}/{job.pk}/part.{batch_index}.{suffix}"
