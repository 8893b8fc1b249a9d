"""Cleaning a triangle mesh: welding, connected components, face adjacency, consistent orientation and smoothing."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from partwise.errors import PartwiseError
from partwise.geometry.grouping import component_labels, first_indices, mean_by, row_ids, unique_row_indices
from partwise.geometry.normalisation import Normalisation, normalise_mesh_bounds, shrink_floor
from partwise.geometry.triangles import triangle_areas, triangulate
from partwise.geometry.vectors import dot, norm, radial_order
from partwise.shape import Bools, FaceTable, Floats, Ints, Shape

WELD_TOLERANCE = 2e-6  # Vertices this close, as a fraction of the radius, coincide.
_MIN_BACKING_OVERLAP = 0.9
_MAX_FACES_PER_EDGE = 4  # Where more triangles have one edge, each is paired with only so many of the others.
_SMOOTHING_STEP = 0.6


class CleanMesh(NamedTuple):
    """Welded triangles, each once, in an order that depends on geometry alone.

    Attributes:
        vertices: (V, 3) float64, about the origin, with a root-mean-square radius of about 1/2.
        triangles: (T, 3) ascending in each row, since a file's winding cannot be trusted.
        component: (T,) the connected component within the file's groups and nodes.
        group: (T,) one id for each combination of a group, a node and a material.
        face: (T,) the file's face that each is from.
        triangle_of: (F,) for each of the file's faces its largest triangle, or one beside it if it has no area.
    """

    vertices: Floats
    triangles: Ints
    component: Ints
    group: Ints
    face: Ints
    triangle_of: Ints


class FaceAdjacency(NamedTuple):
    """L pairs of triangles that have an edge in common.

    Attributes:
        first, second: (L,) the two triangles.
        ends: (L, 2) the edge's vertices.
        is_manifold: (L,) whether they are the only two at the edge within their component and group.
        is_opposed: (L,) whether their windings, as stored, disagree.
        is_boundary: (T, 3) whether each triangle lacks a manifold neighbour across its corners 01, 12 and 02.
    """

    first: Ints
    second: Ints
    ends: Ints
    is_manifold: Bools
    is_opposed: Bools
    is_boundary: Bools


def clean_mesh(shape: Shape, in_place: bool = False) -> CleanMesh:
    """Triangulate, weld, drop repeated triangles and normalise, in an order that rotation does not change.

    With `in_place`, vertices keep the file's positions, and are in the order of those.
    """
    corners, face = triangulate(shape)
    is_used = np.bincount(shape.corners, minlength=len(shape.vertices)) > 0
    unwelded = (np.cumsum(is_used) - 1)[shape.corners[corners]]
    vertices = normalise_mesh_bounds(shape.vertices[is_used], unwelded)
    areas, position = triangle_areas(vertices[unwelded]), weld_vertices(vertices)
    welded = np.empty((position.max() + 1, 3))
    welded[position] = vertices
    if not in_place:
        order = radial_order(welded)
        welded, position = welded[order], np.argsort(order)[position]
    component = face_group_ids(shape, shape.groups, shape.nodes)[face]
    triangles = np.sort(position[unwelded], axis=1)
    triangle_id = row_ids(triangles)
    if position.max() + 1 < len(position) or component.any():
        component = _merge_backing_components(mesh_components(unwelded, position, component), triangle_id, areas)

    # Of a doubled triangle's two materials the rarer is kept, as the other is often one backing for the whole shape.
    group = face_group_ids(shape, shape.groups, shape.nodes, shape.materials)[face]
    proper = np.flatnonzero((triangles[:, 0] < triangles[:, 1]) & (triangles[:, 1] < triangles[:, 2]))
    if not areas[proper].any():
        raise PartwiseError("none of its faces has any area")
    proper = proper[np.argsort(np.bincount(group, areas)[group[proper]], kind="stable")]
    keys, kept_as = triangle_id * (component.max() + 1) + component, np.full(len(triangles), -1)
    _, first, kept_as[proper] = np.unique(keys[proper], return_index=True, return_inverse=True)
    kept = proper[first]

    if (collapsed := np.flatnonzero(kept_as < 0)).size:
        vertex_triangle = np.full(len(welded), -1)
        vertex_triangle[triangles[kept]] = np.arange(len(kept))[:, None]
        on_surface = np.flatnonzero(vertex_triangle >= 0)
        nearest = KDTree(welded[on_surface]).query(welded[triangles[collapsed, 1]])[1]
        kept_as[collapsed] = vertex_triangle[on_surface[nearest]]
    largest_last = np.argsort(areas, kind="stable") if len(face) > shape.face_count else np.arange(len(face))
    triangle_of = np.empty(shape.face_count, np.int64)
    triangle_of[face[largest_last]] = kept_as[largest_last]
    if in_place:
        welded[position] = shape.vertices[is_used]
    else:
        welded = shrink_floor(welded, triangles[kept], component[kept])
        welded = Normalisation.from_mesh_rms(welded, triangles[kept]).apply(welded)
    return CleanMesh(welded, triangles[kept], component[kept], group[kept], face[kept], triangle_of)


def weld_vertices(vertices: Floats) -> Ints:
    """Weld (V, 3) vertices in a unit ball: (V,) ids, equal where they coincide, whatever their order."""
    cell = row_ids(np.round(vertices / WELD_TOLERANCE).astype(np.int64))
    if cell.max() + 1 == len(cell):
        return cell
    # Where vertices repeat, the copies of a few will fall in neighbouring cells.
    positions = np.empty((cell.max() + 1, 3))
    positions[cell] = vertices
    pairs = KDTree(positions, balanced_tree=False).query_pairs(WELD_TOLERANCE, output_type="ndarray")
    return component_labels(len(positions), *pairs.T).astype(np.int64)[cell]


def weld_and_ungroup(mesh: Shape) -> Shape:
    """The same faces as a tool that welds would save them: with equal vertices merged, and with no groups."""
    position = row_ids(mesh.vertices)
    return Shape(mesh.vertices[first_indices(position)], position[mesh.corners], mesh.face_starts)


def face_group_ids(shape: Shape, *tables: FaceTable[Any] | None) -> Ints:
    """(F,) one id, from 0, for each combination of the tables' items."""
    columns = [table.of_face for table in tables if table is not None]
    return row_ids(np.column_stack(columns)) if columns else np.zeros(shape.face_count, np.int64)


