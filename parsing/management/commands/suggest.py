from argparse import ArgumentParser
from typing import Any

from datasets.selectors import get_dataset
from ftsite import commands
from ftsite.errors import UserError
from parsing.management import arguments


class Command(commands.Command):
    help = "List the unannotated photos to label next: uncertain ones that differ from each other."
    requires_workers = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        arguments.add_dataset_argument(parser)
        arguments.add_model_option(parser)
        parser.add_argument(
            "--count", type=int, default=20, metavar="N", help="photos to list (default: 20)"
        )

    def run_command(self, **options: Any) -> dict[str, Any]:
        from parsing.checks.services import start_embedding
        from parsing.selectors import select_suggestions
        from parsing.services.batches import start_ranking

        if options["count"] < 1:
            raise UserError(f"--count is {options['count']}, expected 1 or more.")
        dataset = get_dataset(options["dataset"])
        needs_model = dataset.models.exists() or options["model"] is not None
        model = arguments.get_selected_model(options) if needs_model else None
        if job := start_ranking(model) if model else start_embedding(dataset):
            self.follow_job(job)
        uncertainties = select_suggestions(dataset, model, options["count"])
        names = dict(dataset.images.filter(pk__in=uncertainties).values_list("pk", "name"))
        photos = [{"file": names[pk], "uncertainty": value} for pk, value in uncertainties.items()]
        return {"dataset": dataset.name, "model": model and model.pk, "photos": photos}

    def format_result(self, result: dict[str, Any]) -> str:
        lines = (
            f"{row['uncertainty']:.3f}  {row['file']}" if result["model"] else row["file"]
            for row in result["photos"]
        )
        return "\n".join(lines) or f"Dataset '{result['dataset']}' has no unannotated photos."
