import pytest

from datasets.exporting.extraction import extract_download
from datasets.storage.zip_files import open_zip_writer
from ftsite.errors import UserError


def store_download(files):
    with open_zip_writer("cache/test.zip") as write_member:
        for path, text in files.items():
            write_member(path, [text.encode()])
    return "cache/test.zip"


def read_files(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_text() for path in files}


def test_extract_download_overwrites_only_its_own_files(tmp_path):
    (tmp_path / "user.txt").write_text("user data")
    (tmp_path / "photo.jpg").write_text("the same")
    extract_download(store_download({"sub/a.json": "one", "photo.jpg": "the same"}), tmp_path)
    extract_download(store_download({"sub/a.json": "two"}), tmp_path)
    assert read_files(tmp_path) == {
        "user.txt": "user data",
        "photo.jpg": "the same",
        "sub/a.json": "two",
    }
    with pytest.raises(UserError, match=r"photo\.jpg"):
        extract_download(store_download({"photo.jpg": "not the same"}), tmp_path)


def test_extract_download_writes_nothing_if_user_modified_a_file(tmp_path):
    extract_download(store_download({"a.json": "one", "b.json": "one"}), tmp_path)
    (tmp_path / "b.json").write_text("eno")
    with pytest.raises(UserError, match=r"b\.json"):
        extract_download(store_download({"a.json": "two", "b.json": "two"}), tmp_path)
    assert read_files(tmp_path) == {"a.json": "one", "b.json": "eno"}


def test_extract_download_raises_user_error_if_output_directory_is_a_file(tmp_path):
    (tmp_path / "out").write_text("user data")
    with pytest.raises(UserError, match="Cannot write"):
        extract_download(store_download({"a.json": "one"}), tmp_path / "out")


@pytest.mark.parametrize("path", ["../up.txt", " ../up.txt"])
def test_extract_download_refuses_path_outside_output_directory(tmp_path, path):
    with open_zip_writer("cache/unsafe.zip") as write_member:
        write_member(path, [b"content"])
    with pytest.raises(UserError):
        extract_download("cache/unsafe.zip", tmp_path / "out")
    assert not list(tmp_path.rglob("*.txt"))
