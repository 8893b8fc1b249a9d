"""What a user is told: notes, progress, and the errors that they can cause and mend. Any other exception is a bug."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from os import PathLike
from typing import TypeAlias

OnNote: TypeAlias = Callable[[str], None]  # Is given one line.
OnSkip: TypeAlias = Callable[[str, str], None]  # Is given an input that is left out, and the reason.
OnStage: TypeAlias = Callable[[str, float], None]  # Is given a stage's name, and the fraction of it that is done.

# For each module, its extra and its packages, which are the way for those who have no checkout.
_LEARN = "learn", "torch scikit-learn matplotlib"
_EXTRA_AND_PACKAGES = {
    "cascadio": ("cad", "cascadio"),
    "laspy": ("scans", "'laspy[lazrs]'"),
    "lazrs": ("scans", "'laspy[lazrs]'"),
    "lzf": ("scans", "python-neo-lzf"),
    "pyproj": ("scans", "pyproj"),
    "distributed": ("cluster", "distributed"),
    "torch": _LEARN,
    "sklearn": _LEARN,
    "matplotlib": _LEARN,
}


class PartwiseError(Exception):
    """Bad input. The message is one line that names the cause, and the file where there is one."""


@contextmanager
def prefix_errors(source: str | PathLike[str]) -> Iterator[None]:
    """Put `source` in front of any bad-input or operating-system error raised inside."""
    try:
        yield
    except PartwiseError as error:
        raise PartwiseError(f"{source}: {error}") from error
    except OSError as error:
        raise PartwiseError(f"{source}: {(error.strerror or str(error)).lower()}") from error


def abbreviate_list(items: Sequence[object], limit: int, before_count: str = " and ") -> str:
    """The first `limit` items for a message, and how many are left out: "a, b and 3 more"."""
    listed = ", ".join(map(str, items[:limit]))
    return f"{listed}{before_count}{len(items) - limit:,} more" if len(items) > limit else listed


def require_extra(purpose: str, *modules: str) -> None:
    """Raise PartwiseError, with the command that mends it, unless these are installed. Nothing is imported."""
    for module in modules:
        if find_spec(module) is None:
            extra, packages = _EXTRA_AND_PACKAGES[module]
            raise PartwiseError(
                f"{purpose} needs the `{extra}` extra: "
                f"run pip install '.[{extra}]' in partwise's folder, or pip install {packages}"
            )
