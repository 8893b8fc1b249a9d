"""Connected pieces of a triangle mesh."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from partwise.errors import PartwiseError
from partwise.geometry.grouping import component_labels, dense_ranks, first_indices, mean_by, row_ids
from partwise.geometry.normalisation import normalise_mesh_bounds, normalise_mesh_rms, shrink_floor
from partwise.geometry.triangles import triangle_areas, triangulate
from partwise.geometry.vectors import dot, norm
from partwise.shape import Bools, FaceTable, Floats, Ints, Shape

WELD_TOLERANCE = 2e-6
"""Vertices this close, as a share of the radius, are at one place."""


def weld_vertices(vertices: Floats) -> Ints:
    """(V, 3) in a unit ball to (V,): one id for vertices at one place. The ids do not depend on the vertices' order."""
    cell = row_ids(np.round(vertices / WELD_TOLERANCE).astype(np.int64))
    if cell.max() + 1 == len(cell):
        return cell
    # Where vertices repeat, the copies of some will lie on either side of a cell's wall.
    places = np.empty((cell.max() + 1, 3))
    places[cell] = vertices
    pairs = KDTree(places, balanced_tree=False).query_pairs(WELD_TOLERANCE, output_type="ndarray")
    return component_labels(len(places), pairs[:, 0], pairs[:, 1]).astype(np.int64)[cell]


def fuse_mesh(mesh: Shape) -> Shape:
    """The same faces as a tool that welds would save them: with equal vertices joined, and with no groups."""
    place = row_ids(mesh.vertices)
    return Shape(mesh.vertices[np.unique(place, return_index=True)[1]], place[mesh.corners], mesh.face_starts)


def mesh_components(triangles: Ints, position: Ints, group: Ints) -> Ints:
    """The piece of each triangle, counted from 0. No piece spans two groups.

    Triangles that share a vertex are one piece. Open borders at one position are joined too, which mends UV seams and
    triangle soup, and still keeps apart two closed solids that only touch.

    Args:
        triangles: (T, 3) vertex indices.
        position: (V,) from `weld`.
        group: (T,) integers from 0.
    """
    keys, nodes = np.unique(group[:, None] * len(position) + triangles, return_inverse=True)
    nodes = nodes.reshape(-1, 3)
    node_group, node_vertex = np.divmod(keys, len(position))

    border = _boundary_vertices(nodes)
    place = node_group[border] * len(position) + position[node_vertex[border]]
    same_place = dense_ranks(place)
    first = np.concatenate([nodes[:, 0], nodes[:, 0], border])
    second = np.concatenate([nodes[:, 1], nodes[:, 2], border[first_indices(same_place)][same_place]])
    return component_labels(len(keys), first, second)[nodes[:, 0]].astype(np.int64)


def merge_duplicate_components(piece: Ints, triangle: Ints) -> Ints:
    """Renumber `piece` (T,) so that pieces of the very same triangles are one. `triangle` is (T,), equal for copies."""
    once = first_indices(row_ids(np.column_stack([triangle, piece])))
    codes = np.random.default_rng(0).random(triangle.max() + 1)
    return np.unique(np.bincount(piece[once], codes[triangle[once]]), return_inverse=True)[1][piece]


def _boundary_vertices(triangles: Ints) -> Ints:
    """The ends of edges that only one triangle has. A doubled triangle counts once."""
    ordered = np.sort(triangles, axis=1)
    single = ordered[first_indices(row_ids(ordered))]
    count = triangles.max() + 1
    edges, uses = np.unique(single[:, [0, 0, 1]] * count + single[:, [1, 2, 2]], return_counts=True)
    return np.flatnonzero(np.bincount(np.concatenate(np.divmod(edges[uses == 1], count))))


# MERGED: A mesh's working copy: welded triangles, each once, in an order that depends on geometry alone.


