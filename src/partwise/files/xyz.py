"""Text clouds: a point a line, as scanners and spreadsheets write them."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from partwise.errors import PartwiseError
from partwise.files.colour_values import as_colours
from partwise.files.indices import check_point_count
from partwise.files.limits import check_lines
from partwise.files.point_columns import cloud_from_columns, split_normals
from partwise.files.point_fields import COLOUR_NAMES, NORMAL_NAMES
from partwise.files.text import decode
from partwise.shape import Floats, Shape

_NUMBER = re.compile(r"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_COUNT = re.compile(r"\d{1,18}", re.ASCII)
_QUOTED_DECIMAL_COMMA = re.compile(r'"([-+]?\d+),(\d+(?:[eE][-+]?\d+)?)"')
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:DIV/0|NULL|NUM|REF|VALUE)!)")
_UNIT = re.compile(r"[ _]*[(\[].*?[)\]]")
_AXIS = re.compile(r"(?:(?:coord|pos|position|points?)[ _.:]*)?([xyz])(?:[ _.]*(?:[mc]?m|ft|in|coord|coordinate))?")
_SURVEY_NAMES = {"easting": "x", "northing": "y", "elevation": "z", "height": "z"}
_OPENING_BYTES = 1 << 14


def read_xyz(data: bytes, path: Path, columns: Sequence[str] | None = None) -> Shape:
    """`columns` are those of x, y and z, and perhaps of a normal: each a header's name, or a number counted from 1."""
    if b"\0" in data:
        raise PartwiseError("holds zero bytes: it is corrupt, or is not UTF-8 text")
    check_lines(data, rb'[ \t"]*+[-+.\d]', "points")
    text = decode(data)
    if cell := _SPREADSHEET_ERROR.search(text):  # It would pass for a comment, and its point would vanish.
        number = text.count("\n", 0, cell.start()) + 1
        raise PartwiseError(f"line {number} has {cell[0]!r} where a number should be")
    lines = text.split("\n")
    first, names, count = _read_header(lines)
    # Blank lines stay for now, so that a message can give a line's number.
    body = [line.partition("#")[0].partition("//")[0].rstrip(" \t,;") for line in lines[first:]]
    if not (rows := [line for line in body if line]):
        raise PartwiseError("has no lines that start with x, y and z")
    if count is not None and count != len(rows):  # A PTS file may hold several scans, each with its count.
        count += sum(int(row) for row in rows if _COUNT.fullmatch(row.strip()))
        rows = [row for row in rows if not _COUNT.fullmatch(row.strip())]
    if count is not None:
        check_point_count(len(rows), count)

    separator = _separator(rows[0])
    fields = _fields(rows[0], separator)
    position, normal = _named(names, ("x", "y", "z")), _named(names, *NORMAL_NAMES)
    colour = _named(names, *COLOUR_NAMES[1:4]) if len(names) == len(fields) else []
    rows = _with_decimal_points(rows, separator, len(names) or 3)
    if columns is not None:
        chosen = _chosen(columns, lines[:first], separator, len(fields))
        try:
            table = np.loadtxt(rows, delimiter=separator, usecols=chosen, comments=None, quotechar='"', ndmin=2)
        except ValueError as error:
            raise PartwiseError(_describe_bad_line(body, first, separator, chosen)) from error
        return Shape.from_points(table[:, :3].copy(), table[:, 3:].copy() if len(chosen) == 6 else None)
    if normal or colour or position not in ([], [0, 1, 2]):
        if len(names) != len(fields):
            raise PartwiseError(f"its header names {len(names)} columns, but its first point has {len(fields)}")
        used = position + normal + colour
    else:
        used = [0, 1, 2, *(i for i in range(3, len(fields)) if _NUMBER.fullmatch(fields[i]))]
    try:
        table = np.loadtxt(rows, delimiter=separator, usecols=used, comments=None, quotechar='"', ndmin=2)
    except ValueError as error:
        raise PartwiseError(_describe_bad_line(body, first, separator, used)) from error
    if len(names) != len(fields):
        _refuse_numbering(table, fields, rows)
        return cloud_from_columns(table, intensity_first=path.suffix.lower() == ".pts")
    # Columns that the header calls something else are no colour.
    normals = table[:, 3:6].copy() if normal else None if colour else split_normals(table[:, 3:])[0]
    return Shape.from_points(table[:, :3].copy(), normals, colours=as_colours(table[:, -3:]) if colour else None)


def _chosen(columns: Sequence[str], header: list[str], separator: str | None, width: int) -> list[int]:
    if len(columns) not in (3, 6):
        raise PartwiseError("--columns takes three columns, for x, y and z, or six, with a normal")
    known = {str(i + 1): i for i in range(width)}
    for line in header:
        known |= {name.lower(): i for i, name in enumerate(_fields(line.lstrip("#/ "), separator))}
    if missing := [each for each in columns if each.strip().lower() not in known]:
        raise PartwiseError(f"has no column {missing[0]!r}")
    return [known[each.strip().lower()] for each in columns]


