"""Binary PLY in the input's frame and order, with all its vertex fields and a part for each point or face."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.geometry.grouping import concatenate_ranges, sizes_to_starts
from partwise.geometry.submesh import split_seam_vertices
from partwise.io.ply import PLY_GENERATOR_COMMENT, PLY_INPUT_COLOURS_COMMENT
from partwise.io.point_fields import POSITION_NAMES, Fields, add_field, cast_if_lossless, is_splat, splat_colours
from partwise.io.writing import CHECKSUM_PLACEHOLDER
from partwise.shape import Floats, Ints, Shape
from partwise.version import __version__

_PLY_TYPES = {"int8": "char", "int16": "short", "int32": "int", "float32": "float", "float64": "double"}
_PLY_TYPES |= {"uint8": "uchar", "uint16": "ushort", "uint32": "uint"}
_NORMAL_NAMES, _UV_NAMES, _COLOUR_NAMES = ("nx", "ny", "nz"), ("s", "t"), ("red", "green", "blue", "alpha")
_ROWS_PER_BLOCK = 4096  # Rows that stay in the cache while each of a splat's 62 fields is filled in.


def encode_ply(shape: Shape, part_of: Ints, part_colours: Ints, is_one_part: bool = False) -> bytes:
    """A PLY in the shape's order, so that `part_of` holds for it too. The checksum is left as a placeholder.

    A shape with no colours takes the (parts, 3) `part_colours`. A Gaussian splat that `is_one_part` gains no field,
    since some viewers open only the layout that they expect.
    """
    colours = shape.colours if shape.is_cloud else _face_colours(shape)
    is_by_corner = colours is None and shape.colours is not None
    tags: Fields = {"part": part_of.astype(np.int32)}
    if not is_by_corner:
        tags |= _colour_fields(part_colours[part_of] if colours is None else colours)

    comments = [f"{PLY_GENERATOR_COMMENT} {__version__}", CHECKSUM_PLACEHOLDER]
    comments += [] if shape.colours is None else [PLY_INPUT_COLOURS_COMMENT]
    header = ["ply", "format binary_little_endian 1.0", *(f"comment {comment}" for comment in comments)]
    if shape.is_cloud:
        fields = _cloud_fields(shape, {} if is_one_part and _is_plain_splat(shape) else tags)
        header += [f"element vertex {len(shape.vertices)}", *_property_lines(fields)]
        body = [_pack_rows(fields)]
    else:
        corners, fields = _mesh_fields(shape, shape.colours if is_by_corner else None)
        counts = shape.face_sizes.astype("u1" if shape.face_sizes.max() < 256 else "<i4")
        header += [f"element vertex {len(fields['x'])}", *_property_lines(fields), f"element face {len(counts)}"]
        header += [f"property list {_PLY_TYPES[counts.dtype.name]} int vertex_indices", *_property_lines(tags)]
        body = [_pack_rows(fields), _pack_faces(counts, corners, _pack_rows(tags))]
    return b"".join(["\n".join([*header, "end_header\n"]).encode(), *(block.data for block in body)])


def _is_plain_splat(cloud: Shape) -> bool:
    """Whether it is a Gaussian splat with no colours but those of its spherical harmonics."""
    harmonic = splat_colours(cloud.vertex_fields)
    return harmonic is not None and (cloud.colours is None or np.array_equal(cloud.colours, harmonic))


def _face_colours(shape: Shape) -> Ints | None:
    """(F, 4), if each face has one colour and vertex colours cannot express them."""
    if shape.colours is None:
        return None
    of_face, of_vertex = shape.colours[shape.face_starts[:-1]], np.empty((len(shape.vertices), 4), np.uint8)
    of_vertex[shape.corners] = shape.colours
    is_flat = np.array_equal(np.repeat(of_face, shape.face_sizes, axis=0), shape.colours)
    return of_face if is_flat and not np.array_equal(of_vertex[shape.corners], shape.colours) else None


def _cloud_fields(cloud: Shape, tags: Fields) -> Fields:
    geometry: Fields = {}
    for names, values in (POSITION_NAMES, cloud.vertices), (_NORMAL_NAMES, cloud.normals):
        if values is not None and is_splat(cloud.vertex_fields):  # Splat viewers take only floats.
            geometry |= zip(names, cast_if_lossless(values, np.float32).T, strict=True)
        elif values is not None:
            geometry |= _float_fields(names, values)
    return geometry | _to_ply_fields(cloud.vertex_fields, geometry | tags) | tags


def _mesh_fields(shape: Shape, colours: Ints | None) -> tuple[Ints, Fields]:
    """The (C,) corners and the vertex fields, with vertices split along seams of normals, UVs or (C, 4) colours."""
    corners, original = shape.corners, np.arange(len(shape.vertices))
    attributes: dict[Sequence[str], Floats] = {}
    for names, values in (_NORMAL_NAMES, shape.corner_normals), (_UV_NAMES, shape.uvs), (_COLOUR_NAMES, colours):
        if values is not None:
            floats = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
            corners, source, rows = split_seam_vertices(corners, len(original), floats)
            attributes = {key: earlier[source] for key, earlier in attributes.items()} | {names: rows}
            original = original[source]
    fields = _float_fields(POSITION_NAMES, shape.vertices[original])
    for key, rows in attributes.items():
        fields |= _colour_fields(rows) if key == _COLOUR_NAMES else _float_fields(key, rows)
    extra = {name: values[original] for name, values in shape.vertex_fields.items()}
    return corners, fields | _to_ply_fields(extra, fields)


def _to_ply_fields(fields: Fields, taken: Fields) -> Fields:
    """Convert to PLY's types, and to names of one ASCII word. A `taken` name, such as `part`, becomes `input_part`."""
    result = dict(taken)
    for name, values in fields.items():
        word = re.sub(r"[^!-~]+", "_", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))) or "_"
        word = f"input_{word}" if word in taken else word
        if values.dtype.name in _PLY_TYPES:
            add_field(result, word, values)
        elif values.dtype.kind not in "iu" or max(-int(values.min()), int(values.max())) <= 2**53:
            add_field(result, word, values.astype(np.float64))
        else:  # PLY has no 64-bit integer.
            add_field(result, f"{word}_high", (values >> 32).astype(f"{values.dtype.kind}4"))
            add_field(result, f"{word}_low", values.astype(np.uint32))
    return {name: values for name, values in result.items() if name not in taken}


