from argparse import ArgumentParser, BooleanOptionalAction
from typing import Any

from ftsite import commands
from parsing.management import arguments, reports


class Command(commands.Command):
    help = "Evaluate a model on its dataset's test images."
    requires_workers = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_dataset_argument(parser)
        arguments.add_model_option(parser, "the latest")
        arguments.add_settings_option(
            parser, "change a crf. or instances. setting; may be repeated"
        )
        parser.add_argument(
            "--by-round", action="store_true", help="also score each round of alternation"
        )
        parser.add_argument(
            "--compare",
            action=BooleanOptionalAction,
            help="also score the previous model on the same photos (default: unless --set)",
        )

    def run_command(self, **options: Any) -> dict[str, Any]:
        from parsing.services.evaluating import start_comparison, start_evaluation

        model = arguments.get_selected_model(options, default_latest=True)
        job = start_evaluation(model, changes=dict(options["set"]), by_round=options["by_round"])
        report = reports.build_evaluation_report(self.follow_job(job).result["evaluation"])
        compare = not options["set"] if options["compare"] is None else options["compare"]
        if not compare:
            return report | {"comparison": None}
        for job in start_comparison(model):
            self.follow_job(job)
        return report | {"comparison": reports.build_comparison_report(model)}

    def format_result(self, result: dict[str, Any]) -> str:
        comparison = result["comparison"]
        if (
            comparison
            and comparison["evaluation"]["evaluation"] == result["evaluation"]
            and "rounds" not in result
        ):
            return reports.format_comparison_report(comparison, show_secondary=True)
        text = reports.format_evaluation_report(result)
        return f"{text}\n{reports.format_comparison_report(comparison)}" if comparison else text
