"""The half-edge mesh for repair: shells, volumes, winding numbers, and conversion to a `Shape`."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.grouping import component_labels, concatenate_ranges, first_indices, row_ids, sizes_to_starts
from partwise.geometry.mesh import FaceAdjacency, orient_faces
from partwise.geometry.sampling import sample_in_triangles
from partwise.geometry.triangles import Triangulation, area_vectors, triangle_areas
from partwise.geometry.vectors import dot, norm, unit
from partwise.shape import Bools, FaceTable, Floats, Ints, Shape, remap_indices

ADDED_FACE = -1
MIN_SOLID_THICKNESS = 1e-5  # The mean, as a fraction of the shape's size. Less might be rounding.
_COPLANAR_ANGLE = 1e-3  # Radians within which two faces at an edge lie on each other.
_PAIRING_ROUNDS, _PROBES_PER_SHELL, _RAY_BLOCK = 3, 64, 1_000_000
_SHADING_ATTRIBUTES = "uvs", "extra_uvs", "corner_normals", "tangents"  # An added face lacks these.


class RepairMesh(NamedTuple):
    """T triangles. Half-edge 3 t + k runs from corner k of triangle t, its tail, to the next, its head.

    Attributes:
        points: (V, 3) the shape's vertices, and then any new ones.
        triangles: (T, 3) indices into `points`.
        source: (T,) the triangle of the shape that each is, or was cut from, or `ADDED_FACE`.
        part: (T,).
        body: (T,) one id for a closed shell and its cavities, once those are known.
    """

    points: Floats
    triangles: Ints
    source: Ints
    part: Ints
    body: Ints

    @property
    def tails(self) -> Ints:
        return self.triangles.ravel()

    @property
    def heads(self) -> Ints:
        return self.triangles[:, [1, 2, 0]].ravel()

    @property
    def apexes(self) -> Ints:
        return self.triangles[:, [2, 0, 1]].ravel()

    @property
    def soup(self) -> Floats:
        return self.points.take(self.triangles, axis=0)

    @property
    def areas(self) -> Floats:
        return triangle_areas(self.soup)

    def select(self, chosen: Ints | Bools) -> Self:
        return type(self)(self.points, *(column[chosen] for column in self[1:]))

    def concatenate(self, appended: "RepairMesh") -> Self:
        """The triangles of both. `appended.points` must start with these points."""
        return type(self)(appended.points, *map(np.concatenate, zip(self[1:], appended[1:], strict=True)))

    def flip(self, is_flipped: Bools) -> Self:
        return self._replace(triangles=np.where(is_flipped[:, None], self.triangles[:, [0, 2, 1]], self.triangles))

    def weld(self, vertex: Ints) -> Self:
        """Replace each point by its (V,) `vertex`, and drop the triangles that collapse."""
        triangles = vertex[self.triangles]
        return self._replace(triangles=triangles).select((triangles != triangles[:, [1, 2, 0]]).all(axis=1))


def edge_ids(mesh: RepairMesh, group: Ints | None = None) -> Ints:
    """(3 T,) one id from 0 for the half-edges between the same two vertices, within each (T,) `group`."""
    tails, heads = mesh.tails, mesh.heads
    columns = [np.minimum(tails, heads), np.maximum(tails, heads)]
    return row_ids(np.stack(columns if group is None else [group.repeat(3), *columns]).T)


def edge_imbalance(mesh: RepairMesh, group: Ints) -> Ints:
    """(3 T,) how many more half-edges of its edge and (T,) group run each one's way than against it: 0 if closed."""
    edge, sense = edge_ids(mesh, group), np.where(mesh.tails < mesh.heads, 1, -1)
    return np.bincount(edge, sense).astype(np.int64)[edge] * sense


def manifold_pairs(edge: Ints) -> Ints:
    """(N, 2) indices of the ids that occur exactly twice."""
    first = first_indices(edge)[edge]
    second = np.flatnonzero((np.bincount(edge)[edge] == 2) & (first != np.arange(len(edge))))
    return np.column_stack([first[second], second])


