from argparse import ArgumentParser
from typing import Any

from ftsite import commands
from parsing.management import arguments, reports


class Command(commands.Command):
    help = "Set the dataset's default model for parsing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_dataset_argument(parser)
        parser.add_argument("model", type=int, metavar="ID", help="one of the dataset's models")

    def run_command(self, **options: Any) -> dict[str, Any]:
        from parsing.services.training import activate_model

        model = arguments.get_selected_model(options)
        activate_model(model)
        return reports.build_model_report(model.pk)

    def format_result(self, result: dict[str, Any]) -> str:
        return f"Model {result['model']} is now the active model of {result['dataset']}."