def _colour_fields(colours: NDArray[Any]) -> Fields:
    """From (N, 3) or (N, 4). Alpha is left out where all is opaque."""
    count = 3 if (colours[:, 3:] == 255).all() else 4
    return dict(zip(_COLOUR_NAMES[:count], colours[:, :count].astype(np.uint8).T, strict=True))


def _float_fields(names: Sequence[str], vectors: Floats) -> Fields:
    """The columns of (N, k) vectors, in the narrowest type that holds all exactly."""
    with np.errstate(over="ignore"):
        single = vectors.astype("<f4")
    narrowest = single if np.array_equal(single, vectors, equal_nan=True) else vectors.astype("<f8")
    return dict(zip(names, narrowest.T, strict=True))


def _property_lines(fields: Fields) -> list[str]:
    return [f"property {_PLY_TYPES[values.dtype.name]} {name}" for name, values in fields.items()]


def _pack_rows(fields: Fields) -> NDArray[np.uint8]:
    """(N, the bytes in a row), little-endian."""
    layout = np.dtype([(name, values.dtype.newbyteorder("<")) for name, values in fields.items()])
    rows = np.empty(len(next(iter(fields.values()))), layout)
    for start in range(0, len(rows), _ROWS_PER_BLOCK):
        for name, values in fields.items():
            rows[name][start : start + _ROWS_PER_BLOCK] = values[start : start + _ROWS_PER_BLOCK]
    return _as_bytes(rows)


def _pack_faces(counts: Ints, corners: Ints, tags: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Each face's count, corners and tag, end to end. `tags` is (F, bytes)."""
    sizes, indices = counts.astype(np.int64), _as_bytes(corners.astype("<i4"))
    if (sizes == sizes[0]).all():
        return np.hstack([_as_bytes(counts), indices.reshape(len(sizes), -1), tags])
    starts = sizes_to_starts(counts.itemsize + 4 * sizes + tags.shape[1])
    rows = np.empty(starts[-1], np.uint8)
    rows[starts[:-1, None] + np.arange(counts.itemsize)] = _as_bytes(counts)
    rows[concatenate_ranges(starts[:-1] + counts.itemsize, sizes, 4)[:, None] + np.arange(4)] = indices
    rows[starts[1:, None] + np.arange(-tags.shape[1], 0)] = tags
    return rows


def _as_bytes(rows: NDArray[Any]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(rows).view(np.uint8).reshape(len(rows), -1)
