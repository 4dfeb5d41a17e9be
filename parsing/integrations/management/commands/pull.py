from typing import Any

from datasets.management.commands.import_dataset import format_import_report
from parsing.integrations.management.tool_command import ToolCommand


class Command(ToolCommand):
    help = "Import the finished annotations from CVAT or Label Studio."
    requires_workers = True

    def run_command(self, **options: Any) -> dict[str, Any]:
        from parsing.integrations.services import start_pull

        return self.follow_job(start_pull(self.get_connection(options))).result

    def format_result(self, result: dict[str, Any]) -> str:
        return format_import_report(result)
