"""The cut edges of one part as closed outlines, each with the holes in it joined on."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Set
from itertools import pairwise
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.grouping import first_indices, row_ids
from partwise.geometry.shells import ADDED_FACE, RepairMesh
from partwise.geometry.vectors import dot, norm, unit
from partwise.shape import Bools, Floats, Ints

_HalfEdge: TypeAlias = tuple[int, int]
"""From one vertex to the next."""
_Loop: TypeAlias = list[int]

_CONTAINMENT_PROBES = 8


def _loop_edges(loop: _Loop) -> list[_HalfEdge]:
    return list(pairwise([*loop, loop[0]]))


def _boundary_loops(sides: Collection[_HalfEdge]) -> list[_Loop]:
    """Loops that pass no vertex twice. A path that does not close is left out."""
    onward: dict[int, list[int]] = defaultdict(list)
    for tail, head in sides:
        onward[tail].append(head)
    return [loop for loop in _trace_loops(onward) if len(loop) > 2]


def _bridge_holes(
    loops: list[_Loop], points: Floats, leans: Mapping[_HalfEdge, Floats], joined: Mapping[int, Set[int]]
) -> list[_Loop]:
    """One outline for each loop that is no hole in another. `leans` point from across each side into the part."""
    if len(loops) < 2:
        return loops
    centres = np.array([points[loop].mean(axis=0) for loop in loops])
    offsets = [points[loop] - centre for loop, centre in zip(loops, centres, strict=True)]
    vectors = np.array([np.cross(own, np.roll(own, -1, axis=0)).sum(axis=0) / 2 for own in offsets])
    areas, normals, reach = norm(vectors), unit(vectors), np.array([norm(own).max() for own in offsets])
    lean = np.array([sum((leans[side] for side in _loop_edges(loop) if side in leans), np.zeros(3)) for loop in loops])

    outlines: dict[int, _Loop] = {}
    is_outer = np.zeros(len(loops), bool)
    for own in np.argsort(-areas, kind="stable").tolist():
        away = centres[own] - centres
        # The two ends of a slice of a cone look like a ring from above, but the part leaves them in opposite ways.
        may_hold = is_outer & (normals @ normals[own] < -0.5) & ((normals @ lean[own]) * dot(normals, lean) > 0)
        may_hold &= (norm(away) < reach) & (dot(away, normals) ** 2 < areas / np.pi)
        probes = points[loops[own][:: 1 + len(loops[own]) // _CONTAINMENT_PROBES]]
        holders = sorted(np.flatnonzero(may_hold).tolist(), key=areas.__getitem__)
        outer = next((i for i in holders if _loop_contains(points[loops[i]], normals[i], probes)), None)
        if outer is None:
            outlines[own], is_outer[own] = loops[own], True
        else:
            outlines[outer] = _bridge_hole(outlines[outer], loops[own], points, joined)
    return list(outlines.values())


def _trace_loops(onward: dict[int, list[int]]) -> Iterator[_Loop]:
    """Use up the edges, and give a loop whenever the path comes back to itself."""
    for start in list(onward):
        path, place = [start], {start: 0}
        while path:
            if not onward[path[-1]]:
                del place[path.pop()]
            elif (head := onward[path[-1]].pop()) in place:
                yield path[place[head] :]
                while path[-1] != head:
                    del place[path.pop()]
            else:
                place[head] = len(path)
                path.append(head)


def _loop_contains(loop: Floats, normal: Floats, probes: Floats) -> bool:
    """Whether the (n, 3) loop, seen along its normal, winds round most of the (m, 3) probes."""
    rays = loop - probes[:, None]
    rays -= (rays @ normal)[..., None] * normal
    following = np.roll(rays, -1, axis=1)
    turns = np.arctan2(np.cross(rays, following) @ normal, dot(rays, following)).sum(axis=1)
    return bool((turns > np.pi).mean() > 0.5)


def _bridge_hole(outer: _Loop, hole: _Loop, points: Floats, joined: Mapping[int, Set[int]]) -> _Loop:
    """One outline that goes over to the hole where they are nearest, round it, and back."""
    distances, nearest = KDTree(points[outer]).query(points[hole])
    # A second bridge from one vertex might leave from the wrong one of its two corners.
    passes = Counter(outer)
    is_barred = [outer[i] in joined[own] or passes[outer[i]] > 1 for own, i in zip(hole, nearest, strict=True)]
    here = int(np.lexsort([distances, is_barred])[0])
    there, round_hole = int(nearest[here]), hole[here:] + hole[:here]
    if outer[there] == hole[here]:
        return outer[:there] + round_hole + outer[there:]
    return [*outer[: there + 1], *round_hole, hole[here], *outer[there:]]


# MERGED: The triangles of least area that span a closed polygon in space. A flat one is covered exactly, however concave.

_MAX_EXACT_CORNERS = 80
"""The search takes cubic time, so a longer outline is first cut in two."""
_COARSE_CORNERS = 40
"""So many of its corners choose that cut."""
_SINGLE_CREASE_BONUS, _CREASE_BONUS = 0.3, 0.01
"""The area that an edge between two junctions is worth, as a share of its length squared. Where an outline has more
than two, such an edge might cross a hollow."""
_FORBIDDEN_COST = 1e6


class _Polygon(NamedTuple):
    """A polygon of n corners, which may pass a vertex twice.

    Attributes:
        vertices: (n,).
        points: (n, 3).
        is_junction: (n,) where three parts meet. A membrane would rather fold between two of those.
    """

    vertices: Ints
    points: Floats
    is_junction: Bools

    def select(self, corners: Ints) -> Self:
        return type(self)(self.vertices[corners], self.points[corners], self.is_junction[corners])


def minimum_area_triangulation(outline: _Polygon, joined: Mapping[int, Set[int]]) -> Ints:
    """(n - 2, 3) ascending corners. Where it can, no new edge runs between vertices that are `joined` already."""
    found, waiting = [], [np.arange(len(outline.vertices))]
    crease = _SINGLE_CREASE_BONUS if outline.is_junction.sum() == 2 else _CREASE_BONUS
    while waiting:
        corners = waiting.pop()
        if len(corners) <= _MAX_EXACT_CORNERS:
            found.append(corners[_triangulate_by_dynamic_programming(outline.select(corners), joined, crease)])
        else:
            first, last = _halving_chord(outline.select(corners), joined, crease)
            waiting += [corners[first : last + 1], np.concatenate([corners[: first + 1], corners[last:]])]
    return np.concatenate(found)


def _halving_chord(outline: _Polygon, joined: Mapping[int, Set[int]], crease: float) -> tuple[int, int]:
    count, junctions = len(outline.vertices), np.flatnonzero(outline.is_junction)
    sketch = np.union1d(
        np.arange(_COARSE_CORNERS) * count // _COARSE_CORNERS, junctions[:: 1 + len(junctions) // _COARSE_CORNERS]
    )
    chords = _triangulate_by_dynamic_programming(outline.select(sketch), joined, crease)[:, [0, 2]]
    start, end = chords[np.abs(np.diff(sketch[chords]) - count / 2).argmin()]
    first, last = int(sketch[start]), int(sketch[end])
    if outline.is_junction[last]:
        return first, last
    # The sketch cuts corners, so its chord might leave a thin wall. The shortest one nearby goes straight across.
    bounds = np.append(sketch, count)
    near = np.arange(max(bounds[end - 1] + 1, first + 2), min(bounds[end + 1], first + count - 1))
    is_barred = np.isin(outline.vertices[near], [outline.vertices[first], *joined[outline.vertices[first]]])
    return first, int(near[np.lexsort([norm(outline.points[near] - outline.points[first]), is_barred])[0]])


def _triangulate_by_dynamic_programming(outline: _Polygon, joined: Mapping[int, Set[int]], crease: float) -> Ints:
    """By dynamic programming over chords, as in Barequet and Sharir's filling of holes."""
    count = len(outline.vertices)
    squares = np.square(outline.points[:, None] - outline.points).sum(axis=2)
    squares /= squares.max() or 1
    tolls = _FORBIDDEN_COST * _forbidden_chords(outline, joined) - crease * squares * np.outer(
        outline.is_junction, outline.is_junction
    )
    costs, apex = np.zeros((count, count)), np.zeros((count, count), np.int64)
    for gap in range(2, count):
        first = np.arange(count - gap)
        last, between = first + gap, first[:, None] + np.arange(1, gap)
        left, right = (first[:, None], between), (between, last[:, None])
        totals = costs[left] + costs[right] + _triangle_cost(squares[left], squares[right], squares[first, last, None])
        apex[first, last] = first + 1 + totals.argmin(axis=1)
        costs[first, last] = totals.min(axis=1) + tolls[first, last]
    return np.array(list(_backtrack_triangles(apex)))


