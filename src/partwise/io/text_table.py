"""The lines, cells and numbers of a text table, with any usual separator, decimal mark and thousands separator."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from partwise.errors import PartwiseError
from partwise.io.point_fields import US_SURVEY_FOOT, CoordinateUnits
from partwise.physics import METRES_PER_UNIT
from partwise.shape import Floats

_EXPONENT, _MISSING = r"(?:[eE][-+]?\d+)?", r"nan(?:\(\w*\))?|inf|infinity|1[.,]#\w+"
_THOUSANDS_MARKS = "'\u2019 \u00a0\u202f"
_GROUPED_NUMBER = rf"\d{{1,3}}(?:[.,{_THOUSANDS_MARKS}]\d{{3}})+(?:[.,]\d*)?"
_NUMBER = re.compile(
    rf"[-+\u2212]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+){_EXPONENT}|{_GROUPED_NUMBER}|({_MISSING}))", re.I | re.ASCII
)
_COUNT = re.compile(r"\d{1,18}", re.ASCII)
_DECIMALS = re.compile(r"[.,](\d*)")
_QUOTED_COMMA = re.compile(rf'"[-+]?[\d.]*,[\d.,]*\d{_EXPONENT}"')
_UNQUOTED_THOUSANDS = re.compile(r"(?:-?\d{1,3}(?:,\d{3})*\.\d+(?:,|$)){3}")
# A comment is a line, or follows a number. A spreadsheet's error is none, nor is the `#` of `IP #4` or `1.#IND`.
_COMMENT = re.compile(r'(?:^[ \t"]*|(?<=\d)[ \t]*)(?:#(?!N/A|NAME\?|[A-Z/0]+!)|//).*|^%.*')
_SUMMARY_ROW = re.compile(r'[ \t"]*(?:(?:grand )?totals?|sum|summe|mean|average)\b[ \t:"]*[,;|\t ]', re.IGNORECASE)
_NORMALISE_DIGITS = str.maketrans("\u2212", "-", _THOUSANDS_MARKS)
_FILLER = ' \t,;|"'
_SAMPLE_ROWS = 100


def _decimal_mark_pattern(mark: str, other: str) -> re.Pattern[str]:
    """A cell in which `mark` can only be the decimal mark, and `other` only a thousands separator."""
    thousands = r"[1-9]\d{0,2}(?:M\d{3})+(?![^\s;|\"])"
    cells = rf"(?!{thousands})[\d{_THOUSANDS_MARKS[:2]}]*M\d+{_EXPONENT}|\d{{1,3}}(?:O\d{{3}})+(?:M\d*|O\d{{3}})"
    pattern = rf'(?<![^\s;|"])[-+\u2212]?(?:{cells})(?![^\s;|"])'
    return re.compile(pattern.replace("M", re.escape(mark)).replace("O", re.escape(other)))


_DECIMAL_COMMA, _DECIMAL_POINT = _decimal_mark_pattern(",", "."), _decimal_mark_pattern(".", ",")


class TextTable:
    """A row for each point, after a `preamble` of titles, comments, counts and headers. Columns count from 0.

    `separator` is None for any white space. `count` is the number of rows that the file declares.
    """

    def __init__(self, text: str):
        lines = text.split("\n")
        first = _find_first_row(lines)
        self.preamble = [line for line in lines[:first] if line.strip(_FILLER)]
        if "#" in text or "//" in text or "%" in text:
            lines = [_COMMENT.sub("", line) if "#" in line or "/" in line or "%" in line else line for line in lines]
        counts = [int(word) for line in self.preamble if _COUNT.fullmatch(word := line.strip(_FILLER))][-1:]
        self._is_row = [False] * first + [bool(line.strip(_FILLER)) for line in lines[first:]]
        if counts and counts[0] != sum(self._is_row):  # A PTS file may hold several scans, each with its count.
            for index in range(first, len(lines)):
                if _COUNT.fullmatch(word := lines[index].strip(_FILLER)):
                    counts.append(int(word))
                    self._is_row[index] = False
        self.count = sum(counts) if counts else None
        self.rows = list(compress(lines, self._is_row))
        while self.rows and _SUMMARY_ROW.match(self.rows[-1]):  # A spreadsheet's total is no point.
            self.rows.pop()
        if not self.rows:
            raise PartwiseError("has no lines that start with x, y and z")
        self.separator = _detect_separator(self.rows[0])
        if self.rows[0].rstrip()[-1:] in {",", ";"} - {self.separator}:  # As MATLAB ends its rows.
            self.rows = [row.rstrip(" \t,;") for row in self.rows]

    @cached_property
    def sample(self) -> list[list[str]]:
        """The cells of the first rows, and of some from all over the file."""
        rows = self.rows[:_SAMPLE_ROWS] + self.rows[_SAMPLE_ROWS :: len(self.rows) // _SAMPLE_ROWS + 1]
        return [split_cells(row, self.separator) for row in rows]

    @cached_property
    def filled(self) -> dict[int, list[str]]:
        """The sample's cells that are not empty, for each column that has any."""
        columns: dict[int, list[str]] = {}
        for cells in self.sample:
            for column, cell in enumerate(cells if self.separator else cells[: len(self.sample[0])]):
                if cell:
                    columns.setdefault(column, []).append(cell)
        return dict(sorted(columns.items()))

    @cached_property
    def numeric(self) -> list[int]:
        """The columns that hold mostly numbers. White space also parts the words of a last column of text."""
        columns = [column for column, cells in self.filled.items() if 2 * sum(map(is_number, cells)) >= len(cells)]
        if not self.separator and len(columns) > 3 and len(set(map(len, self.sample))) > 1:
            return [column for index, column in enumerate(columns) if column <= columns[2] + max(0, index - 2)]
        return columns

    def decimals(self, column: int) -> int | None:
        """How many digits follow the decimal mark, if that is the same all down the sample."""
        counts = {len(found[1]) if (found := _DECIMALS.search(cell)) else 0 for cell in self.filled[column]}
        return counts.pop() if len(counts) == 1 else None

    @cached_property
    def values(self) -> dict[int, Floats]:
        """(N,) for each numeric column, with NaN where a cell is no number."""
        return dict(zip(self.numeric, self._parsed[0].T, strict=True))

    def check(self, columns: list[int]) -> None:
        """Refuses the table unless each row has a number, which can mean only one thing, in each of these columns."""
        _, faulty, has_unclear_commas = self._parsed
        is_sound = set(columns) <= set(self.numeric) - set(faulty)
        if is_sound and not has_unclear_commas:
            return
        with_comma, without_comma = "", False
        for number, row, cells in self._numbered():
            for column in columns:
                if column >= len(cells):
                    raise PartwiseError(f"line {number} has fewer than {max(columns) + 1} columns: {row[:40]!r}")
                if not is_number(cell := cells[column]):
                    raise PartwiseError(f"line {number} has {cell[:24]!r} where a number should be")
                if "," in cell:
                    with_comma = with_comma or f"line {number} has {cell!r}"
                elif re.search("[1-9]", cell):
                    without_comma = True
            if has_unclear_commas and with_comma and (without_comma or self.separator == ","):
                raise PartwiseError(
                    f"{with_comma}, whose comma could be decimal or mark thousands; "
                    "save it with decimal points and no thousands separators"
                )
        if not is_sound:
            raise PartwiseError("has something else where a number should be")

    def check_commas(self, width: int) -> None:
        """Refuses separators that could be commas within numbers. `width` columns are known to be there."""
        if self.separator != ",":
            return
        advice = "separate the columns with semicolons, name them all in a header, or give --columns"
        if len(self.numeric) > width:
            opening = self.rows[: _SAMPLE_ROWS * _SAMPLE_ROWS]
            if not any("." in row or '"' in row for row in opening):
                raise PartwiseError(
                    f"its commas could be decimal commas or separators, as in {opening[0][:40]!r}; {advice}"
                )
            if len(self.numeric) > 4 and all(map(_UNQUOTED_THOUSANDS.fullmatch, opening)):
                raise PartwiseError(f"its commas could mark thousands or columns, as in {opening[0][:40]!r}; {advice}")
        commas = self.rows[0].count(",")
        if list(self.filled) == self.numeric and sum(row.count(",") for row in self.rows) != commas * len(self.rows):
            least = max(width, min(len(row.rstrip(_FILLER).split(",")) for row in self.rows))
            for number, row, cells in self._numbered():
                if any(cells[least:]):
                    raise PartwiseError(f"line {number} has {len(cells)} columns, and others {least}: {row[:40]!r}")

    def has_text(self, column: int) -> bool:
        """Whether any cell of the column is neither a number nor empty."""
        return column not in self.numeric or self._parsed[1].get(column, False)

    def _numbered(self) -> Iterator[tuple[int, str, list[str]]]:
        """Each row's line number, text and cells."""
        numbers = compress(range(1, len(self._is_row) + 1), self._is_row)
        return (
            (number, row, split_cells(row, self.separator)) for number, row in zip(numbers, self.rows, strict=False)
        )

    @cached_property
    def _parsed(self) -> tuple[Floats, dict[int, bool], bool]:
        """(N, numeric columns), their faults as `_parse_cells` gives them, and whether commas could be thousands."""
        rows, separator, has_unclear_commas = self.rows, self.separator, False
        if separator == "," and any('"' in row and _QUOTED_COMMA.search(row) for row in rows):
            rows, separator = ["\t".join(split_cells(row.replace("\t", " "), ",")) for row in rows], "\t"
        if separator != "," and any("," in row for row in rows):
            text, has_unclear_commas = _normalise_decimal_marks("\n".join(rows))
            rows = text.split("\n")
        with suppress(ValueError):
            table = np.loadtxt(rows, delimiter=separator, usecols=self.numeric, comments=None, quotechar='"', ndmin=2)
            if len(table) == len(rows):  # A stray quote would swallow rows.
                return table, {}, has_unclear_commas
        faulty: dict[int, bool] = {}
        numbers = _parse_cells((split_cells(row, separator) for row in rows), self.numeric, faulty)
        return np.fromiter(numbers, np.float64).reshape(len(rows), -1), faulty, has_unclear_commas


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def _detect_separator(row: str) -> str | None:
    """None for any white space. In `1,5 2,5 3,5` the commas are decimal, and in `1, 2, 3` they are not."""
    row = re.sub(r'"[^"]*"', "0", row.rstrip(" ,;"))
    if separator := next((each for each in ";|" if row.count(each) >= 2), None):
        return separator
    words = row.split()
    if "," in row and (sum(map(is_number, words)) < 3 or any(word.endswith(",") for word in words[:2])):
        return "\t" if row.count("\t") > row.count(",") else ","
    is_padded = row.startswith("\t") or "\t\t" in row.strip() or sum(map(is_number, row.split("\t")[0].split())) >= 3
    return "\t" if row.strip().count("\t") >= 2 and not is_padded else None


