from argparse import ArgumentParser
from typing import Any

from datasets.selectors import get_dataset
from ftsite import commands
from ftsite.jobs.models import Job
from parsing.management import arguments
from parsing.tables import reports
from parsing.tables.layout import TABLES
from parsing.tables.services import fill_tables


class Command(commands.Command):
    help = "Reproduce the paper's tables on a dataset. Run it again to resume."
    requires_workers = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_dataset_argument(parser)
        parser.add_argument(
            "--table",
            type=int,
            choices=[table.number for table in TABLES],
            action="append",
            help="fill only this table; may be repeated",
        )
        arguments.add_settings_option(parser, "change a setting in every row; may be repeated")

    def run_command(self, **options: Any) -> dict[str, Any]:
        dataset, numbers = get_dataset(options["dataset"]), options["table"]
        selected_tables = [table for table in TABLES if not numbers or table.number in numbers]
        tables = fill_tables(dataset, selected_tables, dict(options["set"]), self._wait_for_job)
        return {
            "dataset": dataset.name,
            "tables": [reports.build_table_report(table) for table in tables],
        }

    def format_result(self, result: dict[str, Any]) -> str:
        return "\n\n".join(map(reports.format_table_report, result["tables"]))

    def _wait_for_job(self, description: str, job: Job) -> Job:
        self.print_status(description)
        return self.follow_job(job)
