"""The terminal. Results go to standard output, and all else to standard error."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn, TimeRemainingColumn


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """`partwise label folder | head` still labels the whole folder."""
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), self.file.fileno())


_stdout, _stderr = _Console(), _Console(stderr=True)


def print_lines(lines: Iterable[str]) -> None:
    _stdout.out("\n".join(_escape_unprintable(line, _stdout) for line in lines), highlight=False)


def print_note(line: str) -> None:
    _stderr.out(_escape_unprintable(line, _stderr), highlight=False)


@contextmanager
def progress_display() -> Iterator[Callable[[str, float], None]]:
    """Gives a function that takes a stage and the share done: a bar on a terminal, and a line a quarter in a log."""
    bars = Progress(*Progress.get_default_columns()[:-1], TimeElapsedColumn(), console=_stderr)
    tasks: dict[str, TaskID] = {}
    logged: set[tuple[str, int]] = set()

    def update(stage: str, done: float) -> None:
        if _stderr.is_terminal:
            if stage not in tasks:
                bars.start()
                tasks[stage] = bars.add_task(stage, total=1)
            bars.update(tasks[stage], completed=done)
        elif (stage, quarter := int(4 * done)) not in logged:
            logged.add((stage, quarter))
            print_note(f"{stage}: {25 * quarter}%")

    try:
        yield update
    finally:
        if tasks:
            bars.stop()


class FileProgressBar:
    """How many of the files are finished, on a terminal and for more than one. It leaves no trace."""

    def __init__(self) -> None:
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()
        self._bar = Progress(*columns, console=_stderr, transient=True, redirect_stdout=False, redirect_stderr=False)
        self._task = self._bar.add_task("files")
        self.total = 0

    def update(self, finished: int, total: int) -> None:
        self.total = total
        self._bar.update(self._task, completed=finished, total=total)
        if total > 1 and _stderr.is_interactive:
            self._bar.start()

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Results are on another stream, and would land in the middle of the bar."""
        was_shown = self._bar.live.is_started
        self.close()
        yield
        if was_shown:
            self._bar.start()


def _escape_unprintable(line: str, console: Console) -> str:
    """A label or a file's name stays text: it cannot move the cursor, start a line, or fail to encode."""
    plain = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)
    return plain.encode(console.encoding, "replace").decode(console.encoding)
