from argparse import ArgumentParser
from typing import Any

from ftsite import commands
from ftsite.accounts import services


class Command(commands.Command):
    help = "Print a new API token."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--user", help="the token's owner (default: the first admin)")
        parser.add_argument("--name", default="command line", help="its name on the Tokens page")

    def run_command(self, **options: Any) -> dict[str, Any]:
        user = services.get_user_by_name(options["user"])
        return {"token": services.create_token(user, options["name"]), "user": user.username}

    def format_result(self, result: dict[str, Any]) -> str:
        return result["token"]
