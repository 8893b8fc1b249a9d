"""Polygons as triangles, and their areas."""

from collections.abc import Sequence
from typing import NamedTuple

import mapbox_earcut
import numpy as np

from partwise.geometry.ragged import spans, starts_of
from partwise.geometry.vectors import norm
from partwise.shape import Floats, Ints, Shape

_BLOCK = 8192
"""Triangles whose intermediate arrays fit in the cache."""


class Triangles(NamedTuple):
    """`corners` is (T, 3) indices into `Shape.corners`; `face` is (T,), the ascending face of each triangle."""

    corners: Ints
    face: Ints


def triangulate(shape: Shape) -> Triangles:
    """Cut each polygon of n corners into n - 2 triangles that keep its winding. Concave ones are cut properly."""
    counts = shape.face_sizes - 2
    face = np.repeat(np.arange(shape.face_count), counts)
    first_triangle = starts_of(counts)[:-1]
    second = spans(shape.face_starts[:-1] + 1, counts)
    corners = np.stack([shape.face_starts[face], second, second + 1], axis=1)
    if len(face) == shape.face_count:
        return Triangles(corners, face)

    # A fan is right unless one of its triangles faces against the polygon.
    normals = area_vectors(shape.vertices[shape.corners[corners]])
    face_normals = np.add.reduceat(normals, first_triangle)
    for concave in np.unique(face[np.einsum("td,td->t", normals, face_normals[face]) < 0]):
        first, end = shape.face_starts[concave : concave + 2]
        ears = _clip_ears(shape.vertices[shape.corners[first:end]], face_normals[concave], [end - first])
        corners[first_triangle[concave] :][: counts[concave]] = first + ears
    return Triangles(corners, face)


def triangulate_with_holes(points: Floats, ring_ends: Sequence[int]) -> Ints:
    """(T, 3) indices into the (N, 3) points of a polygon's outline and then of its holes, wound as the outline is."""
    outline = points[: ring_ends[0]] - points[0]
    return _clip_ears(points, np.cross(outline, np.roll(outline, -1, axis=0)).sum(axis=0), ring_ends)


def soup_of(mesh: Shape) -> Floats:
    """(T, 3, 3) the corner positions of its triangles."""
    return mesh.vertices[vertex_triangles(mesh)]


def vertex_triangles(mesh: Shape) -> Ints:
    """(T, 3) the vertices of its triangles."""
    return mesh.corners[triangulate(mesh).corners]


def area_vectors(triangles: Floats) -> Floats:
    """(T, 3, 3) corner positions to (T, 3) normals whose length is the triangle's area."""
    blocks = np.split(triangles, range(_BLOCK, len(triangles), _BLOCK))
    return np.concatenate([np.cross(own[:, 1] - own[:, 0], own[:, 2] - own[:, 0]) / 2 for own in blocks])


def areas_of(triangles: Floats) -> Floats:
    """(T, 3, 3) corner positions to (T,)."""
    return norm(area_vectors(triangles))


def points_on(triangles: Floats, rng: np.random.Generator) -> Floats:
    """(T, 3, 3) corner positions to (T, 3): a random point of each."""
    return np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), len(triangles)), triangles)


def face_areas(shape: Shape) -> Floats:
    """(F,) in the shape's own units."""
    corners, face = triangulate(shape)
    areas = np.linalg.norm(area_vectors(shape.vertices[shape.corners[corners]]), axis=1)
    return np.bincount(face, areas).astype(np.float64)


def face_centres(shape: Shape) -> Floats:
    """(F, 3) the mean of each face's corners."""
    return np.add.reduceat(shape.vertices[shape.corners], shape.face_starts[:-1]) / shape.face_sizes[:, None]


def element_weights(shape: Shape) -> Floats:
    """(elements,) each face's area, or 1 for each point that has a position."""
    return shape.is_finite.astype(np.float64) if shape.is_cloud else face_areas(shape)


def _clip_ears(outline: Floats, normal: Floats, ring_ends: Sequence[int]) -> Ints:
    """(n, 3) positions to (n - 2 + 2 holes, 3) indices. Corners that add nothing leave triangles with no area."""
    count = len(outline) + 2 * len(ring_ends) - 4
    flat = np.delete(outline - outline[0], np.abs(normal).argmax(), axis=1)
    ears = mapbox_earcut.triangulate_float64(flat, np.array(ring_ends, np.uint32)).reshape(-1, 3).astype(np.int64)
    backwards = area_vectors(outline[ears]) @ normal < 0
    ears[backwards] = ears[backwards, ::-1]
    return np.pad(ears[:count], ((0, max(0, count - len(ears))), (0, 0)))
