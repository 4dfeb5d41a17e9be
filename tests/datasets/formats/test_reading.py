import pytest

from datasets.formats import limits
from ftsite.errors import UserError
from tests.datasets.formats.files import (
    create_photo,
    make_json_shape,
    make_labelme_json,
    make_labelme_xml,
    make_rectangle,
    make_xml_object,
)

JPEG = create_photo()
VALID_FILES = {
    "valid.jpg": JPEG,
    "valid.json": make_labelme_json(make_json_shape(), path="valid.jpg"),
}


def test_read_batch_distinguishes_negative_from_unannotated_photo(import_files):
    result = import_files(
        {"a.jpg": JPEG, "a.xml": make_labelme_xml(), "b.jpg": JPEG, "README.md": "Hello"}
    )
    assert (result.labels_by_photo, result.items["b.jpg"].scene) == ({"a.jpg": []}, None)
    assert result.skipped == []


def test_survey_batches_unannotated_photos(import_files):
    result = import_files({f"{number}.jpg": JPEG for number in range(70)})
    assert (result.survey.format, len(result.survey.batches), len(result.items)) == (
        None,
        2,
        70,
    )


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("a.xml", make_labelme_xml(make_xml_object())[:-20], "not valid XML"),
        (
            "a.xml",
            '<!DOCTYPE a [<!ENTITY e SYSTEM "valid.json">]>'
            + make_labelme_xml(make_xml_object("&e;")),
            "entities",
        ),
        ("a.xml", "<annotations><track/></annotations>", "Video tracks"),
        ("a.json", '{"shapes": [', "not valid JSON"),
        pytest.param("a.json", '{"shapes": ' + "[" * 1_000_000, "nested too deeply", id="deep"),
        ("a.json", '{"shapes": null}', "list of `shapes`"),
        ("a.json", "", "is empty"),
        ("a.json", "[]", "none of the formats"),
        ("a.txt", "a caption", "none of the formats"),
        ("a.json", '{"objects": [{"classTitle": "car"}]}', "Supervisely JSON is not supported"),
        ("boxes.csv", "filename,xmin,ymin,xmax,ymax", "Object Detection CSV is not supported"),
    ],
)
def test_survey_skips_invalid_file_and_fails_without_valid_one(
    import_files, name, content, expected_message
):
    result = import_files(VALID_FILES | {name: content, "a.jpg": JPEG})
    assert list(result.labels_by_photo) == ["valid.jpg"]
    assert [(record.file, expected_message in record.reason) for record in result.skipped] == [
        (name, True)
    ]
    with pytest.raises(UserError, match=expected_message):
        import_files({name: content, "a.jpg": JPEG})


def test_read_batch_reports_unreadable_photos(import_files):
    result = import_files(
        VALID_FILES
        | {"a.jpg": JPEG[:-400], "a.json": make_labelme_json(make_json_shape()), "b.gif": ""}
    )
    assert result.items["a.jpg"].data is None
    assert [record.file for record in result.skipped] == ["b.gif", "a.jpg"]


def test_read_batch_skips_invalid_shapes_and_keeps_valid_ones(import_files, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VERTICES", 4)
    shapes = {
        "no area": make_json_shape(points=[[1, 1], [9, 9]]),
        "no area in": make_json_shape(points=make_rectangle(50, 0, 60, 9)),
        "finite": make_json_shape(points=[[1, 1], [9, None], [5, 5]]),
        "pairs": make_json_shape(points=[1, 2, 3]),
        "'points' is missing": {"label": "car"},
        "vertex limit": make_json_shape(points=[*make_rectangle(), [0, 0]]),
        "`cuboid`": make_json_shape(shape_type="cuboid"),
    }
    result = import_files(
        {"a.jpg": JPEG, "a.json": make_labelme_json(*shapes.values(), make_json_shape("bus"))}
    )
    reasons = {record.object: record.reason for record in result.skipped}
    assert result.labels == ["bus"]
    for number, expected_message in enumerate(shapes, 1):
        assert expected_message in reasons[f"shape {number} (car)"]


def test_read_batch_leaves_photo_unannotated_if_all_shapes_are_invalid(import_files):
    result = import_files(
        VALID_FILES | {"a.jpg": JPEG, "a.json": make_labelme_json({"label": "car"})}
    )
    assert list(result.labels_by_photo) == ["valid.jpg"]
    assert "left unannotated" in result.report


def test_skip_log_truncates_and_sanitizes_quoted_text(import_files):
    line = make_json_shape("\0\x1b\ud800" + "x" * 9000, shape_type="line")
    [record] = import_files({"a.jpg": JPEG, "a.json": make_labelme_json(line)}).skipped
    assert record.object.isprintable()
    assert len(record.object) < 600


def test_read_batch_ignores_shape_without_class(import_files):
    result = import_files({"a.jpg": JPEG, "a.json": make_labelme_json(make_json_shape(" "))})
    assert (result.scene.objects[0].ignore, result.class_names) == (True, [])
    assert "no class" in result.report
