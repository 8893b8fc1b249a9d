"""The Point Cloud Library's PCD: text, binary or compressed. An organised cloud counts row by row."""

import re
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.files.colour_values import WHITE
from partwise.files.extras import require
from partwise.files.indices import as_count, check_point_count
from partwise.files.limits import check_count
from partwise.files.point_columns import NORMAL_NAMES
from partwise.files.text import decode
from partwise.files.text_rows import parse_rows, without_comments
from partwise.shape import Ints, Shape

_LONGEST_HEADER = 1 << 16
_DATA_LINE = re.compile(rb"[\r\n][ \t]*DATA[ \t]+(\w+)[ \t]*(?:\r\n|\r|\n)")
_TYPES = {"F4", "F8", *(f"{kind}{size}" for kind in "IU" for size in (1, 2, 4, 8))}
_MOST_PACKING = 90  # LZF spends three bytes on a run of at most 264.


class _Field(NamedTuple):
    """`width` values of each point. Descriptors and padding have several."""

    name: str
    kind: np.dtype[Any]
    width: int

    @property
    def size(self) -> int:
        return self.kind.itemsize * self.width


def read_pcd(data: bytes, path: Path) -> Shape:
    if not (end := _DATA_LINE.search(data, 0, _LONGEST_HEADER)):
        raise PartwiseError("is cut short or is not a PCD file: it has no DATA line")
    fields, count = _parse_header(decode(data[: end.start()]))
    if (read := _BODIES.get(end[1].lower())) is None:
        raise PartwiseError(f"has its points as {end[1][:24].decode()!r}, which partwise does not read")
    columns = dict(zip((field.name for field in fields), read(data[end.end() :], fields, count), strict=True))
    points, *normals = (
        np.column_stack([columns[name] for name in names])
        for names in (("x", "y", "z"), *NORMAL_NAMES)
        if columns.keys() >= set(names)
    )
    packed = next((field for field in fields if field.name in ("rgb", "rgba") and field.kind.itemsize == 4), None)
    colours = _unpacked(columns[packed.name], packed.kind) if packed else None
    return Shape.from_points(points, normals[0] if normals else None, colours=colours)


def _parse_header(text: str) -> tuple[list[_Field], int]:
    header = {words[0]: words[1:] for line in without_comments(text).split("\n") if (words := line.split())}
    names = header.get("FIELDS") or header.get("COLUMNS", [])
    if not {"x", "y", "z"} <= set(names):
        raise PartwiseError("has no fields x, y and z")
    defaults = {"TYPE": "F", "SIZE": "4", "COUNT": "1"}
    kinds, sizes, widths = (header.get(key, [default] * len(names)) for key, default in defaults.items())
    types = [kind + size for kind, size in zip(kinds, sizes, strict=False)]
    if {len(kinds), len(sizes), len(widths)} != {len(names)} or set(types) - _TYPES:
        raise PartwiseError("has a damaged header: its TYPE, SIZE and COUNT do not fit its FIELDS")
    fields = [
        _Field(name, np.dtype("<" + kind.lower()), as_count(width, "COUNT"))
        for name, kind, width in zip(names, types, widths, strict=True)
    ]
    if not all(field.width for field in fields):
        raise PartwiseError("has a damaged header: a field has a COUNT of 0")

    def number(key: str, default: int | str) -> int:
        return as_count(" ".join(header.get(key, [str(default)])), key)

    count = number("POINTS", "") if "POINTS" in header else number("WIDTH", "") * number("HEIGHT", 1)
    check_count(count, "points")
    if not count:
        raise PartwiseError("has no points")
    return fields, count


def _read_text(body: bytes, fields: list[_Field], count: int) -> list[NDArray[Any]]:
    """Like the other bodies' readers, the (N,) first value of each field."""
    rows = parse_rows(without_comments(decode(body)))
    check_point_count(len(rows.sizes), count)
    table = rows.leading(sum(field.width for field in fields), "point")
    return [table[:, first] for first in _firsts([field.width for field in fields])]


def _read_binary(body: bytes, fields: list[_Field], count: int) -> list[NDArray[Any]]:
    size = sum(field.size for field in fields)
    if len(body) < count * size or body[count * size :].strip(b"\0\r\n"):  # PCL pads the file to a whole page.
        check_point_count(len(body) // size, count)
    firsts = _firsts([field.size for field in fields])
    return [np.ndarray(count, field.kind, body, first, (size,)) for field, first in zip(fields, firsts, strict=True)]


def _read_compressed(body: bytes, fields: list[_Field], count: int) -> list[NDArray[Any]]:
    """One LZF block, which holds each field of all the points in turn."""
    require("lzf", "compressed PCD")
    import lzf

    packed_size, size = struct.unpack("<II", body[:8].ljust(8, b"\xff"))
    if packed_size > len(body) - 8:
        raise PartwiseError("is cut short")
    if size != count * sum(field.size for field in fields) or size > _MOST_PACKING * packed_size:
        raise PartwiseError(f"has a false count: it does not hold the {count} points that it declares")
    try:
        block = lzf.decompress(body[8 : 8 + packed_size], size) or b""
    except ValueError:
        block = b""
    if len(block) != size:
        raise PartwiseError("is damaged: its points cannot be unpacked")
    firsts = _firsts([field.size * count for field in fields])
    return [np.ndarray(count, each.kind, block, at, (each.size,)) for each, at in zip(fields, firsts, strict=True)]


_BODIES = {b"ascii": _read_text, b"binary": _read_binary, b"binary_compressed": _read_compressed}


def _firsts(sizes: list[int]) -> list[int]:
    return np.cumsum([0, *sizes[:-1]]).tolist()


def _unpacked(values: NDArray[Any], kind: np.dtype[Any]) -> Ints:
    """(N, 4) from blue, green, red and a byte that is seldom a true alpha, in the bits of a float or an integer."""
    colours = np.ascontiguousarray(values, kind).view(np.uint8).reshape(-1, 4)[:, [2, 1, 0, 3]]
    colours[:, 3] = WHITE
    return colours
