from argparse import ArgumentParser
from typing import Any

from ftsite import commands
from ftsite.errors import UserError

DEFAULT_COUNT = 20


class Command(commands.Command):
    help = "Find likely label mistakes and near-duplicate photos."
    requires_workers = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("dataset", metavar="DATASET", help="the dataset's name")
        parser.add_argument(
            "--count",
            type=int,
            metavar="N",
            help=f"findings to list of each kind (default: {DEFAULT_COUNT}, or all with --json)",
        )

    def run_command(self, **options: Any) -> dict[str, Any]:
        from datasets.selectors import get_dataset
        from parsing.checks import selectors, services
        from parsing.checks.serializers import FindingSerializer

        if options["count"] is not None and options["count"] < 1:
            raise UserError(f"--count is {options['count']}, expected 1 or more.")
        max_count = options["count"] or (None if options["json"] else DEFAULT_COUNT)
        dataset = get_dataset(options["dataset"])
        self.follow_job(services.start_check(dataset))
        counts, findings = selectors.count_findings(dataset), selectors.get_findings(dataset)
        rows = [row for kind in counts for row in findings.filter(kind=kind)[:max_count]]
        serialized_rows = FindingSerializer(rows, many=True).data
        return {"dataset": dataset.name, "counts": counts, "findings": serialized_rows}

    def format_result(self, result: dict[str, Any]) -> str:
        lines = []
        for kind, count in result["counts"].items():
            lines.append(f"{kind}: {count:,}")
            lines += [
                f"  {row['score']:.3f}  {row['file']}  {row['description']}"
                for row in result["findings"]
                if row["kind"] == kind
            ]
        return "\n".join(lines)
