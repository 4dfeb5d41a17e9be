import pytest
from django.core.management import load_command_class


@pytest.fixture
def run_command(db):
    """Return a function that runs a command in this process.

    It returns the command's `--json` object, plus the text output under the key "text".
    """

    def run_in_process(name, *arguments):
        command = load_command_class("parsing", name)
        options = command.create_parser("findthings", name).parse_args(list(map(str, arguments)))
        result = command.run_command(**vars(options))
        return result | {"text": command.format_result(result)}

    return run_in_process