def radial_pairs(mesh: RepairMesh, half_edges: Ints, edge: Ints) -> Ints:
    """(N, 2) half-edges, sorted by angle round their edge and paired across the solid between, as brackets are matched.

    `edge` has an id for each. Edges with more half-edges one way than the other are left out.
    """
    tails, heads = mesh.tails[half_edges], mesh.heads[half_edges]
    sense = np.where(tails > heads, 1, -1)  # 1 where the solid lies at greater angles.
    low, high = mesh.points[np.minimum(tails, heads)], mesh.points[np.maximum(tails, heads)]
    axis, spoke = unit(high - low), mesh.points[mesh.apexes[half_edges]] - low
    across = np.cross(axis, np.eye(3)[np.abs(axis).argmin(axis=1)])
    angle = np.arctan2(dot(spoke, np.cross(axis, across)), dot(spoke, across))
    # Between faces that lie back to back there is empty space, so solids that touch stay apart.
    order = np.lexsort([(angle + _COPLANAR_ANGLE * sense) % (2 * np.pi), edge])
    order = order[np.bincount(edge, sense)[edge[order]] == 0]
    level = row_ids(np.column_stack([edge[order], np.cumsum(sense[order]) + (sense[order] < 0)]))
    # A level that starts with a closing half-edge wraps round, so that one goes last.
    wraps = (first_indices(level)[level] == np.arange(len(level))) & (sense[order] < 0)
    return half_edges[order[np.lexsort([wraps, level])]].reshape(-1, 2)


def twin_half_edges(closed: RepairMesh) -> Ints:
    """(3 T / 2, 2) the half-edges of closed bodies, each with its twin."""
    edge = edge_ids(closed, closed.body)
    non_manifold = np.flatnonzero(np.bincount(edge)[edge] > 2)
    return np.concatenate([manifold_pairs(edge), radial_pairs(closed, non_manifold, edge[non_manifold])])