def mesh_components(triangles: Ints, position: Ints, group: Ints) -> Ints:
    """(T,) the connected component, from 0, of each of (T, 3) triangles within its (T,) `group`.

    Triangles with a common vertex are connected. So are boundaries at one (V,) `position` from `weld_vertices`, which
    mends UV seams and triangle soup, and still keeps apart two closed solids that only touch.
    """
    keys, nodes = np.unique(group[:, None] * len(position) + triangles, return_inverse=True)
    nodes = nodes.reshape(-1, 3)
    boundary = _boundary_vertices(nodes)
    boundary_group, vertex = np.divmod(keys[boundary], len(position))
    welded = row_ids(np.column_stack([boundary_group, position[vertex]]))
    first = np.concatenate([nodes[:, 0], nodes[:, 0], boundary])
    second = np.concatenate([nodes[:, 1], nodes[:, 2], boundary[first_indices(welded)][welded]])
    return component_labels(len(keys), first, second)[nodes[:, 0]].astype(np.int64)


def merge_duplicate_components(component: Ints, triangle_id: Ints) -> Ints:
    """Renumber (T,) components so that those of the very same triangles are one. Copies have one (T,) id."""
    distinct = unique_row_indices(np.column_stack([triangle_id, component]))
    hashes = np.random.default_rng(0).random(triangle_id.max() + 1)
    return np.unique(np.bincount(component[distinct], hashes[triangle_id[distinct]]), return_inverse=True)[1][component]


