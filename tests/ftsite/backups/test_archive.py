import json
import stat
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import pytest
from django.contrib.auth.models import Group, User
from django.core.management import call_command
from django.db import connection

from datasets.storage import photo_files
from ftsite import storage
from ftsite.accounts import services
from ftsite.accounts.roles import Role
from ftsite.api.models import IdempotencyKey
from ftsite.backups import archive
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from ftsite.schema import migrate_database
from parsing.models import TrainedModel
from parsing.services import parses
from parsing.services.training import start_training
from tests.fake_job import FakeJob

SPECIAL_CHARACTERS = "tab\t, line\n, \\N, \\. and é"

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def backup_path(tmp_path):
    return tmp_path / "back up.zip"


def flush_database():
    call_command("flush", interactive=False, reset_sequences=False)


def test_restored_model_produces_identical_parse(
    worker, wait_for_job, trained_model, backup_path, cli, tmp_path
):
    photo = tmp_path / "photo.jpg"
    photo.write_bytes(photo_files.read_photo(trained_model.dataset.images.last().sha256))
    parse = parses.start_parse(trained_model, photo.read_bytes(), "photo")
    wait_for_job(parse.job)
    parse.refresh_from_db()
    archive.write_backup(backup_path)

    assert cli.run_json("restore", backup_path)["files"] > 0
    cli.run_json("parse", trained_model.dataset.name, photo, "--out", tmp_path / "out")
    assert parse.result["instances"]
    assert json.loads((tmp_path / "out/photo.json").read_text()) == parse.result
    assert (tmp_path / "out/photo.png").read_bytes() == bytes(parse.labels)


def test_restore_backup_recovers_rows_files_and_sequences_but_not_cache(
    backup_path, editor, tmp_path
):
    secret = services.create_token(editor, SPECIAL_CHARACTERS)
    stored_name = storage.save_by_digest(b"content", "samples")
    storage.write_file("cache/sample", b"cached")
    job = FakeJob(tmp_path).submit(1, 1)
    job.batches.update(stage=1)
    last_user_id = services.create_user("deleted", Role.VIEWER).pk
    User.objects.filter(pk=last_user_id).delete()
    archive.write_backup(backup_path)
    flush_database()
    storage.delete_file(stored_name)
    storage.delete_file("cache/sample")

    archive.restore_backup(backup_path)
    user = services.authenticate_bearer(f"Bearer {secret}")
    assert (Role.from_user(user), user.tokens.get().name) == (Role.EDITOR, SPECIAL_CHARACTERS)
    assert services.create_user("new", Role.VIEWER).pk == last_user_id + 1
    assert storage.read_file(stored_name) == b"content"
    assert not storage.file_exists("cache/sample")
    assert Job.objects.get().batches.get().stage == 0
    assert stat.S_IMODE(backup_path.stat().st_mode) == 0o600


def test_restore_backup_migrates_older_schema(backup_path, editor):
    call_command("migrate", "api", "zero", verbosity=0)
    try:
        archive.write_backup(backup_path)
    finally:
        migrate_database()
    flush_database()
    archive.restore_backup(backup_path)
    assert User.objects.get() == editor
    assert not IdempotencyKey.objects.exists()


def test_backup_and_restore_do_not_overwrite_existing_data(backup_path, editor):
    archive.write_backup(backup_path)
    with pytest.raises(UserError, match="exists"):
        archive.write_backup(backup_path)
    with pytest.raises(UserError, match="database is not empty"):
        archive.restore_backup(backup_path)


def test_restore_backup_rejects_newer_corrupt_or_missing_archive_without_changes(
    backup_path, editor, tmp_path
):
    archive.write_backup(backup_path)
    flush_database()
    tables = connection.introspection.table_names()
    with ZipFile(backup_path) as original:
        members = {name: original.read(name) for name in original.namelist()}
    manifest = json.loads(members["manifest.json"])
    manifest["database"]["migrations"].append(["jobs", "9999_later"])

    def build_zip(members):
        with ZipFile(tmp_path / "copy.zip", "w") as copy:
            for name, content in members.items():
                copy.writestr(name, content)
        return (tmp_path / "copy.zip").read_bytes()

    for content, expected_message in [
        (build_zip(members | {"manifest.json": json.dumps(manifest)}), "Upgrade"),
        (build_zip(members).replace(b"the-editor", b"the-edited"), "not a valid backup"),
        (build_zip({"manifest.json": "[]"}), "not a valid backup"),
        (build_zip({"photo.jpg": ""}), "not a valid backup"),
        (backup_path.read_bytes()[:-40], "not a valid backup"),
    ]:
        backup_path.write_bytes(content)
        with pytest.raises(UserError, match=expected_message):
            archive.restore_backup(backup_path)
        assert not User.objects.exists()
        assert connection.introspection.table_names() == tables
    with pytest.raises(UserError, match="No such file"):
        archive.restore_backup(tmp_path / "missing.zip")


def test_backup_beside_deletion_contains_every_referenced_file(backup_path, monkeypatch):
    """A row and its file are deleted after the snapshot and before the file is copied."""
    name = "samples/deleted"
    Group.objects.create(name=name)

    def delete_row_and_file():
        Group.objects.filter(name=name).delete()
        storage.delete_file(name)
        connection.close()

    def list_then_delete():
        names = set(Group.objects.filter(name=name).values_list("name", flat=True))
        storage.write_file(name, b"content")
        with ThreadPoolExecutor(1) as executor:
            executor.submit(delete_row_and_file).result()
        return names

    monkeypatch.setattr(archive, "list_referenced_files", list_then_delete)
    archive.write_backup(backup_path)

    with ZipFile(backup_path) as backup:
        assert name.encode() not in backup.read("tables/auth_group")


def test_missing_file_fails_health_backup_and_restore(trained_model, backup_path):
    call_command("health")
    storage.delete_file(trained_model.file)
    for arguments in (["health"], ["backup", backup_path]):
        with pytest.raises(UserError, match=trained_model.file):
            call_command(*arguments)
    assert not backup_path.exists()

    call_command("backup", backup_path, "--allow-missing")
    flush_database()
    with pytest.raises(UserError, match=f"incomplete.*{trained_model.file}"):
        call_command("restore", backup_path)
    assert TrainedModel.objects.get() == trained_model


def test_training_that_ran_during_backup_finishes_after_restore(
    worker_pool, trained_model, backup_path
):
    with worker_pool.resume_workers():
        changes = trained_model.changes | {"seed": 12345}
        job = start_training(trained_model.dataset, changes=changes)
        worker_pool.wait_until(lambda: job.batches.filter(stage__gte=1).exists())
        archive.write_backup(backup_path)
    flush_database()
    for file in list(storage.list_files()):
        storage.delete_file(file.name)

    assert not archive.restore_backup(backup_path).missing_names
    assert Job.objects.get(pk=job.pk).status == "queued"
    with worker_pool.resume_workers():
        assert (worker_pool.wait_for_job(job).status, job.error) == ("succeeded", "")
