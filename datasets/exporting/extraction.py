"""Extraction of a download into a local directory, without overwriting the user's files."""

import hashlib
import json
import uuid
import zlib
from collections.abc import Iterable
from pathlib import Path

from django.conf import settings

from datasets.formats.relative_paths import validate_relative_path
from datasets.storage.zip_files import iterate_chunks, open_zip_reader
from datasets.text_formatting import format_truncated_list
from ftsite import storage
from ftsite.errors import UserError


def extract_download(storage_name: str, output_directory: Path) -> list[Path]:
    """Extract the zip file `storage_name` into `output_directory` and return its files' paths.

    An existing file is overwritten only if it is the unmodified output of an earlier extraction.
    The manifest of extracted files is in `FT_HOME`, so `output_directory` gets no extra file.
    """
    output_directory = output_directory.expanduser().resolve()
    directory_hash = hashlib.sha256(bytes(output_directory)).hexdigest()
    manifest_path = settings.FT_HOME / "written" / f"{directory_hash}.json"
    manifest: dict[str, list[str]] = (
        json.loads(manifest_path.read_bytes()) if manifest_path.exists() else {}
    )
    try:
        with open_zip_reader(storage_name) as archive:
            new_fingerprints = {
                validate_relative_path(member.filename): f"{member.file_size} {member.CRC}"
                for member in archive.infolist()
            }
            existing_fingerprints = {
                path: _compute_fingerprint(output_directory / path)
                for path in new_fingerprints
                if (output_directory / path).exists()
            }
            conflicting_paths = [
                path
                for path, fingerprint in existing_fingerprints.items()
                if fingerprint not in (new_fingerprints[path], *manifest.get(path, ()))
            ]
            if conflicting_paths:
                raise UserError(
                    f"Nothing was written, because {output_directory} has files that would be "
                    f"lost: {format_truncated_list(conflicting_paths, 3)}. "
                    "Move them, or choose another output directory."
                )
            changed_paths = [
                path
                for path, fingerprint in new_fingerprints.items()
                if existing_fingerprints.get(path) != fingerprint
            ]
            # Record both fingerprints before writing, so an interrupted extraction can be retried.
            manifest |= {
                path: [new_fingerprints[path], existing_fingerprints.get(path, "")]
                for path in changed_paths
            }
            _write_atomically(manifest_path, [json.dumps(manifest).encode()])
            output_directory.mkdir(parents=True, exist_ok=True)
            for path in changed_paths:
                _write_atomically(output_directory / path, iterate_chunks(archive, path))
    except OSError as error:
        failed_path = error.filename or output_directory
        raise UserError(f"Cannot write {failed_path}: {error.strerror}.") from error
    return [output_directory / path for path in new_fingerprints]


def _compute_fingerprint(path: Path) -> str:
    """Return "<size in bytes> <CRC-32>", the two values that a zip file stores per member."""
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(storage.CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
        return f"{file.tell()} {checksum}"


def _write_atomically(path: Path, chunks: Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".draft-{uuid.uuid4().hex}")
    try:
        with temporary_path.open("wb") as file:
            file.writelines(chunks)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
