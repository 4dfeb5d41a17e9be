import pytest
from django.urls import reverse

from parsing.dashboard.links import build_url


@pytest.mark.parametrize(
    ("url_name", "ids", "query"),
    [
        ("home", (), {}),
        ("try", (), {"parse": []}),
        ("upload", (7,), {"parse": [7, 8]}),
        ("exemplar-crop", (1234, 0), {}),
        ("evaluated-image", (2, 1), {"name": "a&b {c}"}),
    ],
)
def test_build_url_equals_reverse(url_name, ids, query):
    expected = reverse(f"dashboard:{url_name}", args=ids, query=query)
    assert build_url(url_name, *ids, **query) == expected


def test_build_url_rejects_non_integer_id():
    with pytest.raises(ValueError, match="format code 'd'"):
        build_url("image", "../1")
