from argparse import ArgumentParser
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ftsite import commands
from ftsite.backups import archive
from ftsite.backups.verification import format_missing_files


class Command(commands.Command):
    help = "Save the database and the stored files in one zip. The service may be running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "path", type=Path, help="a new file, or a directory for a timestamped file"
        )
        parser.add_argument(
            "--allow-missing",
            action="store_true",
            help="write the backup even if files that the database references are missing",
        )

    def run_command(self, **options: Any) -> dict[str, Any]:
        path = options["path"]
        if path.is_dir():
            path /= f"findthings-{datetime.now(UTC):%Y%m%d-%H%M%S}.zip"
        summary = archive.write_backup(path, options["allow_missing"])
        if summary.missing_names:
            self.print_status(format_missing_files(summary.missing_names))
        return {
            "backup": str(path),
            "bytes": path.stat().st_size,
            "files": summary.file_count,
            "vanished": len(summary.missing_names),
        }

    def format_result(self, result: dict[str, Any]) -> str:
        return f"Saved the database and {result['files']:,} files in {result['backup']}."
