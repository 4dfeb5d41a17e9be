from argparse import ArgumentParser
from functools import partial
from typing import Any

from parsing.management import arguments
from parsing.management.training_command import TrainingCommand


class Command(TrainingCommand):
    help = "Train a new model incrementally from an existing one, on added images or classes."

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_dataset_argument(parser)
        arguments.add_model_option(parser, "the latest")
        self.add_training_options(parser)

    def run_command(self, **options: Any) -> dict[str, Any]:
        from parsing.services.training import start_update

        model = arguments.get_selected_model(options, default_latest=True)
        return self.run_training(partial(start_update, model), options) | {"previous": model.pk}