def is_point_table(path: Path) -> bool:
    """Whether a CSV file opens as a cloud does: with a header that has x, y and z, or with none and only numbers."""
    try:
        with path.open("rb") as file:
            lines = decode(file.read(_OPENING_BYTES)).split("\n")
    except OSError:
        return False
    first, names, _ = _read_header(lines)
    if names or first == len(lines):
        return bool(names)
    has_header = any(line.strip()[:1] not in "#/" and not _COUNT.fullmatch(line.strip()) for line in lines[:first])
    words = _words(lines[first])
    return not has_header and len(words) >= 3 and all(map(_NUMBER.fullmatch, words))


def _read_header(lines: list[str]) -> tuple[int, list[str], int | None]:
    """The index of the first point's line, the columns' names if x, y and z are among them, and the declared count."""
    names: list[str] = []
    count = None
    for index, line in enumerate(lines):
        words = _words(line)
        if len(words) == 1 and _COUNT.fullmatch(words[0]):
            count = int(words[0])
        elif _is_point(words) or _fits_header(line, names):
            return index, names, count
        elif {"x", "y", "z"} <= set(found := _column_names(line)):
            is_prose = (":" in line or line.lstrip().startswith(("#", "//"))) and found[0] not in ("x", "id", "index")
            names = names if is_prose else found
    return len(lines), names, count


def _words(line: str) -> list[str]:
    return re.split(r"[\s,;]+", line.replace('"', " ").strip(" \t,;"))


def _is_point(words: list[str]) -> bool:
    """Even one that starts with a name or a spoilt number, so that no point is lost to the header."""
    numeric = [bool(_NUMBER.fullmatch(word)) for word in words]
    return numeric[0] or (len(words) >= 3 and all(numeric[1:3]) and not words[0].startswith(("#", "//")))


def _fits_header(line: str, names: list[str]) -> bool:
    """Whether it has a number under x, y or z, whatever text the columns before hold."""
    fields = _fields(line, _separator(line)) if names and not line.lstrip().startswith(("#", "//")) else []
    return len(fields) == len(names) and any(_NUMBER.fullmatch(fields[i]) for i in _named(names, ("x", "y", "z")))


def _refuse_numbering(table: Floats, fields: list[str], rows: list[str]) -> None:
    """With no header to tell, numbered rows or columns would pass for coordinates."""
    advice = "name the columns x, y and z in a header"
    if fields == [str(column) for column in range(len(fields))] and "," in rows[0] and "." in "".join(rows[1:2]):
        raise PartwiseError(f"its first line, {rows[0][:40]!r}, could be a point or the columns' numbers; {advice}")
    if min(table.shape) > 3 and (table[:, 0] % 1 == 0).all() and (np.diff(table[:, 0]) > 0).all():
        raise PartwiseError(f"its first column could be x or the points' numbers; {advice}")


def _column_names(line: str) -> list[str]:
    line = _UNIT.sub("", line.lower().lstrip("#/ ").rstrip(" \t,;"))
    separator = next((each for each in ";,\t" if each in line), None)
    names = _fields(line, separator)
    if {"x", "y", "z"} <= set(names):
        return names
    return [axis[1] if (axis := _AXIS.fullmatch(name)) else _SURVEY_NAMES.get(name, name) for name in names]


def _named(names: list[str], *choices: tuple[str, str, str]) -> list[int]:
    """The columns of the first choice whose names are all there."""
    return next(([names.index(name) for name in wanted] for wanted in choices if set(wanted) <= set(names)), [])


def _separator(row: str) -> str | None:
    """None for any white space. In `1,5 2,5 3,5` the commas are decimal, and in `1, 2, 3` they are not."""
    if ";" in row:
        return ";"
    words = row.split()
    if "," in row and (len(words) < 3 or any(word.endswith(",") or word.count(",") > 1 for word in words)):
        return ","
    return "\t" if row.strip().count("\t") >= 2 and "\t\t" not in row and not row.startswith("\t") else None


def _fields(row: str, separator: str | None) -> list[str]:
    try:
        fields = next(csv.reader([row], delimiter=separator)) if separator else row.split()
    except csv.Error as error:
        raise PartwiseError("has a line that is too long to be a point") from error
    return [field.strip(' \t"') for field in fields]


def _with_decimal_points(rows: list[str], separator: str | None, width: int) -> list[str]:
    """Refuses commas that could be read in two ways. `width` is how many columns there are known to be."""
    text = "\n".join(rows)
    if separator != ",":
        if "," not in text:
            return rows
        if re.search(r"\d\.\d", text):
            raise PartwiseError("has both commas and points in its numbers; write them with no thousands separators")
        return text.replace(",", ".").split("\n")
    if '"' in text:
        return _QUOTED_DECIMAL_COMMA.sub(r"\1.\2", text).split("\n")
    if "." not in text and text.count(",") > (width - 1) * len(rows):
        raise PartwiseError(
            f"its commas could be decimal commas or separators, as in {rows[0][:40]!r}; "
            "separate the columns with semicolons, or name them all in a header"
        )
    return rows


def _describe_bad_line(body: list[str], first: int, separator: str | None, columns: list[int]) -> str:
    for number, line in enumerate(body, first + 1):
        if not line:
            continue
        fields = _fields(line, separator)
        for column in columns:
            if column >= len(fields):
                return f"line {number} has fewer than {max(columns) + 1} columns: {line[:40]!r}"
            if not _NUMBER.fullmatch(fields[column]):
                return f"line {number} has {fields[column][:24]!r} where a number should be"
    return "has something else where a number should be"
