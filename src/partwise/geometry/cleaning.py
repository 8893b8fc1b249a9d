"""A mesh's working copy: welded triangles, each once, in an order that depends on geometry alone."""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from partwise.errors import PartwiseError
from partwise.geometry.pieces import connected_pieces, merge_copies, position_ids, row_ids
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.geometry.vectors import dot, norm
from partwise.shape import FaceTable, Floats, Ints, Shape

WELD = 2e-6
"""Vertices this close, as a share of the radius, are at one place."""


class CleanMesh(NamedTuple):
    """A surface about the origin, with a root-mean-square radius of about 1/2.

    Attributes:
        vertices: (V, 3) float64.
        triangles: (T, 3) ascending in each row, since a file's winding cannot be trusted.
        piece: (T,) the connected piece within the file's groups and nodes.
        group: (T,) one id for each combination of a group, a node and a material.
        triangle_of: (F,) for each of the file's faces its largest triangle, or one beside it if it has no area.
    """

    vertices: Floats
    triangles: Ints
    piece: Ints
    group: Ints
    triangle_of: Ints


def clean_mesh(shape: Shape) -> CleanMesh:
    corners, face = triangulate(shape)
    used = np.bincount(shape.corners, minlength=len(shape.vertices)) > 0
    given = (np.cumsum(used) - 1)[shape.corners[corners]]
    vertices = in_unit_ball(shape.vertices[used], given)
    areas = norm(area_vectors(vertices[given]))
    position = position_ids(vertices, WELD)
    piece = file_groups(shape, shape.groups, shape.nodes)[face]
    triangles = np.sort(position[given], axis=1)
    place = row_ids(triangles)
    if position.max() + 1 < len(position) or piece.any():
        piece = merge_copies(connected_pieces(given, position, piece), place)

    # Of a doubled triangle's two materials the rarer is kept, as the other is often one backing for the whole shape.
    group = file_groups(shape, shape.groups, shape.nodes, shape.materials)[face]
    proper = np.flatnonzero((triangles[:, 0] < triangles[:, 1]) & (triangles[:, 1] < triangles[:, 2]))
    if not areas[proper].any():
        raise PartwiseError("none of its faces has any area")
    proper = proper[np.argsort(np.bincount(group, areas)[group[proper]], kind="stable")]
    _, first, copy_of = np.unique((place * (piece.max() + 1) + piece)[proper], return_index=True, return_inverse=True)
    single = proper[first]

    welded = np.empty((position.max() + 1, 3))
    welded[position] = vertices
    kept_as = np.full(len(triangles), -1)
    kept_as[proper] = copy_of
    if (collapsed := np.flatnonzero(kept_as < 0)).size:
        corner_triangle = np.full(len(welded), -1)
        corner_triangle[triangles[single]] = np.arange(len(single))[:, None]
        on_surface = np.flatnonzero(corner_triangle >= 0)
        nearest = KDTree(welded[on_surface]).query(welded[triangles[collapsed, 1]])[1]
        kept_as[collapsed] = corner_triangle[on_surface[nearest]]
    largest_last = np.argsort(areas, kind="stable") if len(face) > shape.face_count else np.arange(len(face))
    triangle_of = np.empty(shape.face_count, np.int64)
    triangle_of[face[largest_last]] = kept_as[largest_last]
    welded = _balanced(welded, triangles[single], areas[single])
    return CleanMesh(welded, triangles[single], piece[single], group[single], triangle_of)


def file_groups(shape: Shape, *tables: FaceTable[Any] | None) -> Ints:
    """(F,) one id, from 0, for each combination of the tables' items."""
    columns = [table.of_face for table in tables if table is not None]
    return row_ids(np.column_stack(columns)) if columns else np.zeros(shape.face_count, np.int64)


def in_unit_ball(vertices: Floats, triangles: Ints) -> Floats:
    """The vertices, centred on their box and with its half diagonal as the unit. Only faces with area count."""
    corners = vertices[triangles]
    longest = np.square(corners - np.roll(corners, 1, axis=1)).sum(axis=2).max(axis=1)
    solid = triangles[norm(area_vectors(corners)) > 1e-9 * longest]
    if not solid.size:
        raise PartwiseError("none of its faces has any area")
    used = vertices[np.bincount(solid.ravel(), minlength=len(vertices)) > 0]
    low, high = used.min(axis=0), used.max(axis=0)
    return (vertices - (low + high) / 2) / np.linalg.norm((high - low) / 2)


def _balanced(vertices: Floats, triangles: Ints, areas: Floats) -> Floats:
    """The vertices, moved so that the surface has its centroid at 0 and a root-mean-square radius of 1/2."""
    corners, shares = vertices[triangles], areas / areas.sum()
    sums = corners[:, 0] + corners[:, 1] + corners[:, 2]
    centre = shares @ sums / 3
    mean_square = shares @ (np.einsum("tcd,tcd->t", corners, corners) + dot(sums, sums)) / 12
    return (vertices - centre) / (2 * np.sqrt(mean_square - centre @ centre))
