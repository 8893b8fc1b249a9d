"""Stanford PLY, text or binary: a mesh with polygons of mixed sizes, or a cloud, with normals, colours and textures."""

import re
import struct
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import accumulate
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.geometry.grouping import concatenate_ranges, sizes_to_starts
from partwise.io import point_fields
from partwise.io.appearance import WHITE
from partwise.io.parsing import as_indices, check_element_limit, decode_text, pad_degenerate_faces, parse_rows
from partwise.io.side_files import ImageReader
from partwise.shape import FaceTable, Floats, Ints, Material, Shape

PLY_GENERATOR_COMMENT = "written by partwise"
PLY_INPUT_COLOURS_COMMENT = "colours are the input's"  # Without it they are the parts', which a second run replaces.

# Format characters that `struct` and NumPy read alike.
_FORMATS = {
    "char": "b", "uchar": "B", "short": "h", "ushort": "H", "int": "i", "uint": "I", "float": "f", "double": "d",
    "int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I", "int64": "q", "uint64": "Q",
    "float32": "f", "float64": "d",
}  # fmt: skip
_BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">"}
_CORNER_NAMES = ("vertex_indices", "vertex_index")
_UV_NAMES = (("s", "t"), ("u", "v"), ("texture_u", "texture_v"))
_TEXTURE_FILE = re.compile(r"^comment[ \t]+TextureFile[ \t]+(.*\S)", re.MULTILINE | re.IGNORECASE)


class _Property(NamedTuple):
    """The formats of a value and of a list's length, if it is a list. In text, only `declared` is not a double's."""

    name: str
    value: struct.Struct
    length: struct.Struct | None
    declared: str


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


class _Column(NamedTuple):
    """One property of R rows: all the values end to end, the (R,) number in each row, and their declared format."""

    values: NDArray[Any]
    sizes: Ints
    declared: str


_Table: TypeAlias = dict[str, _Column]


def read_ply(data: bytes, path: Path) -> Shape:
    header, tables = _read_tables(data)
    vertex, face = tables.pop("vertex", {}), tables.pop("face", {})
    if "packed_position" in vertex:
        raise PartwiseError("is a compressed Gaussian splat file; export it from SuperSplat as an uncompressed PLY")
    if (positions := _pop_properties(vertex, point_fields.POSITION_NAMES)) is None:
        raise PartwiseError("has no vertices with x, y and z")
    polygons = next((face.pop(name) for name in _CORNER_NAMES if name in face), None)
    # A scanner's range grid lists vertices too, and only says which pixel saw each.
    has_faces = face or any(tables[name].keys() & _CORNER_NAMES for name in tables.keys() - {"range_grid"})
    if has_faces and not polygons:
        raise PartwiseError("has strips, or faces that partwise cannot read; export it as polygons")
    normals, texcoord = _pop_properties(vertex, *point_fields.NORMAL_NAMES), face.pop("texcoord", None)
    vertex_uvs = _pop_properties(vertex, *_UV_NAMES) if polygons and not texcoord else None
    fields, colours, lists = _split_table(vertex)
    ignored = [f"the {name} element" for name in tables] + [f"the vertices' {name}" for name in lists]
    is_result = f"\ncomment {PLY_GENERATOR_COMMENT}" in header

    if not polygons:
        shape = Shape.from_points(positions, normals, colours=colours)
    else:
        mesh = Shape(positions.astype(np.float64), *pad_degenerate_faces(as_indices(polygons.values), polygons.sizes))
        face_fields, face_colours, lists = _split_table(face)
        uvs = _corner_uvs(mesh, texcoord, vertex_uvs)
        texture_of = face_fields.pop("texnumber", np.zeros(mesh.face_count)).astype(np.float64)
        materials = None if uvs is None else _read_textures(_TEXTURE_FILE.findall(header), texture_of, path)
        if materials and colours is not None:  # MeshLab writes colours beside a texture, and does not show them.
            point_fields.add_input_colour_fields(fields, colours[:, :3])
        normals = None if normals is None else normals.astype(np.float32)[mesh.corners]
        colours = None if materials else _corner_colours(mesh, colours, face_colours)
        shape = replace(mesh, uvs=uvs, materials=materials, corner_normals=normals, colours=colours)
        ignored += [f"the faces' {name}" for name in (*face_fields, *lists) if not (is_result and name == "part")]
    notes = (f"left out {', '.join(ignored)}",) if ignored else ()
    predicted = is_result and f"\ncomment {PLY_INPUT_COLOURS_COMMENT}" not in header
    return replace(shape, vertex_fields=fields, notes=notes, predicted=predicted)


