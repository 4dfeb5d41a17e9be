import json
from io import StringIO

import pytest
from django.core.management import call_command

from datasets.generated.collection import write_collection
from datasets.importing import start_import
from datasets.models import Dataset
from ftsite.errors import UserError
from ftsite.jobs.models import Job
from parsing.tables.layout import ALL_ROWS, BASE_CONFIG, FIGURE_10, TABLES
from parsing.tables.reports import build_table_report, format_table_report
from parsing.tables.selectors import get_figure_10_evaluations, get_tables
from parsing.tables.services import fill_tables

FAST_SETTINGS = {
    "classic.points": 500,
    "classic.fourier_features": 50,
    "classic.folds": 2,
    "classic.detectors": "lda",
}


def test_rows_share_nine_models_and_have_one_paper_cell_per_column():
    assert len({row.build_training_config(BASE_CONFIG) for row in ALL_ROWS}) == 9
    for table in TABLES:
        for row in table.rows:
            assert len(row.paper_cells) == len(table.columns)
            training_config = row.build_training_config(BASE_CONFIG)
            assert training_config.override_for_inference(
                row.inference_changes
            ) == row.build_config(BASE_CONFIG)


def test_fill_tables_rejects_override_of_row_setting():
    with pytest.raises(UserError, match=r"'crf\.kind': each table row sets it"):
        fill_tables(None, TABLES, {"crf.kind": "none"}, None)


def test_fill_tables_resumes_after_interrupt_and_matches_get_tables(wait_for_job, tmp_path):
    wait_for_job(
        start_import(write_collection(tmp_path / "scenes", 4, 1, 0, (64, 96)), order="file")
    )
    dataset = Dataset.objects.get()
    assert not any(row.evaluation for table in get_tables(dataset) for row in table.rows)

    def interrupt_after_second_row(description, job):
        wait_for_job(job)
        if description == "Table 8, NMS Detector":
            raise KeyboardInterrupt
        return job

    with pytest.raises(KeyboardInterrupt):
        fill_tables(dataset, TABLES[-2:], FAST_SETTINGS, interrupt_after_second_row)
    assert [bool(row.evaluation) for row in get_tables(dataset)[-2].rows] == [1, 1, 0, 0, 0]

    stdout, changes = StringIO(), [f"--set={key}={value}" for key, value in FAST_SETTINGS.items()]
    call_command(
        "tables", dataset.name, "--table=8", "--table=9", *changes, "--json", stdout=stdout
    )
    assert Job.objects.filter(kind="train").count() == 1
    assert Job.objects.filter(kind="evaluate").count() == 5

    *_, table_8, table_9 = get_tables(dataset)
    reports = json.loads(stdout.getvalue())["tables"]
    assert reports == json.loads(
        json.dumps([build_table_report(table_8), build_table_report(table_9)])
    )
    assert table_8.changes == FAST_SETTINGS
    initial, *_, greedy, _ = table_8.rows
    assert initial.cells[:4] == ("", "", "", f"{initial.evaluation.measures['per_pixel']:.1f}")
    assert greedy.cells[0] == str(greedy.evaluation.measures["instances"])
    assert table_9.rows[2].cells == greedy.cells[1:]
    assert f"| {greedy.cells[1]} (44.4 / 20.0)" in format_table_report(reports[0])

    assert get_figure_10_evaluations(dataset) == {}
    fill_tables(dataset, [TABLES[4]], FAST_SETTINGS, lambda description, job: wait_for_job(job))
    assert get_figure_10_evaluations(dataset)["Combined"].config == FIGURE_10[
        "Combined"
    ].build_config(BASE_CONFIG.changed(FAST_SETTINGS))
