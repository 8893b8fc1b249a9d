"""Text clouds (XYZ, PTS, CSV and the like): a point a line, as scanners, surveyors and spreadsheets write them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from partwise.errors import PartwiseError
from partwise.io import point_fields
from partwise.io.parsing import check_line_limit, check_point_count, decode_text
from partwise.io.point_fields import CoordinateUnits, infer_colour_columns, infer_normal_columns
from partwise.io.read_options import current_read_options
from partwise.io.text_table import TableHeader, TextTable, is_comment, is_number, split_cells
from partwise.shape import Floats, Shape

_SNIFF_BYTES = 1 << 14
_MAX_HEADER_LINES = 100
_MIN_HEADERLESS_ROWS = 8  # A transform or a camera's matrix has fewer.
_ASCII_GRID_HEADER = re.compile(r"^[ \t]*(?:ncols[ \t]+|cols:[ \t]*)\d+[ \t]*$", re.IGNORECASE | re.MULTILINE)
_ADVICE = "name the columns x, y and z in a header, or give them, as in --columns 2,3,4"


def read_xyz(data: bytes, path: Path) -> Shape:
    """The position's columns come from the read options, or else from the header, or else from the values."""
    check_line_limit(data, rb'[ \t"]*+[-+.\d]', "points")
    table, columns = _parse_table(decode_text(data)), current_read_options().columns
    if table.declared_count is not None:
        check_point_count(len(table.rows), table.declared_count)
    if not (header := _find_header(table, has_chosen_columns=bool(columns))):
        _refuse_column_numbers(table)
    names, notes = dict(enumerate(header.names if header else [])), tuple[str, ...]()
    if columns:
        chosen = _resolve_columns(columns, header, table)
    else:
        table.check_commas(len(names) or 3)
        named = header.position if header else []
        chosen = named or _infer_position_columns(table, header)
        x, y, z = (column + 1 for column in chosen)
        if not named and x > 1:
            notes = (f"took columns {x}, {y} and {z} for x, y and z; if northing is first, give --columns {y},{x},{z}",)
    table.check_numbers(chosen)
    position, (normal, colour) = chosen[:3], _normal_and_colour_columns(table, header, chosen, path.suffix.lower())
    if not table.separator:  # A missing cell would displace the others.
        table.check_numbers(normal + colour)

    fields = {name: table.values[column] for name, column in zip(point_fields.RGBA_NAMES, colour, strict=False)}
    colours, with_text = point_fields.pop_colours(fields), []
    for column in table.sample_columns:
        name = names.get(column) or f"column_{column + 1}"
        if table.has_text(column):
            with_text.append(name)
        if column in table.numeric and column not in position + normal + colour:
            dtype = np.int32 if table.decimals(column) == 0 else np.float64
            point_fields.add_field(fields, name, point_fields.cast_if_lossless(table.values[column], dtype))
    if with_text:
        notes += (f"left out the text in {', '.join(with_text)}",)
    points = np.column_stack([table.values[column] for column in position])
    normals = np.column_stack([table.values[column] for column in normal]) if normal else None
    cloud = Shape.from_points(points, normals, colours=colours, vertex_fields=fields, columns=columns, notes=notes)
    units = header.units_of(position) if header and max(position) in names else CoordinateUnits()
    return point_fields.unify_units(cloud, units) if units.horizontal or not columns else cloud


def is_point_table(path: Path) -> bool:
    """Whether a CSV, TXT or ASC file starts as a cloud does, and not as notes, labels, a matrix or a grid do."""
    try:
        with path.open("rb") as file:
            text = decode_text(opening := file.read(_SNIFF_BYTES))
        table = _parse_table(text.rpartition("\n")[0] if len(opening) == _SNIFF_BYTES else text)
        header = _find_header(table, has_chosen_columns=False)
    except (OSError, PartwiseError):
        return False
    is_csv, has_numbers = path.suffix.lower() == ".csv", all(sum(map(is_number, cells)) >= 3 for cells in table.sample)
    if header:
        return bool(header.position) and (is_csv or has_numbers)
    if not has_numbers or not all(is_comment(line) or line.strip().isdigit() for line in table.preamble):
        return False
    if is_csv and list(table.sample_columns) == table.numeric:
        return True
    has_fractions = any(table.decimals(column) != 0 for column in table.numeric)  # Faces and labels have none.
    return has_fractions and len(table.rows) >= _MIN_HEADERLESS_ROWS


def _parse_table(text: str) -> TextTable:
    if "\0" in text:
        raise PartwiseError("holds zero bytes: it is corrupt, or is not text")
    if _ASCII_GRID_HEADER.search(text, 0, _SNIFF_BYTES):
        raise PartwiseError("is an ASCII grid of heights, not a table of points; try gdal_translate -of XYZ")
    return TextTable(text)


