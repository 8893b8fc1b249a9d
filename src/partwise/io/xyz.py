"""Text clouds: a point a line, as scanners, surveyors and spreadsheets write them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from partwise.errors import PartwiseError
from partwise.io.parsing import check_line_limit, check_point_count, decode_text
from partwise.io.point_fields import (
    COLOUR_NAMES,
    CoordinateUnits,
    Fields,
    add_field,
    cast_if_lossless,
    degrees_error,
    infer_colour_columns,
    infer_normal_columns,
    infer_x_column,
    pop_colours,
    unify_units,
)
from partwise.io.text_table import TableHeader, TextTable, is_comment, is_number, parse_header, split_cells
from partwise.shape import Floats, Shape

_ASCII_GRID_HEADER = re.compile(r"^[ \t]*(?:ncols[ \t]+|cols:[ \t]*)\d+[ \t]*$", re.IGNORECASE | re.MULTILINE)
_SNIFF_BYTES = 1 << 14
_MAX_HEADER_LINES = 100
_MIN_HEADERLESS_ROWS = 8  # A pose or a camera's matrix has fewer.
_ADVICE = "name the columns x, y and z in a header, or give them, as in --columns 2,3,4"


def read_xyz(data: bytes, path: Path, columns: Sequence[str] | None = None) -> Shape:
    """`columns` are those of x, y and z, and perhaps of a normal: each a header's name, or a number counted from 1."""
    check_line_limit(data, rb'[ \t"]*+[-+.\d]', "points")
    table = _parse_table(decode_text(data))
    if table.count is not None:
        check_point_count(len(table.rows), table.count)
    header = _find_header(table, is_chosen=columns is not None)
    if not header:
        _refuse_column_numbers(table)
    notes = []
    if columns is not None:
        chosen = _resolve_columns(columns, header, table)
    else:
        table.check_commas(len(header.names) if header else 3)
        if not (chosen := header.position if header else []):
            chosen = _infer_position_columns(table, header)
            if chosen[0]:
                x, y, z = (column + 1 for column in chosen)
                notes.append(
                    f"took columns {x}, {y} and {z} for x, y and z; if northing is first, give --columns {y},{x},{z}"
                )
    table.check(chosen)
    position, names = chosen[:3], dict(enumerate(header.names if header else []))
    normal, colour = _normal_and_colour_columns(table, header, chosen, path.suffix.lower())
    if not table.separator:  # A missing cell would shift the others.
        table.check(normal + colour)

    fields: Fields = {name: table.values[column] for name, column in zip(COLOUR_NAMES[1], colour, strict=False)}
    colours, with_text = pop_colours(fields), []
    for column in table.filled:
        name = names.get(column) or f"column_{column + 1}"
        if table.has_text(column):
            with_text.append(name)
        if column in table.numeric and column not in position + normal + colour:
            add_field(
                fields,
                name,
                cast_if_lossless(table.values[column], np.int32 if table.decimals(column) == 0 else np.float64),
            )
    if with_text:
        notes.append(f"left out the text in {', '.join(with_text)}")
    points = np.column_stack([table.values[column] for column in position])
    normals = np.column_stack([table.values[column] for column in normal]) if normal else None
    cloud = Shape.from_points(points, normals, colours=colours, vertex_fields=fields, notes=tuple(notes))
    cloud = replace(cloud, columns=tuple(columns)) if columns else cloud
    units = header.units_of(position) if header and max(position) in names else CoordinateUnits()
    return unify_units(cloud, units) if units.horizontal or columns is None else cloud


def is_point_table(path: Path) -> bool:
    """Whether a CSV, TXT or ASC file opens as a cloud does, and not as notes, labels, a matrix or a grid do."""
    try:
        with path.open("rb") as file:
            text = decode_text(opening := file.read(_SNIFF_BYTES))
        table = _parse_table(text.rpartition("\n")[0] if len(opening) == _SNIFF_BYTES else text)
        header = _find_header(table, is_chosen=False)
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
    return has_fractions and len(table.rows) >= _MIN_HEADERLESS_ROWS


def _parse_table(text: str) -> TextTable:
    if "\0" in text:
        raise PartwiseError("holds zero bytes: it is corrupt, or is not text")
    if _ASCII_GRID_HEADER.search(text, 0, _SNIFF_BYTES):
        raise PartwiseError("is an ASCII grid of heights, not a table of points; try gdal_translate -of XYZ")
    return TextTable(text)