class CleanMesh(NamedTuple):
    """A surface about the origin, with a root-mean-square radius of about 1/2.

    Attributes:
        vertices: (V, 3) float64.
        triangles: (T, 3) ascending in each row, since a file's winding cannot be trusted.
        component: (T,) the connected piece within the file's groups and nodes.
        group: (T,) one id for each combination of a group, a node and a material.
        triangle_of: (F,) for each of the file's faces its largest triangle, or one beside it if it has no area.
    """

    vertices: Floats
    triangles: Ints
    component: Ints
    group: Ints
    triangle_of: Ints


def clean_mesh(shape: Shape, in_place: bool = False) -> CleanMesh:
    """With `in_place`, the vertices stay where the file has them."""
    corners, face = triangulate(shape)
    used = np.bincount(shape.corners, minlength=len(shape.vertices)) > 0
    given = (np.cumsum(used) - 1)[shape.corners[corners]]
    vertices = normalise_mesh_bounds(shape.vertices[used], given)
    areas = triangle_areas(vertices[given])
    position = weld_vertices(vertices)
    piece = face_group_ids(shape, shape.groups, shape.nodes)[face]
    triangles = np.sort(position[given], axis=1)
    place = row_ids(triangles)
    if position.max() + 1 < len(position) or piece.any():
        piece = _merge_backing_components(mesh_components(given, position, piece), place, areas)

    # Of a doubled triangle's two materials the rarer is kept, as the other is often one backing for the whole shape.
    group = face_group_ids(shape, shape.groups, shape.nodes, shape.materials)[face]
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
    if in_place:
        welded[position] = shape.vertices[used]
    else:
        welded = normalise_mesh_rms(shrink_floor(welded, triangles[single], piece[single]), triangles[single])
    return CleanMesh(welded, triangles[single], piece[single], group[single], triangle_of)


def face_group_ids(shape: Shape, *tables: FaceTable[Any] | None) -> Ints:
    """(F,) one id, from 0, for each combination of the tables' items."""
    columns = [table.of_face for table in tables if table is not None]
    return row_ids(np.column_stack(columns)) if columns else np.zeros(shape.face_count, np.int64)


def _merge_backing_components(piece: Ints, place: Ints, areas: Floats) -> Ints:
    """`piece` (T,), where one that is nine tenths a copy of a larger piece has joined it. Copies share a `place`."""
    sizes = np.bincount(piece, areas)
    ascending = np.argsort(sizes, kind="stable")
    largest_there = np.zeros(place.max() + 1, np.int64)
    np.maximum.at(largest_there, place, np.argsort(ascending)[piece])
    pairs, pair = np.unique(piece * len(sizes) + ascending[largest_there[place]], return_inverse=True)
    own, other = np.divmod(pairs, len(sizes))
    is_copy = np.bincount(pair, areas) > 0.9 * sizes[own]
    return component_labels(len(sizes), own[is_copy], other[is_copy]).astype(np.int64)[piece]


# MERGED: How the triangles of a clean mesh meet, and which way each faces.

_MAX_FACES_PER_EDGE = 4
"""Where more triangles share an edge, each is linked to only so many of the others."""


class FaceAdjacency(NamedTuple):
    """L pairs of triangles that share an edge.

    Attributes:
        first, second: (L,) the two triangles.
        ends: (L, 2) the edge's vertices.
        is_manifold: (L,) whether these are the only two at the edge within their piece and group. Others meet at a seam.
        is_opposed: (L,) whether their windings, as stored, disagree.
        is_boundary: (T, 3) whether each side of each triangle lacks a plain neighbour. Sides are corners 01, 12 and 02.
    """

    first: Ints
    second: Ints
    ends: Ints
    is_manifold: Bools
    is_opposed: Bools
    is_boundary: Bools


