"""Checked values out of JSON that a person may have typed."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from partwise.errors import PartwiseError
from partwise.files.limits import check_file
from partwise.files.text import decode
from partwise.shape import Ints

_WANTED = {
    (): "a finite number",
    (2,): "two numbers",
    (3,): "three numbers",
    (2, 2): "two ranges",
    (4, 4): "4 rows of 4",
}


def read_json(path: Path) -> Any:
    check_file(path)
    if not (text := decode(path.read_bytes())).strip():
        raise PartwiseError("is empty")
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise PartwiseError(f"is cut short or is not valid JSON: {error}") from error


def numbers_in(entry: dict[str, Any], owner: str, sizes: dict[str, tuple[int, ...]]) -> dict[str, Any]:
    """For each key, a float or nested tuples of them."""

    def read(value: Any, key: str, size: tuple[int, ...]) -> Any:
        if not size and type(value) in (int, float) and abs(value) <= sys.float_info.max:
            return float(value)
        if not size or not isinstance(value, list) or len(value) != size[0]:
            wanted = _WANTED.get(sizes[key], "numbers")
            raise PartwiseError(f'a {owner}\'s "{key}" must be {wanted}, and not hold {quoted(value)}')
        return tuple(read(own, key, size[1:]) for own in value)

    return {key: read(entry.get(key), key, size) for key, size in sizes.items()}


def whole_numbers(entries: list[Any], key: str, thing: str) -> Ints:
    """The list under `key`, each entry of which is the index of a `thing`."""
    if set(map(type, entries)) - {int}:  # NumPy would quietly take 1.5, true or "1".
        place = next(place for place, entry in enumerate(entries) if type(entry) is not int)
        raise PartwiseError(f"{key}[{place}] must be a whole number, not {quoted(entries[place])}")
    try:
        return np.array(entries, np.int64)
    except OverflowError as error:
        raise PartwiseError(f"{key} names a {thing} that does not exist") from error


def text_in(entry: dict[str, Any], key: str) -> str | None:
    """An optional string. A blank one is none."""
    value = entry.get(key)
    if value is not None and not isinstance(value, str):
        raise PartwiseError(f'"{key}" must be text in quotes, not {quoted(value)}')
    return (value or "").strip() or None


def quoted(value: object) -> str:
    return json.dumps(value)[:40]
