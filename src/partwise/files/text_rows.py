"""The text formats' common ground: lines of numbers, parsed without a Python loop."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.geometry.ragged import starts_of
from partwise.shape import Ints

# Microsoft's C library prints 1.#INF, -1.#IND and 1.#QNAN, and rounds their letters as if they were digits: 1.#J.
_INFINITY = re.compile(r"1[.,]#INF\S*", re.IGNORECASE)
_NAN = re.compile(r"1[.,]#[IJQRS]\S*", re.IGNORECASE)
_COMMENT = re.compile(r"#(?!(?<=1[.,]#)[IJQRS]).*")
_ONLY_DECIMAL_COMMA = re.compile(r",(?:(?!\d{3}(?!\S))|(?<=\d{4},)|(?<!\d\d,)(?<![1-9],))")
_WHOLE_NUMBER = re.compile(r"(?<!\S)[-+]?\d+(?!\S)")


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
    return _COMMENT.sub("", text)


def parse_rows(text: str, kind: type[float] | type[int] = float) -> Rows:
    """One row for each line that is not blank. Floats may have decimal commas, and Windows's spellings of NaN."""
    if kind is float and "#" in text:
        text = _NAN.sub("nan", _INFINITY.sub("inf", text))
    sizes = words_per_line(text)
    values = np.empty(0, kind)
    if sizes.size:
        with suppress(ValueError):
            values = np.fromstring(_with_decimal_points(text) if kind is float else text, kind, sep=" ")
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


def _with_decimal_points(text: str) -> str:
    if "," not in text:
        return text
    comma = text.index(",")
    word = text[max(0, comma - 12) : comma + 1].split()[-1] + text[comma : comma + 12].split()[0][1:]
    if "." in text:
        raise PartwiseError(f"has both decimal points and commas in its numbers, as in {word!r}; write only points")
    if not _ONLY_DECIMAL_COMMA.search(text) and _WHOLE_NUMBER.search(text):
        raise PartwiseError(f"the comma in {word!r} could be decimal or mark thousands; write decimal points")
    return text.replace(",", ".")


def _describe_bad_number(text: str, kind: type[float] | type[int]) -> str:
    expected = "a whole number" if kind is int else "a number"
    for word in re.finditer(r"\S+", text, re.ASCII):
        try:
            kind(word[0].replace(",", ".").partition("(")[0])
        except ValueError:
            return f"has {word[0][:24]!r} where {expected} should be"
    return f"has something else where {expected} should be"
