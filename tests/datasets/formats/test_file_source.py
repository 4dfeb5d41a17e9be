import stat
import zipfile

import pytest

from datasets.formats import limits
from datasets.formats.file_source import open_source
from ftsite.errors import UserError
from tests.datasets.formats.files import write_files


def create_zip(directory, members):
    with zipfile.ZipFile(directory / "upload.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return directory / "upload.zip"


def test_open_source_strips_zip_root_and_system_files(tmp_path):
    system_files = ["__MACOSX/set/._a.jpg", "set/.DS_Store", "set/sub/Thumbs.db", ".DS_Store"]
    members = dict.fromkeys(system_files, "") | {"set/a.JPG": "a", "set\\sub\\b.xml": "b"}
    source = open_source(create_zip(tmp_path, members))
    assert (source.names, source.image_names, source.skip_log) == (
        ["a.JPG", "sub/b.xml"],
        ["a.JPG"],
        [],
    )
    assert source.read_file("sub/b.xml") == b"b"


def test_open_source_keeps_single_subdirectory(tmp_path):
    assert open_source(write_files(tmp_path, {"sub/a.jpg": ""})).names == ["sub/a.jpg"]


def test_open_source_normalizes_macos_zip_names(tmp_path):
    path = create_zip(tmp_path, {"cafeXX.jpg": ""})
    path.write_bytes(path.read_bytes().replace(b"eXX", "e\u0301".encode()))
    assert open_source(path).names == ["caf\xe9.jpg"]


def test_open_source_skips_zip_members_outside_root(tmp_path):
    link = zipfile.ZipInfo("link.jpg")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    escaping_members = ["../up.jpg", "/root.jpg", "C:\\drive.jpg", "a\\..\\..\\b.jpg", link]
    escaping_members += [" ../up.jpg", " /abs/x.jpg", "\u200b../up.jpg", "a/.. /.. /b.jpg"]
    source = open_source(create_zip(tmp_path, dict.fromkeys([*escaping_members, "a.jpg"], "../x")))
    assert source.names == ["a.jpg"]
    assert [("outside" in record.reason) for record in source.skip_log] == [True] * 9


def test_open_source_follows_only_symlinks_inside_root(tmp_path):
    write_files(tmp_path, {"private/a.jpg": "secret", "set/a.jpg": "a"})
    links = {"in.jpg": "a.jpg", "out.jpg": "../private/a.jpg", "dir": "../private", "loop": "."}
    for name, target in links.items():
        (tmp_path / "set" / name).symlink_to(target)
    source = open_source(tmp_path / "set")
    assert source.names == ["a.jpg", "in.jpg"]
    assert {record.file for record in source.skip_log} == {"out.jpg", "dir"}


@pytest.mark.parametrize(
    ("limit", "name"),
    [
        ("MAX_FILES", "file count"),
        ("MAX_UNPACKED_BYTES", "unpacked size"),
        ("MAX_FILE_BYTES", "file size"),
    ],
)
def test_limit_error_names_exceeded_limit(tmp_path, monkeypatch, limit, name):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(UserError, match=f"{name} limit"):
        open_source(create_zip(tmp_path, {"a": "aa", "b": "bb"})).read_file("a")


def test_open_source_rejects_truncated_zip(tmp_path):
    path = create_zip(tmp_path, {"a": "a"})
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(UserError, match="complete zip"):
        open_source(path)
