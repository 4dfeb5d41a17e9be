from argparse import ArgumentParser
from typing import Any

from datasets.models import Split
from datasets.selectors import get_dataset
from ftsite.errors import UserError
from parsing.management import arguments
from parsing.management.output_command import OutputCommand


class Command(OutputCommand):
    help = "Write a dataset's annotations, or a model's parses of its photos, in a tool's format."

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_dataset_argument(parser)
        self.add_output_options(parser, format_help="the tool's format", format_required=True)
        parser.add_argument(
            "--parses",
            nargs="?",
            const="all",
            choices=["all", *Split.values],
            help="write parses instead of annotations: of all photos, or of one split",
        )
        arguments.add_model_option(parser, "the active one; naming one implies --parses")

    def run_command(self, **options: Any) -> dict[str, Any]:
        from datasets.services import start_export
        from parsing import inputs

        if options["parses"] or options["model"] is not None:
            model = arguments.get_selected_model(options)
            split = None if options["parses"] == "all" else options["parses"]
            return self.write_parses(
                model, inputs.collect_from_dataset(model.dataset, split), options
            )
        if options["min_score"] or options["classes"] or options["sam"]:
            raise UserError("--min-score, --classes and --sam apply only to parses. Add --parses.")
        dataset = get_dataset(options["dataset"])
        job = start_export(dataset, options["format"], masks=options["masks"])
        return self.extract_result(self.follow_job(job).result, options["out"])
