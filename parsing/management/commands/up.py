import json
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings

from datasets.management.commands.import_dataset import add_import_options, format_import_report
from datasets.models import Dataset
from ftsite import commands
from ftsite.accounts.services import make_admin_sign_in_path
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from parsing.management import arguments, reports
from parsing.models import Evaluation, TrainedModel


class Command(commands.Command):
    help = "Start the service, and import, train and evaluate a collection if one is given."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "path",
            nargs="?",
            type=Path,
            metavar="PATH",
            help="a directory or zip of annotated photos (with no dataset yet: generated scenes)",
        )
        parser.add_argument("--port", type=int, default=8000, metavar="N", help="default: 8000")
        parser.add_argument(
            "--host",
            default="127.0.0.1",
            help="the address to listen on; 0.0.0.0 accepts remote clients (default: 127.0.0.1)",
        )
        add_import_options(parser)
        arguments.add_settings_option(parser, "change a setting of the training; may be repeated")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["path"] and not options["path"].expanduser().exists():
            raise UserError(f"There is no directory or zip at {options['path']}.")
        super().handle(*args, **options)

    def run_command(self, **options: Any) -> dict[str, Any]:
        from ftsite.embedded import web
        from parsing.engine.config import PRESETS
        from parsing.services import parses

        self.json_output, changes = options["json"], dict(options["set"])
        PRESETS["default"].changed(changes)  # Validate the settings before starting anything.
        with web.run_server(options["host"], options["port"], advertise=True) as url:
            self.supervisor.start_workers()
            sign_in_url = url + make_admin_sign_in_path()
            self.print_message(
                f"Finding Things is running at {url}\nSign in (the link works once): {sign_in_url}"
            )
            if model := TrainedModel.objects.filter(active=True).first():
                parses.start_warm_up(model)

            import_job = self.ensure_import(options["path"], options["name"], options["order"])
            model = self.ensure_model(import_job, changes) if import_job else None
            evaluation = self.ensure_evaluation(model) if model else None
            result = {
                "url": url,
                "sign_in": sign_in_url,
                "dataset": import_job.result["dataset"] if import_job else None,
                "model": model.pk if model else None,
                "evaluation": evaluation.pk if evaluation else None,
            }
            # Once the ready message is printed, Ctrl-C is a normal exit with status 0.
            with suppress(KeyboardInterrupt):
                self.print_message(f"Ready at {url}. Ctrl-C stops everything.")
                if self.json_output:
                    print(json.dumps(result), flush=True)
                web.wait_for_interrupt()
        sys.exit()

    def ensure_import(self, path: Path | None, name: str | None, order: str) -> Job | None:
        """Return the finished import of `path`, or of generated scenes if no dataset exists."""
        from datasets.importing import start_import
        from parsing.services import bootstrap

        if path:
            path = path.expanduser().resolve()
            job = bootstrap.find_previous_import(path, name, order)
            job = job or start_import(path, name=name, order=order)
        elif Dataset.objects.filter(generated=False).exists():
            return None
        else:
            self.print_message("No collection was given, so this uses generated street scenes.")
            job = bootstrap.import_generated_scenes(settings.FT_HOME / "generated")
        if not job.ended:
            report = self.follow_job(job, cancel_on_interrupt=False).result
            self.print_message(format_import_report(report))
        return job

    def ensure_model(self, import_job: Job, changes: dict[str, str]) -> TrainedModel | None:
        """Return an up-to-date model of the imported dataset, training one if necessary."""
        from parsing.engine.config import PRESETS
        from parsing.services import bootstrap, parses
        from parsing.services.training import find_model, start_training

        dataset = Dataset.objects.get(pk=import_job.result["dataset_id"])
        model = bootstrap.find_current_model(dataset, import_job)
        if model and model.config.changed(changes) == model.config:
            return model
        if dataset.generated:
            changes = bootstrap.GENERATED_SETTINGS | changes
        if model := find_model(dataset, PRESETS["default"].changed(changes)):
            return model
        if not (job := self.try_job(lambda: start_training(dataset, changes=changes))):
            return None
        model = dataset.models.get(pk=job.result["model"])
        self.print_message(reports.format_model_report(reports.build_model_report(model.pk)))
        if model.active:
            parses.start_warm_up(model)
        return model

    def ensure_evaluation(self, model: TrainedModel) -> Evaluation | None:
        """Return the latest evaluation of `model`, running one if it has none."""
        from parsing.services import evaluating

        if not model.evaluations.exists() and (
            job := self.try_job(lambda: evaluating.start_evaluation(model))
        ):
            report = reports.build_evaluation_report(job.result["evaluation"])
            self.print_message(reports.format_evaluation_report(report))
        return model.evaluations.first()

    def try_job(self, start_job: Callable[[], Job]) -> Job | None:
        """Start a job and return it on success. Raise `UserError` if it fails.

        Return None if it is rejected or cancelled: the server keeps running, so that the user can
        fix the dataset in the admin.
        """
        job = None
        try:
            job = start_job()
            return self.follow_job(job, cancel_on_interrupt=False)
        except UserError as error:
            if job and job.status == Job.Status.FAILED:
                raise
            self.print_status(str(error))
            return None

    def print_message(self, text: str) -> None:
        """Print to standard output, or to standard error if `--json` reserves the former."""
        print(text, file=sys.stderr if self.json_output else sys.stdout, flush=True)
