"""Stanford PLY: a mesh with polygons of mixed sizes, or a cloud, with its normals, colours and textures."""

import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.files.colour_values import WHITE
from partwise.files.indices import as_faces, as_indices
from partwise.files.ply_tables import Column, Table, read_tables
from partwise.files.point_fields import (
    MOST_COMPONENTS,
    NORMAL_NAMES,
    POSITION_NAMES,
    Fields,
    add_field,
    keep_channels,
    take_colours,
)
from partwise.files.side_files import read_texture
from partwise.shape import FaceTable, Floats, Ints, Material, Shape

WRITTEN_BY = "written by partwise"
"""The comment that marks a file as a result."""
INPUT_COLOURS = "colours are the input's"
"""The comment that tells a result's colours from those of its parts, which a second run replaces."""

_CORNER_NAMES = ("vertex_indices", "vertex_index")
_UV_NAMES = (("s", "t"), ("u", "v"), ("texture_u", "texture_v"))
_TEXTURE_FILE = re.compile(r"^comment[ \t]+TextureFile[ \t]+(.*\S)", re.MULTILINE | re.IGNORECASE)


def read_ply(data: bytes, path: Path) -> Shape:
    header, tables = read_tables(data)
    vertex, face = tables.pop("vertex", {}), tables.pop("face", {})
    if "packed_position" in vertex:
        raise PartwiseError("is a compressed Gaussian splat file; export it from SuperSplat as an uncompressed PLY")
    if (positions := _take(vertex, POSITION_NAMES)) is None:
        raise PartwiseError("has no vertices with x, y and z")
    polygons = next((face.pop(name) for name in _CORNER_NAMES if name in face), None)
    # A scanner's range grid lists vertices too, and only says which pixel saw each.
    has_faces = face or any(tables[name].keys() & _CORNER_NAMES for name in tables.keys() - {"range_grid"})
    if has_faces and not polygons:
        raise PartwiseError("has strips, or faces that partwise cannot read; export it as polygons")
    normals, texcoord = _take(vertex, *NORMAL_NAMES), face.pop("texcoord", None)
    vertex_uvs = _take(vertex, *_UV_NAMES) if polygons and not texcoord else None
    fields, lists = _fields(vertex)
    colours = _colours(fields)
    left_out = [f"the {name} element" for name in tables] + [f"the vertices' {name}" for name in lists]
    is_result = f"\ncomment {WRITTEN_BY}" in header

    if not polygons:
        shape = Shape.from_points(positions, normals, colours=colours)
    else:
        mesh = Shape(positions.astype(np.float64), *as_faces(as_indices(polygons.values), polygons.sizes))
        of_face, lists = _fields(face)
        uvs = _corner_uvs(mesh, texcoord, vertex_uvs)
        picks = of_face.pop("texnumber", np.zeros(mesh.face_count)).astype(np.float64)
        materials = None if uvs is None else _textures(_TEXTURE_FILE.findall(header), picks, path)
        face_colours = _colours(of_face)
        if materials and colours is not None:  # MeshLab writes colours beside a texture, and does not show them.
            keep_channels(fields, colours[:, :3])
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
        predicted=is_result and f"\ncomment {INPUT_COLOURS}" not in header,
    )


def _take(table: Table, *choices: tuple[str, ...]) -> NDArray[Any] | None:
    """Remove the first choice of names of which every row has one value each, and give their (R, len(names)) values."""
    for names in choices:
        if all(name in table and (table[name].sizes == 1).all() for name in names):
            return np.column_stack([table.pop(name).values for name in names])
    return None


def _fields(table: Table) -> tuple[Fields, list[str]]:
    """A field for each property, or for each place in a list of one length; and the names of the other lists."""
    fields: Fields = {}
    lost = []
    for name, column in table.items():
        if (column.sizes == column.sizes[0]).all() and column.sizes[0] <= MOST_COMPONENTS:
            add_field(fields, name, column.typed().reshape(len(column.sizes), column.sizes[0]))
        else:
            lost.append(name)
    return fields, lost


def _corner_uvs(mesh: Shape, texcoord: Column | None, vertex_uvs: Floats | None) -> Floats | None:
    """(C, 2) from MeshLab's list for each face, which is empty where the face has no texture, or from the vertices."""
    if texcoord is None:
        return None if vertex_uvs is None else vertex_uvs.astype(np.float64)[mesh.corners]
    textured = texcoord.sizes == 2 * mesh.face_sizes
    uvs = np.full((len(mesh.corners), 2), np.nan)
    uvs[np.repeat(textured, mesh.face_sizes)] = texcoord.values[np.repeat(textured, texcoord.sizes)].reshape(-1, 2)
    return uvs


def _textures(names: list[str], picks: Floats, path: Path) -> FaceTable[Material] | None:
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


def _colours(fields: Fields) -> Ints | None:
    """(R, 4), taken from the fields, unless all are the white that stands for no colour."""
    colours = take_colours(fields)
    return None if colours is None or (colours == WHITE).all() else colours