def _pop_properties(table: _Table, *choices: tuple[str, ...]) -> NDArray[Any] | None:
    """Remove the first choice of names that all have one value a row, and return their (R, len(names)) values."""
    for names in choices:
        if all(name in table and (table[name].sizes == 1).all() for name in names):
            return np.column_stack([table.pop(name).values for name in names])
    return None


def _split_table(table: _Table) -> tuple[point_fields.Fields, Ints | None, list[str]]:
    """Fields in their declared types, (R, 4) colours unless all are white, and the names of ragged or long lists."""
    fields, ignored = point_fields.Fields(), []
    for name, (values, sizes, declared) in table.items():
        if (sizes == sizes[0]).all() and sizes[0] <= point_fields.MAX_FIELD_COMPONENTS:
            values = values if values.dtype.char == declared else point_fields.cast_if_lossless(values, declared)
            point_fields.add_field(fields, name, values.reshape(len(sizes), sizes[0]))
        else:
            ignored.append(name)
    colours = point_fields.pop_colours(fields)
    return fields, None if colours is None or (colours == WHITE).all() else colours, ignored


def _corner_uvs(mesh: Shape, texcoord: _Column | None, vertex_uvs: Floats | None) -> Floats | None:
    """(C, 2) from MeshLab's list for each face, which is empty where the face has no texture, or from the vertices."""
    if texcoord is None:
        return None if vertex_uvs is None else vertex_uvs.astype(np.float64)[mesh.corners]
    textured = texcoord.sizes == 2 * mesh.face_sizes
    uvs = np.full((len(mesh.corners), 2), np.nan)
    uvs[np.repeat(textured, mesh.face_sizes)] = texcoord.values[np.repeat(textured, texcoord.sizes)].reshape(-1, 2)
    return uvs


def _corner_colours(mesh: Shape, of_vertex: Ints | None, of_face: Ints | None) -> Ints | None:
    """(C, 4). In a file with both kinds, the face colours count only if all vertices have one colour."""
    if of_face is not None and (of_vertex is None or (of_vertex == of_vertex[0]).all()):
        return np.repeat(of_face, mesh.face_sizes, axis=0)
    return None if of_vertex is None else of_vertex[mesh.corners]


def _read_textures(names: list[str], of_face: Floats, path: Path) -> FaceTable[Material] | None:
    """A material for each image that the header names. (F,) `of_face` indexes `names`."""
    read_image = cache(ImageReader(path).read)
    materials = tuple(Material(PureWindowsPath(name).stem, texture=read_image(name)) for name in names)
    if not any(material.texture for material in materials):
        return None
    return FaceTable(materials, np.where((of_face >= 0) & (of_face < len(names)), of_face, -1).astype(np.int64))


def _read_tables(data: bytes) -> tuple[str, dict[str, _Table]]:
    """The header's text, and the table of each element by its name."""
    if b"\0" in data[:8]:  # Text in UTF-16.
        data = decode_text(data).encode()
    if not data[:64].removeprefix(BOM_UTF8).lstrip().lower().startswith(b"ply"):
        raise PartwiseError("is not a PLY file")
    if not (end := re.search(rb"[\r\n][ \t]*end_header[ \t]*(?:\r\n|\r|\n)", data)):
        raise PartwiseError("is cut short: its header has no end")
    encoding, elements = _parse_header(header := decode_text(data[: end.start()]))
    rows = {element.name: element.rows for element in elements}
    if (count := rows.get("face") or rows.get("vertex", 0)) <= len(data):  # Any more is reported as a false count.
        check_element_limit(count, "faces" if "face" in rows else "points")
    read_body = _read_text if encoding == "ascii" else _read_binary
    return header, dict(read_body(data[end.end() :], elements))


