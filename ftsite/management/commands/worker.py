import time
from contextlib import suppress
from typing import Any

from django.core.management.base import CommandParser
from django.db import connection

from ftsite import commands
from ftsite.embedded.child_process import stop_processes
from ftsite.embedded.workers import create_workers
from ftsite.errors import UserError


class Command(commands.Command):
    help = "Run only this machine's workers, as one part of a deployment on several machines."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--processes",
            type=int,
            help="Number of bulk workers, in addition to those for single parses and for imports "
            "and exports. Default: FT_WORKERS, else one per core, limited by memory.",
        )

    def run_command(self, **options: Any) -> dict[str, Any]:
        process_count = options["processes"]
        if process_count is not None and process_count < 1:
            raise UserError(f"--processes must be at least 1, not {process_count}.")
        workers = create_workers(process_count)
        connection.close()
        self.print_status(f"Starting {len(workers)} worker processes")
        try:
            with suppress(KeyboardInterrupt):
                while True:
                    for worker in workers:
                        worker.ensure_running()
                    time.sleep(0.25)
        finally:
            stop_processes(workers)
        return {}
