import secrets
from argparse import ArgumentParser
from typing import Any

from ftsite import commands, storage
from ftsite.backups.verification import find_missing_files, format_missing_files
from ftsite.errors import UserError
from ftsite.logs import redact_secrets


class Command(commands.Command):
    help = "Check the database, the broker and file storage, and that no stored file is missing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--connections-only",
            action="store_true",
            help="skip the search for missing files, which lists all of them",
        )

    def run_command(self, **options: Any) -> dict[str, Any]:
        from ftsite.celery import app

        with app.connection_for_write() as broker:
            try:
                broker.ensure_connection(max_retries=0)
            except Exception as error:
                reason = redact_secrets(str(error))
                raise UserError(f"Check CELERY_BROKER_URL. The broker failed: {reason}") from error
        probe_name = f"cache/health-{secrets.token_hex(8)}"
        try:
            storage.write_file(probe_name, b"")
            storage.delete_file(probe_name)
        except Exception as error:
            hint = "Check FT_HOME, or FT_S3_BUCKET and its keys."
            raise UserError(f"{hint} Storing a file failed: {error}") from error
        if not options["connections_only"] and (missing_names := find_missing_files()):
            raise UserError(f"{format_missing_files(missing_names)} Copy them from a backup.")
        # `handle` has already connected to the database.
        return {"database": "ok", "broker": "ok", "files": "ok"}