def _parse_header(text: str) -> tuple[str, list[_Element]]:
    """The body's encoding, and the elements that have any data."""
    encoding, elements = "", list[_Element]()

    def number_format(name: str) -> struct.Struct:
        return struct.Struct("=d" if encoding == "ascii" else _BYTE_ORDERS[encoding] + _FORMATS[name])

    for line in text.split("\n"):
        try:
            match words := line.split():
                case ["format", name, *_]:
                    encoding = name
                case ["element", name, rows] if int(rows) >= 0:
                    elements.append(_Element(name, int(rows), []))
                case ["property", "list", _, value, name] | ["property", value, name]:
                    length = number_format(words[2]) if len(words) > 3 else None
                    declared = _FORMATS.get(value, "d")
                    elements[-1].properties.append(_Property(name, number_format(value), length, declared))
                case ["element" | "property", *_]:
                    raise ValueError
        except (ValueError, LookupError):
            raise PartwiseError(f"has a damaged header, at or before {line[:60]!r}") from None
    return encoding, [element for element in elements if element.rows and element.properties]


def _read_text(body: bytes, elements: list[_Element]) -> Iterator[tuple[str, _Table]]:
    """Text is read as a binary file in which every number is a double, and every line a row."""
    lines = parse_rows(decode_text(body))
    if len(lines.sizes) != (declared := sum(element.rows for element in elements)):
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
    min_sizes = ((length or value).size for _, value, length, _ in element.properties)
    *starts, min_row_size = accumulate(min_sizes, initial=0)
    if offset + element.rows * min_row_size > len(body):
        raise _truncated_error(element)
    if not any(length for _, _, length, _ in element.properties):  # Views will do, however many properties a splat has.
        ones, strides = np.broadcast_to(np.int64(1), element.rows), [min_row_size]
        table = {
            name: _Column(np.ndarray(element.rows, value.format, body, offset + start, strides), ones, declared)
            for (name, value, _, declared), start in zip(element.properties, starts, strict=True)
        }
        return table, offset + element.rows * min_row_size

    # Rows are nearly always as long as the first, and then need not be scanned one by one.
    # That guess is right if each row, read from where it would start, ends where the next would.
    row_size = _scan_row_offsets(body, offset, element, 1)[1] - offset
    if (bounds := offset + np.arange(element.rows + 1) * row_size)[-1] <= len(body):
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
    table, cursor, ones = {}, bounds[:-1], np.ones(element.rows, np.int64)

    def take(number: struct.Struct, counts: Ints | None = None) -> NDArray[Any]:
        """The next number of each row, or its next `counts` numbers, aligned or not."""
        nonlocal cursor
        sizes = ones if counts is None else counts
        if (short := np.flatnonzero((sizes < 0) | (sizes > (bounds[1:] - cursor) // number.size))).size:
            raise PartwiseError(f"{element.name} {short[0] + 1} has fewer numbers than it declares")
        offsets = cursor if counts is None else concatenate_ranges(cursor, sizes, number.size)
        cursor = cursor + sizes * number.size
        return np.ndarray(max(0, len(body) - number.size + 1), number.format, body, strides=(1,))[offsets]

    for name, value, length, declared in element.properties:
        sizes = as_indices(take(length)) if length else None
        table[name] = _Column(take(value, sizes), ones if sizes is None else sizes, declared)
    return table, cursor


def _truncated_error(element: _Element) -> PartwiseError:
    return PartwiseError(f"is cut short: it holds less than the {element.rows} {element.name} entries that it declares")