def _find_header(table: TextTable, has_chosen_columns: bool) -> TableHeader | None:
    """The last line before the points that names x, y and z, or failing that one with a name for each column.

    Unless the user has chosen the columns, a header that does not fit the points is refused, if it matters.
    """
    width, lines = max(table.sample_columns, default=0) + 1, table.preamble[-_MAX_HEADER_LINES:]
    headers, fallback = list(map(TableHeader, lines)), None
    for index, header in reversed(list(enumerate(headers))):
        count, is_remark = len(header.names), is_comment(lines[index])
        if header.is_prose or count < 3:
            continue
        if not header.position:
            fits = count == width <= len(split_cells(lines[index], table.separator))
            if fits and (has_chosen_columns or header.has_degrees or not is_remark):
                fallback = fallback or header
        elif max(table.numeric, default=0) < count and (table.separator or count <= width):
            if index + 1 < len(lines):
                header.take_units_from(headers[index + 1])
            return header
        elif not (has_chosen_columns or is_remark) and (header.position != [0, 1, 2] or header.normal or header.colour):
            raise PartwiseError(f"its header names {count} columns, but its first point has {width}; {_ADVICE}")
    return fallback


def _refuse_column_numbers(table: TextTable) -> None:
    """pandas numbers the columns that have no names."""
    first, *rest = table.sample
    if table.separator and first == list(map(str, range(len(first)))) and rest and "." in "".join(rest[0]):
        fault = f"its first line, {table.rows[0][:40]!r}, could be a point or the columns' numbers"
        raise PartwiseError(f"{fault}; name the columns x, y and z in a header")


def _infer_position_columns(table: TextTable, header: TableHeader | None) -> list[int]:
    """By the values, where no header names x, y and z. A `header` of other names may still rule columns out."""
    if header and header.has_degrees:
        raise point_fields.degrees_error()
    numeric, first_row = table.numeric, table.rows[0].strip()[:60]
    if len(numeric) < 3:
        table.check_numbers([0, 1, 2])
    # Before the numbers may come points' names or times, but not the elements of a molecule or an OBJ's keywords.
    leading = (cells for column, cells in table.sample_columns.items() if column < numeric[0])
    if not all(re.search(r"\d", "".join(cells)) for cells in leading):
        raise PartwiseError(f"starts with words where x should be, as in {first_row!r}; {_ADVICE}")
    if (x := point_fields.infer_x_column(list(table.values.values()), list(map(table.decimals, numeric)))) is None:
        raise PartwiseError(f"it is unclear which columns are x, y and z in {first_row!r}; {_ADVICE}")
    position = [numeric[x] + axis for axis in range(3)]
    if header and (
        any(map(header.is_non_coordinate, position))
        or (table.separator and len(numeric) > x + 3 and not all(map(header.has_generic_name, position)))
    ):
        names = ", ".join(header.names)[:80]
        raise PartwiseError(f"its header does not say which of {names} are x, y and z; {_ADVICE}")
    return position


def _resolve_columns(columns: Sequence[str], header: TableHeader | None, table: TextTable) -> list[int]:
    """The user's columns, each a number counted from 1, or a name in any case, with or without its unit."""
    numbers = [str(column + 1) for column in range(max(table.sample_columns) + 1)]
    names, keys = (header.names, header.keys) if header else ([], [])
    spellings, chosen = (numbers, names, [name.lower() for name in names], keys), []
    for word in columns:
        matches = [known.index(case) for known in spellings for case in (word, word.lower()) if case in known]
        if not matches:
            choices = ", ".join([f"1 to {len(numbers)}", *names])[:200]
            raise PartwiseError(f"has no column {word!r}; --columns takes {choices}")
        chosen.append(matches[0])
    if len(set(chosen)) < len(chosen):
        raise PartwiseError("--columns names a column twice")
    return chosen


def _normal_and_colour_columns(
    table: TextTable, header: TableHeader | None, chosen: list[int], suffix: str
) -> tuple[list[int], list[int]]:
    """As they are chosen or named, or else by the file's suffix, or else by their values."""

    def after_position(excluded: list[int]) -> dict[int, Floats]:
        return {i: values for i, values in table.values.items() if i > max(chosen[:3]) and i not in excluded}

    normal, colour = (header.normal, header.colour) if header else ([], [])
    if len(after := list(after_position([]))) == 3 and not (normal or colour):
        normal, colour = after if suffix == ".xyzn" else [], after if suffix == ".xyzrgb" else []
    normal, colour = (found if set(found) <= set(table.numeric) - set(chosen) else [] for found in (normal, colour))
    normal = chosen[3:] or normal or infer_normal_columns(after_position(colour))
    if not normal and not header:
        normal = infer_normal_columns({i: values for i, values in table.values.items() if i < min(chosen[:3])})
    if not colour and not (header and header.position):  # Such a header would have named a colour.
        colour = infer_colour_columns(after_position(normal), intensity_first=suffix == ".pts")
    return normal, colour
