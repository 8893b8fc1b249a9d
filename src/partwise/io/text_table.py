"""Text tables: cells in any usual separator, decimal mark and digit grouping, and the meaning of a header's names."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import compress, count, filterfalse, zip_longest

import numpy as np

from partwise.errors import PartwiseError
from partwise.io.point_fields import US_SURVEY_FOOT, CoordinateUnits
from partwise.physics import METRES_PER_UNIT
from partwise.shape import Floats

_SAMPLE_ROWS, _COMMA_CHECK_ROWS = 100, 10_000
_SEPARATOR_ADVICE = "separate the columns with semicolons, name them all in a header, or give --columns"
_FILLER = ' \t,;|"'
_THOUSANDS_MARKS = "'\u2019 \u00a0\u202f"
_NORMALISE_DIGITS = str.maketrans("\u2212", "-", _THOUSANDS_MARKS)
_EXPONENT, _MISSING = r"(?:[eE][-+]?\d+)?", r"nan(?:\(\w*\))?|inf|infinity|1[.,]#\w+"
_PLAIN, _GROUPED = r"\d+(?:[.,]\d*)?|[.,]\d+", rf"\d{{1,3}}(?:[.,{_THOUSANDS_MARKS}]\d{{3}})+(?:[.,]\d*)?"
_NUMBER = re.compile(rf"[-+\u2212]?(?:(?:{_PLAIN}){_EXPONENT}|{_GROUPED}|({_MISSING}))", re.IGNORECASE | re.ASCII)
_COUNT = re.compile(r"\d{1,18}", re.ASCII)
_DECIMALS = re.compile(r"[.,](\d*)")
_QUOTED_COMMA = re.compile(rf'"[-+]?[\d.]*,[\d.,]*\d{_EXPONENT}"')
_UNQUOTED_THOUSANDS = re.compile(r"(?:-?\d{1,3}(?:,\d{3})*\.\d+(?:,|$)){3}")
# A comment is a line, or follows a number. A spreadsheet's error is none, nor is the `#` of `IP #4` or `1.#IND`.
_COMMENT = re.compile(r'(?:^[ \t"]*|(?<=\d)[ \t]*)(?:#(?!N/A|NAME\?|[A-Z/0]+!)|//).*|^%.*')
_SUMMARY_ROW = re.compile(r'[ \t"]*(?:(?:grand )?totals?|sum|summe|mean|average)\b[ \t:"]*[,;|\t ]', re.IGNORECASE)
# A cell in which M can only be the decimal mark, and T only a thousands separator.
_UNAMBIGUOUS_CELL = (
    r'(?<![^\s;|"])[-+\u2212]?(?:(?![1-9]\d{0,2}(?:M\d{3})+(?![^\s;|"]))'
    rf'[\d{_THOUSANDS_MARKS[:2]}]*M\d+{_EXPONENT}|\d{{1,3}}(?:T\d{{3}})+(?:M\d*|T\d{{3}}))(?![^\s;|"])'
)
_DECIMAL_COMMA = re.compile(_UNAMBIGUOUS_CELL.replace("M", ",").replace("T", r"\."))
_DECIMAL_POINT = re.compile(_UNAMBIGUOUS_CELL.replace("M", r"\.").replace("T", ","))

# A vector's columns are a stem and an axis, as in `Points:0`, `pos_x`, `NormalX` or `x_coord`. Earlier stems win.
_POSITION_STEMS = (
    *("", "points?|xyz", "pos|positions?|posicion|posizione", "[ck]oord[a-z]*", "loc|location|vertex|vertices|pt|p"),
    "world|global|map|utm|local|cartesian|scan|cent(?:er|re|roid)|field|axis|achse|wert|value|val|actual|measured",
)
_NORMAL_STEM, _COLOUR_STEM = "n|norm|normal(?:e|en|es|s)?", "rgba?|colou?rs?"
_COLOUR_WORDS = "red green blue", "r g b", "rf gf bf", "rot grun blau", "rouge vert bleu", "rojo verde azul"
_SURVEY_WORDS = (
    "easting|eastings|east|e|rechtswert|rechts|ost|ostwert|este|est|leste|oost|东坐标",
    "northing|northings|north|n|hochwert|hoch|nord|nordwert|norte|noord|北坐标",
    "elevation|elev|el|height|h|altitude|alt|level|rl|depth|hohe|hoehe|cota|altura|altitud|elevacion|quota|hauteur|"
    "hoogte|高程|標高",
)
_DEGREE_WORDS = "longitude|long?|lng|longitud|langengrad", "latitude|lat|latitud|breitengrad"
_NON_COORDINATE_NAME = re.compile(r"(?:.*_)?(?:time|timestamp|t|id|index|intensity|label|class|n?[xyz]|red|green|blue)")
_GENERIC_NAME = re.compile(r"(?:(?:col|column|field|unnamed|v|var|spalte)?_?\d+)?")
_PROSE_WORDS = {"is", "are", "and", "the", "of", "with", "then", "each"}
_BRACKETS = re.compile(r"\s*[(\[]([^)\]]*)[)\]]")

# Units are spelt with no final s.
_UNIT_SPELLINGS = {"m": "meter metre", "cm": "centimeter centimetre", "mm": "millimeter millimetre"}
_UNIT_SPELLINGS |= {"in": "inch inche", "ft": "feet foot"}
_METRES_BY_UNIT = METRES_PER_UNIT | {"um": 1e-6, "\u03bcm": 1e-6, "micron": 1e-6, "nm": 1e-9, "dm": 0.1, "km": 1000.0}
_METRES_BY_UNIT |= {word: METRES_PER_UNIT[unit] for unit, words in _UNIT_SPELLINGS.items() for word in words.split()}
_METRES_BY_UNIT |= dict.fromkeys(("usft", "ftu", "sft", "ussurveyfeet", "ussurveyfoot"), US_SURVEY_FOOT)
_DEGREE_UNITS = "deg", "degree", "°"


class TextTable:
    """A row for each point, after a `preamble` of titles, comments, counts and headers. Columns count from 0.

    Attributes:
        separator: None for any white space.
        declared_count: the number of rows that the file declares, if it does.
        sample: the cells of the first rows, and of rows from all over the file.
        sample_columns: the sample's non-empty cells, for each column that has any.
        numeric: the columns that hold mostly numbers.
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
        self.declared_count = sum(counts) if counts else None
        self.rows = list(compress(lines, self._is_row))
        while self.rows and _SUMMARY_ROW.match(self.rows[-1]):  # A spreadsheet's total is no point.
            self.rows.pop()
        if not self.rows:
            raise PartwiseError("has no lines that start with x, y and z")
        self.separator = _detect_separator(self.rows[0])
        if self.rows[0].rstrip()[-1:] in {",", ";"} - {self.separator}:  # As MATLAB ends its rows.
            self.rows = [row.rstrip(" \t,;") for row in self.rows]

        sample_rows = self.rows[:_SAMPLE_ROWS] + self.rows[_SAMPLE_ROWS :: len(self.rows) // _SAMPLE_ROWS + 1]
        self.sample = [split_cells(row, self.separator) for row in sample_rows]
        aligned = self.sample if self.separator else [cells[: len(self.sample[0])] for cells in self.sample]
        self.sample_columns = {i: [*filter(None, cells)] for i, cells in enumerate(zip_longest(*aligned)) if any(cells)}
        numeric = [i for i, cells in self.sample_columns.items() if 2 * sum(map(is_number, cells)) >= len(cells)]
        # White space also separates the words of a last column of text, of which some may be numbers.
        if not self.separator and len(numeric) > 3 and len(set(map(len, self.sample))) > 1:
            numeric = [column for index, column in enumerate(numeric) if column <= numeric[2] + max(0, index - 2)]
        self.numeric = numeric

    @cached_property
    def values(self) -> dict[int, Floats]:
        """(N,) for each numeric column, with NaN where a cell is no number."""
        return dict(zip(self.numeric, self._parsed[0].T, strict=True))

    def decimals(self, column: int) -> int | None:
        """How many digits follow the decimal mark, if that is the same all down the sample."""
        counts = {len(match[1]) if (match := _DECIMALS.search(cell)) else 0 for cell in self.sample_columns[column]}
        return counts.pop() if len(counts) == 1 else None

    def has_text(self, column: int) -> bool:
        """Whether any cell of the column is neither a number nor empty."""
        return column not in self.numeric or self._parsed[1].get(column, False)

    def check_numbers(self, columns: list[int]) -> None:
        """Refuse the table unless every row has an unambiguous number in each of these columns."""
        _, faulty, has_ambiguous_commas = self._parsed
        is_complete = set(columns) <= set(self.numeric) - set(faulty)
        if is_complete and not has_ambiguous_commas:
            return
        with_comma, without_comma = "", False
        for number, row, cells in self._numbered_rows():
            for column in columns:
                if column >= len(cells):
                    raise PartwiseError(f"line {number} has fewer than {max(columns) + 1} columns: {row[:40]!r}")
                if not is_number(cell := cells[column]):
                    raise PartwiseError(f"line {number} has {cell[:24]!r} where a number should be")
                if "," in cell:
                    with_comma = with_comma or f"line {number} has {cell!r}"
                elif re.search("[1-9]", cell):
                    without_comma = True
            if has_ambiguous_commas and with_comma and (without_comma or self.separator == ","):
                advice = "save it with decimal points and no thousands separators"
                raise PartwiseError(f"{with_comma}, whose comma could be decimal or mark thousands; {advice}")
        if not is_complete:
            raise PartwiseError("has something else where a number should be")

    def check_commas(self, width: int) -> None:
        """Refuse separators that could be commas within numbers. `width` columns are known to be there."""
        if self.separator != ",":
            return
        if len(self.numeric) > width:
            rows = self.rows[:_COMMA_CHECK_ROWS]
            advice = f"as in {rows[0][:40]!r}; {_SEPARATOR_ADVICE}"
            if not any("." in row or '"' in row for row in rows):
                raise PartwiseError(f"its commas could be decimal commas or separators, {advice}")
            if len(self.numeric) > 4 and all(map(_UNQUOTED_THOUSANDS.fullmatch, rows)):
                raise PartwiseError(f"its commas could mark thousands or columns, {advice}")
        is_numeric, commas = list(self.sample_columns) == self.numeric, self.rows[0].count(",")
        if is_numeric and sum(row.count(",") for row in self.rows) != commas * len(self.rows):
            width = max(width, min(len(row.rstrip(_FILLER).split(",")) for row in self.rows))
            for number, row, cells in self._numbered_rows():
                if any(cells[width:]):
                    raise PartwiseError(f"line {number} has {len(cells)} columns, and others {width}: {row[:40]!r}")

    def _numbered_rows(self) -> Iterator[tuple[int, str, list[str]]]:
        """Each row's line number, text and cells."""
        for number, row in zip(compress(count(1), self._is_row), self.rows, strict=False):
            yield number, row, split_cells(row, self.separator)

    @cached_property
    def _parsed(self) -> tuple[Floats, dict[int, bool], bool]:
        """(N, numeric columns), their faults as `_parse_cells` gives them, and whether commas could be thousands."""
        rows, separator, has_ambiguous_commas = self.rows, self.separator, False
        if separator == "," and any('"' in row and _QUOTED_COMMA.search(row) for row in rows):
            rows, separator = ["\t".join(split_cells(row.replace("\t", " "), ",")) for row in rows], "\t"
        if separator != "," and any("," in row for row in rows):
            rows, has_ambiguous_commas = _normalise_decimal_marks("\n".join(rows))
        with suppress(ValueError):
            table = np.loadtxt(rows, delimiter=separator, usecols=self.numeric, comments=None, quotechar='"', ndmin=2)
            if len(table) == len(rows):  # An unmatched quote would swallow rows.
                return table, {}, has_ambiguous_commas
        faulty: dict[int, bool] = {}
        numbers = _parse_cells((split_cells(row, separator) for row in rows), self.numeric, faulty)
        return np.fromiter(numbers, np.float64).reshape(len(rows), -1), faulty, has_ambiguous_commas


class TableHeader:
    """A line as column names. It may be a comment, and may start with a label such as `Columns:`.

    Attributes:
        names: as the file spells them. `keys` are in lower case with `_` between words, and without their `units`.
        position, normal, colour: the three columns of each, or none.
    """

    def __init__(self, line: str) -> None:
        line = re.sub(r"^[#/%\s]*(?:\w+:\s+(?=\D))?", "", line) if line.lstrip()[:1].strip("\t,;") else line
        if not (separator := next((mark for mark in ";,|\t" if mark in _BRACKETS.sub("", line)), None)):
            line = _BRACKETS.sub(lambda brackets: re.sub(r"\s", "", brackets[0]), line)
        self.names = split_cells(line, separator)
        while self.names and not self.names[-1]:
            self.names.pop()
        parsed = list(map(_parse_column_name, self.names))
        self.keys, self.units = [key for key, _ in parsed], [unit for _, unit in parsed]
        self.is_prose = not _PROSE_WORDS.isdisjoint(self.keys)

    @cached_property
    def position(self) -> list[int]:
        patterns = (axis if axis in self.keys else words for axis, words in zip("xyz", _SURVEY_WORDS, strict=True))
        return self._find_vector(*_POSITION_STEMS) or self._find(*patterns)

    @property
    def normal(self) -> list[int]:
        return self._find_vector(_NORMAL_STEM)

    @property
    def colour(self) -> list[int]:
        choices = (self._find(*(f"(?:diffuse_|colou?r_?)?{word}" for word in rgb.split())) for rgb in _COLOUR_WORDS)
        return next(filter(None, choices), []) or self._find_vector(_COLOUR_STEM)

    @property
    def has_degrees(self) -> bool:
        return bool(self._find(*(f"(?:.*_)?(?:{words})" for words in _DEGREE_WORDS)))

    def has_generic_name(self, column: int) -> bool:
        """Whether its name is blank or says nothing, like `V1` or `Column 2`."""
        return bool(_GENERIC_NAME.fullmatch(self.keys[column]))

    def is_non_coordinate(self, column: int) -> bool:
        """Whether its name rules out that it is one of three coordinates that the header fails to name."""
        return bool(_NON_COORDINATE_NAME.fullmatch(self.keys[column]))

    def units_of(self, position: list[int]) -> CoordinateUnits:
        x, y, z = (self.units[column] for column in position)
        return CoordinateUnits(_METRES_BY_UNIT.get(x) if x == y else None, _METRES_BY_UNIT.get(z), x in _DEGREE_UNITS)

    def take_units_from(self, next_line: "TableHeader") -> None:
        """If the next line is one of units, such as `m,m,m`."""
        units = [unit or _parse_unit(name) for name, unit in zip(next_line.names, next_line.units, strict=True)]
        if len(units) == len(self.names) and all(units[column] for column in self.position):
            self.units = units

    def _find(self, *patterns: str) -> list[int]:
        """The first column that matches each pattern, or none unless all match."""
        matches = [[i for i, key in enumerate(self.keys) if re.fullmatch(pattern, key)] for pattern in patterns]
        return [columns[0] for columns in matches] if all(matches) else []

    def _find_vector(self, *stems: str) -> list[int]:
        """The three columns of the first stem that has them. ROS puts a path before it, and VeloView a unit after."""
        for stem in stems:
            prefix = f"(?:.*_)?(?:{stem})" if stem else ""
            for axes in ("xyz", "123", "012") if stem else ("xyz",):
                columns = self._find(*(f"{prefix}_?{axis}|{axis}_?(?:{stem})" for axis in axes))
                if columns and not (axes == "123" and self._find(f"{prefix}_?0")):
                    return columns
        return []


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def split_cells(row: str, separator: str | None) -> list[str]:
    if '"' not in row:
        return [cell.strip() for cell in row.split(separator)] if separator else row.split()
    row = row if separator else row.replace("\t", " ").strip()
    try:
        cells = next(csv.reader([row], delimiter=separator or " ", skipinitialspace=True))
    except csv.Error as error:
        raise PartwiseError("has a line that is too long to be a point") from error
    return [cell.strip(' \t"') for cell in cells]


def _detect_separator(row: str) -> str | None:
    """None for any white space. In `1,5 2,5 3,5` the commas are decimal, and in `1, 2, 3` they are not."""
    row = re.sub(r'"[^"]*"', "0", row.rstrip(" ,;"))
    if separator := next((mark for mark in ";|" if row.count(mark) >= 2), None):
        return separator
    words = row.split()
    if "," in row and (sum(map(is_number, words)) < 3 or any(word.endswith(",") for word in words[:2])):
        return "\t" if row.count("\t") > row.count(",") else ","
    is_padded = row.startswith("\t") or "\t\t" in row.strip() or sum(map(is_number, row.split("\t")[0].split())) >= 3
    return "\t" if row.strip().count("\t") >= 2 and not is_padded else None


def _find_first_row(lines: list[str]) -> int:
    """The first point's line, even if it starts with a name or a damaged number, so that none is lost as a title."""
    last = next((line for line in reversed(lines) if line.strip(_FILLER) and not is_comment(line)), "")
    width = len(split_cells(last, separator := _detect_separator(last)))
    for index, line in enumerate(lines):
        is_pandas_header = line.replace(";", ",").startswith(",0,1,2")  # Over columns with no names.
        if is_pandas_header or _COUNT.fullmatch(line.strip(_FILLER)) or is_comment(line):
            continue
        leading = [is_number(word) for word in re.split(r'[\s,;|"]+', line.strip(_FILLER), maxsplit=3)[:3]]
        if all(leading) or sum(leading) == 2 == len(leading) - 1:
            return index
        cells = split_cells(line.lower(), separator)
        numbers = 0 if {"x", "y", "z"} <= set(cells) else sum(map(is_number, cells))
        if ((leading[0] or numbers >= 2) and len(cells) == width) or (numbers >= 3 and separator):
            return index
    return len(lines)


def _normalise_decimal_marks(text: str) -> tuple[list[str], bool]:
    """Rows with decimal points, from text whose commas are no separators; and whether those could all be thousands."""
    comma, point = _DECIMAL_COMMA.search(text), "." in text and _DECIMAL_POINT.search(text)
    if comma and point:
        raise PartwiseError(f"has both decimal commas and points, as in {comma[0][:24]!r} and {point[0][:24]!r}")
    if point:
        return text.replace(",", "").split("\n"), False
    return (text.replace(".", "") if comma else text).replace(",", ".").split("\n"), not comma


def _parse_cells(rows: Iterable[list[str]], columns: list[int], faulty: dict[int, bool]) -> Iterator[float]:
    """Parse a table that NumPy refuses. `faulty` gains each column that lacks a number, and whether it has text."""
    for cells in rows:
        for column in columns:
            try:
                yield float(cell := cells[column] if column < len(cells) else "")
            except ValueError:
                number = _NUMBER.fullmatch(cell)
                if number and number[1]:  # A spelling of NaN or infinity.
                    yield np.nan
                elif number and "," not in cell and cell.count(".") < 2:
                    yield float(cell.translate(_NORMALISE_DIGITS))
                else:
                    faulty[column] = faulty.get(column, False) or bool(cell)
                    yield np.nan


def _parse_column_name(name: str) -> tuple[str, str]:
    """The key and unit: `X [mm]`, `x_mm` and `x/mm` are `x` in `mm`. `Points[0]` is `points_0`, and `Höhe` `hohe`."""
    name = "".join(filterfalse(unicodedata.combining, unicodedata.normalize("NFKD", name.lower())))
    name = re.sub(r"^([xyz])([mc]?m|ft)$", r"\1_\2", re.sub(r"[(\[](\d|[xyz])[)\]]", r"_\1", name))
    first, *rest = re.findall(r"[^\W_]+", _BRACKETS.sub(" ", name)) or [""]
    unit = next(filter(None, map(_parse_unit, (*_BRACKETS.findall(name), *reversed(rest)))), "")
    return "_".join([first, *(word for word in rest if not _parse_unit(word))]), unit


def _parse_unit(word: str) -> str:
    word = re.sub(r"[\s._-]", "", word.lower()).removesuffix("s")
    return word if word in _METRES_BY_UNIT or word in _DEGREE_UNITS else ""
