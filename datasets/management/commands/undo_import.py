from argparse import ArgumentParser
from typing import Any

from datasets.importing.undo import UndoReport, get_import_record, undo_import
from ftsite import commands


class Command(commands.Command):
    help = "Undo an import: revert the annotations that it changed and remove the images it added."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "job", metavar="ID", type=int, help="the import's id, which its report prints"
        )

    def run_command(self, **options: Any) -> dict:
        return undo_import(get_import_record(options["job"])).to_json()

    def format_result(self, result: dict) -> str:
        return UndoReport(**result).summary
