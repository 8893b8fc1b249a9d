"""The errors that a user can cause and mend. Any other exception is a bug."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike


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
