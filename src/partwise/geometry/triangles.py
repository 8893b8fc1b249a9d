"""Triangulating polygons, and the areas, subdivision and clipping of (T, 3, 3) triangle soups."""

from collections.abc import Sequence
from typing import NamedTuple

import mapbox_earcut
import numpy as np

from partwise.geometry.grouping import concatenate_ranges, sizes_to_starts
from partwise.geometry.vectors import dot, norm
from partwise.shape import Floats, Ints, Shape

_AREA_BLOCK = 8192  # Triangles whose intermediate arrays fit in the cache.


class Triangulation(NamedTuple):
    """`corners` is (T, 3) indices into `Shape.corners`; `face` is (T,), the ascending face of each triangle."""

    corners: Ints
    face: Ints


def triangulate(shape: Shape) -> Triangulation:
    """Cut each polygon of n corners into n - 2 triangles of its winding: a fan, or by ear clipping if it is concave."""
    counts = shape.face_sizes - 2
    face = np.repeat(np.arange(shape.face_count), counts)
    second = concatenate_ranges(shape.face_starts[:-1] + 1, counts)
    corners = np.stack([shape.face_starts[face], second, second + 1], axis=1)
    if len(face) == shape.face_count:
        return Triangulation(corners, face)

    # A fan is right unless one of its triangles faces against the polygon.
    normals, first_triangle = area_vectors(shape.vertices[shape.corners[corners]]), sizes_to_starts(counts)[:-1]
    face_normals = np.add.reduceat(normals, first_triangle)
    for concave in np.unique(face[dot(normals, face_normals[face]) < 0]):
        first, end = shape.face_starts[concave : concave + 2]
        ears = _clip_ears(shape.vertices[shape.corners[first:end]], face_normals[concave], [end - first])
        corners[first_triangle[concave] :][: counts[concave]] = first + ears
    return Triangulation(corners, face)


def triangulate_with_holes(points: Floats, ring_ends: Sequence[int]) -> Ints:
    """(T, 3) indices into the (N, 3) points of a polygon's outline and then of its holes, wound as the outline is."""
    outline = points[: ring_ends[0]] - points[0]
    return _clip_ears(points, np.cross(outline, np.roll(outline, -1, axis=0)).sum(axis=0), ring_ends)


def _clip_ears(outline: Floats, normal: Floats, ring_ends: Sequence[int]) -> Ints:
    """(n - 2 + 2 holes, 3) indices into (n, 3) positions. Redundant corners leave triangles with no area."""
    count = len(outline) + 2 * len(ring_ends) - 4
    flat = np.delete(outline - outline[0], np.abs(normal).argmax(), axis=1)
    ears = mapbox_earcut.triangulate_float64(flat, np.array(ring_ends, np.uint32)).reshape(-1, 3).astype(np.int64)
    is_reversed = area_vectors(outline[ears]) @ normal < 0
    ears[is_reversed] = ears[is_reversed, ::-1]
    return np.pad(ears[:count], ((0, max(0, count - len(ears))), (0, 0)))


def triangle_indices(mesh: Shape) -> Ints:
    """(T, 3) the vertices of a mesh's triangles."""
    return mesh.corners[triangulate(mesh).corners]


def triangle_soup(mesh: Shape) -> Floats:
    """(T, 3, 3) the corner positions of a mesh's triangles."""
    return mesh.vertices[triangle_indices(mesh)]


def area_vectors(triangles: Floats) -> Floats:
    """(T, 3) normals of (T, 3, 3) triangles, whose lengths are their areas."""
    blocks = np.split(triangles, range(_AREA_BLOCK, len(triangles), _AREA_BLOCK))
    return np.concatenate([np.cross(block[:, 1] - block[:, 0], block[:, 2] - block[:, 0]) / 2 for block in blocks])


def triangle_areas(triangles: Floats) -> Floats:
    return norm(area_vectors(triangles))


def face_areas(shape: Shape) -> Floats:
    corners, face = triangulate(shape)
    areas = np.linalg.norm(area_vectors(shape.vertices[shape.corners[corners]]), axis=1)
    return np.bincount(face, areas).astype(np.float64)


def face_centres(shape: Shape) -> Floats:
    """(F, 3) the mean of each face's corners."""
    return np.add.reduceat(shape.vertices[shape.corners], shape.face_starts[:-1]) / shape.face_sizes[:, None]


def element_weights(shape: Shape) -> Floats:
    """(elements,) each face's area, or 1 for each point that has a position."""
    return shape.is_finite.astype(np.float64) if shape.is_cloud else face_areas(shape)


def subdivide(triangles: Floats) -> Floats:
    """Midpoint subdivision: each triangle as four, with the same winding."""
    points = np.concatenate([triangles, (triangles + np.roll(triangles, -1, axis=1)) / 2], axis=1)
    return points[:, [[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]]].reshape(-1, 3, 3)


def split_by_plane(triangles: Floats, normal: Floats, offset: float) -> tuple[Floats, Floats]:
    """The triangles clipped to below the plane `normal · x = offset`, and to above it."""
    heights = triangles @ normal - offset
    above = (heights > 0).sum(axis=1)
    crossing = np.flatnonzero((above == 1) | (above == 2))
    is_tip_above = above[crossing] == 1
    tip = ((heights[crossing] > 0) == is_tip_above[:, None]).argmax(axis=1)
    order = crossing[:, None], (tip[:, None] + np.arange(3)) % 3
    corners, levels = triangles[order], heights[order]
    fractions = (levels[:, :1] / (levels[:, :1] - levels[:, 1:]))[..., None]
    points = np.concatenate([corners, corners[:, :1] + fractions * (corners[:, 1:] - corners[:, :1])], axis=1)
    tips, quads = points[:, [0, 3, 4]], points[:, [[3, 1, 2], [3, 2, 4]]]
    return (
        np.concatenate([triangles[above == 0], tips[~is_tip_above], quads[is_tip_above].reshape(-1, 3, 3)]),
        np.concatenate([triangles[above == 3], tips[is_tip_above], quads[~is_tip_above].reshape(-1, 3, 3)]),
    )
