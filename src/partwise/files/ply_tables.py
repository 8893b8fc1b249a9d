"""A PLY file's elements as columns of numbers, from text, or from binary in either byte order."""

import re
import struct
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.files.indices import as_indices
from partwise.files.limits import check_count
from partwise.files.point_fields import as_type
from partwise.files.text import decode
from partwise.files.text_rows import parse_rows
from partwise.geometry.ragged import spans, starts_of
from partwise.shape import Ints

# Codes that `struct` and NumPy read alike.
_TYPES = {
    "char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I", "float": "f", "double": "d",
    "int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I", "int64": "q", "uint64": "Q",
    "float32": "f", "float64": "d",
}  # fmt: skip
_BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">"}


class _Property(NamedTuple):
    """`length` is the type of a list's length, and None for a single value. `declared` is the values' type code."""

    name: str
    value: struct.Struct
    length: struct.Struct | None
    declared: str


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


class Column(NamedTuple):
    """One property of every row: all the values end to end, and the (R,) number of them in each row."""

    values: NDArray[Any]
    sizes: Ints
    declared: str

    def typed(self) -> NDArray[Any]:
        """The values in the type that the header declares. Text is read as doubles."""
        return self.values if self.values.dtype.char == self.declared else as_type(self.values, self.declared)


Table: TypeAlias = dict[str, Column]


def read_tables(data: bytes) -> tuple[str, dict[str, Table]]:
    """The header's text, and the properties of each element, by their names."""
    if b"\0" in data[:8]:  # Text in UTF-16.
        data = decode(data).encode()
    if not data[:64].removeprefix(BOM_UTF8).lstrip().lower().startswith(b"ply"):
        raise PartwiseError("is not a PLY file")
    if not (end := re.search(rb"[\r\n][ \t]*end_header[ \t]*(?:\r\n|\r|\n)", data)):
        raise PartwiseError("is cut short: its header has no end")
    encoding, elements = _parse_header(header := decode(data[: end.start()]))
    elements = [element for element in elements if element.rows and element.properties]
    rows = {element.name: element.rows for element in elements}
    count, things = (rows["face"], "faces") if "face" in rows else (rows.get("vertex", 0), "points")
    if count <= len(data):  # Any more is a false count, and is reported as one.
        check_count(count, things)
    read_body = _read_text if encoding == "ascii" else _read_binary
    return header, dict(read_body(data[end.end() :], elements))


def _parse_header(text: str) -> tuple[str, list[_Element]]:
    encoding = ""
    elements: list[_Element] = []

    def number_type(name: str) -> struct.Struct:
        return struct.Struct("=d" if encoding == "ascii" else _BYTE_ORDERS[encoding] + _TYPES[name])

    for line in text.split("\n"):
        try:
            match line.split():
                case ["format", name, *_]:
                    encoding = name
                case ["element", name, rows] if int(rows) >= 0:
                    elements.append(_Element(name, int(rows), []))
                case ["property", "list", length, value, name]:
                    listed = _Property(name, number_type(value), number_type(length), _TYPES.get(value, "d"))
                    elements[-1].properties.append(listed)
                case ["property", value, name]:
                    elements[-1].properties.append(_Property(name, number_type(value), None, _TYPES.get(value, "d")))
                case ["element" | "property", *_]:
                    raise ValueError
        except (ValueError, LookupError):
            raise PartwiseError(f"has a damaged header, at or before {line[:60]!r}") from None
    return encoding, elements


def _read_text(body: bytes, elements: list[_Element]) -> Iterator[tuple[str, Table]]:
    """Text is read as a binary file in which every number is a double, and every line a row."""
    lines = parse_rows(decode(body))
    declared = sum(element.rows for element in elements)
    if len(lines.sizes) != declared:
        fault = "is cut short" if len(lines.sizes) < declared else "has false counts"
        raise PartwiseError(f"{fault}: its header declares {declared} lines, but it has {len(lines.sizes)}")
    doubles, bounds = lines.values.tobytes(), starts_of(lines.sizes) * lines.values.itemsize
    for element in elements:
        yield element.name, _read_rows(doubles, bounds[: element.rows + 1], element)[0]
        bounds = bounds[element.rows :]


