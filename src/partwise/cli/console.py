"""The terminal. Results go to standard output, and all else to standard error. Only a progress bar imports rich."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from partwise.errors import OnStage

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


def print_lines(lines: Iterable[str]) -> None:
    _print(lines, sys.stdout)


def print_note(line: str) -> None:
    _print([line], sys.stderr)


@contextmanager
def progress_display() -> Iterator[OnStage]:
    """Gives a function of a stage and the fraction done: a bar on a terminal, and a line a quarter in a log."""
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    bars = Progress(*Progress.get_default_columns()[:-1], TimeElapsedColumn(), console=Console(stderr=True))
    tasks: dict[str, TaskID] = {}
    logged: set[tuple[str, int]] = set()

    def update(stage: str, done: float) -> None:
        if bars.console.is_terminal:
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
        self.total = 0
        self._bar: Progress | None = None

    def update(self, finished: int, total: int) -> None:
        if total > 1 and not self.total:
            from rich.console import Console
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

            if (console := Console(stderr=True)).is_interactive:
                columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn()
                self._bar = Progress(  # Redirected lines would be wrapped, even within a path.
                    *columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False
                )
                self._bar.add_task("files", total=total)
                self._bar.start()
        self.total = total
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=finished)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Hide the bar while lines are printed, which would otherwise land in the middle of it."""
        self.close()
        yield
        if self._bar:
            self._bar.start()


def _print(lines: Iterable[str], stream: TextIO | None) -> None:
    """A label or a file's name stays text: it cannot move the cursor, start a line, or fail to encode."""
    if stream is None:  # It was closed before Python started.
        return
    escaped = ("".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line) for line in lines)
    encoding = stream.encoding or "utf-8"
    try:
        print("\n".join(escaped).encode(encoding, "replace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:  # `partwise label folder | head` still labels the whole folder.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
