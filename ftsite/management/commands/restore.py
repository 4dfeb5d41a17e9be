from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from ftsite import commands
from ftsite.backups import archive
from ftsite.backups.verification import format_missing_files
from ftsite.errors import UserError


class Command(commands.Command):
    help = "Load a backup into an empty FT_HOME or database."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("path", type=Path, help="a zip that `backup` wrote")

    def run_command(self, **options: Any) -> dict[str, Any]:
        summary = archive.restore_backup(options["path"])
        if summary.missing_names:
            raise UserError(
                f"The backup is incomplete. {format_missing_files(summary.missing_names)} "
                "Everything else was restored."
            )
        return {"files": summary.file_count}

    def format_result(self, result: dict[str, Any]) -> str:
        return f"Restored the database and {result['files']:,} files. `up` serves them."
