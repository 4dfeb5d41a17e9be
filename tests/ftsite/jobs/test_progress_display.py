import sys

from rich.cells import cell_len
from rich.text import Text

from ftsite.jobs.models import Job
from ftsite.jobs.progress_display import open_display

ERASE_LINE = "\x1b[2K"


def make_running_job(title, stage="Reading"):
    return Job(title=title, status="running", stage=stage, progress=0.5, seconds_left=75)


def render_on_terminal(job, monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with open_display() as show_progress:
        show_progress(job)
    stdout, stderr = capsys.readouterr()
    assert stdout == ""
    return stderr


def test_open_display_prints_one_plain_line_per_stage_without_terminal(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    with open_display() as show_progress:
        for stage in ("Reading", "Reading", "Writing"):
            show_progress(make_running_job("Import", stage))

    assert capsys.readouterr() == (
        "",
        "Import: 50%  Reading, about 1 min 15 s left\n"
        "Import: 50%  Writing, about 1 min 15 s left\n",
    )


def test_open_display_shows_title_verbatim_and_erases_bar_on_terminal(monkeypatch, capsys):
    stderr = render_on_terminal(make_running_job("[/b] :cat: {x}"), monkeypatch, capsys)

    assert "━" in stderr
    assert "50%  Reading, about 1 min 15 s left  ([/b] :cat: {x})" in stderr
    assert stderr.endswith(ERASE_LINE)


def test_open_display_truncates_long_title_to_terminal_width(monkeypatch, capsys):
    stderr = render_on_terminal(make_running_job("long title " * 20), monkeypatch, capsys)

    frames = [Text.from_ansi(frame.strip("\r")).plain for frame in stderr.split(ERASE_LINE)]
    frame = next(frame for frame in frames if "Reading" in frame)
    assert "━" in frame
    assert cell_len(frame) <= 80
