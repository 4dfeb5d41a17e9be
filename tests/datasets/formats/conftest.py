import itertools

import pytest

from tests.datasets.formats.files import read_collection, write_files


@pytest.fixture
def import_files(tmp_path):
    """Return a function that writes `files` (path -> content) to a new directory and reads it."""
    counter = itertools.count()

    def import_files(files, order="auto"):
        return read_collection(write_files(tmp_path / str(next(counter)), files), order)

    return import_files
