"""Seams: welding them, stitching T-junctions, and separating shells that share an edge."""

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.pieces import WELD, components, first_of_each, row_ids, weld
from partwise.geometry.shells import edge_ids, radial_pairs
from partwise.geometry.surface import Surface
from partwise.geometry.vectors import dot, fits_float32, norm
from partwise.shape import Floats, Ints

_RESOLUTION = 2e-7
"""Vertices this close, as a fraction of the shape's size, are one to a program that reads the file."""
_WIDEST_SEAM = 1e-4
"""As a fraction of the shape's size."""
_NEAREST = 16


def coincident_vertices(surface: Surface, size: float) -> Ints:
    """(V,) for each point, the first that a reader of an STL file might not tell from it."""
    vertex = np.arange(len(surface.points))
    used = np.flatnonzero(np.bincount(surface.tails))
    points = surface.points[used]
    points = points.astype(np.float32).astype(np.float64) if fits_float32(points) else points
    place = weld((points * (WELD / _RESOLUTION / size)).clip(-1e12, 1e12))
    vertex[used] = used[first_of_each(place)[place]]
    return vertex


def face_ids(surface: Surface) -> Ints:
    """(T,) one id from 0 for the triangles of the same three vertices, whichever way they face."""
    return row_ids(np.sort(surface.triangles, axis=1))


def with_welded_seams(surface: Surface, size: float) -> Surface:
    """With the vertices of open borders joined where they differ only by rounding."""
    _, ends, tolerance = _open_sides(surface.at(first_of_each(face_ids(surface))), size)
    border, vertex = np.unique(ends), np.arange(len(surface.points))
    pairs = KDTree(surface.points[border]).query_pairs(tolerance, output_type="ndarray")
    place = components(len(border), *pairs.T)
    vertex[border] = border[first_of_each(place)[place]]
    return surface.welded(vertex)


def with_stitched_junctions(surface: Surface, size: float) -> Surface:
    """With each open side split at the vertices of other open sides that lie on it."""
    sides, ends, tolerance = _open_sides(surface, size)
    border, apexes, found = np.unique(ends), surface.apexes, [np.zeros((0, 2), np.int64)]
    tree = KDTree(surface.points[border])
    while sides.size:  # Each round splits what is left of a side near its middle.
        tail, head = surface.points[ends.T]
        near = border[tree.query((tail + head) / 2, range(1, min(_NEAREST, len(border)) + 1))[1]]
        lengths, offsets = norm(head - tail)[:, None], surface.points[near] - tail[:, None]
        axis = ((head - tail) / lengths)[:, None]
        along = dot(offsets, axis)
        is_on = (along > tolerance) & (along < lengths - tolerance) & (near != apexes[sides, None])
        is_on &= norm(offsets - along[..., None] * axis) < tolerance
        hit = np.flatnonzero(is_on.any(axis=1))
        middle = near[hit, is_on[hit].argmax(axis=1)]
        found.append(np.column_stack([sides[hit], middle]))
        sides, ends = sides[hit].repeat(2), np.column_stack([ends[hit, 0], middle, middle, ends[hit, 1]]).reshape(-1, 2)
    return _with_split_sides(surface, *np.concatenate(found).T)


def with_manifold_edges(surface: Surface, shell: Ints) -> Surface:
    """Closed shells, by (T,) `shell`, with only two triangles of a part at each edge. The geometry does not change.

    STL has no indices, so shells that share an edge can be told apart only if all but one have a vertex along it.
    """
    edge = edge_ids(surface, surface.part)
    crowded = np.flatnonzero(np.bincount(edge)[edge] > 2)
    pairs = radial_pairs(surface, crowded, row_ids(np.column_stack([edge[crowded], shell[crowded // 3]])))
    _, first, shared, counts = np.unique(edge[pairs[:, 0]], return_index=True, return_inverse=True, return_counts=True)
    rank = np.arange(len(pairs)) - first[shared]
    # An uneven fraction seldom falls on a vertex that is there already.
    pairs, fractions = pairs[rank > 0], ((rank - 0.0731) / counts[shared])[rank > 0, None]
    low, high = surface.points[np.sort(surface.tails[pairs], axis=1).T]
    added = len(surface.points) + np.arange(len(pairs))
    surface = surface._replace(points=np.concatenate([surface.points, low + fractions * (high - low)]))
    return _with_split_sides(surface, pairs.ravel(), added.repeat(2))


def _open_sides(surface: Surface, size: float) -> tuple[Ints, Ints, float]:
    """(N,) the sides that are alone on their edge, (N, 2) their vertices, and the widest gap that is a seam."""
    edge = edge_ids(surface)
    sides = np.flatnonzero(np.bincount(edge)[edge] == 1)
    ends = np.column_stack([surface.tails[sides], surface.heads[sides]])
    lengths: Floats = norm(np.subtract(*surface.points[ends.T]))
    return sides, ends, min(_WIDEST_SEAM * size, 0.05 * float(np.median(lengths))) if sides.size else 0


def _with_split_sides(surface: Surface, sides: Ints, vertices: Ints) -> Surface:
    """With (N,) vertices put into (N,) sides. Such a triangle becomes a fan about a new point, so no edge repeats."""
    split = np.unique(sides // 3)
    corners = (3 * split[:, None] + np.arange(3)).ravel()
    sides, vertices = np.concatenate([corners, sides]), np.concatenate([surface.tails[corners], vertices])
    order = np.lexsort([norm(surface.points[vertices] - surface.points[surface.tails[sides]]), sides])
    triangle, tails = sides[order] // 3, vertices[order]
    heads = np.where(np.diff(triangle, append=-1) == 0, np.roll(tails, -1), surface.triangles[triangle, 0])
    weights = np.random.default_rng(0).dirichlet(np.full(3, 30), len(split))
    points = np.concatenate([surface.points, np.einsum("nk,nkd->nd", weights, surface.at(split).soup)])
    fans = np.column_stack([tails, heads, len(surface.points) + np.searchsorted(split, triangle)])
    rest = surface.at(np.bincount(split, minlength=len(surface.triangles)) == 0)
    return rest.plus(surface.at(triangle)._replace(points=points, triangles=fans))
