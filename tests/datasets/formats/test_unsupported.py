import pytest

from datasets.formats.unsupported import identify_format


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("a.jpg.json", b'{"objects": [{"classTitle": "car"}]}', "Supervisely JSON"),
        ("a.csv", b"filename,class,xmin,ymin,xmax,ymax", "TensorFlow Object Detection CSV"),
        ("a.txt", b"Car" + b" 1.5" * 14, "KITTI text"),
        ("a.json", b'{"setting": 1}', None),
    ],
)
def test_identify_format_names_known_formats(name, data, expected):
    assert identify_format(name, data) == expected