def face_adjacency(mesh: CleanMesh) -> FaceAdjacency:
    ends = mesh.triangles[:, [0, 1, 1, 2, 0, 2]].reshape(-1, 2)
    edge = ends[:, 0] * len(mesh.vertices) + ends[:, 1]
    owner = np.repeat(mesh.component * (mesh.group.max() + 1) + mesh.group, 3)
    order = np.lexsort([owner, edge]) if owner.any() else np.argsort(edge, kind="stable")
    edge, owner = edge[order], owner[order]
    run = np.cumsum(np.concatenate([[False], (edge[1:] != edge[:-1]) | (owner[1:] != owner[:-1])]))
    is_paired = np.bincount(run)[run] == 2
    is_boundary = np.empty(len(order), bool)
    is_boundary[order] = ~is_paired

    starts = {step: np.flatnonzero(edge[step:] == edge[:-step]) for step in range(1, _MAX_FACES_PER_EDGE)}
    left, right = np.hstack([[start, start + step] for step, start in starts.items()])
    first, second = order[left], order[right]
    is_manifold, is_opposed = is_paired[left] & (run[left] == run[right]), (first % 3 == 2) == (second % 3 == 2)
    return FaceAdjacency(first // 3, second // 3, ends[first], is_manifold, is_opposed, is_boundary.reshape(-1, 3))


def orient_faces(edges: FaceAdjacency, centres: Floats, vectors: Floats) -> tuple[Ints, Floats]:
    """(T,) each triangle's sheet, across manifold edges; and (T,) the sign that makes its area vector point out."""
    count, manifold = len(centres), np.flatnonzero(edges.is_manifold)
    first, second, is_opposed = edges.first[manifold], edges.second[manifold], edges.is_opposed[manifold]
    # In the orientation double cover each triangle is two nodes, so each sheet falls into two components.
    second = np.concatenate([second + count * is_opposed, second + count * ~is_opposed])
    sides = component_labels(2 * count, np.concatenate([first, first + count]), second).reshape(2, count)
    sign = np.where(sides[0] <= sides[1], 1, -1).astype(vectors.dtype)
    sheet = (np.cumsum(np.bincount(lower := sides.min(axis=0)) > 0) - 1)[lower]
    sheet_centres = mean_by(sheet, centres, norm(vectors), sheet.max() + 1)
    volumes = np.bincount(sheet, sign * dot(centres - sheet_centres[sheet], vectors))
    return sheet, np.where(volumes[sheet] < 0, -sign, sign)


def laplacian_smooth(mesh: CleanMesh, iterations: int) -> CleanMesh:
    """Laplacian smoothing with uniform weights. No vertex moves farther than the median edge is long."""
    tails, heads = mesh.triangles[:, [0, 1, 2, 1, 2, 0]].ravel(), mesh.triangles[:, [1, 2, 0, 0, 1, 2]].ravel()
    count, vertices = len(mesh.vertices), mesh.vertices
    averaging = csr_array((1 / np.bincount(tails)[tails], (tails, heads)), shape=(count, count))
    for _ in range(iterations):
        vertices = (1 - _SMOOTHING_STEP) * vertices + _SMOOTHING_STEP * (averaging @ vertices)
    limit = np.median(norm(mesh.vertices[mesh.triangles[:, 0]] - mesh.vertices[mesh.triangles[:, 1]]))
    offsets = vertices - mesh.vertices
    return mesh._replace(vertices=mesh.vertices + offsets * (limit / np.maximum(norm(offsets), limit))[:, None])


def _boundary_vertices(triangles: Ints) -> Ints:
    """The ends of edges that only one triangle has. A doubled triangle counts once."""
    ordered, count = np.sort(triangles, axis=1), triangles.max() + 1
    distinct = ordered[unique_row_indices(ordered)]
    edges, uses = np.unique(distinct[:, [0, 0, 1]] * count + distinct[:, [1, 2, 2]], return_counts=True)
    return np.flatnonzero(np.bincount(np.concatenate(np.divmod(edges[uses == 1], count))))


def _merge_backing_components(component: Ints, triangle_id: Ints, areas: Floats) -> Ints:
    """(T,) components, where one that is nearly all a copy of a larger one has joined it. Copies have one (T,) id."""
    sizes = np.bincount(component, areas)
    ascending = np.argsort(sizes, kind="stable")
    top_rank = np.zeros(triangle_id.max() + 1, np.int64)
    np.maximum.at(top_rank, triangle_id, np.argsort(ascending)[component])
    pairs, pair = np.unique(component * len(sizes) + ascending[top_rank[triangle_id]], return_inverse=True)
    smaller, larger = np.divmod(pairs, len(sizes))
    is_copy = np.bincount(pair, areas) > _MIN_BACKING_OVERLAP * sizes[smaller]
    return component_labels(len(sizes), smaller[is_copy], larger[is_copy]).astype(np.int64)[component]