def _triangle_cost(first: Floats, second: Floats, third: Floats) -> Floats:
    """A triangle's area from its sides' squares, and a little more for a sliver, to settle a flat outline's ties."""
    area = np.sqrt(np.maximum(4 * first * second - (first + second - third) ** 2, 0)) / 4
    size = first + second + third
    return area + 1e-7 * size**2 / (area + 1e-4 * size + 1e-30)


def _forbidden_chords(outline: _Polygon, joined: Mapping[int, Set[int]]) -> Bools:
    """(n, n). A second edge between two vertices would have four faces."""
    distinct, rank = np.unique(outline.vertices, return_inverse=True)
    rank_of = {vertex: own for own, vertex in enumerate(distinct.tolist())}
    barred = np.eye(len(distinct), dtype=bool)
    for vertex, own in rank_of.items():
        barred[own, [rank_of[other] for other in joined[vertex] & rank_of.keys()]] = True
    return barred[np.ix_(rank, rank)]


def _backtrack_triangles(apex: Ints) -> Iterator[tuple[int, int, int]]:
    chords = [(0, len(apex) - 1)]
    while chords:
        first, last = chords.pop()
        if last - first > 1:
            middle = int(apex[first, last])
            yield first, middle, last
            chords += [(first, middle), (middle, last)]


