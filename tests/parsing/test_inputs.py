import zipfile

import pytest

from ftsite.errors import UserError
from parsing.inputs import InputReader, collect_from_paths
from tests.datasets.formats.files import create_oversized_bmp


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def collect_names(paths, output_directory):
    return [reference.name for reference in collect_from_paths(paths, output_directory).references]


def test_read_photo_refuses_oversized_photo_from_its_header(tmp_path):
    (tmp_path / "a.bmp").write_bytes(create_oversized_bmp())
    references = collect_from_paths([tmp_path], tmp_path / "out").references
    with pytest.raises(UserError, match="pixel limit of 120,000,000 for BMP"):
        InputReader(references).read_photo(references[0])


def test_collect_from_paths_keeps_subdirectory_and_lists_other_files(tmp_path):
    create_files(tmp_path, "in/images/a.JPG", "in/images/notes.txt", "in/images/._a.JPG")
    create_files(tmp_path, "in/b.heic", "in/c.avif", "in/d.gif")
    inputs = collect_from_paths([tmp_path / "in"], tmp_path / "out")
    assert [item.name for item in inputs.references] == ["b.heic", "c.avif", "images/a.JPG"]
    expected_files = [str(tmp_path / "in/d.gif"), str(tmp_path / "in/images/notes.txt")]
    assert [record["file"] for record in inputs.skipped] == expected_files


def test_collect_from_paths_adds_subdirectories_only_on_stem_collision(tmp_path):
    create_files(tmp_path, "monday/a.jpg", "tuesday/b.jpg", "loose/A.png")
    with zipfile.ZipFile(tmp_path / "friday.zip", "w") as archive:
        archive.writestr("c.jpg", "")
    paths = [tmp_path / name for name in ("monday", "tuesday", "friday.zip", "loose/A.png")]
    assert collect_names(paths[:3], tmp_path / "out") == ["a.jpg", "b.jpg", "c.jpg"]
    expected = ["monday/a.jpg", "tuesday/b.jpg", "friday/c.jpg", "loose/A.png"]
    assert collect_names(paths, tmp_path / "out") == expected


def test_collect_from_paths_deduplicates_paths(tmp_path):
    create_files(tmp_path, "a.jpg")
    paths = [tmp_path / "a.jpg", tmp_path / "x/../a.jpg", tmp_path / "a.jpg"]
    assert collect_names(paths, tmp_path) == ["a.jpg"]


def test_collect_from_paths_excludes_previous_outputs(tmp_path):
    create_files(
        tmp_path, "a.jpg", "a.png", "a.json", "a.overlay.jpg", "b.overlay.jpg", "out/images/a.jpg"
    )
    assert collect_names([tmp_path], tmp_path / "out") == ["a.jpg", "b.overlay.jpg"]


def test_collect_from_paths_reports_missing_path(tmp_path):
    with pytest.raises(UserError, match=r"no photo, directory or zip at .*typo"):
        collect_from_paths([tmp_path / "typo"], tmp_path)
