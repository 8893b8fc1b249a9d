"""Triangles that close the cuts between the parts of a fused mesh, and the holes in it.

The parts are taken off one at a time. Each triangle that closes one is also given, turned over, to a neighbour, so the
volumes add up however many parts meet.
"""

from collections import defaultdict

import numpy as np

from partwise.geometry.membranes import Outline, span
from partwise.geometry.outlines import Loop, Side, loops_of, sides_of, with_holes
from partwise.geometry.pieces import first_of_each, row_ids
from partwise.geometry.surface import ADDED, Surface
from partwise.geometry.vectors import norm, unit
from partwise.shape import Floats, Ints

_NOBODY = -1


def cut_caps(bodies: Surface, cuts: Ints) -> Surface:
    """The triangles that close each part of each body, for (N, 2) pairs of sides in different parts."""
    region = row_ids(np.column_stack([bodies.body, bodies.part]))
    leans = _leans(bodies, cuts[:, 0]) - _leans(bodies, cuts[:, 1])
    peeling = _Peeling(bodies, cuts[:, 0], region[cuts // 3], leans)
    points, caps = peeling.caps_of(np.argsort(np.bincount(region), kind="stable"))
    return _added(bodies.at(first_of_each(region)[caps[:, 3]]), points, caps[:, :3])


def hole_fillings(shells: Surface, rim: Ints) -> Surface:
    """The triangles that close the (N,) open sides of each body. The parts round a hole share its triangles."""
    region, count = row_ids(np.column_stack([shells.body, shells.part])), shells.body.max() + 1
    # A hole is a cut from a neighbour that is not there. That neighbour's cap, flipped, fills it.
    labels = np.column_stack([shells.body, count + region])[rim // 3]
    points, caps = _Peeling(shells, rim, labels, _leans(shells, rim)).caps_of(np.unique(labels[:, 0]))
    caps = caps[caps[:, 3] >= count]
    return _added(shells.at(first_of_each(region)[caps[:, 3] - count]), points, caps[:, 2::-1])


def _added(like: Surface, points: Floats, triangles: Ints) -> Surface:
    return like._replace(points=points, triangles=triangles, source=np.full(len(triangles), ADDED))


class _Peeling:
    """The cuts that are still open, and the caps so far.

    Attributes:
        across: for each part, the part across each of its open sides.
        joined: for each vertex on a cut, the others there that it has an edge to.
        caps: three vertices and a part each.
        points: the first `count` are the vertices.
    """

    def __init__(self, surface: Surface, sides: Ints, parts: Ints, leans: Floats) -> None:
        """For N cut edges: (N,) the first part's sides, (N, 2) parts, and (N, 3) leans to the first."""
        ends, triangles = np.column_stack([surface.tails[sides], surface.heads[sides]]), surface.triangles
        self.points, self.count = surface.points, len(surface.points)
        self.caps: list[tuple[int, int, int, int]] = []
        self.across: dict[int, dict[Side, int]] = defaultdict(dict)
        self.leans: dict[Side, Floats] = {}
        for (tail, head), (own, other), lean in zip(ends.tolist(), parts.tolist(), leans, strict=True):
            self.across[own][tail, head], self.across[other][head, tail] = other, own
            self.leans[tail, head], self.leans[head, tail] = lean, -lean

        self.joined: dict[int, set[int]] = defaultdict(set)
        is_on_cut = np.bincount(ends.ravel(), minlength=self.count) > 0
        edges = triangles[is_on_cut[triangles].sum(axis=1) > 1][:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
        for tail, head in [*edges[is_on_cut[edges].all(axis=1)].tolist(), *ends.tolist()]:
            self._join(tail, head)

    def caps_of(self, parts: Ints) -> tuple[Floats, Ints]:
        """(V, 3) the points and (N, 4) the caps, once `parts` are taken off in that order."""
        for part in parts[np.isin(parts, list(self.across))].tolist():
            self._take_off(part)
        return self.points[: self.count], np.array(self.caps, np.int64).reshape(-1, 4)

    def _take_off(self, part: int) -> None:
        across = self.across.pop(part, {})
        for (tail, head), other in across.items():
            self.across[other].pop((head, tail), None)
        for loop in with_holes(loops_of(across), self.points, self.leans, self.joined):
            sides = sides_of(loop)
            owner_of = {(head, tail): across[tail, head] for tail, head in sides if (tail, head) in across}
            for first, second, third, owner in self._membrane(loop, np.array([across.get(s, _NOBODY) for s in sides])):
                self.caps += [(third, second, first, part), (first, second, third, owner)]
                owner_of |= dict.fromkeys(sides_of([first, second, third]), owner)
            # Where the membrane is shared out, the neighbours now meet along it.
            for (tail, head), owner in owner_of.items():
                self._join(tail, head)
                if (other := owner_of.get((head, tail), owner)) != owner:
                    self.across[owner][tail, head] = other

    def _membrane(self, loop: Loop, neighbours: Ints) -> list[tuple[int, int, int, int]]:
        """Triangles wound as the loop is, each with the neighbour that takes it. `neighbours` is (n,), by side."""
        for side in sides_of(loop):
            self._join(*side)
        before = np.roll(neighbours, 1)
        outline = Outline(
            np.array(loop), self.points[loop], (neighbours != before) & (np.minimum(neighbours, before) >= 0)
        )
        triangles = span(outline, self.joined).tolist()
        owners = _shared_out(triangles, outline.points, neighbours)
        # Each triangle under each of its sides, as the opposite corner and the owner.
        beside = {
            (own[i - 2], own[i - 1]): (own[i], owner)
            for own, owner in zip(triangles, owners, strict=True)
            for i in range(3)
        }
        vertices = list(loop)
        for first, _, last in triangles:
            if last - first < len(loop) - 1:
                if loop[last] in self.joined[loop[first]]:
                    vertices.append(self._split(first, last, beside, vertices))
                self._join(loop[first], loop[last])
        return [
            (vertices[first], vertices[second], vertices[third], owner)
            for (first, second), (third, owner) in beside.items()
            if first < min(second, third)
        ]

    def _split(self, first: int, last: int, beside: dict[Side, tuple[int, int]], vertices: list[int]) -> int:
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

    def _join(self, first: int, second: int) -> None:
        self.joined[first].add(second)
        self.joined[second].add(first)


def _shared_out(triangles: list[list[int]], points: Floats, neighbours: Ints) -> list[int]:
    """The neighbour that takes each triangle of ascending corners, so that the borders between them are shortest."""
    choices = np.unique(neighbours[neighbours != _NOBODY])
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


def _leans(surface: Surface, sides: Ints) -> Floats:
    """(N, 3) the direction from each of (N,) sides into its triangle, times the side's length."""
    tail, head, apex = (surface.points[ends[sides]] for ends in (surface.tails, surface.heads, surface.apexes))
    along = head - tail
    return unit(np.cross(unit(along), np.cross(apex - tail, unit(along)))) * norm(along)[:, None]
