"""Subsets of a shape's faces or points, and re-indexing the values that faces hold at their corners."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from partwise.geometry.grouping import RaggedArray, concatenate_ranges, row_ids, sizes_to_starts
from partwise.shape import FaceTable, Floats, Ints, Shape


def select_elements(shape: Shape, elements: Ints) -> Shape:
    """The faces or points in the order given, with only the vertices and materials that they use.

    The cost is that of what is selected. Cameras and lights belong to the whole, and are left out.
    """
    fields: dict[str, Any] = {"rig": shape.rig and replace(shape.rig, locators=())}
    rows = used = elements
    if not shape.is_cloud:
        sizes = shape.face_starts[elements + 1] - shape.face_starts[elements]
        rows = concatenate_ranges(shape.face_starts[elements], sizes)
        if len(rows) > len(shape.vertices):  # Counting is then quicker than sorting.
            corners, used = remove_unreferenced(shape.corners[rows], np.arange(len(shape.vertices)))
        else:
            used, corners = np.unique(shape.corners[rows], return_inverse=True)
        nodes = shape.nodes and FaceTable(shape.nodes.items, shape.nodes.of_face[elements])
        fields |= {"corners": corners, "face_starts": sizes_to_starts(sizes), "groups": None, "nodes": nodes}
        if shape.materials:
            materials, of_face = np.unique(shape.materials.of_face[elements], return_inverse=True)
            items = tuple(shape.materials.items[index] for index in materials if index >= 0)
            fields["materials"] = FaceTable(items, of_face - (len(materials) - len(items)))
    fields |= {name: values[rows] for name, values in shape.attributes.items()}
    vertex_fields = {name: values[used] for name, values in shape.vertex_fields.items()}
    return replace(shape, vertices=shape.vertices[used], vertex_fields=vertex_fields, **fields)


def select_geometry(shape: Shape, elements: Ints) -> Shape:
    """The elements' geometry alone: a cloud's points and normals, or a mesh's faces and nodes with all its vertices."""
    if shape.is_cloud:
        return Shape.from_points(shape.vertices[elements], None if shape.normals is None else shape.normals[elements])
    faces = RaggedArray(shape.face_starts, shape.corners)
    nodes = shape.nodes and FaceTable(shape.nodes.items, shape.nodes.of_face[elements])
    return Shape(shape.vertices, faces.gather(elements), sizes_to_starts(faces.sizes_of(elements)), nodes=nodes)


def remove_unreferenced(index: Ints, rows: NDArray[Any]) -> tuple[Ints, NDArray[Any]]:
    """The index into the rows that `index` names, and those rows."""
    is_used = np.bincount(index, minlength=len(rows)) > 0
    return (np.cumsum(is_used) - 1)[index], rows[is_used]


def split_seam_vertices(corners: Ints, count: int, values: Floats) -> tuple[Ints, Ints, Floats]:
    """Copy each of `count` vertices until it has one row of the (C, k) `values`. The copies come last.

    Returns (C,) each corner's new vertex, (N,) each new vertex's old one, and (N, k) its row. A corner whose row is not
    finite makes no copy, and a vertex with no row gets zeros.
    """
    is_known = np.isfinite(values).all(axis=1)
    rows = np.zeros((count, values.shape[1]), values.dtype)
    rows[corners[is_known]] = values[is_known]
    seams = np.flatnonzero(is_known & (rows[corners] != values).any(axis=1))
    if not seams.size:
        return corners, np.arange(count), rows
    copy = row_ids(np.column_stack([corners[seams], values[seams]]))
    example = np.empty(copy.max() + 1, np.int64)
    example[copy] = seams
    index = corners.astype(np.int64)
    index[seams] = count + copy
    return index, np.concatenate([np.arange(count), corners[example]]), np.concatenate([rows, values[example]])
