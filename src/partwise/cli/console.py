"""The terminal. Results go to standard output, and all else to standard error. Only a progress bar imports tqdm."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, TextIO

from partwise.errors import OnStage


def print_lines(lines: Iterable[str]) -> None:
    _print(lines, sys.stdout)


def print_note(line: str) -> None:
    _print([line], sys.stderr)


@contextmanager
def progress_display() -> Iterator[OnStage]:
    """Gives a function of a stage and the fraction done: a bar on a terminal, and a line a quarter in a log."""
    bars: dict[str, Any] = {}
    logged: set[tuple[str, int]] = set()

    def update(stage: str, done: float) -> None:
        if stage not in bars:
            stack.close()  # The last stage's bar stays on its line.
            bars[stage] = _open_bar(stack, desc=stage, total=1, bar_format="{l_bar}{bar}| {elapsed}")
        if bar := bars[stage]:
            bar.update(done - bar.n)
        elif (stage, quarter := int(4 * done)) not in logged:
            logged.add((stage, quarter))
            print_note(f"{stage}: {25 * quarter}%")

    with ExitStack() as stack:
        yield update


class FileProgressBar(ExitStack):
    """How many of the files are finished, on a terminal and for more than one. It leaves no trace."""

    total = 0
    _bar: Any = None

    def update(self, finished: int, total: int) -> None:
        if total > 1 and not self.total:
            self._bar = _open_bar(self, total=total, unit="file", leave=False)
        self.total = total
        if self._bar:
            self._bar.update(finished - self._bar.n)

    def paused(self) -> AbstractContextManager[None]:
        """Hide the bar while lines are printed, which would otherwise appear in the middle of it."""
        return self._bar.external_write_mode() if self._bar else nullcontext()


def _open_bar(stack: ExitStack, **options: Any) -> Any:
    """A progress bar that closes with `stack`, or None unless standard error is a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        return None
    from tqdm import tqdm

    return stack.enter_context(tqdm(miniters=0, dynamic_ncols=True, **options))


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
