import sys
from argparse import ArgumentParser
from getpass import getpass
from typing import Any

from datasets.selectors import get_dataset
from ftsite.errors import UserError
from parsing.integrations.management.tool_command import ToolCommand


class Command(ToolCommand):
    help = "Connect a dataset to CVAT or Label Studio. The token is read from standard input."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("url", metavar="URL", help="the tool's address")
        parser.add_argument("--project", type=int, metavar="ID", help="a Label Studio project")
        parser.add_argument("--organization", default="", help="a CVAT organization's short name")

    def run_command(self, **options: Any) -> dict[str, Any]:
        from parsing.integrations.services import save_connection

        dataset, project_id = get_dataset(options["dataset"]), options["project"]
        if project_id is not None and not 0 < project_id < 2**31:
            raise UserError(f"--project is {project_id}, expected a project's id.")
        token = getpass("Personal access token: ") if sys.stdin.isatty() else sys.stdin.readline()
        connection = save_connection(
            dataset,
            options["tool"],
            options["url"],
            token,
            project_id=project_id,
            organization=options["organization"],
        )
        return {"connection": connection.pk, "dataset": dataset.name, "url": connection.url}