def face_adjacency(mesh: CleanMesh) -> FaceAdjacency:
    ends = mesh.triangles[:, [0, 1, 1, 2, 0, 2]].reshape(-1, 2)
    edge = ends[:, 0] * len(mesh.vertices) + ends[:, 1]
    owner = np.repeat(mesh.component * (mesh.group.max() + 1) + mesh.group, 3)
    order = np.lexsort([owner, edge]) if owner.any() else np.argsort(edge, kind="stable")
    edge, owner = edge[order], owner[order]
    run = np.cumsum(np.concatenate([[False], (edge[1:] != edge[:-1]) | (owner[1:] != owner[:-1])]))
    paired = np.bincount(run)[run] == 2

    steps = range(1, _MAX_FACES_PER_EDGE)
    starts = [np.flatnonzero(edge[step:] == edge[:-step]) for step in steps]
    here = np.concatenate(starts)
    there = np.concatenate([start + step for start, step in zip(starts, steps, strict=True)])
    rims = np.empty(len(order), bool)
    rims[order] = ~paired
    first, second = order[here], order[there]
    opposed = (first % 3 == 2) == (second % 3 == 2)
    plain = paired[here] & (run[here] == run[there])
    return FaceAdjacency(first // 3, second // 3, ends[first], plain, opposed, rims.reshape(-1, 3))


def orient_faces(edges: FaceAdjacency, centres: Floats, vectors: Floats) -> tuple[Ints, Floats]:
    """(T,) the sheet of each triangle, across plain edges; and (T,) the sign that turns its area vector outwards."""
    count = len(centres)
    first, second, opposed = (
        edges.first[edges.is_manifold],
        edges.second[edges.is_manifold],
        edges.is_opposed[edges.is_manifold],
    )
    # Each triangle is two nodes, one for each way to face, so each sheet falls into two components.
    sides = component_labels(
        2 * count,
        np.concatenate([first, first + count]),
        np.concatenate([second + count * opposed, second + count * ~opposed]),
    ).reshape(2, count)
    sign = np.where(sides[0] <= sides[1], 1, -1).astype(vectors.dtype)
    sheet = (np.cumsum(np.bincount(lower := sides.min(axis=0)) > 0) - 1)[lower]
    middles = mean_by(sheet, centres, norm(vectors), sheet.max() + 1)
    volumes = np.bincount(sheet, sign * dot(centres - middles[sheet], vectors))
    return sheet, np.where(volumes[sheet] < 0, -sign, sign)


# MERGED: Take a scanner's noise out of a mesh's working copy, where every edge would otherwise look like a crease.

_NOISY_DIHEDRAL, _MAX_SMOOTHING_ITERATIONS = 0.11, 12
"""A mesh is noisy if a quarter of its edges fold one way, and another quarter the other, by more than CALM radians."""
_MAX_NOISY_EDGE_LENGTH = 0.04
"""With edges longer than this, folds are the shape itself."""


def smoothing_iterations(folds: Floats, lengths: Floats) -> int:
    """From the signed angles and the lengths of a clean mesh's edges, how much smoothing it needs. Most need none."""
    if not folds.size or np.median(lengths) > _MAX_NOISY_EDGE_LENGTH:
        return 0
    ridges, valleys = np.quantile(folds, [0.25, 0.75])
    return int(np.clip(min(valleys, -ridges) / _NOISY_DIHEDRAL, 0, _MAX_SMOOTHING_ITERATIONS))


def laplacian_smooth(mesh: CleanMesh, rounds: int) -> CleanMesh:
    """Each round moves every vertex towards its neighbours' mean. None moves farther than the usual edge is long."""
    starts, ends = mesh.triangles[:, [0, 1, 2, 1, 2, 0]].ravel(), mesh.triangles[:, [1, 2, 0, 0, 1, 2]].ravel()
    count, vertices = len(mesh.vertices), mesh.vertices
    averaging = csr_array((1 / np.bincount(starts)[starts], (starts, ends)), shape=(count, count))
    for _ in range(rounds):
        vertices = 0.4 * vertices + 0.6 * (averaging @ vertices)
    usual = np.median(norm(mesh.vertices[mesh.triangles[:, 0]] - mesh.vertices[mesh.triangles[:, 1]]))
    shifts = vertices - mesh.vertices
    return mesh._replace(vertices=mesh.vertices + shifts * (usual / np.maximum(norm(shifts), usual))[:, None])
