from argparse import ArgumentParser
from typing import Any

from datasets.text_formatting import format_count
from ftsite import commands


class Command(commands.Command):
    help = "Delete unreferenced stored files and trim the cache."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--cache",
            action="store_true",
            help="empty the cache; models still parse, but the next training encodes again",
        )

    def run_command(self, **options: Any) -> dict[str, Any]:
        from parsing.services.cleaning import clean_storage

        result = clean_storage(clear_cache=options["cache"])
        return {"files": result.file_count, "bytes": result.byte_count}

    def format_result(self, result: dict[str, Any]) -> str:
        file_count = format_count(result["files"], "file")
        return f"Removed {file_count} ({result['bytes'] / 2**20:,.1f} MB)."
