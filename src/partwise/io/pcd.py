"""The Point Cloud Library's PCD: text, binary or compressed. An organised cloud counts row by row."""

import re
import struct
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.extras import require_extra
from partwise.io.parsing import (
    check_element_limit,
    check_point_count,
    decode_text,
    parse_count,
    parse_rows,
    strip_comments,
)
from partwise.io.point_fields import (
    MAX_FIELD_COMPONENTS,
    NORMAL_NAMES,
    POSITION_NAMES,
    Fields,
    add_field,
    cast_if_lossless,
    pop_colours,
    pop_fields,
)
from partwise.shape import Shape

_MAX_HEADER_SIZE = 1 << 16
_DATA_LINE = re.compile(rb"[\r\n][ \t]*DATA[ \t]+(\w+)[ \t]*(?:\r\n|\r|\n)")
_TYPES = {"F4", "F8", *(f"{kind}{size}" for kind in "IU" for size in (1, 2, 4, 8))}
_PADDING_FIELD = "_"
_ROUNDED_FLOAT = re.compile(r"\d\.\d{1,5}e\+\d+")
_MAX_COMPRESSION_RATIO = 90  # LZF spends three bytes on a run of at most 264.


class _Field(NamedTuple):
    """`width` values of each point. Descriptors and padding have several."""

    name: str
    kind: np.dtype[Any]
    width: int

    @property
    def size(self) -> int:
        return self.kind.itemsize * self.width

    @property
    def is_packed_colour(self) -> bool:
        return self.name in ("rgb", "rgba") and self.width == 1

    def view(self, buffer: bytes, count: int, offset: int, stride: int) -> NDArray[Any]:
        """(count, width) its values."""
        return np.ndarray((count, self.width), self.kind, buffer, offset, (stride, self.kind.itemsize))


def read_pcd(data: bytes, path: Path) -> Shape:
    if b"\0" in data[:8]:  # Text in UTF-16.
        data = decode_text(data).encode()
    if not (end := _DATA_LINE.search(data, 0, _MAX_HEADER_SIZE)):
        raise PartwiseError("is cut short or is not a PCD file: it has no DATA line")
    fields, count = _parse_header(decode_text(data[: end.start()]))
    if (read := _BODY_READERS.get(end[1].lower())) is None:
        raise PartwiseError(f"has its points as {end[1][:24].decode()!r}, which partwise does not read")
    columns: Fields = {}
    notes = []
    for field, values in zip(fields, read(data[end.end() :], fields, count), strict=True):
        if field.name == _PADDING_FIELD:
            continue
        if field.width > MAX_FIELD_COMPONENTS:
            notes.append(
                f"left out the field {field.name}, which has over {MAX_FIELD_COMPONENTS} values for each point"
            )
        else:
            add_field(columns, field.name, values)
    if (points := pop_fields(columns, POSITION_NAMES)) is None:
        raise PartwiseError("has a damaged header: x, y and z must each have a COUNT of 1")
    if end[1].lower() == b"ascii" and (lost := (np.isnan(columns.get("rgb", 0)) & np.isfinite(points[:, 0])).sum()):
        notes.append(f"has nan for the colour of {lost:,} points; a binary PCD would hold them")
    normals, colours = pop_fields(columns, *NORMAL_NAMES), pop_colours(columns)
    return Shape.from_points(points, normals, colours=colours, vertex_fields=columns, notes=tuple(notes))


def _parse_header(text: str) -> tuple[list[_Field], int]:
    header = {words[0]: words[1:] for line in strip_comments(text).split("\n") if (words := line.split())}
    names = header.get("FIELDS") or header.get("COLUMNS", [])
    if not {"x", "y", "z"} <= set(names):
        raise PartwiseError("has no fields x, y and z")
    defaults = {"TYPE": "F", "SIZE": "4", "COUNT": "1"}
    kinds, sizes, widths = (header.get(key, [default] * len(names)) for key, default in defaults.items())
    types = [kind + size for kind, size in zip(kinds, sizes, strict=False)]
    if {len(kinds), len(sizes), len(widths)} != {len(names)} or set(types) - _TYPES:
        raise PartwiseError("has a damaged header: its TYPE, SIZE and COUNT do not fit its FIELDS")
    fields = [
        _Field(name, np.dtype("<" + kind.lower()), parse_count(width, "COUNT"))
        for name, kind, width in zip(names, types, widths, strict=True)
    ]
    if not all(field.width for field in fields):
        raise PartwiseError("has a damaged header: a field has a COUNT of 0")

    def number(key: str, default: int | str) -> int:
        return parse_count(" ".join(header.get(key, [str(default)])), key)

    count = number("POINTS", "") if "POINTS" in header else number("WIDTH", "") * number("HEIGHT", 1)
    check_element_limit(count, "points")
    if not count:
        raise PartwiseError("has no points")
    return fields, count


def _read_text(body: bytes, fields: list[_Field], count: int) -> list[NDArray[Any]]:
    """Like the other bodies' readers, the (N, width) values of each field."""
    text = strip_comments(decode_text(body))
    rows = parse_rows(text)
    check_point_count(len(rows.sizes), count)
    table = rows.leading(sum(field.width for field in fields), "point")
    words = text.split(maxsplit=table.shape[1])
    blocks = []
    for field, first in zip(fields, _offsets([field.width for field in fields]), strict=True):
        values = table[:, first : first + field.width]
        if field.is_packed_colour:
            # Old writers round the float that holds the bits, as in 4.2108e+06, which is not meant as a whole number.
            values = values.astype("<f4").view("<u4") if _ROUNDED_FLOAT.fullmatch(words[first]) else values
        elif field.name not in chain(POSITION_NAMES, *NORMAL_NAMES):
            values = cast_if_lossless(values, field.kind)
        blocks.append(values)
    return blocks


def _read_binary(body: bytes, fields: list[_Field], count: int) -> list[NDArray[Any]]:
    size = sum(field.size for field in fields)
    if len(body) < count * size or body[count * size :].strip(b"\0\r\n"):  # PCL pads the file to a whole page.
        check_point_count(len(body) // size, count)
    firsts = _offsets([field.size for field in fields])
    return [field.view(body, count, first, size) for field, first in zip(fields, firsts, strict=True)]


def _read_compressed(body: bytes, fields: list[_Field], count: int) -> list[NDArray[Any]]:
    """One LZF block, which holds each field of all the points in turn."""
    require_extra("reading compressed PCD", "lzf")
    import lzf

    packed_size, size = struct.unpack("<II", body[:8].ljust(8, b"\xff"))
    if packed_size > len(body) - 8:
        raise PartwiseError("is cut short")
    if size != count * sum(field.size for field in fields) or size > _MAX_COMPRESSION_RATIO * packed_size:
        raise PartwiseError(f"has a false count: it does not hold the {count} points that it declares")
    try:
        block = lzf.decompress(body[8 : 8 + packed_size], size) or b""
    except ValueError:
        block = b""
    if len(block) != size:
        raise PartwiseError("is damaged: its points cannot be unpacked")
    firsts = _offsets([field.size * count for field in fields])
    return [each.view(block, count, at, each.size) for each, at in zip(fields, firsts, strict=True)]


_BODY_READERS = {b"ascii": _read_text, b"binary": _read_binary, b"binary_compressed": _read_compressed}


def _offsets(sizes: list[int]) -> list[int]:
    return np.cumsum([0, *sizes[:-1]]).tolist()
