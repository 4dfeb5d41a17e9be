import os

from ftsite.environment import make_paths_absolute


def test_make_paths_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FT_HOME", "data")
    monkeypatch.setenv("FT_SERVER_BIN", "bin:/usr/bin")
    make_paths_absolute()

    assert os.environ["FT_HOME"] == f"{tmp_path}/data"
    assert os.environ["FT_SERVER_BIN"] == f"{tmp_path}/bin:/usr/bin"
