"""Text clouds: a point a line, as scanners, surveyors and spreadsheets write them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from partwise.errors import PartwiseError
from partwise.files.column_names import Header, parse_header
from partwise.files.crs import Units, degrees_error, in_one_unit
from partwise.files.indices import check_point_count
from partwise.files.limits import check_lines
from partwise.files.point_columns import colour_columns, first_coordinate, normal_columns
from partwise.files.point_fields import COLOUR_NAMES, Fields, add_field, take_colours
from partwise.files.text import decode
from partwise.files.text_table import TextTable, is_comment, is_number
from partwise.shape import Floats, Shape

_GRID = re.compile(r"^[ \t]*(?:ncols[ \t]+|cols:[ \t]*)\d+[ \t]*$", re.IGNORECASE | re.MULTILINE)
_OPENING_BYTES = 1 << 14
_FEWEST_BARE_ROWS = 8  # A pose or a camera's matrix has fewer.
_ADVICE = "name the columns x, y and z in a header, or give them, as in --columns 2,3,4"


def read_xyz(data: bytes, path: Path, columns: Sequence[str] | None = None) -> Shape:
    """`columns` are those of x, y and z, and perhaps of a normal: each a header's name, or a number counted from 1."""
    check_lines(data, rb'[ \t"]*+[-+.\d]', "points")
    table = _table(decode(data))
    if table.count is not None:
        check_point_count(len(table.rows), table.count)
    header = _header(table, is_needed=columns is None)
    named = header if header and (columns or header.position) else None
    if not header:
        _refuse_column_numbers(table)
    notes = []
    if columns is None:
        table.check_commas(len(header.names) if header else 3)
        chosen = named.position if named else _unnamed_position(table, header)
        if not named and chosen != [0, 1, 2]:
            x, y, z = (column + 1 for column in chosen)
            notes.append(
                f"took columns {x}, {y} and {z} for x, y and z; if northing is first, give --columns {y},{x},{z}"
            )
    else:
        chosen = _chosen(columns, header, table)
    position, normal = chosen[:3], chosen[3:] or (header.normal if header else [])
    table.check(position)
    normal, colour = _normal_and_colour(table, named, position, normal, path.suffix.lower())
    if not table.separator:  # A missing cell would shift the others.
        table.check(normal + colour)

    def name_of(column: int) -> str:
        return "".join(header.names[column:][:1] if header else []) or f"column_{column + 1}"

    def stacked(columns: list[int]) -> Floats:
        return np.column_stack([table.values[column] for column in columns])

    fields: Fields = {name: table.values[column] for name, column in zip(COLOUR_NAMES[1], colour, strict=False)}
    colours = take_colours(fields)
    for column, values in table.values.items():
        if column not in position + normal + colour:
            is_integer = table.decimals(column) == 0 and (values == values.astype(np.int32)).all()
            add_field(fields, name_of(column), values.astype(np.int32 if is_integer else np.float64))
    if words := [name_of(column) for column in table.filled if table.has_text(column)]:
        notes.append(f"left out the text in {', '.join(words)}")
    normals = stacked(normal) if normal else None
    cloud = Shape.from_points(stacked(position), normals, colours=colours, vertex_fields=fields, notes=tuple(notes))
    units = header.units_of(position) if header and max(position) < len(header.names) else Units()
    return in_one_unit(cloud, units) if units.horizontal or columns is None else cloud


def is_point_table(path: Path) -> bool:
    """Whether a CSV, TXT or ASC file opens as a cloud does, and not as notes, labels, a matrix or a grid do."""
    try:
        with path.open("rb") as file:
            text = decode(opening := file.read(_OPENING_BYTES))
        table = _table(text.rpartition("\n")[0] if len(opening) == _OPENING_BYTES else text)
        header = _header(table, is_needed=True)
    except (OSError, PartwiseError):
        return False
    is_csv = path.suffix.lower() == ".csv"
    if header and header.position and is_csv:
        return True
    if any(sum(map(is_number, cells)) < 3 for cells in table.sample):
        return False
    if header:
        return bool(header.position)
    if not all(is_comment(line) or line.strip().isdigit() for line in table.preamble):
        return False
    if is_csv and list(table.filled) == table.numeric:
        return True
    has_fractions = any(table.decimals(column) != 0 for column in table.numeric)  # Faces and labels have none.
    return has_fractions and len(table.rows) >= _FEWEST_BARE_ROWS


def _table(text: str) -> TextTable:
    if "\0" in text:
        raise PartwiseError("holds zero bytes: it is corrupt, or is not text")
    if _GRID.search(text, 0, _OPENING_BYTES):
        raise PartwiseError("is an ASCII grid of heights, not a table of points; try gdal_translate -of XYZ")
    return TextTable(text)


