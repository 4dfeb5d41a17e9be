from argparse import ArgumentParser
from typing import Any

from datasets.text_formatting import format_count
from parsing.integrations import DEFAULT_MIN_SCORE
from parsing.integrations.management.tool_command import ToolCommand


class Command(ToolCommand):
    help = "Send the unannotated photos to CVAT or Label Studio, with pre-labels."
    requires_workers = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--count", type=int, metavar="N", help="send only the first N photos of `suggest`"
        )
        parser.add_argument(
            "--min-score",
            type=float,
            default=DEFAULT_MIN_SCORE,
            metavar="S",
            help="omit objects with a lower score (default: %(default)s)",
        )

    def run_command(self, **options: Any) -> dict[str, Any]:
        from parsing.integrations.services import start_push

        connection = self.get_connection(options)
        job = start_push(connection, count=options["count"], min_score=options["min_score"])
        result = self.follow_job(job).result
        path = (
            f"tasks/{result['task']}"
            if "task" in result
            else f"projects/{result.get('project', '')}"
        )
        return result | {"url": f"{connection.url}/{path}"}

    def format_result(self, result: dict[str, Any]) -> str:
        return f"Pushed {format_count(result['pushed'], 'photo')} to {result['url']}"