def split_cells(row: str, separator: str | None) -> list[str]:
    if '"' not in row:
        return [cell.strip() for cell in row.split(separator)] if separator else row.split()
    try:
        row = row if separator else row.replace("\t", " ").strip()
        return [
            cell.strip(' \t"') for cell in next(csv.reader([row], delimiter=separator or " ", skipinitialspace=True))
        ]
    except csv.Error as error:
        raise PartwiseError("has a line that is too long to be a point") from error


def _find_first_row(lines: list[str]) -> int:
    """The first point's line, even if it starts with a name or a spoilt number, so that none is lost as a title."""
    last = next((line for line in reversed(lines) if line.strip(_FILLER) and not is_comment(line)), "")
    separator = _detect_separator(last)
    width = len(split_cells(last, separator))
    for index, line in enumerate(lines):
        if _COUNT.fullmatch(line.strip(_FILLER)) or is_comment(line):
            continue
        if line.replace(";", ",").startswith(",0,1,2"):  # pandas's header, over columns with no names.
            continue
        words = [is_number(word) for word in re.split(r'[\s,;|"]+', line.strip(_FILLER), maxsplit=3)[:3]]
        if all(words) or sum(words) == 2 == len(words) - 1:
            return index
        cells = split_cells(line.lower(), separator)
        numbers = 0 if {"x", "y", "z"} <= set(cells) else sum(map(is_number, cells))
        if ((words[0] or numbers >= 2) and len(cells) == width) or (numbers >= 3 and separator):
            return index
    return len(lines)


