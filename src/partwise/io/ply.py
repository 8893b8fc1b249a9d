"""A PLY file's elements as columns of numbers, from text, or from binary in either byte order."""

import re
import struct
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.geometry.ragged import concatenate_ranges, sizes_to_starts
from partwise.io.appearance import WHITE
from partwise.io.parsing import as_indices, check_element_limit, decode_text, pad_degenerate_faces, parse_rows
from partwise.io.point_fields import (
    MAX_FIELD_COMPONENTS,
    NORMAL_NAMES,
    POSITION_NAMES,
    Fields,
    add_field,
    add_input_colour_fields,
    cast_if_lossless,
    pop_colours,
)
from partwise.io.side_files import read_texture
from partwise.shape import FaceTable, Floats, Ints, Material, Shape

# Codes that `struct` and NumPy read alike.
_TYPE_CODES = {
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


class _Column(NamedTuple):
    """One property of every row: all the values end to end, and the (R,) number of them in each row."""

    values: NDArray[Any]
    sizes: Ints
    declared: str

    def typed(self) -> NDArray[Any]:
        """The values in the type that the header declares. Text is read as doubles."""
        return self.values if self.values.dtype.char == self.declared else cast_if_lossless(self.values, self.declared)


_Table: TypeAlias = dict[str, _Column]


def _read_tables(data: bytes) -> tuple[str, dict[str, _Table]]:
    """The header's text, and the properties of each element, by their names."""
    if b"\0" in data[:8]:  # Text in UTF-16.
        data = decode_text(data).encode()
    if not data[:64].removeprefix(BOM_UTF8).lstrip().lower().startswith(b"ply"):
        raise PartwiseError("is not a PLY file")
    if not (end := re.search(rb"[\r\n][ \t]*end_header[ \t]*(?:\r\n|\r|\n)", data)):
        raise PartwiseError("is cut short: its header has no end")
    encoding, elements = _parse_header(header := decode_text(data[: end.start()]))
    elements = [element for element in elements if element.rows and element.properties]
    rows = {element.name: element.rows for element in elements}
    count, things = (rows["face"], "faces") if "face" in rows else (rows.get("vertex", 0), "points")
    if count <= len(data):  # Any more is a false count, and is reported as one.
        check_element_limit(count, things)
    read_body = _read_text if encoding == "ascii" else _read_binary
    return header, dict(read_body(data[end.end() :], elements))


def _parse_header(text: str) -> tuple[str, list[_Element]]:
    encoding = ""
    elements: list[_Element] = []

    def number_type(name: str) -> struct.Struct:
        return struct.Struct("=d" if encoding == "ascii" else _BYTE_ORDERS[encoding] + _TYPE_CODES[name])

    for line in text.split("\n"):
        try:
            match line.split():
                case ["format", name, *_]:
                    encoding = name
                case ["element", name, rows] if int(rows) >= 0:
                    elements.append(_Element(name, int(rows), []))
                case ["property", "list", length, value, name]:
                    listed = _Property(name, number_type(value), number_type(length), _TYPE_CODES.get(value, "d"))
                    elements[-1].properties.append(listed)
                case ["property", value, name]:
                    elements[-1].properties.append(
                        _Property(name, number_type(value), None, _TYPE_CODES.get(value, "d"))
                    )
                case ["element" | "property", *_]:
                    raise ValueError
        except (ValueError, LookupError):
            raise PartwiseError(f"has a damaged header, at or before {line[:60]!r}") from None
    return encoding, elements


def _read_text(body: bytes, elements: list[_Element]) -> Iterator[tuple[str, _Table]]:
    """Text is read as a binary file in which every number is a double, and every line a row."""
    lines = parse_rows(decode_text(body))
    declared = sum(element.rows for element in elements)
    if len(lines.sizes) != declared:
        fault = "is cut short" if len(lines.sizes) < declared else "has false counts"
        raise PartwiseError(f"{fault}: its header declares {declared} lines, but it has {len(lines.sizes)}")
    doubles, bounds = lines.values.tobytes(), sizes_to_starts(lines.sizes) * lines.values.itemsize
    for element in elements:
        yield element.name, _read_rows(doubles, bounds[: element.rows + 1], element)[0]
        bounds = bounds[element.rows :]


def _read_binary(body: bytes, elements: list[_Element]) -> Iterator[tuple[str, _Table]]:
    offset = 0
    for element in elements:
        table, offset = _read_binary_element(body, offset, element)
        yield element.name, table
    if body[offset:].strip(b"\0\r\n\t "):
        raise PartwiseError("has false counts: it holds more than its header declares")


def _read_binary_element(body: bytes, offset: int, element: _Element) -> tuple[_Table, int]:
    """The element's table, and the offset of its end."""
    if offset + element.rows * sum((each.length or each.value).size for each in element.properties) > len(body):
        raise _truncated_error(element)

    if not any(each.length for each in element.properties):  # Views will do, however many properties a splat has.
        starts = sizes_to_starts(np.array([each.value.size for each in element.properties])).tolist()
        one = np.broadcast_to(np.int64(1), element.rows)
        table = {
            name: _Column(np.ndarray(element.rows, value.format, body, offset + start, starts[-1:]), one, declared)
            for (name, value, _, declared), start in zip(element.properties, starts, strict=False)
        }
        return table, offset + element.rows * starts[-1]

    # Rows are nearly always as long as the first, and then need not be walked one by one.
    # That guess is right if each row, read from where it would start, ends where the next would.
    row_size = _scan_row_offsets(body, offset, element, 1)[1] - offset
    bounds = offset + np.arange(element.rows + 1) * row_size
    if bounds[-1] <= len(body):
        with suppress(PartwiseError):
            table, ends = _read_rows(body, bounds, element)
            if np.array_equal(ends, bounds[1:]):
                return table, int(bounds[-1])
    bounds = _scan_row_offsets(body, offset, element, element.rows)
    return _read_rows(body, bounds, element)[0], int(bounds[-1])


def _scan_row_offsets(body: bytes, offset: int, element: _Element, rows: int) -> Ints:
    """(rows + 1,) the byte offsets at which the rows start, and at which the last ends."""
    bounds = [offset]
    for _ in range(rows):
        for _, value, length, _ in element.properties:
            size = 1
            if length:
                if offset + length.size > len(body):
                    raise _truncated_error(element)
                (size,) = length.unpack_from(body, offset)
                if size < 0 or size % 1 != 0:
                    raise PartwiseError(f"has {size:g} where the length of a list should be")
                offset += length.size
            offset += int(size) * value.size
        bounds.append(offset)
    if offset > len(body):
        raise _truncated_error(element)
    return np.array(bounds)


def _read_rows(body: bytes, bounds: Ints, element: _Element) -> tuple[_Table, Ints]:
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
        table[name] = _Column(
            _gather(body, value, concatenate_ranges(start, sizes, value.size) if length else start), sizes, declared
        )
    return table, cursor


def _gather(body: bytes, number: struct.Struct, offsets: Ints) -> NDArray[Any]:
    """The numbers that start at these byte offsets, aligned or not."""
    at_every_byte = np.ndarray(max(0, len(body) - number.size + 1), number.format, body, strides=(1,))
    return at_every_byte[offsets]


def _truncated_error(element: _Element) -> PartwiseError:
    return PartwiseError(f"is cut short: it holds less than the {element.rows} {element.name} entries that it declares")


# MERGED: Stanford PLY: a mesh with polygons of mixed sizes, or a cloud, with its normals, colours and textures.

PLY_GENERATOR_COMMENT = "written by partwise"
"""The comment that marks a file as a result."""
PLY_INPUT_COLOURS_COMMENT = "colours are the input's"
"""The comment that tells a result's colours from those of its parts, which a second run replaces."""

_CORNER_NAMES = ("vertex_indices", "vertex_index")
_UV_NAMES = (("s", "t"), ("u", "v"), ("texture_u", "texture_v"))
_TEXTURE_FILE = re.compile(r"^comment[ \t]+TextureFile[ \t]+(.*\S)", re.MULTILINE | re.IGNORECASE)


def read_ply(data: bytes, path: Path) -> Shape:
    header, tables = _read_tables(data)
    vertex, face = tables.pop("vertex", {}), tables.pop("face", {})
    if "packed_position" in vertex:
        raise PartwiseError("is a compressed Gaussian splat file; export it from SuperSplat as an uncompressed PLY")
    if (positions := _pop_properties(vertex, POSITION_NAMES)) is None:
        raise PartwiseError("has no vertices with x, y and z")
    polygons = next((face.pop(name) for name in _CORNER_NAMES if name in face), None)
    # A scanner's range grid lists vertices too, and only says which pixel saw each.
    has_faces = face or any(tables[name].keys() & _CORNER_NAMES for name in tables.keys() - {"range_grid"})
    if has_faces and not polygons:
        raise PartwiseError("has strips, or faces that partwise cannot read; export it as polygons")
    normals, texcoord = _pop_properties(vertex, *NORMAL_NAMES), face.pop("texcoord", None)
    vertex_uvs = _pop_properties(vertex, *_UV_NAMES) if polygons and not texcoord else None
    fields, lists = _to_fields(vertex)
    colours = _pop_non_white_colours(fields)
    left_out = [f"the {name} element" for name in tables] + [f"the vertices' {name}" for name in lists]
    is_result = f"\ncomment {PLY_GENERATOR_COMMENT}" in header

    if not polygons:
        shape = Shape.from_points(positions, normals, colours=colours)
    else:
        mesh = Shape(positions.astype(np.float64), *pad_degenerate_faces(as_indices(polygons.values), polygons.sizes))
        of_face, lists = _to_fields(face)
        uvs = _corner_uvs(mesh, texcoord, vertex_uvs)
        picks = of_face.pop("texnumber", np.zeros(mesh.face_count)).astype(np.float64)
        materials = None if uvs is None else _read_textures(_TEXTURE_FILE.findall(header), picks, path)
        face_colours = _pop_non_white_colours(of_face)
        if materials and colours is not None:  # MeshLab writes colours beside a texture, and does not show them.
            add_input_colour_fields(fields, colours[:, :3])
        shape = replace(
            mesh,
            uvs=uvs,
            materials=materials,
            corner_normals=None if normals is None else normals.astype(np.float32)[mesh.corners],
            colours=None if materials else _corner_colours(mesh, colours, face_colours),
        )
        left_out += [f"the faces' {name}" for name in (*of_face, *lists) if not (is_result and name == "part")]
    return replace(
        shape,
        vertex_fields=fields,
        notes=(f"left out {', '.join(left_out)}",) if left_out else (),
        predicted=is_result and f"\ncomment {PLY_INPUT_COLOURS_COMMENT}" not in header,
    )


def _pop_properties(table: _Table, *choices: tuple[str, ...]) -> NDArray[Any] | None:
    """Remove the first choice of names of which every row has one value each, and give their (R, len(names)) values."""
    for names in choices:
        if all(name in table and (table[name].sizes == 1).all() for name in names):
            return np.column_stack([table.pop(name).values for name in names])
    return None


def _to_fields(table: _Table) -> tuple[Fields, list[str]]:
    """A field for each property, or for each place in a list of one length; and the names of the other lists."""
    fields: Fields = {}
    lost = []
    for name, column in table.items():
        if (column.sizes == column.sizes[0]).all() and column.sizes[0] <= MAX_FIELD_COMPONENTS:
            add_field(fields, name, column.typed().reshape(len(column.sizes), column.sizes[0]))
        else:
            lost.append(name)
    return fields, lost


def _corner_uvs(mesh: Shape, texcoord: _Column | None, vertex_uvs: Floats | None) -> Floats | None:
    """(C, 2) from MeshLab's list for each face, which is empty where the face has no texture, or from the vertices."""
    if texcoord is None:
        return None if vertex_uvs is None else vertex_uvs.astype(np.float64)[mesh.corners]
    textured = texcoord.sizes == 2 * mesh.face_sizes
    uvs = np.full((len(mesh.corners), 2), np.nan)
    uvs[np.repeat(textured, mesh.face_sizes)] = texcoord.values[np.repeat(textured, texcoord.sizes)].reshape(-1, 2)
    return uvs


def _read_textures(names: list[str], picks: Floats, path: Path) -> FaceTable[Material] | None:
    """A material for each image that the header names. (F,) `picks` gives each face's."""
    images = {name: read_texture(path, name) for name in set(names)}
    if not any(images.values()):
        return None
    materials = tuple(Material(PureWindowsPath(name).stem, texture=images[name]) for name in names)
    return FaceTable(materials, np.where((picks >= 0) & (picks < len(names)), picks, -1).astype(np.int64))


def _corner_colours(mesh: Shape, of_vertex: Ints | None, of_face: Ints | None) -> Ints | None:
    """(C, 4). A file that has both kinds was painted by face only if its vertices are all alike."""
    if of_face is not None and (of_vertex is None or (of_vertex == of_vertex[0]).all()):
        return np.repeat(of_face, mesh.face_sizes, axis=0)
    return None if of_vertex is None else of_vertex[mesh.corners]


def _pop_non_white_colours(fields: Fields) -> Ints | None:
    """(R, 4), taken from the fields, unless all are the white that stands for no colour."""
    colours = pop_colours(fields)
    return None if colours is None or (colours == WHITE).all() else colours
