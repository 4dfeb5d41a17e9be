"""The entry point of `manage.py` and `findthings`."""

import io
import os
import signal
import sys
from contextlib import nullcontext

from ftsite import __version__
from ftsite.command_help import format_usage, load_option_help
from ftsite.environment import make_paths_absolute
from ftsite.errors import UserError
from ftsite.startup import pause_garbage_collection

DJANGO_DATABASE_COMMANDS = {
    "changepassword",
    "clearsessions",
    "createsuperuser",
    "dbshell",
    "dumpdata",
    "flush",
    "loaddata",
    "makemigrations",
    "migrate",
    "shell",
    "showmigrations",
    "sqlmigrate",
}


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that is not UTF-8 cannot encode every class name.
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:]
    if arguments in ([], ["--help"], ["-h"], ["help"]):
        print(format_usage())
    elif arguments[1:] in (["--help"], ["-h"]) and (text := load_option_help().get(arguments[0])):
        print(text)
    elif arguments in (["--version"], ["version"]):
        print(f"Finding Things {__version__}")
    else:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            _execute_command(arguments)
        except KeyboardInterrupt:
            print("\nStopped.", file=sys.stderr)
            sys.exit(130)


def _execute_command(arguments: list[str]) -> None:
    needs_database = arguments[0] in DJANGO_DATABASE_COMMANDS and "--help" not in arguments
    try:
        with pause_garbage_collection():
            _set_up_django(arguments)
        from django.core.management import execute_from_command_line

        from ftsite.embedded.supervisor_client import SupervisorClient

        with SupervisorClient() if needs_database else nullcontext():
            execute_from_command_line(["findthings", *arguments])
    except Exception as error:
        from ftsite.error_messages import get_user_message

        if "--traceback" in arguments or not (message := get_user_message(error)):
            raise
        sys.exit(f"Error: {message}")


def _set_up_django(arguments: list[str]) -> None:
    import django

    from ftsite.accounts.hosts import configure_allowed_hosts

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "ftsite.settings")
    _check_environment()
    make_paths_absolute()
    configure_allowed_hosts(arguments)
    django.setup()


def _check_environment() -> None:
    from importlib.metadata import distributions

    if sys.platform != "linux":
        raise UserError(f"The platform is {sys.platform!r}, expected Linux. Use Docker or WSL 2.")
    if any(distributions(name="datasets")):
        raise UserError(
            "Hugging Face's `datasets` package is installed, and conflicts with the package of "
            "the same name in Finding Things. Install Finding Things in a separate virtual "
            "environment."
        )