def _read_binary(body: bytes, elements: list[_Element]) -> Iterator[tuple[str, Table]]:
    offset = 0
    for element in elements:
        table, offset = _read_binary_element(body, offset, element)
        yield element.name, table
    if body[offset:].strip(b"\0\r\n\t "):
        raise PartwiseError("has false counts: it holds more than its header declares")


def _read_binary_element(body: bytes, offset: int, element: _Element) -> tuple[Table, int]:
    """The element's table, and the offset of its end."""
    if offset + element.rows * sum((each.length or each.value).size for each in element.properties) > len(body):
        raise _cut_short(element)

    if not any(each.length for each in element.properties):  # Views will do, however many properties a splat has.
        starts = starts_of(np.array([each.value.size for each in element.properties])).tolist()
        one = np.broadcast_to(np.int64(1), element.rows)
        table = {
            name: Column(np.ndarray(element.rows, value.format, body, offset + start, starts[-1:]), one, declared)
            for (name, value, _, declared), start in zip(element.properties, starts, strict=False)
        }
        return table, offset + element.rows * starts[-1]

    # Rows are nearly always as long as the first, and then need not be walked one by one.
    # That guess is right if each row, read from where it would start, ends where the next would.
    row_size = _walk_rows(body, offset, element, 1)[1] - offset
    bounds = offset + np.arange(element.rows + 1) * row_size
    if bounds[-1] <= len(body):
        with suppress(PartwiseError):
            table, ends = _read_rows(body, bounds, element)
            if np.array_equal(ends, bounds[1:]):
                return table, int(bounds[-1])
    bounds = _walk_rows(body, offset, element, element.rows)
    return _read_rows(body, bounds, element)[0], int(bounds[-1])


def _walk_rows(body: bytes, offset: int, element: _Element, rows: int) -> Ints:
    """(rows + 1,) the byte offsets at which the rows start, and at which the last ends."""
    bounds = [offset]
    for _ in range(rows):
        for _, value, length, _ in element.properties:
            size = 1
            if length:
                if offset + length.size > len(body):
                    raise _cut_short(element)
                (size,) = length.unpack_from(body, offset)
                if size < 0 or size % 1 != 0:
                    raise PartwiseError(f"has {size:g} where the length of a list should be")
                offset += length.size
            offset += int(size) * value.size
        bounds.append(offset)
    if offset > len(body):
        raise _cut_short(element)
    return np.array(bounds)


def _read_rows(body: bytes, bounds: Ints, element: _Element) -> tuple[Table, Ints]:
    """The columns of the rows within these (R + 1,) byte offsets, and the (R,) offsets where reading stopped."""
    table, cursor, one = {}, bounds[:-1], np.ones(element.rows, np.int64)

    def advance(sizes: Ints, number: struct.Struct) -> Ints:
        if (short := np.flatnonzero((sizes < 0) | (sizes > (bounds[1:] - cursor) // number.size))).size:
            raise PartwiseError(f"{element.name} {short[0] + 1} has fewer numbers than it declares")
        return cursor + sizes * number.size

    for name, value, length, declared in element.properties:
        sizes: Ints = one
        if length:
            start, cursor = cursor, advance(one, length)
            sizes = as_indices(_gather(body, length, start))
        start, cursor = cursor, advance(sizes, value)
        table[name] = Column(
            _gather(body, value, spans(start, sizes, value.size) if length else start), sizes, declared
        )
    return table, cursor


def _gather(body: bytes, number: struct.Struct, offsets: Ints) -> NDArray[Any]:
    """The numbers that start at these byte offsets, aligned or not."""
    at_every_byte = np.ndarray(max(0, len(body) - number.size + 1), number.format, body, strides=(1,))
    return at_every_byte[offsets]


def _cut_short(element: _Element) -> PartwiseError:
    return PartwiseError(f"is cut short: it holds less than the {element.rows} {element.name} entries that it declares")