def _normalise_decimal_marks(text: str) -> tuple[str, bool]:
    """From rows whose commas are no separators. Also says whether all of them could mark thousands instead."""
    comma, point = _DECIMAL_COMMA.search(text), "." in text and _DECIMAL_POINT.search(text)
    if comma and point:
        raise PartwiseError(f"has both decimal commas and points, as in {comma[0][:24]!r} and {point[0][:24]!r}")
    if point:
        return text.replace(",", ""), False
    return (text.replace(".", "") if comma else text).replace(",", "."), not comma


def _parse_cells(rows: Iterable[list[str]], columns: list[int], faulty: dict[int, bool]) -> Iterator[float]:
    """For tables that NumPy refuses. Puts in `faulty` each column that lacks a number, and whether it has text."""
    for cells in rows:
        for column in columns:
            cell = cells[column] if column < len(cells) else ""
            try:
                yield float(cell)
            except ValueError:
                found = _NUMBER.fullmatch(cell)
                if found and not found[1] and "," not in cell and cell.count(".") < 2:
                    yield float(cell.translate(_NORMALISE_DIGITS))
                    continue
                if not (found and found[1]):
                    faulty[column] = faulty.get(column, False) or bool(cell)
                yield np.nan


# MERGED: What the names in a table's header mean: which columns are x, y and z, a normal and a colour, and in what unit.

