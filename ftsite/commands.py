"""The base class of management commands: service start-up, `--json` output and job progress."""

import json
from argparse import SUPPRESS
from contextlib import ExitStack
from typing import Any

from django.core.management.base import BaseCommand, CommandParser
from django.core.serializers.json import DjangoJSONEncoder
from django.db import connections

from ftsite.embedded.supervisor_client import SupervisorClient
from ftsite.jobs.models import Job

HIDDEN_DJANGO_OPTIONS = {
    "version",
    "verbosity",
    "settings",
    "pythonpath",
    "traceback",
    "no_color",
    "force_color",
}


class Command(BaseCommand):
    """Subclasses implement `run_command` and `format_result`. `ftsite.cli` prints a UserError."""

    requires_services = True
    """Whether the command needs the database and the broker."""

    requires_workers = False
    """Whether the command waits for jobs. With embedded servers, workers are then started."""

    requires_system_checks: list[str] = []
    supervisor: SupervisorClient

    def run_command(self, **options: Any) -> dict[str, Any]:
        """Run the command and return the object that `--json` prints."""
        raise NotImplementedError

    def format_result(self, result: dict[str, Any]) -> str:
        """Return the text that is printed without `--json`."""
        return "\n".join(f"{name}: {value}" for name, value in result.items())

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        for action in parser._actions:
            if action.dest in HIDDEN_DJANGO_OPTIONS:
                action.help = SUPPRESS
        parser.add_argument("--json", action="store_true", help="Print one JSON object.")
        return parser

    def handle(self, *args: Any, **options: Any) -> None:
        with ExitStack() as stack:
            if self.requires_services:
                self._connect_services(stack)
            result = self.run_command(**options)
        if options["json"]:
            self.stdout.write(json.dumps(result, cls=DjangoJSONEncoder))
        elif text := self.format_result(result):
            self.stdout.write(text)

    def follow_job(self, job: Job, cancel_on_interrupt: bool = True) -> Job:
        """Show progress until `job` succeeds and return it. Raise UserError if it does not."""
        from ftsite.jobs.progress_display import follow_job

        return follow_job(job, cancel_on_interrupt)

    def print_status(self, text: str) -> None:
        """Print `text` to standard error, unstyled."""
        self.stderr.write(text, style_func=str)

    def _connect_services(self, stack: ExitStack) -> None:
        from ftsite.schema import migrate_database

        self.supervisor = stack.enter_context(SupervisorClient())
        if self._called_from_command_line:  # type: ignore[attr-defined]
            stack.callback(connections.close_all)
        migrate_database()
        if self.requires_workers and self.supervisor.required_services:
            self.supervisor.start_workers()
