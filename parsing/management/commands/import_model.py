from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from ftsite import commands
from ftsite.errors import UserError
from parsing.management import arguments, reports


class Command(commands.Command):
    help = "Add a file from `export_model` to a new or existing dataset."
    requires_workers = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="the model file")
        parser.add_argument(
            "--name", required=True, metavar="DATASET", help="the dataset; created if absent"
        )
        arguments.add_activate_option(parser)
        arguments.add_encoder_option(parser)

    def run_command(self, **options: Any) -> dict[str, Any]:
        from parsing.services.model_transfer import start_model_import

        if not (path := options["file"].expanduser()).is_file():
            raise UserError(f"There is no model file at {path}.")
        with path.open("rb") as file:
            job = start_model_import(
                file, options["name"], activate=options["activate"], encoder=options["encoder"]
            )
        return reports.build_model_report(self.follow_job(job).result["model"])

    def format_result(self, result: dict[str, Any]) -> str:
        return reports.format_model_report(result)
