"""What faces hold at their corners, as the lists of distinct values that files index."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.geometry.ragged import RaggedArray, concatenate_ranges, sizes_to_starts
from partwise.shape import FaceTable, Floats, Ints, Shape


def split_seam_vertices(corners: Ints, count: int, values: Floats) -> tuple[Ints, Ints, Floats]:
    """Copy each of `count` vertices until it has one row of the (C, k) `values`. The copies come last.

    A corner whose row is not finite makes no copy, and a vertex with no row gets zeros.

    Returns:
        (C,) each corner's new vertex, (N,) each new vertex's old one, and (N, k) its row.
    """
    is_known = np.isfinite(values).all(axis=1)
    rows = np.zeros((count, values.shape[1]), values.dtype)
    rows[corners[is_known]] = values[is_known]
    others = np.flatnonzero(is_known & (rows[corners] != values).any(axis=1))
    if not others.size:
        return corners, np.arange(count), rows

    from partwise.geometry.grouping import row_ids  # here, so that only a mesh with seams waits for SciPy

    copy = row_ids(np.column_stack([corners[others], values[others]]))
    example = np.empty(copy.max() + 1, np.int64)
    example[copy] = others
    index = corners.astype(np.int64)
    index[others] = count + copy
    return index, np.concatenate([np.arange(count), corners[example]]), np.concatenate([rows, values[example]])


def remove_unreferenced(index: Ints, rows: NDArray[Any]) -> tuple[Ints, NDArray[Any]]:
    """`rows` less those that `index` never names, and the index into what is left."""
    is_used = np.bincount(index, minlength=len(rows)) > 0
    return (np.cumsum(is_used) - 1)[index], rows[is_used]


# MERGED: Some of a shape's faces or points, as a shape of their own.


def select_elements(shape: Shape, elements: Ints) -> Shape:
    """In the order given, with only the vertices and materials that they use. The cost is that of what is taken.

    Cameras and lights belong to the whole, and are left out.
    """
    shape = replace(shape, rig=replace(shape.rig, locators=())) if shape.rig else shape
    if shape.is_cloud:
        taken: dict[str, Any] = {name: values[elements] for name, values in shape.attributes.items()}
        return replace(shape, **_select_vertex_data(shape, elements), **taken)
    sizes = shape.face_starts[elements + 1] - shape.face_starts[elements]
    places = concatenate_ranges(shape.face_starts[elements], sizes)
    taken = {name: values[places] for name, values in shape.attributes.items()}
    if len(places) > len(shape.vertices):  # Counting is then quicker than sorting.
        corners, used = remove_unreferenced(shape.corners[places], np.arange(len(shape.vertices)))
    else:
        used, corners = np.unique(shape.corners[places], return_inverse=True)
    taken |= _select_vertex_data(shape, used)
    if shape.materials:
        used, of_face = np.unique(shape.materials.of_face[elements], return_inverse=True)
        items = tuple(shape.materials.items[index] for index in used if index >= 0)
        taken["materials"] = FaceTable(items, of_face - (len(used) - len(items)))
    nodes = shape.nodes and FaceTable(shape.nodes.items, shape.nodes.of_face[elements])
    return replace(shape, corners=corners, face_starts=sizes_to_starts(sizes), groups=None, nodes=nodes, **taken)


def _select_vertex_data(shape: Shape, used: Ints) -> dict[str, Any]:
    fields = {name: values[used] for name, values in shape.vertex_fields.items()}
    return {"vertices": shape.vertices[used], "vertex_fields": fields}


# MERGED: Some of a shape's faces or points as a shape.


def select_geometry(shape: Shape, elements: Ints) -> Shape:
    """Their geometry alone: a cloud's points and normals, or a mesh's faces and nodes, with all of its vertices."""
    if shape.is_cloud:
        return Shape.from_points(shape.vertices[elements], None if shape.normals is None else shape.normals[elements])
    faces = RaggedArray(shape.face_starts, shape.corners)
    nodes = shape.nodes and FaceTable(shape.nodes.items, shape.nodes.of_face[elements])
    return Shape(shape.vertices, faces.gather(elements), sizes_to_starts(faces.sizes_of(elements)), nodes=nodes)
