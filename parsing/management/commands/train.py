from argparse import ArgumentParser
from functools import partial
from typing import Any

from datasets.selectors import get_dataset
from parsing.management import arguments
from parsing.management.training_command import TrainingCommand


class Command(TrainingCommand):
    help = "Train a model on a dataset's training images."

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_dataset_argument(parser)
        parser.add_argument(
            "--preset",
            metavar="default|fast|paper",
            default="default",
            help="default is the most accurate, fast the quickest, paper the published method",
        )
        arguments.add_settings_option(
            parser, "change one of the preset's settings; may be repeated"
        )
        self.add_training_options(parser)

    def run_command(self, **options: Any) -> dict[str, Any]:
        from parsing.services.training import start_training

        dataset, changes = get_dataset(options["dataset"]), dict(options["set"])
        start_job = partial(start_training, dataset, preset=options["preset"], changes=changes)
        return self.run_training(start_job, options)
