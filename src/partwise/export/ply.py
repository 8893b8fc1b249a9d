"""Binary PLY in the input's frame and order, with all its vertices' fields and a part for each point or face."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.geometry.ragged import concatenate_ranges, sizes_to_starts
from partwise.geometry.submesh import split_seam_vertices
from partwise.io.ply import PLY_GENERATOR_COMMENT, PLY_INPUT_COLOURS_COMMENT
from partwise.io.point_fields import POSITION_NAMES, Fields, add_field, cast_if_lossless, is_splat, splat_colours
from partwise.io.writing import CHECKSUM_PLACEHOLDER
from partwise.shape import Floats, Ints, Shape
from partwise.version import __version__

_PLY_TYPES = {
    "int8": "char", "uint8": "uchar", "int16": "short", "uint16": "ushort", "int32": "int", "uint32": "uint",
    "float32": "float", "float64": "double",
}  # fmt: skip
_NORMAL_NAMES, _UV_NAMES = ("nx", "ny", "nz"), ("s", "t")
_COLOUR_NAMES = "red", "green", "blue", "alpha"
_ROWS_PER_BLOCK = 4096  # Rows that stay in the cache while each of a splat's 62 fields is filled in.


def encode_ply(shape: Shape, part_of: Ints, swatches: Ints, is_piece: bool = False) -> bytes:
    """Under a blank seal. Every vertex, point and polygon keeps its place, so `part_of` holds for this file too.

    A shape with no colours of its own takes each part's from the (parts, 3) `swatches`. With `is_piece`, the shape is
    one part, and a Gaussian splat then gains no field: some viewers open only the layout that they expect.
    """
    colours = shape.colours if shape.is_cloud else _face_colours(shape)
    is_by_corner = colours is None and shape.colours is not None
    tags: Fields = {"part": part_of.astype(np.int32)}
    if not is_by_corner:
        tags |= _colour_fields(swatches[part_of] if colours is None else colours)

    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment {PLY_GENERATOR_COMMENT} {__version__}",
        f"comment {CHECKSUM_PLACEHOLDER}",
    ]
    if shape.colours is not None:
        header.append(f"comment {PLY_INPUT_COLOURS_COMMENT}")
    if shape.is_cloud:
        fields = _cloud_fields(shape, {} if is_piece and _is_plain_splat(shape) else tags)
        header += [f"element vertex {len(shape.vertices)}", *_property_lines(fields)]
        body = [_pack_rows(fields)]
    else:
        corners, fields = _mesh_vertices(shape, shape.colours if is_by_corner else None)
        counts = shape.face_sizes.astype("u1" if shape.face_sizes.max() < 256 else "<i4")
        header += [f"element vertex {len(fields['x'])}", *_property_lines(fields), f"element face {len(counts)}"]
        header += [f"property list {_PLY_TYPES[counts.dtype.name]} int vertex_indices", *_property_lines(tags)]
        body = [_pack_rows(fields), _pack_faces(counts, corners, _pack_rows(tags))]
    return b"".join(["\n".join([*header, "end_header\n"]).encode(), *(block.data for block in body)])


def _is_plain_splat(cloud: Shape) -> bool:
    """Whether it is a Gaussian splat with no colours but those of its harmonics."""
    harmonic = splat_colours(cloud.vertex_fields)
    return harmonic is not None and (cloud.colours is None or np.array_equal(cloud.colours, harmonic))


def _cloud_fields(cloud: Shape, tags: Fields) -> Fields:
    geometry: Fields = {}
    for names, values in (POSITION_NAMES, cloud.vertices), (_NORMAL_NAMES, cloud.normals):
        if values is not None:  # Splat viewers take only floats.
            geometry |= _columns_to_fields(
                names,
                cast_if_lossless(values, np.float32) if is_splat(cloud.vertex_fields) else _narrowest_float(values),
            )
    return geometry | _to_ply_fields(cloud.vertex_fields, geometry | tags) | tags


def _face_colours(shape: Shape) -> Ints | None:
    """(F, 4), where each face has one colour and the vertices cannot hold them."""
    if shape.colours is None:
        return None
    of_face, of_vertex = shape.colours[shape.face_starts[:-1]], np.empty((len(shape.vertices), 4), np.uint8)
    of_vertex[shape.corners] = shape.colours
    is_flat = np.array_equal(np.repeat(of_face, shape.face_sizes, axis=0), shape.colours)
    return of_face if is_flat and not np.array_equal(of_vertex[shape.corners], shape.colours) else None


def _mesh_vertices(shape: Shape, colours: Ints | None) -> tuple[Ints, Fields]:
    """(C,) the corners, and what their vertices hold. One on a seam of normals, UVs or (C, 4) colours is copied."""
    corners, original = shape.corners, np.arange(len(shape.vertices))
    held: dict[Sequence[str], Floats] = {}
    for names, values in (_NORMAL_NAMES, shape.corner_normals), (_UV_NAMES, shape.uvs), (_COLOUR_NAMES, colours):
        if values is not None:
            numbers = values.astype(np.promote_types(values.dtype, np.float32), copy=False)
            corners, copied, rows = split_seam_vertices(corners, len(original), numbers)
            original, held = original[copied], {own: earlier[copied] for own, earlier in held.items()} | {names: rows}
    fields = _columns_to_fields(POSITION_NAMES, _narrowest_float(shape.vertices[original]))
    for held_names, rows in held.items():
        fields |= (
            _colour_fields(rows)
            if held_names == _COLOUR_NAMES
            else _columns_to_fields(held_names, _narrowest_float(rows))
        )
    return corners, fields | _to_ply_fields(
        {name: values[original] for name, values in shape.vertex_fields.items()}, fields
    )


def _to_ply_fields(fields: Fields, taken: Fields) -> Fields:
    """In PLY's types, and under names of one ASCII word. One that is `taken`, such as `part`, becomes `input_part`."""
    result = dict(taken)
    for name, values in fields.items():
        word = re.sub(r"[^!-~]+", "_", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))) or "_"
        word = f"input_{word}" if word in taken else word
        for suffix, typed in _to_ply_types(values).items():
            add_field(result, word + suffix, typed)
    return {name: values for name, values in result.items() if name not in taken}


