from argparse import ArgumentParser
from typing import Any

from datasets.selectors import get_dataset
from ftsite import commands
from ftsite.errors import UserError
from parsing.management.listings import LISTINGS, format_table


class Command(commands.Command):
    help = "List datasets, models, evaluations or jobs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("kind", choices=LISTINGS, help="what to list")
        parser.add_argument("dataset", nargs="?", metavar="DATASET", help="only this dataset's")
        parser.add_argument(
            "--count", type=int, default=100, metavar="N", help="rows at most (default: 100)"
        )

    def run_command(self, **options: Any) -> dict[str, Any]:
        if options["count"] < 1:
            raise UserError(f"--count is {options['count']}, expected 1 or more.")
        listing = LISTINGS[options["kind"]]
        rows = listing.select_rows(get_dataset(options["dataset"]) if options["dataset"] else None)
        records = [listing.build_record(row) for row in rows[: options["count"]]]
        return {options["kind"]: records, "count": rows.count()}

    def format_result(self, result: dict[str, Any]) -> str:
        (kind,) = result.keys() & LISTINGS.keys()
        if not (records := result[kind]):
            return f"There are no {kind}."
        table = format_table(records, LISTINGS[kind].columns)
        if omitted_count := result["count"] - len(records):
            return f"{table}\n{omitted_count:,} more; raise --count to list them."
        return table