def _header(table: TextTable, is_needed: bool) -> Header | None:
    """The last line before the points that names x, y and z, or failing that one with a name for each column.

    With `is_needed`, one that names x, y and z but does not fit the points is refused, unless they can do without.
    """
    width, lines = max(table.filled) + 1, table.preamble[-100:]
    headers = [parse_header(line) for line in lines]
    unknown = None
    for index in reversed(range(len(lines))):
        header, count = headers[index], len(headers[index].names)
        if header.is_prose or count < 3:
            continue
        is_exact = count == width
        if header.position and (
            is_exact or (max(table.numeric, default=0) < count and (table.separator or count < width))
        ):
            return header.with_units(headers[index + 1]) if index + 1 < len(lines) else header
        if header.position and is_needed and not is_comment(lines[index]):
            if header.position != [0, 1, 2] or header.normal or header.colour:
                raise PartwiseError(f"its header names {count} columns, but its first point has {width}; {_ADVICE}")
        elif is_exact and not unknown:
            unknown = header
    return unknown


def _refuse_column_numbers(table: TextTable) -> None:
    """pandas numbers the columns that have no names."""
    first, *others = table.sample
    numbers = first[not first[0] :]
    if table.separator and numbers == list(map(str, range(len(numbers)))) and others and "." in "".join(others[0]):
        raise PartwiseError(
            f"its first line, {table.rows[0][:40]!r}, could be a point or the columns' numbers; "
            "name the columns x, y and z in a header"
        )


def _unnamed_position(table: TextTable, header: Header | None) -> list[int]:
    """By the values, where no header names x, y and z. A `header` of other names may still rule columns out."""
    if header and header.has_degrees:
        raise degrees_error()
    if len(numeric := table.numeric) < 3:
        table.check([0, 1, 2])
    # Before the numbers may come points' names or times, but not the elements of a molecule or an OBJ's keywords.
    if not all(re.search(r"\d", "".join(cells)) for column, cells in table.filled.items() if column < numeric[0]):
        raise PartwiseError(f"starts with words where x should be, as in {table.rows[0].strip()[:60]!r}; {_ADVICE}")
    first = first_coordinate(
        [table.values[column] for column in numeric], [table.decimals(column) for column in numeric]
    )
    if first is None:
        raise PartwiseError(f"it is unclear which columns are x, y and z in {table.rows[0].strip()[:60]!r}; {_ADVICE}")
    position = [numeric[first] + axis for axis in range(3)]
    table.check(position)
    if header and (
        any(map(header.is_something_else, position))
        or (table.separator and len(numeric) > first + 3 and not all(map(header.is_numbered, position)))
    ):
        raise PartwiseError(
            f"its header does not say which of {', '.join(header.names)[:80]} are x, y and z; {_ADVICE}"
        )
    return position


def _chosen(columns: Sequence[str], header: Header | None, table: TextTable) -> list[int]:
    """The user's columns, each a number counted from 1, or a name in any case, with or without its unit."""
    if len(columns) not in (3, 6):
        raise PartwiseError("--columns takes three columns, for x, y and z, or six, with those of a normal")
    numbers = [str(column + 1) for column in range(max(table.filled) + 1)]
    names = header.names if header else []
    spellings = numbers, names, [name.lower() for name in names], header.keys if header else []
    chosen = []
    for word in map(str.strip, columns):
        places = [known.index(each) for known in spellings for each in (word, word.lower()) if each in known]
        if not places:
            raise PartwiseError(
                f"has no column {word!r}; --columns takes {', '.join([f'1 to {len(numbers)}', *names])[:200]}"
            )
        chosen.append(places[0])
    if len(set(chosen)) < len(chosen):
        raise PartwiseError("--columns names a column twice")
    table.check(chosen)
    return chosen


def _normal_and_colour(
    table: TextTable, header: Header | None, position: list[int], normal: list[int], suffix: str
) -> tuple[list[int], list[int]]:
    """Their columns: by name, or else by the file's suffix, or else by their values."""
    extras = {column: values for column, values in table.values.items() if column not in position}
    after = [column for column in extras if column > max(position)]
    colour = header.colour if header else after[:3] if suffix == ".xyzrgb" and len(after) >= 3 else []
    colour, normal = (columns if extras.keys() >= set(columns) else [] for columns in (colour, normal))
    if not normal:
        others = {column: extras[column] for column in after if column not in colour}
        before = {column: values for column, values in extras.items() if column < min(position) and not header}
        normal = (
            list(others) if suffix == ".xyzn" and len(others) == 3 else normal_columns(others) or normal_columns(before)
        )
    if not (colour or header):  # Columns that the header calls something else are no colour.
        colour = colour_columns({column: extras[column] for column in after if column not in normal}, suffix == ".pts")
    return normal, colour
