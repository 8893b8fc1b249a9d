"""Wavefront OBJ, in the shape's own frame and with its polygons whole. Coordinates read back exactly."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from partwise.export.corners import only_used, split_vertices
from partwise.export.names import NO_GROUP, obj_words
from partwise.export.obj_textures import baked_uvs
from partwise.export.text_rows import BLOCK, format_rows
from partwise.files.seal import BLANK
from partwise.shape import Floats, Ints, Shape

_UV_LINE, _NORMAL_LINE = "vt %r %r\n", "vn %.9g %.9g %.9g\n"
_CORNERS = "%d", "%d/%d", "%d//%d", "%d/%d/%d"
_TEMPLATES = np.array([form.format(corner) for corner in _CORNERS for form in ("f {}", " {}", " {}\n")], object)
"""The first, a middle and the last corner of a face: with a vertex alone, a UV too, a normal too, or both."""


def encode_obj(shape: Shape) -> bytes:
    """The vertices, polygons and groups as they stand, for saving meshes that are to be read again."""
    headings = {}
    if shape.groups:
        names, group_of = [*obj_words(shape.groups.items), NO_GROUP], shape.groups.of_face
        headings = {face: f"g {names[group_of[face]]}\n" for face in _changes(group_of)}
    index = np.column_stack([shape.corners + 1, np.zeros((len(shape.corners), 2), np.int64)])
    return b"".join([*_vertex_lines(shape.vertices, None), *_face_lines(shape, index, headings)])


def encode_objects(shape: Shape, part_of: Ints, words: Sequence[str], library: str) -> bytes:
    """An object and a group for each part, under a blank seal.

    Args:
        shape: sorted by part. Each face has a material, whose name is one word, in the MTL file `library`.
        part_of: (elements,) indices into `words`, which name the parts.
    """
    headings = {first: "o {0}\ng {0}\n".format(words[part_of[first]]) for first in _changes(part_of)}
    if shape.is_cloud:
        return b"".join([f"# {BLANK}\n".encode(), *_cloud_lines(shape, headings)])

    assert shape.materials
    for face in {*headings, *_changes(shape.materials.of_face)}:
        headings[face] = f"{headings.get(face, '')}usemtl {shape.materials.items[shape.materials.of_face[face]].name}\n"
    corners, vertices, colours = shape.corners, shape.vertices, None
    if shape.colours is not None:
        corners, original, colours = split_vertices(corners, len(vertices), shape.colours[:, :3].astype(np.float32))
        vertices = vertices[original]
    uv_index, uv_lines = _listed(shape, baked_uvs(shape), _UV_LINE)
    normal_index, normal_lines = _listed(shape, shape.corner_normals, _NORMAL_LINE)
    faces = _face_lines(shape, np.column_stack([corners + 1, uv_index, normal_index]), headings)
    opening = f"# {BLANK}\nmtllib {library}\n".encode()
    return b"".join([opening, *_vertex_lines(vertices, colours), *uv_lines, *normal_lines, *faces])


def _changes(item_of: Ints) -> list[int]:
    """Where each run of one item starts. A first run of -1, for none, does not count."""
    return list(np.flatnonzero(np.diff(item_of.astype(np.int64), prepend=-1)).tolist())


def _vertex_lines(vertices: Floats, colours: Floats | Ints | None) -> list[bytes]:
    """`colours` is (V, 3) from 0 to 255."""
    if colours is None:
        return format_rows("v %r %r %r\n", vertices)
    return format_rows("v %r %r %r %.4g %.4g %.4g\n", np.hstack([vertices, colours / 255]))


def _cloud_lines(cloud: Shape, headings: dict[int, str]) -> list[bytes]:
    lines = []
    for first, end in pairwise([*headings, len(cloud.vertices)]):
        lines.append(headings[first].encode())
        lines += _vertex_lines(
            cloud.vertices[first:end], None if cloud.colours is None else cloud.colours[first:end, :3]
        )
        if cloud.normals is not None:
            lines += format_rows(_NORMAL_LINE, np.nan_to_num(cloud.normals[first:end], posinf=0, neginf=0))
        lines += format_rows("p %d\n", np.arange(first, end) + 1)
    return lines


def _listed(shape: Shape, values: Floats | None, line: str) -> tuple[Ints, list[bytes]]:
    """(C,) the number of each corner's line among those returned, or 0 throughout a face that lacks a value."""
    numbers = np.zeros(len(shape.corners), np.int64)
    if values is None:
        return numbers, []
    is_whole = np.logical_and.reduceat(np.isfinite(values).all(axis=1), shape.face_starts[:-1])
    has_value = np.repeat(is_whole, shape.face_sizes)
    index, _, rows = split_vertices(shape.corners[has_value], len(shape.vertices), values[has_value])
    index, rows = only_used(index, rows)
    numbers[has_value] = index + 1
    return numbers, format_rows(line, rows)


def _face_lines(shape: Shape, index: Ints, headings: dict[int, str]) -> list[bytes]:
    """`index` is (C, 3): the vertex, UV and normal, from 1, or 0 for none. `headings` go before their faces."""
    place = np.ones(len(index), np.int8)
    place[shape.face_starts[:-1]], place[shape.face_starts[1:] - 1] = 0, 2
    templates = _TEMPLATES[place + 3 * (index[:, 1] > 0) + 6 * (index[:, 2] > 0)]
    for face, heading in headings.items():
        templates[shape.face_starts[face]] = heading.replace("%", "%%") + templates[shape.face_starts[face]]
    lines = []
    for first in range(0, len(index), BLOCK):
        block = index[first : first + BLOCK]
        lines.append(("".join(templates[first : first + BLOCK].tolist()) % tuple(block[block > 0].tolist())).encode())
    return lines
