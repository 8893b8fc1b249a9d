import io
import sys

from partwise.cli.console import FileProgressBar, print_note, progress_display


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_log_gets_a_line_for_each_quarter(capsys):
    with progress_display() as progress:
        for done in 0, 0.1, 0.3, 0.4, 1:
            progress("guide", done)
    assert capsys.readouterr().err == "guide: 0%\nguide: 25%\nguide: 100%\n"


def test_a_terminal_keeps_a_line_for_each_stage(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with progress_display() as progress:
        for stage, done in ("guide", 0.5), ("guide", 1), ("pose", 1):
            progress(stage, done)
    lines = [line.rpartition("\r")[2].partition("|")[0] for line in terminal.getvalue().split("\n")]
    assert lines == ["guide: 100%", "pose: 100%", ""]


def test_a_line_under_the_bar_of_files_stays_whole(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with FileProgressBar() as bar:
        bar.update(0, 2)
        with bar.paused():
            print_note(line := "error: " + 300 * "x")
    assert "0/2" in terminal.getvalue() and f"\r{line}\n" in terminal.getvalue()
