import subprocess
import sys

import pytest
from django.core.management import get_commands, load_command_class

from ftsite.command_help import OPTION_HELP_PATH, PACKAGES, read_help_texts, render_option_help

HEAVY_MODULES = {"torch", "numba", "ortools", "transformers", "sklearn"}


def parse_imported_modules(output):
    return {line.rpartition("|")[2].strip() for line in output.splitlines()}


def test_help_lists_main_commands_first_without_importing_django(cli):
    cli.env["PYTHONPROFILEIMPORTTIME"] = "1"
    result = cli("--help")

    commands = [line.split()[0] for line in result.stdout.splitlines()[2:] if line[2:3].isalpha()]
    assert commands[:3] == ["up", "import_dataset", "train"]
    assert {"ftsite.cli", "django"} & parse_imported_modules(result.stderr) == {"ftsite.cli"}
    assert not cli.data_directory.exists()


def test_command_help_does_not_import_django(cli):
    cli.env["PYTHONPROFILEIMPORTTIME"] = "1"
    result = cli("train", "--help")

    assert result.stdout.startswith("usage: findthings train") and "--preset" in result.stdout
    assert result.stdout.count("usage: ") == 1
    assert "django" not in parse_imported_modules(result.stderr)


def test_stored_option_help_is_current():
    stored_help = OPTION_HELP_PATH.read_text("utf-8")
    assert stored_help == render_option_help(), "Run `python -m ftsite.command_help`."


def test_read_help_texts_finds_every_command():
    assert read_help_texts() == {
        name: load_command_class(app, name).help
        for name, app in get_commands().items()
        if app.partition(".")[0] in PACKAGES
    }


def test_web_process_and_command_parsers_import_no_heavy_modules(cli):
    script = """
import django.core.management as management, django.urls, sys
django.setup()
django.urls.get_resolver().url_patterns
for name, app in management.get_commands().items():
    management.load_command_class(app, name).create_parser("", name)
print(*sys.modules)
"""
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, env=cli.env, capture_output=True, text=True, check=True)

    assert set(result.stdout.split()) & {"ftsite.health", *HEAVY_MODULES} == {"ftsite.health"}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("FT_MAX_QUEUE", "many", "FT_MAX_QUEUE must be a positive integer"),
        ("FT_HOME", "/dev/null/home", "Set FT_HOME"),
        ("DATABASE_URL", "mysql://me:hunter2@db/x", "DATABASE_URL must have the form"),
    ],
)
def test_invalid_environment_variable_is_reported_without_traceback(cli, name, value, message):
    cli.env[name] = value
    result = cli("token")

    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr and "hunter2" not in result.stderr


def test_conflict_with_hugging_face_datasets_is_reported(cli, tmp_path):
    (tmp_path / "datasets-4.0.0.dist-info").mkdir()
    (tmp_path / "datasets-4.0.0.dist-info" / "METADATA").write_text("Name: datasets\n")
    cli.env["PYTHONPATH"] = str(tmp_path)

    assert "separate virtual environment" in cli("token").stderr
