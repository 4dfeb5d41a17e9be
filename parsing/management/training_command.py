"""The base of `train` and `update`: follow a training, then compare its model with the baseline."""

from argparse import ArgumentParser, BooleanOptionalAction
from collections.abc import Callable
from typing import Any

from ftsite import commands
from ftsite.jobs.models import Job
from parsing.management import arguments, reports
from parsing.models import TrainedModel


class TrainingCommand(commands.Command):
    requires_workers = True

    def add_training_options(self, parser: ArgumentParser) -> None:
        arguments.add_activate_option(parser)
        parser.add_argument(
            "--compare",
            action=BooleanOptionalAction,
            help="then score the old and the new model on the same photos (default: unless --json)",
        )

    def run_training(
        self, start_job: Callable[..., Job], options: dict[str, Any]
    ) -> dict[str, Any]:
        """Call `start_job(activate=, compare=)` and return the report of its model."""
        from parsing.services.evaluating import start_comparison
        from parsing.services.training import DuplicateTraining, activate_model

        # A JSON object cannot be printed in parts, so the comparison would delay the result.
        compare = not options["json"] if options["compare"] is None else options["compare"]
        try:
            job = start_job(activate=options["activate"], compare=False)
            model = TrainedModel.objects.get(pk=self.follow_job(job).result["model"])
        except DuplicateTraining as error:
            self.print_status(f"Nothing was trained. {error}")
            model = error.model
            if options["activate"]:
                activate_model(model)
        report = reports.build_model_report(model.pk)
        if compare and (jobs := start_comparison(model)):
            self.print_status(f"Model {model.pk} is ready. Comparing it with {model.baseline}.")
            for job in jobs:
                self.follow_job(job)
        return report | {"comparison": reports.build_comparison_report(model)}

    def format_result(self, result: dict[str, Any]) -> str:
        lines = [reports.format_model_report(result)]
        if result["comparison"]:
            lines.append(reports.format_comparison_report(result["comparison"]))
        return "\n".join(lines)
