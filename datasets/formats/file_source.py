"""Uniform read access to a directory or zip archive, excluding paths that escape its root."""

import lzma
import os
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from posixpath import splitext
from typing import IO

from datasets import photo
from datasets.formats import limits
from datasets.formats.relative_paths import normalize_relative_path
from datasets.formats.report import SkipLog
from ftsite.errors import UserError

_SYSTEM_FILE_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}
_UTF8_NAME_FLAG, _ENCRYPTED_FLAG = 0x800, 0x1
_READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_OUTSIDE_ROOT_MESSAGE = "The path or link points outside the collection."


@dataclass(frozen=True)
class _FileEntry:
    size_bytes: int
    open_file: Callable[[], IO[bytes]]


class FileSource:
    """The files of a collection. `names` are sorted and pass through `normalize_relative_path`."""

    def __init__(self, files: dict[str, _FileEntry], skip_log: SkipLog) -> None:
        self._files = files
        self.names = sorted(files)
        self.skip_log = skip_log

    @cached_property
    def image_names(self) -> list[str]:
        return [name for name in self.names if get_suffix(name) in photo.SUFFIXES]

    def get_size(self, name: str) -> int:
        return self._files[name].size_bytes

    def read_file(self, name: str) -> bytes:
        with self.open_file(name) as file:
            return file.read(self._files[name].size_bytes)

    def read_photo(self, name: str) -> bytes:
        """Return the content of an image. Any other file is refused from its first bytes."""
        with self.open_file(name) as file:
            return photo.read_image_file(file)

    @contextmanager
    def open_file(self, name: str) -> Iterator[IO[bytes]]:
        """Yield the open file. Read errors inside the block are raised as `UserError`."""
        if name not in self._files:
            raise UserError(f"{name} is no longer in the collection.")
        limits.check_limit(self._files[name].size_bytes, limits.MAX_FILE_BYTES, "file size")
        try:
            with self._files[name].open_file() as file:
                yield file
        except _READ_ERRORS as error:
            error_message = getattr(error, "strerror", None) or error
            raise UserError(f"The file cannot be read: {error_message}.") from None


def open_source(path: Path) -> FileSource:
    """Index the directory or zip at `path`, stripping a zip's single top-level directory."""
    skip_log = SkipLog()
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    files: dict[str, _FileEntry] = {}
    iterate_files = _iterate_directory if path.is_dir() else _iterate_archive
    for raw_name, file in iterate_files(path, skip_log):
        try:
            name = normalize_relative_path(raw_name)
        except UserError:
            skip_log.add_entry(raw_name, _OUTSIDE_ROOT_MESSAGE)
            continue
        if not name or any(map(_is_excluded, name.split("/"))):
            continue
        if files.setdefault(name, file) is not file:
            skip_log.add_entry(name, "Two files have this name; the first was read.")
        limits.check_limit(len(files), limits.MAX_FILES, "file count")
    if not path.is_dir() and len({name.partition("/")[:2] for name in files}) == 1:
        files = {name.split("/", 1)[-1]: file for name, file in files.items()}
    return FileSource(files, skip_log)


def get_suffix(name: str) -> str:
    """Return the lower-case extension, including its dot."""
    return splitext(name)[1].lower()


def get_stem(name: str) -> str:
    return splitext(name.rpartition("/")[2])[0]


def _is_excluded(component: str) -> bool:
    return component.startswith(".") or component.lower() in _SYSTEM_FILE_NAMES


def _iterate_directory(root: Path, skip_log: SkipLog) -> Iterator[tuple[str, _FileEntry]]:
    root = root.resolve()
    stack = [(str(root), "")]
    while stack:
        directory, prefix = stack.pop()
        try:
            children = [child for child in os.scandir(directory) if not _is_excluded(child.name)]
        except OSError as error:
            skip_log.add_entry(prefix or root.name, f"The folder cannot be read: {error.strerror}.")
            continue
        for child in children:
            name = prefix + os.fsencode(child.name).decode(errors="backslashreplace")
            if child.is_symlink() and not _resolves_inside_root(child.path, root):
                skip_log.add_entry(name, _OUTSIDE_ROOT_MESSAGE)
            elif child.is_dir(follow_symlinks=False):
                stack.append((child.path, f"{name}/"))
            elif child.is_file():
                yield name, _FileEntry(child.stat().st_size, partial(_open_binary, child.path))


def _open_binary(path: str) -> IO[bytes]:
    return Path(path).open("rb")


def _resolves_inside_root(link: str, root: Path) -> bool:
    try:
        return Path(os.path.realpath(link, strict=True)).is_relative_to(root)
    except OSError:
        return False


def _iterate_archive(path: Path, skip_log: SkipLog) -> Iterator[tuple[str, _FileEntry]]:
    try:
        archive = zipfile.ZipFile(path)
    except (*_READ_ERRORS, ValueError):
        raise UserError(
            f"{path.name} is not a folder or a complete zip file. "
            "Give the folder that contains the photos and their annotations, or a zip of it."
        ) from None
    members = [member for member in archive.infolist() if not member.is_dir()]
    limits.check_limit(len(members), limits.MAX_FILES, "file count")
    unpacked_bytes = sum(member.file_size for member in members)
    limits.check_limit(unpacked_bytes, limits.MAX_UNPACKED_BYTES, "unpacked size")
    for member in members:
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise UserError("The zip has a password. Extract it and import the folder.")
        name = member.filename
        if not member.flag_bits & _UTF8_NAME_FLAG:
            with suppress(UnicodeError):  # macOS writes UTF-8 names without setting the flag.
                name = name.encode("cp437").decode()
        if stat.S_ISLNK(member.external_attr >> 16):
            skip_log.add_entry(name, _OUTSIDE_ROOT_MESSAGE)
        elif not name.endswith("\\"):
            yield name, _FileEntry(member.file_size, partial(archive.open, member))
