"""Filling the holes of a mesh, and capping the cuts between its parts, with triangulations of minimum area.

The parts are capped one at a time. Each triangle that closes one is also given, flipped, to a neighbour, so the volumes
add up however many parts meet.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import pairwise
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.grouping import first_indices, row_ids
from partwise.geometry.sampling import subsample
from partwise.geometry.shells import ADDED_FACE, RepairMesh
from partwise.geometry.vectors import dot, norm, unit
from partwise.shape import Bools, Floats, Ints

_NO_PART = -1
_CONTAINMENT_PROBES = 8
_MAX_EXACT_CORNERS, _COARSE_CORNERS = 80, 40
"""The search takes cubic time, so a longer polygon is first cut in two, along a chord of a coarse copy."""
_SINGLE_CREASE_BONUS, _CREASE_BONUS = 0.3, 0.01
"""The area that a chord between junctions is worth, over its length squared. With over two, it might cross a hollow."""
_FORBIDDEN_COST = 1e6
_CHORD_POINT_WEIGHTS = np.array([0.4, 0.1, 0.4, 0.1])  # Of each end of a chord, and of the apex beside it.

_HalfEdge: TypeAlias = tuple[int, int]
_Loop: TypeAlias = list[int]
_Adjacency: TypeAlias = Mapping[int, Set[int]]


class _Polygon(NamedTuple):
    """(n,) vertices, which may repeat, and their (n, 3) points. A cap prefers to fold between junctions of 3 parts."""

    vertices: Ints
    points: Floats
    is_junction: Bools

    def select(self, corners: Ints) -> Self:
        return type(self)(self.vertices[corners], self.points[corners], self.is_junction[corners])


def cap_cuts(bodies: RepairMesh, cuts: Ints) -> RepairMesh:
    """The triangles that close each part of each body, for (N, 2) twin half-edges in different parts."""
    region = row_ids(np.column_stack([bodies.body, bodies.part]))
    inward = _inward_directions(bodies, cuts[:, 0]) - _inward_directions(bodies, cuts[:, 1])
    builder = _CapBuilder(bodies, cuts[:, 0], region[cuts // 3], inward)
    points, caps = builder.build(np.argsort(np.bincount(region), kind="stable"))
    return _added_faces(bodies.select(first_indices(region)[caps[:, 3]]), points, caps[:, :3])


def fill_holes(shells: RepairMesh, boundary: Ints) -> RepairMesh:
    """The triangles that close each body's (N,) boundary half-edges. The parts round a hole divide its triangles."""
    region, count = row_ids(np.column_stack([shells.body, shells.part])), shells.body.max() + 1
    # A hole is a cut from a neighbour that is not there. That neighbour's cap, flipped, fills it.
    labels = np.column_stack([shells.body, count + region])[boundary // 3]
    builder = _CapBuilder(shells, boundary, labels, _inward_directions(shells, boundary))
    points, caps = builder.build(np.unique(labels[:, 0]))
    caps = caps[caps[:, 3] >= count]
    return _added_faces(shells.select(first_indices(region)[caps[:, 3] - count]), points, caps[:, 2::-1])


def _added_faces(like: RepairMesh, points: Floats, triangles: Ints) -> RepairMesh:
    return like._replace(points=points, triangles=triangles, source=np.full(len(triangles), ADDED_FACE))


def _inward_directions(mesh: RepairMesh, half_edges: Ints) -> Floats:
    """(N, 3) the direction from each of (N,) half-edges into its triangle, times its length."""
    tail, head, apex = (mesh.points[ends[half_edges]] for ends in (mesh.tails, mesh.heads, mesh.apexes))
    along = head - tail
    return unit(np.cross(unit(along), np.cross(apex - tail, unit(along)))) * norm(along)[:, None]


class _CapBuilder:
    """The cuts that are still open, and the caps so far.

    Attributes:
        across: for each part, the part across each of its open half-edges.
        adjacent: for each vertex on a cut, the others there that it has an edge to.
        caps: three vertices and a part each.
        points: the first `count` are the vertices.
    """

    def __init__(self, mesh: RepairMesh, half_edges: Ints, parts: Ints, inward: Floats) -> None:
        """For N cut edges: (N,) the first part's half-edges, (N, 2) parts, and (N, 3) directions into the first."""
        ends = np.column_stack([mesh.tails[half_edges], mesh.heads[half_edges]])
        self.points, self.count = mesh.points, len(mesh.points)
        self.caps: list[tuple[int, int, int, int]] = []
        self.across: dict[int, dict[_HalfEdge, int]] = defaultdict(dict)
        self.inward: dict[_HalfEdge, Floats] = {}
        for (tail, head), (part, neighbour), direction in zip(ends.tolist(), parts.tolist(), inward, strict=True):
            self.across[part][tail, head], self.across[neighbour][head, tail] = neighbour, part
            self.inward[tail, head], self.inward[head, tail] = direction, -direction

        self.adjacent: dict[int, set[int]] = defaultdict(set)
        is_on_cut = np.bincount(ends.ravel(), minlength=self.count) > 0
        edges = mesh.triangles[is_on_cut[mesh.triangles].sum(axis=1) > 1][:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
        for tail, head in [*edges[is_on_cut[edges].all(axis=1)].tolist(), *ends.tolist()]:
            self._add_edge(tail, head)

    def build(self, parts: Ints) -> tuple[Floats, Ints]:
        """(V, 3) the points and (N, 4) the caps, once `parts` are capped in that order."""
        for part in parts[np.isin(parts, list(self.across))].tolist():
            self._cap_part(part)
        return self.points[: self.count], np.array(self.caps, np.int64).reshape(-1, 4)

    def _cap_part(self, part: int) -> None:
        across = self.across.pop(part, {})
        for (tail, head), neighbour in across.items():
            self.across[neighbour].pop((head, tail), None)
        loops = [loop for loop in _trace_loops(across) if len(loop) > 2]
        for loop in _bridge_holes(loops, self.points, self.inward, self.adjacent):
            edges = _loop_edges(loop)
            owner_of = {(head, tail): across[tail, head] for tail, head in edges if (tail, head) in across}
            neighbours = np.array([across.get(edge, _NO_PART) for edge in edges])
            for first, second, third, owner in self._triangulate_loop(loop, neighbours):
                self.caps += [(third, second, first, part), (first, second, third, owner)]
                owner_of |= dict.fromkeys(_loop_edges([first, second, third]), owner)
            # Where the cap is divided among neighbours, they now meet along it.
            for (tail, head), owner in owner_of.items():
                self._add_edge(tail, head)
                if (neighbour := owner_of.get((head, tail), owner)) != owner:
                    self.across[owner][tail, head] = neighbour

    def _triangulate_loop(self, loop: _Loop, neighbours: Ints) -> list[tuple[int, int, int, int]]:
        """Triangles wound as the loop is, each with the neighbour that takes it. `neighbours` is (n,), by edge."""
        for edge in _loop_edges(loop):
            self._add_edge(*edge)
        previous = np.roll(neighbours, 1)
        is_junction = (neighbours != previous) & (np.minimum(neighbours, previous) >= 0)
        polygon = _Polygon(np.array(loop), self.points[loop], is_junction)
        triangles = _minimum_area_triangulation(polygon, self.adjacent).tolist()
        owners = _assign_cap_triangles(triangles, polygon.points, neighbours)
        beside: dict[_HalfEdge, tuple[int, int]] = {}  # The apex and the owner of each half-edge's triangle.
        for corners, owner in zip(triangles, owners, strict=True):
            beside |= {(corners[i - 2], corners[i - 1]): (corners[i], owner) for i in range(3)}
        vertices = list(loop)
        for first, _, last in triangles:
            if last - first < len(loop) - 1:
                if loop[last] in self.adjacent[loop[first]]:
                    vertices.append(self._split_chord(first, last, beside, vertices))
                self._add_edge(loop[first], loop[last])
        return [
            (vertices[first], vertices[second], vertices[third], owner)
            for (first, second), (third, owner) in beside.items()
            if first < min(second, third)
        ]

    def _split_chord(self, first: int, last: int, beside: dict[_HalfEdge, tuple[int, int]], vertices: list[int]) -> int:
        """A new vertex near the middle of a chord that the mesh has already, where four faces would meet."""
        middle, around = len(vertices), []
        for tail, head in (first, last), (last, first):
            apex, owner = beside.pop((tail, head))
            around += [vertices[tail], vertices[apex]]
            for corners in (tail, middle, apex), (middle, head, apex):
                beside |= {(corners[i - 2], corners[i - 1]): (corners[i], owner) for i in range(3)}
        if self.count == len(self.points):
            self.points = np.concatenate([self.points, np.empty((self.count // 8 + 1, 3))])
        self.points[self.count] = _CHORD_POINT_WEIGHTS @ self.points[around]
        self.count += 1
        return self.count - 1

    def _add_edge(self, first: int, second: int) -> None:
        self.adjacent[first].add(second)
        self.adjacent[second].add(first)


def _loop_edges(loop: _Loop) -> list[_HalfEdge]:
    return list(pairwise([*loop, loop[0]]))


def _trace_loops(half_edges: Iterable[_HalfEdge]) -> Iterator[_Loop]:
    """Loops of the half-edges that pass no vertex twice, by depth-first search. A path that does not close is lost."""
    successors: dict[int, list[int]] = defaultdict(list)
    for tail, head in half_edges:
        successors[tail].append(head)
    for start in list(successors):
        path, depth = [start], {start: 0}
        while path:
            if not successors[path[-1]]:
                del depth[path.pop()]
            elif (head := successors[path[-1]].pop()) in depth:
                yield path[depth[head] :]
                while path[-1] != head:
                    del depth[path.pop()]
            else:
                depth[head] = len(path)
                path.append(head)


def _bridge_holes(
    loops: list[_Loop], points: Floats, inward: Mapping[_HalfEdge, Floats], adjacent: _Adjacency
) -> list[_Loop]:
    """Each outer loop, with the holes in it joined on. `inward` points from across each half-edge into the part."""
    if len(loops) < 2:
        return loops
    centres = np.array([points[loop].mean(axis=0) for loop in loops])
    rings = [points[loop] - centre for loop, centre in zip(loops, centres, strict=True)]
    vectors = np.array([np.cross(ring, np.roll(ring, -1, axis=0)).sum(axis=0) / 2 for ring in rings])
    areas, normals, radii = norm(vectors), unit(vectors), np.array([norm(ring).max() for ring in rings])
    zero = np.zeros(3)
    directions = np.array([sum((inward.get(edge, zero) for edge in _loop_edges(loop)), zero) for loop in loops])

    outlines: dict[int, _Loop] = {}
    is_outer = np.zeros(len(loops), bool)
    for inner in np.argsort(-areas, kind="stable").tolist():
        offsets = centres[inner] - centres
        may_contain = is_outer & (norm(offsets) < radii) & (dot(offsets, normals) ** 2 < areas / np.pi)
        # The two ends of a slice of a cone look like a ring from above, but the part leaves them in opposite ways.
        may_contain &= (normals @ normals[inner] < -0.5) & (normals @ directions[inner] * dot(normals, directions) > 0)
        probes = subsample(points[loops[inner]], _CONTAINMENT_PROBES)
        candidates = sorted(np.flatnonzero(may_contain).tolist(), key=areas.__getitem__)
        outer = next((i for i in candidates if _loop_contains(points[loops[i]], normals[i], probes)), None)
        if outer is None:
            outlines[inner], is_outer[inner] = loops[inner], True
        else:
            outlines[outer] = _bridge_hole(outlines[outer], loops[inner], points, adjacent)
    return list(outlines.values())


def _loop_contains(loop: Floats, normal: Floats, probes: Floats) -> bool:
    """Whether the (n, 3) loop, seen along its normal, winds round most of the (m, 3) probes."""
    rays = loop - probes[:, None]
    rays -= (rays @ normal)[..., None] * normal
    following = np.roll(rays, -1, axis=1)
    angles = np.arctan2(np.cross(rays, following) @ normal, dot(rays, following)).sum(axis=1)
    return bool((angles > np.pi).mean() > 0.5)


def _bridge_hole(outer: _Loop, hole: _Loop, points: Floats, adjacent: _Adjacency) -> _Loop:
    """One loop that crosses from the outer one to the hole where they are nearest, goes round it, and crosses back."""
    distances, nearest = KDTree(points[outer]).query(points[hole])
    # A second bridge from one vertex might leave from the wrong one of its two corners.
    visits = Counter(outer)
    is_forbidden = [outer[i] in adjacent[end] or visits[outer[i]] > 1 for end, i in zip(hole, nearest, strict=True)]
    entry = int(np.lexsort([distances, is_forbidden])[0])
    start, hole = int(nearest[entry]), hole[entry:] + hole[:entry]
    if outer[start] == hole[0]:
        return outer[:start] + hole + outer[start:]
    return [*outer[: start + 1], *hole, hole[0], *outer[start:]]


def _minimum_area_triangulation(polygon: _Polygon, adjacent: _Adjacency) -> Ints:
    """(n - 2, 3) ascending corners that span a polygon in space, and cover a flat one exactly, however concave.

    Where it can be avoided, no chord runs between vertices that are `adjacent` already.
    """
    triangles, pending = [], [np.arange(len(polygon.vertices))]
    bonus = _SINGLE_CREASE_BONUS if polygon.is_junction.sum() == 2 else _CREASE_BONUS
    while pending:
        if len(corners := pending.pop()) <= _MAX_EXACT_CORNERS:
            triangles.append(corners[_triangulate_exactly(polygon.select(corners), adjacent, bonus)])
        else:
            first, last = _halving_chord(polygon.select(corners), adjacent, bonus)
            pending += [corners[first : last + 1], np.concatenate([corners[: first + 1], corners[last:]])]
    return np.concatenate(triangles)


def _halving_chord(polygon: _Polygon, adjacent: _Adjacency, bonus: float) -> tuple[int, int]:
    count, junctions = len(polygon.vertices), np.flatnonzero(polygon.is_junction)
    coarse = np.union1d(np.arange(_COARSE_CORNERS) * count // _COARSE_CORNERS, subsample(junctions, _COARSE_CORNERS))
    chords = _triangulate_exactly(polygon.select(coarse), adjacent, bonus)[:, [0, 2]]
    start, end = chords[np.abs(np.diff(coarse[chords]) - count / 2).argmin()]
    first, last = int(coarse[start]), int(coarse[end])
    if polygon.is_junction[last]:
        return first, last
    # The coarse copy cuts corners, so its chord might leave a thin wall. The shortest one nearby goes straight across.
    bounds = np.append(coarse, count)
    near = np.arange(max(bounds[end - 1] + 1, first + 2), min(bounds[end + 1], first + count - 1))
    is_forbidden = np.isin(polygon.vertices[near], [polygon.vertices[first], *adjacent[polygon.vertices[first]]])
    return first, int(near[np.lexsort([norm(polygon.points[near] - polygon.points[first]), is_forbidden])[0]])


def _triangulate_exactly(polygon: _Polygon, adjacent: _Adjacency, bonus: float) -> Ints:
    """The triangulation of least cost, by dynamic programming over chords, as in Barequet and Sharir's hole filling."""
    count = len(polygon.vertices)
    squares = np.square(polygon.points[:, None] - polygon.points).sum(axis=2)
    squares /= squares.max() or 1
    is_crease = np.outer(polygon.is_junction, polygon.is_junction)
    chord_costs = _FORBIDDEN_COST * _forbidden_chords(polygon, adjacent) - bonus * squares * is_crease
    costs, apex = np.zeros((count, count)), np.zeros((count, count), np.int64)
    for span in range(2, count):
        first = np.arange(count - span)
        last, between = first + span, first[:, None] + np.arange(1, span)
        left, right = (first[:, None], between), (between, last[:, None])
        totals = costs[left] + costs[right] + _triangle_cost(squares[left], squares[right], squares[first, last, None])
        apex[first, last] = first + 1 + totals.argmin(axis=1)
        costs[first, last] = totals.min(axis=1) + chord_costs[first, last]
    return np.array(_backtrack(apex, 0, count - 1))


def _backtrack(apex: Ints, first: int, last: int) -> list[tuple[int, int, int]]:
    if last - first < 2:
        return []
    middle = int(apex[first, last])
    return [(first, middle, last), *_backtrack(apex, middle, last), *_backtrack(apex, first, middle)]


def _triangle_cost(first: Floats, second: Floats, third: Floats) -> Floats:
    """The area from the sides' squares, by Heron's formula, and a little more for a sliver, to break flat ties."""
    area = np.sqrt(np.maximum(4 * first * second - (first + second - third) ** 2, 0)) / 4
    size = first + second + third
    return area + 1e-7 * size**2 / (area + 1e-4 * size + 1e-30)


def _forbidden_chords(polygon: _Polygon, adjacent: _Adjacency) -> Bools:
    """(n, n) whether two corners are one vertex or have an edge already, where a second would have four faces."""
    distinct, rank = np.unique(polygon.vertices, return_inverse=True)
    rank_of = {vertex: row for row, vertex in enumerate(distinct.tolist())}
    is_forbidden = np.eye(len(distinct), dtype=bool)
    for vertex, row in rank_of.items():
        is_forbidden[row, [rank_of[neighbour] for neighbour in adjacent[vertex] & rank_of.keys()]] = True
    return is_forbidden[np.ix_(rank, rank)]


def _assign_cap_triangles(triangles: list[list[int]], points: Floats, neighbours: Ints) -> list[int]:
    """The neighbour that takes each triangle of ascending corners, so that the borders between them are shortest."""
    choices = np.unique(neighbours[neighbours != _NO_PART])
    if len(choices) == 1:
        return [int(choices[0])] * len(triangles)
    lengths = norm(np.roll(points, -1, axis=0) - points)
    # Dynamic programming on the dual tree: the least length of border beyond each chord, for each owner on this side.
    beyond = {(i, i + 1): lengths[i] * (choices != neighbours[i]) for i in range(len(points))}
    within, inner_first = {}, sorted(triangles, key=lambda corners: corners[2] - corners[0])
    for first, middle, last in inner_first:
        within[first, last] = costs = beyond[first, middle] + beyond[middle, last]
        beyond[first, last] = np.minimum(costs, costs.min() + norm(points[last] - points[first]))
    root = 0, len(points) - 1
    chosen = {root: int((within[root] + beyond[len(points) - 1, len(points)]).argmin())}
    for first, middle, last in reversed(inner_first):
        choice = chosen[first, last]
        for chord in within.keys() & {(first, middle), (middle, last)}:
            chosen[chord] = choice if within[chord][choice] <= beyond[chord][choice] else int(within[chord].argmin())
    return [int(choices[chosen[first, last]]) for first, _, last in triangles]
