"""The base class of the commands that name a dataset and a tool."""

from argparse import ArgumentParser
from typing import Any

from datasets.selectors import get_dataset
from ftsite import commands
from parsing.integrations.models import Connection, Tool
from parsing.management.arguments import add_dataset_argument


class ToolCommand(commands.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        add_dataset_argument(parser)
        parser.add_argument("tool", choices=Tool.values, help="the annotation tool")

    def get_connection(self, options: dict[str, Any]) -> Connection:
        from parsing.integrations.services import get_connection

        return get_connection(get_dataset(options["dataset"]), options["tool"])