# A vector's columns are a stem and an axis, as in `Points:0`, `pos_x`, `NormalX` or `x_coord`. Earlier stems win.
_POSITION_STEMS = (
    "", "points?|xyz", "pos|positions?|posicion|posizione", "[ck]oord[a-z]*", "loc|location|vertex|vertices|pt|p",
    "world|global|map|utm|local|cartesian|scan|cent(?:er|re|roid)|field|axis|achse|wert|value|val|actual|measured",
)  # fmt: skip
_NORMAL_STEMS = ("n|norm|normal(?:e|en|es|s)?",)
_COLOUR_STEMS = ("rgba?|colou?rs?",)
_COLOUR_WORDS = "red green blue", "r g b", "rf gf bf", "rot grun blau", "rouge vert bleu", "rojo verde azul"
_SURVEY_WORDS = (
    "easting|eastings|east|e|rechtswert|rechts|ost|ostwert|este|est|leste|oost|东坐标",
    "northing|northings|north|n|hochwert|hoch|nord|nordwert|norte|noord|北坐标",
    "elevation|elev|el|height|h|altitude|alt|level|rl|depth|hohe|hoehe|cota|altura|altitud|elevacion|quota|hauteur|"
    "hoogte|高程|標高",
)
_DEGREE_WORDS = "longitude|long?|lng|longitud|langengrad", "latitude|lat|latitud|breitengrad"
_NON_COORDINATE_NAME = re.compile(r"(?:.*_)?(?:time|timestamp|t|id|index|intensity|label|class|n?[xyz]|red|green|blue)")
_GENERIC_COLUMN_NAME = re.compile(r"(?:col|column|field|unnamed|v|var|spalte)?_?\d+")
_PROSE_WORDS = {"is", "are", "and", "the", "of", "with", "then", "each"}

_METRES_BY_UNIT = METRES_PER_UNIT | {"um": 1e-6, "\u03bcm": 1e-6, "micron": 1e-6, "nm": 1e-9, "dm": 0.1, "km": 1000.0}
_METRES_BY_UNIT |= {
    f"{prefix}{word}": METRES_PER_UNIT[f"{prefix[:1]}m"]
    for prefix in ("", "centi", "milli")
    for word in ("meter", "metre")
}
_METRES_BY_UNIT |= {
    "inch": METRES_PER_UNIT["in"],
    "inche": METRES_PER_UNIT["in"],
    "feet": METRES_PER_UNIT["ft"],
    "foot": METRES_PER_UNIT["ft"],
}
_METRES_BY_UNIT |= dict.fromkeys(("usft", "ftu", "sft", "ussurveyfeet", "ussurveyfoot"), US_SURVEY_FOOT)
_DEGREE_UNITS = "deg", "degree", "°"
_BRACKETS = re.compile(r"\s*[(\[]([^)\]]*)[)\]]")


