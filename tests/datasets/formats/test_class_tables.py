import pytest

from datasets.formats.class_tables import encode_classes_csv
from datasets.scene import Kind, SceneClass
from tests.datasets.formats.files import create_photo, make_json_shape, make_labelme_json


def import_class_table(import_files, table):
    result = import_files(
        {"classes.csv": table, "a.json": make_labelme_json(), "a.jpg": create_photo()}
    )
    classes = [(row.id, row.name, row.kind) for row in result.survey.classes]
    return classes, result.report


@pytest.mark.parametrize(
    "table",
    [
        "id,name,kind\n1,caf\xe9,thing\n7,sky,stuff\n".encode(),
        "sep=;\r\nKind;ID;Name;notes\r\nThing;1;caf\xe9;a, b\r\n;;;\r\nSTUFF;7,0;sky;\r\n".encode(
            "cp1252"
        ),
        "My classes\n\nid\tname\tkind\n1\t caf\xe9 \tthing\n7\tsky\tstuff".encode("utf-16"),
        '"id", "name", "isthing"\r1, "cafe\u0301", 1\r7, "sky", 0'.encode("utf-8-sig"),
    ],
)
def test_read_tables_accepts_spreadsheet_dialects(import_files, table):
    classes, report = import_class_table(import_files, table)
    assert classes == [(1, "caf\xe9", "thing"), (7, "sky", "stuff")]
    is_windows_1252 = table.startswith(b"sep=")
    assert "Windows-1252" in report if is_windows_1252 else not report


def test_read_tables_reports_invalid_cells_and_keeps_valid_rows(import_files):
    classes, report = import_class_table(
        import_files, "id,name,kind\n1,car,thign\nx,bus,thing\n3,sky,\n"
    )
    assert classes == [(1, "car", None), (3, "sky", None)]
    assert "`thign` is neither" in report
    assert "`x` is not an integer" in report
    assert "header row" in import_class_table(import_files, "car,thing\n")[1]


def test_encode_classes_csv_escapes_formulas_and_round_trips(import_files):
    names = ["=1+1", "'@x", 'it\'s, "so"']
    table = encode_classes_csv(
        SceneClass(class_id, name, Kind.THING) for class_id, name in enumerate(names, 1)
    )
    assert b",=" not in table
    assert [name for _, name, _ in import_class_table(import_files, table)[0]] == names


def test_merge_classes_prefers_listed_then_most_frequent_spelling(import_files):
    labels = ["Caf\xe9", " CAFE\u0301\n", "Caf\xe9", "\uff53\uff4b\uff59", "_Background_"]
    files = {
        "a.json": make_labelme_json(*map(make_json_shape, labels)),
        "a.jpg": create_photo(),
        "classes.csv": "name\nSky",
    }
    result = import_files(files)
    assert result.class_names == ["Sky", "Caf\xe9"]
    assert result.labels == ["Caf\xe9"] * 3 + ["Sky", "background"]
    assert result.survey.background
