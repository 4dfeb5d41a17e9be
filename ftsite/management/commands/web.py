from typing import Any

from django.core.management.base import CommandParser

from ftsite import commands


class Command(commands.Command):
    help = "Run only the web server, as one part of a deployment on several machines."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="Default: %(default)s.")
        parser.add_argument("--port", type=int, default=8000, help="Default: %(default)s.")

    def run_command(self, **options: Any) -> dict[str, Any]:
        from ftsite.embedded import web

        with web.run_server(options["host"], options["port"]) as url:
            self.print_status(f"Serving on {url}")
            web.wait_for_interrupt()
        return {}
