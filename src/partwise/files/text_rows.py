"""The text formats' common ground: lines of numbers, parsed without a Python loop."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.geometry.ragged import starts_of
from partwise.shape import Ints


class Rows(NamedTuple):
    """Rows of any lengths. Row i is `values[starts[i] :][: sizes[i]]`."""

    values: NDArray[Any]
    starts: Ints
    sizes: Ints

    def section(self, first: int, end: int) -> "Rows":
        return Rows(self.values, self.starts[first:end], self.sizes[first:end])

    def leading(self, count: int, what: str) -> NDArray[Any]:
        """(R, count) the first numbers of each row. `what` names a row, should one be too short."""
        if (short := np.flatnonzero(self.sizes < count)).size:
            raise PartwiseError(f"{what} {short[0] + 1} has fewer than {count} numbers")
        return self.values[self.starts[:, None] + np.arange(count)]

    def column_or_zero(self, index: int) -> NDArray[Any]:
        """(R,) one number of each row, and 0 for rows that end before it."""
        return np.where(self.sizes > index, self.values.take(self.starts + index, mode="clip"), 0)


def without_comments(text: str) -> str:
    return re.sub(r"#.*", "", text)


def parse_rows(text: str, kind: type[float] | type[int] = float) -> Rows:
    """One row for each line that is not blank."""
    sizes = words_per_line(text)
    values = np.empty(0, kind)
    if sizes.size:
        with suppress(ValueError):  # Older NumPy stops early instead of raising, so the count is the test.
            values = np.fromstring(text, kind, sep=" ")
    if len(values) != sizes.sum():
        raise PartwiseError(_describe_bad_number(text, kind))
    return Rows(values, starts_of(sizes)[:-1], sizes)


def words_per_line(text: str) -> Ints:
    """(R,) for the lines that are not blank."""
    characters = np.frombuffer(f"\n{text}\n".encode(), np.uint8)
    in_word = characters > ord(" ")
    word_starts = np.flatnonzero(in_word[1:] > in_word[:-1])
    counts = np.diff(np.searchsorted(word_starts, np.flatnonzero(characters == ord("\n"))))
    return counts[counts > 0]


def _describe_bad_number(text: str, kind: type[float] | type[int]) -> str:
    expected = "a whole number" if kind is int else "a number"
    for word in re.finditer(r"\S+", text, re.ASCII):
        try:
            kind(word[0])
        except ValueError:
            return f"has {word[0][:24]!r} where {expected} should be"
    return f"has something else where {expected} should be"
