"""The texts that `--help` prints, without Django, whose setup takes about half a second.

`python -m ftsite.command_help` regenerates `OPTION_HELP_PATH` from the commands' parsers.
"""

import ast
import os
import re
import textwrap
from pathlib import Path

PACKAGES = ["ftsite", "datasets", "parsing"]
MAIN_COMMANDS = ["up", "import_dataset", "train", "evaluate", "parse", "export", "token"]
OPTION_HELP_PATH = Path(__file__).with_suffix(".txt")


def format_usage() -> str:
    help_texts = read_help_texts()
    lines = ["Usage: findthings COMMAND [OPTIONS]    (in a checkout: ./run COMMAND [OPTIONS])", ""]
    for name in MAIN_COMMANDS + sorted(help_texts.keys() - MAIN_COMMANDS):
        summary = help_texts[name].partition(". ")[0].rstrip(".")
        lines += textwrap.wrap(
            summary, 100, initial_indent=f"  {name:<16}", subsequent_indent=" " * 18
        )
    lines += ["", "`COMMAND --help` lists a command's options, and `help --commands` Django's own."]
    return "\n".join(lines)


def read_help_texts() -> dict[str, str]:
    """Return each command's `help` attribute by command name, parsed from its source file."""
    root = Path(__file__).parent.parent
    return {
        path.stem: ast.literal_eval(node.value)
        for package in PACKAGES
        for path in (root / package).glob("**/management/commands/[!_]*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "help"
    }


def load_option_help() -> dict[str, str]:
    """Return the stored output of `COMMAND --help` by command name."""
    texts = re.split("^(?=usage: )", OPTION_HELP_PATH.read_text("utf-8"), flags=re.MULTILINE)
    return {text.split()[2]: text.rstrip() for text in texts if text}


def render_option_help() -> str:
    """Return the content of `OPTION_HELP_PATH`. Django must be set up."""
    from unittest.mock import patch

    from django.core.management import get_commands, load_command_class

    # argparse reads the line width and the use of colour from the environment.
    with patch.dict(os.environ, COLUMNS="80", PYTHON_COLORS="0"):
        return "\n".join(
            load_command_class(get_commands()[name], name)
            .create_parser("findthings", name)
            .format_help()
            for name in sorted(read_help_texts())
        )


if __name__ == "__main__":
    import django

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "ftsite.settings")
    django.setup()
    OPTION_HELP_PATH.write_text(render_option_help(), "utf-8")