class TableHeader(NamedTuple):
    """`names` as the file spells them, `keys` in lower case with `_` between words, and the `units` that they state."""

    names: list[str]
    keys: list[str]
    units: list[str]

    @property
    def position(self) -> list[int]:
        """The columns of x, y and z, or none."""
        words = [self._first(axis) or self._first(words) for axis, words in zip("xyz", _SURVEY_WORDS, strict=True)]
        return self._vector(_POSITION_STEMS) or ([found[0] for found in words] if all(words) else [])

    @property
    def normal(self) -> list[int]:
        return self._vector(_NORMAL_STEMS)

    @property
    def colour(self) -> list[int]:
        choices = ([self._first(f"(?:diffuse_|colou?r_?)?{word}") for word in words.split()] for words in _COLOUR_WORDS)
        return next(([found[0] for found in each] for each in choices if all(each)), []) or self._vector(_COLOUR_STEMS)

    @property
    def has_degrees(self) -> bool:
        return all(self._first(f"(?:.*_)?(?:{words})") for words in _DEGREE_WORDS)

    @property
    def is_prose(self) -> bool:
        return not _PROSE_WORDS.isdisjoint(self.keys)

    def has_generic_name(self, column: int) -> bool:
        """Whether its name says nothing, like `V1` or `Column 2`."""
        return not self.keys[column] or bool(_GENERIC_COLUMN_NAME.fullmatch(self.keys[column]))

    def is_non_coordinate(self, column: int) -> bool:
        """Whether its name rules out that it is one of three coordinates that the header fails to name."""
        return bool(_NON_COORDINATE_NAME.fullmatch(self.keys[column]))

    def units_of(self, position: list[int]) -> CoordinateUnits:
        x, y, z = (self.units[column] for column in position)
        return CoordinateUnits(_METRES_BY_UNIT.get(x) if x == y else None, _METRES_BY_UNIT.get(z), x in _DEGREE_UNITS)

    def with_units(self, line: "TableHeader") -> "TableHeader":
        """With those of a line under it, such as `m,m,m`, if that is what it is."""
        units = [unit or _parse_unit(name) for name, unit in zip(line.names, line.units, strict=True)]
        is_units = len(units) == len(self.names) and all(units[column] for column in self.position)
        return self._replace(units=units) if is_units else self

    def _first(self, pattern: str) -> list[int]:
        return [column for column, key in enumerate(self.keys) if re.fullmatch(pattern, key)][:1]

    def _vector(self, stems: tuple[str, ...]) -> list[int]:
        """The three columns of the first stem that has them. ROS puts a path before it, and VeloView a unit after."""
        for stem in stems:
            for axes in ("xyz", "123", "012") if stem else ("xyz",):
                path = "(?:.*_)?" if len(stem) > 1 else ""
                found = [self._first(f"{path}(?:{stem})_?{axis}|{axis}_?(?:{stem})") for axis in axes]
                if all(found) and not (axes == "123" and self._first(f"{path}(?:{stem})_?0")):
                    return [column for (column,) in found]
        return []


def parse_header(line: str) -> TableHeader:
    """Of a line that may be a comment, and may start with a label such as `Columns:`."""
    line = re.sub(r"^[#/%\s]*(?:\w+:\s+(?=\D))?", "", line) if line.lstrip()[:1].strip("\t,;") else line
    separator = next((each for each in ";,|\t" if each in _BRACKETS.sub("", line)), None)
    names = split_cells(
        line if separator else _BRACKETS.sub(lambda found: re.sub(r"\s", "", found[0]), line), separator
    )
    while names and not names[-1]:
        names.pop()
    meanings = [_parse_column_name(name) for name in names]
    return TableHeader(names, [key for key, _ in meanings], [unit for _, unit in meanings])


def _parse_column_name(name: str) -> tuple[str, str]:
    """`X [mm]`, `x_mm` and `x/mm` are `x` in `mm`. `Points[0]` is `points_0`, and `Höhe` is `hohe`."""
    name = "".join(each for each in unicodedata.normalize("NFKD", name.lower()) if not unicodedata.combining(each))
    name = re.sub(r"^([xyz])([mc]?m|ft)$", r"\1_\2", re.sub(r"[(\[](\d|[xyz])[)\]]", r"_\1", name))
    first, *others = re.findall(r"[^\W_]+", _BRACKETS.sub(" ", name)) or [""]
    units = [unit for word in (*_BRACKETS.findall(name), *reversed(others)) if (unit := _parse_unit(word))]
    return "_".join([first, *(word for word in others if not _parse_unit(word))]), units[0] if units else ""


def _parse_unit(word: str) -> str:
    word = re.sub(r"[\s._-]", "", word.lower()).removesuffix("s")
    return word if word in _METRES_BY_UNIT or word in _DEGREE_UNITS else ""
