"""The errors that a user can cause and mend. Any other exception is a bug."""

from collections.abc import Iterator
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
