import errno
import hashlib
import io
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.exceptions import SuspiciousFileOperation
from django.db import connection, transaction

from ftsite import storage


@pytest.fixture(autouse=True)
def storage_directory(settings, tmp_path):
    default_storage = {
        "BACKEND": "ftsite.storage.AtomicFileSystemStorage",
        "OPTIONS": {"location": tmp_path},
    }
    settings.STORAGES = settings.STORAGES | {"default": default_storage}
    return tmp_path


def test_save_by_digest_deduplicates_content():
    name = storage.save_by_digest(b"photo", "photos", ".jpg")

    assert storage.save_by_digest(io.BytesIO(b"photo"), "photos", ".jpg") == name
    assert storage.get_digest(name) == hashlib.sha256(b"photo").hexdigest()
    assert storage.read_file(name) == b"photo"
    assert [(file.name, file.size) for file in storage.list_files()] == [(name, 5)]
    assert list(storage.list_files("others")) == []


def test_save_by_digest_updates_modification_time_of_existing_file(storage_directory):
    name = storage.save_by_digest(b"photo", "photos")
    os.utime(storage_directory / name, (0, 0))
    storage.save_by_digest(b"photo", "photos")

    assert next(storage.list_files("photos")).modified.year > 2000


def test_write_file_keeps_old_content_on_failure(storage_directory):
    class FailingStream(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().read(2)

    storage.write_file("cache/key", b"old")
    with pytest.raises(OSError, match="No space"):
        storage.write_file("cache/key", FailingStream(b"newer"))

    assert [path.read_bytes() for path in (storage_directory / "cache").iterdir()] == [b"old"]


def test_write_file_rejects_path_traversal():
    with pytest.raises(SuspiciousFileOperation):
        storage.write_file("../outside", b"")


@pytest.mark.django_db(transaction=True)
def test_delete_unreferenced_skips_file_that_open_transaction_stored():
    old_name = storage.save_by_digest(b"old", "photos")

    def delete_both(name):
        storage.delete_unreferenced([name, old_name], lambda names: names)
        connection.close()

    with ThreadPoolExecutor(1) as executor:
        with transaction.atomic():
            name = storage.save_by_digest(b"photo", "photos")
            executor.submit(delete_both, name).result()
        assert [file.name for file in storage.list_files()] == [name]
        executor.submit(delete_both, name).result()
    assert not storage.file_exists(name)


def test_only_old_temporary_files_are_deleted(storage_directory):
    for name in (".draft-old", ".draft-new", "old"):
        storage.write_file(name, b"")
        if name.endswith("old"):
            os.utime(storage_directory / name, (0, 0))
    storage.delete_abandoned_temporary_files()

    assert {file.name for file in storage.list_files()} == {".draft-new", "old"}
