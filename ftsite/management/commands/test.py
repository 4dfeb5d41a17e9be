import os
import sys
from importlib.util import find_spec
from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand, CommandParser

from ftsite.errors import UserError


class Command(BaseCommand):
    help = "Run the test suite. Arguments are passed to pytest."

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = CommandParser(prog=f"{prog_name} {subcommand}", description=self.help)
        parser.add_argument("arguments", nargs="*", metavar="ARGUMENT", help="see `test . --help`")
        return parser

    def run_from_argv(self, argv: list[str]) -> None:
        if not (settings.BASE_DIR / "manage.py").exists() or not find_spec("pytest"):
            raise UserError("The tests require the source tree: run `./run test` in a checkout.")
        os.chdir(settings.BASE_DIR)
        os.environ.pop("DJANGO_SETTINGS_MODULE")
        os.execv(sys.executable, [sys.executable, "-m", "pytest", *argv[2:]])