def _find_header(table: TextTable, is_chosen: bool) -> TableHeader | None:
    """The last line before the points that names x, y and z, or failing that one with a name for each column.

    Unless the user has chosen the columns, a header that does not fit the points is refused, if it matters.
    """
    width, lines = max(table.filled, default=0) + 1, table.preamble[-_MAX_HEADER_LINES:]
    headers = list(map(parse_header, lines))
    unknown = None
    for index, header in reversed(list(enumerate(headers))):
        count, is_remark = len(header.names), is_comment(lines[index])
        if header.is_prose or count < 3:
            continue
        if not header.position:
            is_row = count == width <= len(split_cells(lines[index], table.separator))
            unknown = unknown or (header if is_row and (is_chosen or header.has_degrees or not is_remark) else None)
        elif max(table.numeric, default=0) < count and (table.separator or count <= width):
            return header.with_units(headers[index + 1]) if index + 1 < len(lines) else header
        elif not (is_chosen or is_remark) and (header.position != [0, 1, 2] or header.normal or header.colour):
            raise PartwiseError(f"its header names {count} columns, but its first point has {width}; {_ADVICE}")
    return unknown


def _refuse_column_numbers(table: TextTable) -> None:
    """pandas numbers the columns that have no names."""
    first, *others = table.sample
    if table.separator and first == list(map(str, range(len(first)))) and others and "." in "".join(others[0]):
        raise PartwiseError(
            f"its first line, {table.rows[0][:40]!r}, could be a point or the columns' numbers; "
            "name the columns x, y and z in a header"
        )


def _infer_position_columns(table: TextTable, header: TableHeader | None) -> list[int]:
    """By the values, where no header names x, y and z. A `header` of other names may still rule columns out."""
    if header and header.has_degrees:
        raise degrees_error()
    if len(numeric := table.numeric) < 3:
        table.check([0, 1, 2])
    # Before the numbers may come points' names or times, but not the elements of a molecule or an OBJ's keywords.
    if not all(re.search(r"\d", "".join(cells)) for column, cells in table.filled.items() if column < numeric[0]):
        raise PartwiseError(f"starts with words where x should be, as in {table.rows[0].strip()[:60]!r}; {_ADVICE}")
    first = infer_x_column([table.values[column] for column in numeric], [table.decimals(column) for column in numeric])
    if first is None:
        raise PartwiseError(f"it is unclear which columns are x, y and z in {table.rows[0].strip()[:60]!r}; {_ADVICE}")
    position = [numeric[first] + axis for axis in range(3)]
    if header and (
        any(map(header.is_non_coordinate, position))
        or (table.separator and len(numeric) > first + 3 and not all(map(header.has_generic_name, position)))
    ):
        raise PartwiseError(
            f"its header does not say which of {', '.join(header.names)[:80]} are x, y and z; {_ADVICE}"
        )
    return position


def _resolve_columns(columns: Sequence[str], header: TableHeader | None, table: TextTable) -> list[int]:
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
    return chosen


def _normal_and_colour_columns(
    table: TextTable, header: TableHeader | None, chosen: list[int], suffix: str
) -> tuple[list[int], list[int]]:
    """Their columns: as chosen or named, or else by the file's suffix, or else by their values."""
    position = chosen[:3]
    before = {column: values for column, values in table.values.items() if column < min(position)}
    after = {column: values for column, values in table.values.items() if column > max(position)}
    normal, colour = (header.normal, header.colour) if header else ([], [])
    if len(after) == 3 and not (normal or colour):
        normal, colour = (list(after) if suffix == each else [] for each in (".xyzn", ".xyzrgb"))
    normal, colour = (each if set(each) <= set(table.numeric) - set(chosen) else [] for each in (normal, colour))
    normal = (
        chosen[3:]
        or normal
        or infer_normal_columns(_drop_columns(after, colour))
        or ([] if header else infer_normal_columns(before))
    )
    if not colour and not (
        header and header.position
    ):  # Columns that such a header calls something else are no colour.
        colour = infer_colour_columns(_drop_columns(after, normal), intensity_first=suffix == ".pts")
    return normal, colour


def _drop_columns(values: dict[int, Floats], columns: list[int]) -> dict[int, Floats]:
    return {column: each for column, each in values.items() if column not in columns}