# MERGED: Triangles that close the cuts between the parts of a fused mesh, and the holes in it.
# MERGED: The parts are taken off one at a time. Each triangle that closes one is also given, turned over, to a neighbour, so the
# MERGED: volumes add up however many parts meet.

_NO_PART = -1


def cap_cuts(bodies: RepairMesh, cuts: Ints) -> RepairMesh:
    """The triangles that close each part of each body, for (N, 2) pairs of sides in different parts."""
    region = row_ids(np.column_stack([bodies.body, bodies.part]))
    leans = _inward_directions(bodies, cuts[:, 0]) - _inward_directions(bodies, cuts[:, 1])
    peeling = _CapBuilder(bodies, cuts[:, 0], region[cuts // 3], leans)
    points, caps = peeling.build(np.argsort(np.bincount(region), kind="stable"))
    return _added_faces(bodies.select(first_indices(region)[caps[:, 3]]), points, caps[:, :3])


def fill_holes(shells: RepairMesh, rim: Ints) -> RepairMesh:
    """The triangles that close the (N,) open sides of each body. The parts round a hole share its triangles."""
    region, count = row_ids(np.column_stack([shells.body, shells.part])), shells.body.max() + 1
    # A hole is a cut from a neighbour that is not there. That neighbour's cap, flipped, fills it.
    labels = np.column_stack([shells.body, count + region])[rim // 3]
    points, caps = _CapBuilder(shells, rim, labels, _inward_directions(shells, rim)).build(np.unique(labels[:, 0]))
    caps = caps[caps[:, 3] >= count]
    return _added_faces(shells.select(first_indices(region)[caps[:, 3] - count]), points, caps[:, 2::-1])


def _added_faces(like: RepairMesh, points: Floats, triangles: Ints) -> RepairMesh:
    return like._replace(points=points, triangles=triangles, source=np.full(len(triangles), ADDED_FACE))


class _CapBuilder:
    """The cuts that are still open, and the caps so far.

    Attributes:
        across: for each part, the part across each of its open sides.
        adjacent: for each vertex on a cut, the others there that it has an edge to.
        caps: three vertices and a part each.
        points: the first `count` are the vertices.
    """

    def __init__(self, surface: RepairMesh, sides: Ints, parts: Ints, leans: Floats) -> None:
        """For N cut edges: (N,) the first part's sides, (N, 2) parts, and (N, 3) leans to the first."""
        ends, triangles = np.column_stack([surface.tails[sides], surface.heads[sides]]), surface.triangles
        self.points, self.count = surface.points, len(surface.points)
        self.caps: list[tuple[int, int, int, int]] = []
        self.across: dict[int, dict[_HalfEdge, int]] = defaultdict(dict)
        self.inward: dict[_HalfEdge, Floats] = {}
        for (tail, head), (own, other), lean in zip(ends.tolist(), parts.tolist(), leans, strict=True):
            self.across[own][tail, head], self.across[other][head, tail] = other, own
            self.inward[tail, head], self.inward[head, tail] = lean, -lean

        self.adjacent: dict[int, set[int]] = defaultdict(set)
        is_on_cut = np.bincount(ends.ravel(), minlength=self.count) > 0
        edges = triangles[is_on_cut[triangles].sum(axis=1) > 1][:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
        for tail, head in [*edges[is_on_cut[edges].all(axis=1)].tolist(), *ends.tolist()]:
            self._add_edge(tail, head)

    def build(self, parts: Ints) -> tuple[Floats, Ints]:
        """(V, 3) the points and (N, 4) the caps, once `parts` are taken off in that order."""
        for part in parts[np.isin(parts, list(self.across))].tolist():
            self._cap_part(part)
        return self.points[: self.count], np.array(self.caps, np.int64).reshape(-1, 4)

    def _cap_part(self, part: int) -> None:
        across = self.across.pop(part, {})
        for (tail, head), other in across.items():
            self.across[other].pop((head, tail), None)
        for loop in _bridge_holes(_boundary_loops(across), self.points, self.inward, self.adjacent):
            sides = _loop_edges(loop)
            owner_of = {(head, tail): across[tail, head] for tail, head in sides if (tail, head) in across}
            for first, second, third, owner in self._triangulate_loop(
                loop, np.array([across.get(s, _NO_PART) for s in sides])
            ):
                self.caps += [(third, second, first, part), (first, second, third, owner)]
                owner_of |= dict.fromkeys(_loop_edges([first, second, third]), owner)
            # Where the membrane is shared out, the neighbours now meet along it.
            for (tail, head), owner in owner_of.items():
                self._add_edge(tail, head)
                if (other := owner_of.get((head, tail), owner)) != owner:
                    self.across[owner][tail, head] = other

    def _triangulate_loop(self, loop: _Loop, neighbours: Ints) -> list[tuple[int, int, int, int]]:
        """Triangles wound as the loop is, each with the neighbour that takes it. `neighbours` is (n,), by side."""
        for side in _loop_edges(loop):
            self._add_edge(*side)
        before = np.roll(neighbours, 1)
        outline = _Polygon(
            np.array(loop), self.points[loop], (neighbours != before) & (np.minimum(neighbours, before) >= 0)
        )
        triangles = minimum_area_triangulation(outline, self.adjacent).tolist()
        owners = _assign_cap_triangles(triangles, outline.points, neighbours)
        # Each triangle under each of its sides, as the opposite corner and the owner.
        beside = {
            (own[i - 2], own[i - 1]): (own[i], owner)
            for own, owner in zip(triangles, owners, strict=True)
            for i in range(3)
        }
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
            for own in (tail, middle, apex), (middle, head, apex):
                beside |= {(own[i - 2], own[i - 1]): (own[i], owner) for i in range(3)}
        if self.count == len(self.points):
            self.points = np.concatenate([self.points, np.empty((self.count // 8 + 1, 3))])
        self.points[self.count] = np.array([0.4, 0.1, 0.4, 0.1]) @ self.points[around]
        self.count += 1
        return self.count - 1

    def _add_edge(self, first: int, second: int) -> None:
        self.adjacent[first].add(second)
        self.adjacent[second].add(first)


def _assign_cap_triangles(triangles: list[list[int]], points: Floats, neighbours: Ints) -> list[int]:
    """The neighbour that takes each triangle of ascending corners, so that the borders between them are shortest."""
    choices = np.unique(neighbours[neighbours != _NO_PART])
    if len(choices) == 1:
        return [int(choices[0])] * len(triangles)
    lengths = norm(np.roll(points, -1, axis=0) - points)
    # The triangles form a tree. Under each chord is the least length of border beyond it, for each owner on this side.
    beyond = {(i, i + 1): lengths[i] * (choices != neighbours[i]) for i in range(len(points))}
    within, inner_first = {}, sorted(triangles, key=lambda own: own[2] - own[0])
    for first, middle, last in inner_first:
        within[first, last] = costs = beyond[first, middle] + beyond[middle, last]
        beyond[first, last] = np.minimum(costs, costs.min() + norm(points[last] - points[first]))
    root = 0, len(points) - 1
    chosen = {root: int((within[root] + beyond[len(points) - 1, len(points)]).argmin())}
    for first, middle, last in reversed(inner_first):
        choice = chosen[first, last]
        for chord in (first, middle), (middle, last):
            if chord in within:
                chosen[chord] = (
                    choice if within[chord][choice] <= beyond[chord][choice] else int(within[chord].argmin())
                )
    return [int(choices[chosen[first, last]]) for first, _, last in triangles]


def _inward_directions(surface: RepairMesh, sides: Ints) -> Floats:
    """(N, 3) the direction from each of (N,) sides into its triangle, times the side's length."""
    tail, head, apex = (surface.points[ends[sides]] for ends in (surface.tails, surface.heads, surface.apexes))
    along = head - tail
    return unit(np.cross(unit(along), np.cross(apex - tail, unit(along)))) * norm(along)[:, None]
