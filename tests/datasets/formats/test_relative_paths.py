import pytest

from datasets.formats.relative_paths import normalize_relative_path, validate_relative_path
from ftsite.errors import UserError


def test_normalize_relative_path_strips_each_component():
    assert normalize_relative_path(".\\ set /./sub//a.jpg\n") == "set/sub/a.jpg"


@pytest.mark.parametrize(
    "path",
    [
        *("", ".", "/a", "../a", " ../a", " /a", "a/ ../b", "a//b", "a/", "a\\b", "C:/a", "a\0"),
        *("\xe9" * 128, "a/" * 512 + "b"),
    ],
    ids=lambda path: ascii(path[:12]),
)
def test_validate_relative_path_rejects_unwritable_path(path):
    with pytest.raises(UserError):
        validate_relative_path(path)


@pytest.mark.parametrize("path", ["a..b/c d.jpg", "a" * 255])
def test_validate_relative_path_returns_valid_path(path):
    assert validate_relative_path(path) == path
