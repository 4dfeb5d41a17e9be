from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from ftsite import commands
from ftsite.accounts import one_time_links, services
from ftsite.data_directory import DataDirectory


class Command(commands.Command):
    help = "Print a one-time sign-in link."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--user", help="the user to sign in (default: the first admin)")
        parser.add_argument(
            "--port", type=int, help="the port, unless FT_URL is set (default: the server's)"
        )

    def run_command(self, **options: Any) -> dict[str, Any]:
        user = services.get_user_by_name(options["user"])
        base_url = settings.FT_URL or _get_server_url(options["port"])
        return {"link": base_url + one_time_links.SIGN_IN.make_path(user), "user": user.username}

    def format_result(self, result: dict[str, Any]) -> str:
        return result["link"]


def _get_server_url(port: int | None) -> str:
    url_file = DataDirectory.from_environment().server_url_file
    if port is None and url_file.exists():
        return url_file.read_text()
    return f"http://127.0.0.1:{port or 8000}"
