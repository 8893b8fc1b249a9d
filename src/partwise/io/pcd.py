"""The Point Cloud Library's PCD: text, binary or compressed. An organised cloud counts row by row."""

import re
import struct
from contextlib import suppress
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError, require_extra
from partwise.io import parsing, point_fields
from partwise.io.parsing import decode_text, parse_count
from partwise.io.point_fields import MAX_FIELD_COMPONENTS, NORMAL_NAMES, POSITION_NAMES, pop_colours, pop_fields
from partwise.shape import Shape

_MAX_HEADER_SIZE = 1 << 16
_MAX_COMPRESSION_RATIO = 90  # LZF spends three bytes on a run of at most 264.
_TYPES = {"F4", "F8", *(f"{kind}{size}" for kind in "IU" for size in (1, 2, 4, 8))}
_PADDING_FIELD = "_"
_DATA_LINE = re.compile(rb"[\r\n][ \t]*DATA[ \t]+(\w+)[ \t]*(?:\r\n|\r|\n)")
_ROUNDED_FLOAT = re.compile(r"\d\.\d{1,5}e\+\d+")


class _Field(NamedTuple):
    """`width` values of each point. Descriptors and padding have several."""

    name: str
    dtype: np.dtype[Any]
    width: int

    @property
    def size(self) -> int:
        return self.dtype.itemsize * self.width

    def view(self, buffer: bytes, count: int, offset: int, stride: int) -> NDArray[Any]:
        return np.ndarray((count, self.width), self.dtype, buffer, offset, (stride, self.dtype.itemsize))


def read_pcd(data: bytes, path: Path) -> Shape:
    if b"\0" in data[:8]:  # Text in UTF-16.
        data = decode_text(data).encode()
    if not (end := _DATA_LINE.search(data, 0, _MAX_HEADER_SIZE)):
        raise PartwiseError("is cut short or is not a PCD file: it has no DATA line")
    fields, count = _parse_header(decode_text(data[: end.start()]))
    readers = {b"ascii": _read_text, b"binary": _read_binary, b"binary_compressed": _read_compressed}
    if (read_body := readers.get(end[1].lower())) is None:
        raise PartwiseError(f"has its points as {end[1][:24].decode()!r}, which partwise does not read")
    columns, notes = point_fields.Fields(), []
    for (name, _, width), values in zip(fields, read_body(data[end.end() :], fields, count), strict=True):
        if name == _PADDING_FIELD:
            continue
        if width > MAX_FIELD_COMPONENTS:
            notes.append(f"left out the field {name}, which has over {MAX_FIELD_COMPONENTS} values for each point")
        else:
            point_fields.add_field(columns, name, values)
    if (points := pop_fields(columns, POSITION_NAMES)) is None:
        raise PartwiseError("has a damaged header: x, y and z must each have a COUNT of 1")
    if read_body is _read_text and (lost := (np.isnan(columns.get("rgb", 0)) & np.isfinite(points[:, 0])).sum()):
        notes.append(f"has nan for the colour of {lost:,} points; a binary PCD would hold them")
    normals, colours = pop_fields(columns, *NORMAL_NAMES), pop_colours(columns)
    return Shape.from_points(points, normals, colours=colours, vertex_fields=columns, notes=tuple(notes))


def _parse_header(text: str) -> tuple[list[_Field], int]:
    header = {words[0]: words[1:] for line in parsing.strip_comments(text).split("\n") if (words := line.split())}
    if not set(POSITION_NAMES) <= set(names := header.get("FIELDS") or header.get("COLUMNS", [])):
        raise PartwiseError("has no fields x, y and z")
    defaults = {"TYPE": "F", "SIZE": "4", "COUNT": "1"}
    kinds, sizes, widths = (header.get(key, [default] * len(names)) for key, default in defaults.items())
    types = [kind + size for kind, size in zip(kinds, sizes, strict=False)]
    if {len(kinds), len(sizes), len(widths)} != {len(names)} or set(types) - _TYPES:
        raise PartwiseError("has a damaged header: its TYPE, SIZE and COUNT do not fit its FIELDS")
    dtypes = [np.dtype("<" + code.lower()) for code in types]
    fields = list(map(_Field, names, dtypes, [parse_count(width, "COUNT") for width in widths]))
    if not all(field.width for field in fields):
        raise PartwiseError("has a damaged header: a field has a COUNT of 0")

    def number(key: str, default: str = "") -> int:
        return parse_count(" ".join(header.get(key, [default])), key)

    if not (count := number("POINTS") if "POINTS" in header else number("WIDTH") * number("HEIGHT", "1")):
        raise PartwiseError("has no points")
    parsing.check_element_limit(count, "points")
    return fields, count


def _read_text(body: bytes, fields: list[_Field], count: int) -> list[NDArray[Any]]:
    """The (count, width) values of each field, which the other two readers also give."""
    rows = parsing.parse_rows(text := parsing.strip_comments(decode_text(body)))
    parsing.check_point_count(len(rows.sizes), count)
    *starts, width = accumulate((field.width for field in fields), initial=0)
    table, first_row = rows.first_columns(width, "point"), text.split(maxsplit=width)
    blocks = []
    for field, start in zip(fields, starts, strict=True):
        values = table[:, start : start + field.width]
        if field.name in ("rgb", "rgba") and field.width == 1:
            # Old writers round the float that holds the bits, as in 4.2108e+06, which is not meant as an integer.
            values = values.astype("<f4").view("<u4") if _ROUNDED_FLOAT.fullmatch(first_row[start]) else values
        elif field.name not in chain(POSITION_NAMES, *NORMAL_NAMES):
            values = point_fields.cast_if_lossless(values, field.dtype)
        blocks.append(values)
    return blocks


def _read_binary(body: bytes, fields: list[_Field], count: int) -> list[NDArray[Any]]:
    *starts, size = accumulate((field.size for field in fields), initial=0)
    if len(body) < count * size or body[count * size :].strip(b"\0\r\n"):  # PCL pads the file to a whole page.
        parsing.check_point_count(len(body) // size, count)
    return [field.view(body, count, start, size) for field, start in zip(fields, starts, strict=True)]


def _read_compressed(body: bytes, fields: list[_Field], count: int) -> list[NDArray[Any]]:
    """One LZF block holds the first field of all points, then the second, and so on."""
    require_extra("reading compressed PCD", "lzf")
    import lzf

    *starts, size = accumulate((field.size * count for field in fields), initial=0)
    compressed_size, declared_size = struct.unpack("<II", body[:8].ljust(8, b"\xff"))
    if compressed_size > len(body) - 8:
        raise PartwiseError("is cut short")
    if declared_size != size or size > _MAX_COMPRESSION_RATIO * compressed_size:
        raise PartwiseError(f"has a false count: it does not hold the {count} points that it declares")
    with suppress(ValueError):
        if len(block := lzf.decompress(body[8 : 8 + compressed_size], size) or b"") == size:
            return [field.view(block, count, start, field.size) for field, start in zip(fields, starts, strict=True)]
    raise PartwiseError("is damaged: its points cannot be unpacked")
