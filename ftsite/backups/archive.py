"""A backup is a zip of `manifest.json`, `tables/TABLE` and `files/NAME`. Caches are excluded."""

import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from django.contrib.auth.models import User
from django.db import transaction

from ftsite import __version__, storage
from ftsite.backups import tables
from ftsite.backups.verification import find_missing_files, format_missing_files
from ftsite.errors import UserError
from ftsite.jobs import lifecycle
from ftsite.jobs.models import Job
from ftsite.registry import list_referenced_files
from ftsite.schema import migrate_database

FORMAT_VERSION = 1
MANIFEST_NAME = "manifest.json"
FILES_PREFIX = "files/"
CACHE_PREFIX = "cache/"
# A snapshot is retaken if a file that it references is deleted before it is copied.
MAX_SNAPSHOT_ATTEMPTS = 5


@dataclass(frozen=True)
class BackupSummary:
    file_count: int
    missing_names: Set[str] = frozenset()
    """The files that the backup's rows reference and that it does not contain."""


def write_backup(path: Path, allow_missing: bool = False) -> BackupSummary:
    """Write a backup to the new file `path`. The service may be running.

    If a referenced file is missing, raise UserError and write nothing, unless `allow_missing`.
    """
    with (
        _create_atomically(path) as file,
        ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        copied_names: set[str] = set()
        # Most files are copied before the snapshot, so that few can be deleted after it.
        _copy_new_files(archive, copied_names)
        for attempt in range(1, MAX_SNAPSHOT_ATTEMPTS + 1):
            with tables.open_snapshot():
                referenced_names = list_referenced_files()
                _copy_new_files(archive, copied_names)
                missing_names = referenced_names - copied_names
                if not missing_names or (allow_missing and attempt == MAX_SNAPSHOT_ATTEMPTS):
                    _write_database(archive)
                    return BackupSummary(len(copied_names), missing_names)
        raise UserError(
            f"No backup was written. {format_missing_files(missing_names)} Copy them from an "
            "earlier backup, or pass --allow-missing to back up everything else."
        )


def restore_backup(path: Path) -> BackupSummary:
    """Restore into an empty service. Rows load last and atomically, so a failure is retryable.

    A backup that lacks referenced files is restored too, and the summary lists them.
    """
    if User.objects.exists() or Job.objects.exists():
        raise UserError(
            "The database is not empty, and restoring would replace its data. Set FT_HOME to a new "
            "directory, or DATABASE_URL to an empty database."
        )
    try:
        with ZipFile(path) as archive:
            database_manifest = _read_database_manifest(archive)
            names = [name for name in archive.namelist() if name.startswith(FILES_PREFIX)]
            for name in names:
                with archive.open(name) as member:
                    storage.write_file(name.removeprefix(FILES_PREFIX), member)
            tables.load_tables(archive, database_manifest)
    except (BadZipFile, KeyError, EOFError, zlib.error) as error:
        raise UserError(f"{path} is not a valid backup: {error.args[0]}") from error
    except OSError as error:
        raise UserError(f"Cannot restore {path}: {error.strerror}.") from error
    migrate_database()
    _restart_unfinished_jobs()
    return BackupSummary(len(names), find_missing_files())


def _copy_new_files(archive: ZipFile, copied_names: set[str]) -> None:
    """Copy the stored files that are not in `copied_names` to `archive`, and add their names."""
    for stored_file in list(filter(_should_back_up, storage.list_files())):
        if stored_file.name in copied_names:
            continue
        # Photos and weights are incompressible; an explicit ZipInfo defaults to ZIP_STORED.
        member_info = ZipInfo(FILES_PREFIX + stored_file.name, stored_file.modified.timetuple()[:6])
        with (
            suppress(FileNotFoundError),
            storage.open_file(stored_file.name) as source,
            archive.open(member_info, "w", force_zip64=True) as member,
        ):
            shutil.copyfileobj(source, member, storage.CHUNK_BYTES)
            copied_names.add(stored_file.name)


def _write_database(archive: ZipFile) -> None:
    manifest = {
        "format": FORMAT_VERSION,
        "version": __version__,
        "database": tables.dump_tables(archive).to_json(),
    }
    archive.writestr(MANIFEST_NAME, json.dumps(manifest, indent=2))


def _should_back_up(stored_file: storage.StoredFile) -> bool:
    return not (stored_file.name.startswith(CACHE_PREFIX) or stored_file.is_temporary)


def _read_database_manifest(archive: ZipFile) -> tables.DatabaseManifest:
    try:
        manifest = json.loads(archive.read(MANIFEST_NAME))
        is_supported_format = manifest["format"] <= FORMAT_VERSION
    except (KeyError, TypeError, ValueError) as error:
        raise BadZipFile("the `backup` command did not write it.") from error
    if is_supported_format:
        database_manifest = tables.DatabaseManifest.from_json(manifest["database"])
        if tables.is_supported(database_manifest):
            return database_manifest
    raise UserError(
        f"Version {manifest['version']} wrote this backup, and the installed version is "
        f"{__version__}. Upgrade, then restore it."
    )


@transaction.atomic
def _restart_unfinished_jobs() -> None:
    """Restart unfinished jobs, because the output of their finished batches was in the cache."""
    for job in Job.objects.exclude(status=Job.Status.SUCCEEDED).select_for_update():
        lifecycle.restart_job(job)


@contextmanager
def _create_atomically(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file with mode 0600, which is atomically renamed to `path` on success."""
    if path.exists():
        raise UserError(f"{path} already exists. Specify a new file.")
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".backup-") as temporary_directory:
            temporary_path = Path(temporary_directory, path.name)
            temporary_path.touch(0o600)
            with temporary_path.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary_path.rename(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error