def _to_ply_types(values: NDArray[Any]) -> Fields:
    """(N,) values without loss, by the suffix of their name. PLY has no 64-bit integer, so large ones take two."""
    if values.dtype.name in _PLY_TYPES:
        return {"": values}
    if values.dtype.kind not in "iu" or max(-int(values.min()), int(values.max())) <= 2**53:
        return {"": values.astype(np.float64)}
    return {"_high": (values >> 32).astype(f"{values.dtype.kind}4"), "_low": values.astype(np.uint32)}


def _colour_fields(colours: NDArray[Any]) -> Fields:
    """From (N, 3) or (N, 4). Alpha is left out where all is opaque."""
    count = 3 if (colours[:, 3:] == 255).all() else 4
    return _columns_to_fields(_COLOUR_NAMES[:count], colours[:, :count].astype(np.uint8))


def _columns_to_fields(names: Sequence[str], values: NDArray[Any]) -> Fields:
    return dict(zip(names, values.T, strict=True))


def _narrowest_float(vectors: Floats) -> Floats:
    """In the smallest of PLY's types that holds them exactly."""
    with np.errstate(over="ignore"):
        single = vectors.astype("<f4")
    return single if np.array_equal(single, vectors, equal_nan=True) else vectors.astype("<f8")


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


def _as_bytes(rows: NDArray[Any]) -> NDArray[np.uint8]:
    """(N, ...) to (N, the bytes in a row)."""
    return np.ascontiguousarray(rows).view(np.uint8).reshape(len(rows), -1)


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