def orient_shells(mesh: RepairMesh, group: Ints | None = None, by_winding: bool = False) -> tuple[RepairMesh, Bools]:
    """The mesh facing outwards, with each shell within a (T,) `group` as a body; and (T,) which triangles flipped.

    Where more than two faces meet, two of one shell are neighbours. With `by_winding`, the rest are paired radially.
    """
    edge = edge_ids(mesh, group)
    pairs, unpaired = manifold_pairs(edge), np.flatnonzero(np.bincount(edge)[edge] > 2)
    for _ in range(_PAIRING_ROUNDS if unpaired.size else 0):
        shell = component_labels(len(mesh.triangles), *(pairs.T // 3))
        for scope in shell, np.zeros_like(shell):
            found = manifold_pairs(row_ids(np.column_stack([edge[unpaired], scope[unpaired // 3]])))
            found = found[np.not_equal(*mesh.tails[unpaired[found]].T)] if by_winding else found
            pairs, unpaired = np.concatenate([pairs, unpaired[found]]), np.delete(unpaired, found.ravel())
    if by_winding:
        pairs = np.concatenate([pairs, radial_pairs(mesh, unpaired, edge[unpaired])])
    ends, soup = mesh.tails[pairs], mesh.soup
    opposed = ends[:, 0] == ends[:, 1]
    edges = FaceAdjacency(pairs[:, 0] // 3, pairs[:, 1] // 3, ends, np.ones_like(opposed), opposed, opposed[:0])
    shell, sign = orient_faces(edges, soup.mean(axis=1), area_vectors(soup))
    return mesh.flip(sign < 0)._replace(body=shell), sign < 0


def volumes_and_areas(mesh: RepairMesh, shell: Ints) -> tuple[Floats, Floats]:
    """(S,) the signed volume and (S,) the area of each closed shell, for (T,) `shell`."""
    soup = mesh.soup
    vectors, origins = area_vectors(soup), np.zeros((shell.max(initial=-1) + 1, 3))
    origins[shell] = soup[:, 0]
    volumes = dot(soup[:, 0] - origins[shell], vectors) / 3
    return np.bincount(shell, volumes).astype(np.float64), np.bincount(shell, norm(vectors)).astype(np.float64)


def has_volume(volumes: Floats, areas: Floats, size: float) -> Bools:
    """Whether each volume is positive beyond rounding."""
    return 2 * volumes > MIN_SOLID_THICKNESS * size * areas


def inverted_fractions(mesh: RepairMesh, shell: Ints, is_tested: Bools, size: float) -> Floats:
    """(S,) the fraction of each tested shell's area that is inside out: with no positive winding number behind it."""
    soup, shell = mesh.select(is_tested[shell]).soup, shell[is_tested[shell]]
    probes, probed = _probe_points(soup, shell, -size)
    probe, _, sign = _ray_crossings(soup, shell, probes, probed)
    return np.bincount(probed, np.bincount(probe, sign, len(probes)) <= 0, len(is_tested)) / _PROBES_PER_SHELL


def containment_fractions(mesh: RepairMesh, shell: Ints, is_tested: Bools, size: float) -> tuple[Ints, Ints, Floats]:
    """Three (N,): a tested shell, another of its body, and the fraction of the first that lies within the second."""
    soup, tested = mesh.soup, is_tested[shell]
    probes, probed = _probe_points(soup[tested], shell[tested], size)
    probe, triangle, sign = _ray_crossings(soup, mesh.body, probes, mesh.body[first_indices(shell)[probed]])
    rays = row_ids(np.column_stack([probe, shell[triangle]]))
    within = first_indices(rays)[np.bincount(rays, sign) > 0]
    pairs = np.column_stack([probed[probe[within]], shell[triangle[within]]])
    pairs, counts = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0, return_counts=True)
    return pairs[:, 0], pairs[:, 1], counts / _PROBES_PER_SHELL


def _probe_points(soup: Floats, shell: Ints, size: float) -> tuple[Floats, Ints]:
    """(N, 3) points just outside each shell, or inside if `size` < 0, stratified by area, and (N,) their shells."""
    order, vectors = np.argsort(shell, kind="stable"), area_vectors(soup)
    shells, rank = np.unique(shell[order], return_inverse=True)
    areas = norm(vectors)[order] + np.finfo(float).tiny
    totals = np.cumsum(areas / np.bincount(rank, areas)[rank])
    chosen = order[np.searchsorted(totals, (np.arange(len(shells) * _PROBES_PER_SHELL) + 0.5) / _PROBES_PER_SHELL)]
    offsets = MIN_SOLID_THICKNESS * size / 2 * unit(vectors[chosen])
    return sample_in_triangles(soup[chosen], np.random.default_rng(0)) + offsets, shell[chosen]


def _ray_crossings(soup: Floats, group: Ints, probes: Floats, probe_group: Ints) -> tuple[Ints, Ints, Ints]:
    """Three (N,): a probe, a triangle of its group that its ray along z hits, and 1 or -1 as that faces up or down."""
    # NumPy sorts complex numbers by their real parts first: here by group, and then by x.
    keys = probe_group + 1j * probes[:, 0]
    order = np.argsort(keys)
    lows, highs = np.minimum.reduce(list(soup.swapaxes(0, 1))), np.maximum.reduce(list(soup.swapaxes(0, 1)))
    starts, ends = (np.searchsorted(keys[order], group + 1j * bound[:, 0]) for bound in (lows, highs))
    counts, crossings = ends - starts, []
    for block in np.array_split(np.arange(len(soup)), 1 + counts.sum() // _RAY_BLOCK):
        probe, triangle = order[concatenate_ranges(starts[block], counts[block])], np.repeat(block, counts[block])
        is_near = (lows[triangle, 1] <= probes[probe, 1]) & (probes[probe, 1] <= highs[triangle, 1])
        probe, triangle = probe[is_near], triangle[is_near]
        x, y, z = (soup[triangle] - probes[probe, None]).T
        weights = np.roll(x, -1, axis=0) * np.roll(y, 1, axis=0) - np.roll(y, -1, axis=0) * np.roll(x, 1, axis=0)
        sign = (weights > 0).all(axis=0).astype(np.int64) - (weights < 0).all(axis=0)
        crossings.append(np.stack([probe, triangle, sign])[:, sign * (weights * z).sum(axis=0) > 0])
    return tuple(np.concatenate(crossings, axis=1))


def repair_mesh_to_shape(mesh: RepairMesh, shape: Shape, original: Triangulation) -> tuple[Shape, Ints]:
    """The mesh with the appearance and rig of the shape whose triangles are `original`, and (F,) each face's part.

    Faces keep their order, and added ones come last. A polygon stays whole unless one of its triangles has changed.
    """
    mesh = mesh.select(np.argsort(mesh.source % (len(original.face) + 1), kind="stable"))
    kept = mesh.select(mesh.source != ADDED_FACE)
    old_corners = original.corners[kept.source]
    soup, old_soup = kept.soup, shape.vertices[shape.corners[old_corners]]
    distances = np.stack([norm(soup - old_soup[:, [k]]) for k in range(3)])
    corner = np.take_along_axis(old_corners, distances.argmin(axis=0), axis=1)
    is_moved = distances.min(axis=0) > 0

    vertices, vertex, rows, origin = _output_vertices(mesh, shape, corner.ravel(), is_moved.ravel())
    fields: dict[str, Any] = {name: values[rows] for name, values in shape.attributes.items()}
    moved = np.flatnonzero(is_moved)
    weights = _barycentric(soup.reshape(-1, 3)[moved], old_soup[moved // 3])
    for name in fields.keys() & {*_SHADING_ATTRIBUTES, "colours"}:
        fields[name][moved] = np.einsum("nk,nkd->nd", weights, shape.attributes[name][old_corners[moved // 3]])
    for name in fields.keys() & _SHADING_ATTRIBUTES:
        fields[name][corner.size :] = np.nan
    facing = area_vectors(soup)
    is_flipped = dot(facing, area_vectors(old_soup)) < 0
    if (normals := fields.get("corner_normals")) is not None:  # Those that followed the winding flip with it.
        of_triangle = normals[: corner.size].reshape(-1, 3, 3)
        of_triangle[is_flipped[:, None] & (dot(of_triangle, facing[:, None]) < 0)] *= -1

    face = remap_indices(original.face, mesh.source)
    is_changed = is_moved.any(axis=1) | (np.bincount(kept.source)[kept.source] > 1)
    first, sizes, order = _restore_polygons(shape, face, corner, is_changed, is_flipped)
    fields = {name: values[order] for name, values in fields.items()}
    for name in "groups", "nodes", "materials":
        if table := getattr(shape, name):
            fields[name] = FaceTable(table.items, remap_indices(table.of_face, face[first]))
    fields["vertex_fields"] = {name: values[origin] for name, values in shape.vertex_fields.items()}
    closed = replace(shape, vertices=vertices, corners=vertex[order], face_starts=sizes_to_starts(sizes), **fields)
    return closed, mesh.part[first]


def _output_vertices(mesh: RepairMesh, shape: Shape, corner: Ints, is_moved: Bools) -> tuple[Floats, Ints, Ints, Ints]:
    """The vertices; (3 T,) the vertex and the shape's nearest corner at each corner; each vertex's nearest old one.

    `corner` and `is_moved` cover the triangles that are not added, which come first.
    """
    old_count, key = len(shape.vertices), row_ids(np.column_stack([mesh.body.repeat(3), mesh.tails]))
    vertex_at, corner_at = np.empty(key.max() + 1, np.int64), np.full(key.max() + 1, -1)
    vertex_at[key], corner_at[key[: len(corner)]] = mesh.tails, corner
    # Solids that touch go back to their separate vertices.
    exact = np.flatnonzero(~is_moved)
    vertex_at[key[exact]] = shape.corners[corner[exact]]
    if (interior := np.flatnonzero(corner_at < 0)).size:
        boundary = np.setdiff1d(key[len(corner) :], interior)
        nearest = KDTree(mesh.points[vertex_at[boundary]]).query(mesh.points[vertex_at[interior]])[1]
        corner_at[interior] = corner_at[boundary[nearest]]
    new = np.flatnonzero(vertex_at >= old_count)
    vertices = np.concatenate([shape.vertices, mesh.points[vertex_at[new]]])
    vertex_at[new] = old_count + np.arange(len(new))
    origin = np.concatenate([np.arange(old_count), shape.corners[corner_at[new]]])
    return vertices, vertex_at[key], np.concatenate([corner, corner_at[key[len(corner) :]]]), origin


def _barycentric(points: Floats, triangles: Floats) -> Floats:
    spokes = triangles - points[:, None]
    areas = norm(np.cross(spokes[:, [1, 2, 0]], spokes[:, [2, 0, 1]])) + np.finfo(float).tiny
    return areas / areas.sum(axis=1, keepdims=True)


def _restore_polygons(
    shape: Shape, face: Ints, corner: Ints, is_changed: Bools, is_flipped: Bools
) -> tuple[Ints, Ints, Ints]:
    """(F,) each output face's first triangle, (F,) its size, and (C,) which of the triangles' corners they have.

    `face` is (T,) and ends with -1 for each added triangle. The other arrays leave those out.
    """
    kept, starts, sizes = face[: len(corner)], shape.face_starts[:-1], shape.face_sizes

    def count(is_counted: Bools) -> Ints:
        return np.bincount(kept[is_counted], minlength=shape.face_count)

    # A flipped polygon is cut into the same triangles again only if they are a fan.
    is_reversed = count(is_flipped & (corner[:, 0] == starts[kept])) == sizes - 2
    is_whole = (sizes > 3) & (count(~is_changed) == sizes - 2) & (count(is_changed) == 0)
    is_whole &= is_reversed | (count(is_flipped) == 0)
    in_polygon = np.append(is_whole, False)[face]
    first = np.flatnonzero(~in_polygon | (np.diff(face, prepend=-1) != 0))
    new_sizes = np.where(in_polygon[first], sizes[face[first]], 3)
    order = concatenate_ranges(3 * first, new_sizes)

    whole = face[first[in_polygon[first]]]
    step = concatenate_ranges(np.zeros_like(whole), sizes[whole])
    whole = whole.repeat(sizes[whole])
    position = np.empty(len(shape.corners), np.int64)
    position[corner.ravel()] = np.arange(corner.size)
    old_corners = starts[whole] + np.where(is_reversed[whole], -step % sizes[whole], step)
    order[in_polygon[first].repeat(new_sizes)] = position[old_corners]
    return first, new_sizes, order
