import pytest

from datasets.importing import start_import
from datasets.management.commands.import_dataset import format_import_report
from ftsite.errors import UserError
from tests.datasets.collection import write_image


def test_format_import_report_lists_skip_records(run_import, source_directory):
    text = format_import_report(
        run_import(write_image(source_directory, "line", [("car", 1, 1, 1, 9)]))
    )
    assert text.startswith("Dataset streets holds 5 images (")
    assert "12 objects of 3 classes" in text
    assert "\n  line.json, " in text


def test_start_import_rejects_invalid_path_or_name(db, source_directory):
    with pytest.raises(UserError, match=r"no directory or zip file at .*missing"):
        start_import(source_directory / "missing")
    with pytest.raises(UserError, match="1 to 100 printable"):
        start_import(source_directory, name="a\nb")
