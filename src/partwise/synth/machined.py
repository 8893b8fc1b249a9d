"""Machined parts with their exact surfaces: shafts, plates and nuts, with bosses, pockets and holes.

Every body and feature is a profile swept round a core: a point, a line, or a convex polygon. A straight stretch of
the profile gives planes along the core's sides and cones or cylinders round its corners. An arc gives cylinders, and
tori or spheres.
"""

from itertools import pairwise
from typing import NamedTuple

import mapbox_earcut
import numpy as np
from numpy.random import Generator

from partwise.geometry.triangles import area_vectors, triangle_areas
from partwise.geometry.vectors import norm, unit
from partwise.parts import FREEFORM, Example, Part, Parts, Primitive, Source
from partwise.shape import Floats, Shape, Vector


class _ProfileSegment(NamedTuple):
    """(n, 2) offsets and heights along a straight line, if n is 2; an arc, if it has a `centre`; or a free curve."""

    points: Floats
    centre: Floats | None = None


def _draw_profile(
    rng: Generator, widest: float, height: float, step: float, ends: tuple[int, int], dome: bool = False
) -> list[_ProfileSegment]:
    """From height 0 to about `height`, which may be negative, and between offsets of `widest` and a third of it.

    `ends` say whether the flat face at each end lies outward (1) or inward (-1) of it. A `dome` closes the far end at
    offset 0. `step` is the largest angle of a facet.
    """
    count = int(rng.choice([1, 1, 1, 2, 2, 3, 4]))
    shares = np.cumsum([0, *rng.uniform(0.2, 1, count)])
    offsets = np.sort(widest * np.r_[1, rng.permutation(np.linspace(0.45, 0.9, 6))[: count - 1]])[::-1]
    offsets = rng.permutation(offsets) if height > 0 and rng.random() < 0.4 else offsets
    corners: list[tuple[float, float]] = []
    for offset, (low, high) in zip(offsets, pairwise(height * shares / shares[-1]), strict=True):
        start = corners.pop()[0] if corners and rng.random() < 0.25 else offset
        corners += [(start, low), (offset if start != offset or rng.random() < 0.85 else 0.82 * offset, high)]
    (first, _), (last, _) = corners[0], corners[-1]
    path = np.array([(first * (1 + 0.4 * ends[0]), 0), *corners, (last * (1 + 0.4 * ends[1]), height)])
    stretches = _chamfer_or_fillet(path, rng, step, not dome)[1:-1]
    if dome:
        stretches.append(_dome_segment(last, height, rng, step))
    return [_add_ripple(own, rng) if rng.random() < 0.03 else own for own in stretches]


def _chamfer_or_fillet(path: Floats, rng: Generator, step: float, to_the_end: bool) -> list[_ProfileSegment]:
    """The (n, 2) path, with some of its corners chamfered or rounded."""
    stretches, start, chance = [], path[0], rng.choice([0.1, 0.5, 0.9])
    for place in range(1, len(path) - 1):
        before, corner, after = path[place - 1 : place + 2]
        into, onward = unit(corner - before), unit(after - corner)
        turn = np.arctan2(into[0] * onward[1] - into[1] * onward[0], into @ onward)
        cut = min(norm(corner - before), norm(after - corner)) * rng.uniform(0.12, 0.45)
        if rng.random() > chance or abs(turn) < 0.6 or (place == len(path) - 2 and not to_the_end):
            stretches.append(_ProfileSegment(np.array([start, start := corner])))
            continue
        enters, leaves = corner - cut * into, corner + cut * onward
        centre = enters + np.array([-into[1], into[0]]) * cut / np.tan(turn / 2)
        easing = (
            _ProfileSegment(np.array([enters, leaves]))
            if rng.random() < 0.55
            else _arc_segment(centre, enters, turn, step)
        )
        stretches += [_ProfileSegment(np.array([start, enters])), easing]
        start = easing.points[-1]
    return [*stretches, _ProfileSegment(np.array([start, path[-1]]))]


def _dome_segment(offset: float, height: float, rng: Generator, step: float) -> _ProfileSegment:
    """A point, a cap, a half ball or most of a ball."""
    start, way = np.array([offset, height]), np.sign(height)
    if rng.random() < 0.35:
        return _ProfileSegment(np.array([start, [0, height + way * offset * rng.uniform(0.3, 1.2)]]))
    turn = rng.choice([np.pi / 2, rng.uniform(0.5, 1.3), rng.uniform(1.9, 2.5) if way > 0 else np.pi / 2])
    dome = _arc_segment(np.array([0, height - way * offset / np.tan(turn)]), start, way * turn, step)
    dome.points[-1, 0] = 0
    return dome


def _arc_segment(centre: Floats, start: Floats, turn: float, step: float) -> _ProfileSegment:
    spokes = complex(*(start - centre)) * np.exp(1j * np.linspace(0, turn, max(4, int(abs(turn) / step) + 1) + 1))
    return _ProfileSegment(centre + np.column_stack([spokes.real, spokes.imag]), centre)


def _add_ripple(stretch: _ProfileSegment, rng: Generator) -> _ProfileSegment:
    (offset, low), (other, high) = stretch.points[[0, -1]]
    if len(stretch.points) > 2 or abs(high - low) < 0.5 * offset or other == 0:
        return stretch
    along = np.linspace(0, 1, 25)
    ripple = 0.1 * min(offset, other) * np.sin(np.pi * along) * np.sin(rng.uniform(5, 9) * along)
    return _ProfileSegment(np.column_stack([offset + (other - offset) * along + ripple, low + (high - low) * along]))


_UP: Vector = (0.0, 0.0, 1.0)


class _OutlineEdge(NamedTuple):
    """A side or a round corner of a core. At an offset, it runs through (n, 2) `bases + offset * directions`."""

    bases: Floats
    directions: Floats
    is_round: bool


def make_machined(seed: int) -> Example:
    """A solid some tens of millimetres across. Its triangles face outwards, and its vertices are exact."""
    rng = np.random.default_rng(seed)
    workshop = _PartBuilder(rng)
    workshop.make_body()
    corners = np.concatenate([triangles for triangles, _ in workshop.faces])
    vertices, triangles = np.unique(corners.reshape(-1, 3).round(10), axis=0, return_inverse=True)
    shape = Shape.from_arrays(vertices, triangles.reshape(-1, 3), name=f"machined_{seed}.obj")
    part_of = np.repeat(np.arange(len(workshop.faces)), [len(triangles) for triangles, _ in workshop.faces])
    parts = tuple(Part(primitive=primitive) for _, primitive in workshop.faces)
    return Example(shape, Parts(parts, part_of, Source.from_shape(shape)), f"machined_{seed}")


class _PartBuilder:
    """`faces` holds each face's (T, 3, 3) triangles, with its surface."""

    def __init__(self, rng: Generator) -> None:
        self.rng, self.step = rng, 2 * np.pi / rng.choice([24, 32, 32, 48, 64])
        self.faces: list[tuple[Floats, Primitive]] = []

    def make_body(self) -> None:
        rng, size = self.rng, self.rng.uniform(10, 30)
        rims, offset, clear = self._core(np.zeros(2), size, rng.choice([1, 1, 1, 2, 4, 4, 4, 6, 3]))
        height, dome = size * np.exp(rng.uniform(-2.5, 1.3)), rims[-1].is_round and rng.random() < 0.35
        profile = _draw_profile(rng, offset, height, self.step, (-1, -1), dome)
        self._sweep(rims, profile, 0)
        room = clear + 0.8 * min(own.points[:, 0].min() for own in (profile[:-1] if dome else profile))
        top, bottom = [_outline_points(rims, profile[-1].points[-1])], [_outline_points(rims, profile[0].points[0])]
        for centre, radius in [] if dome else self._places(room):
            self._feature(centre, radius, height, top, bottom)
        self._cap(top, True)
        self._cap(bottom, False)

    def _core(self, centre: Floats, size: float, corners: int) -> tuple[list[_OutlineEdge], float, float]:
        """Its rims, the offset that takes them out to `size`, and the radius of the largest circle within it."""
        rng, turn = self.rng, self.rng.choice([0, np.pi / 2])
        if corners == 1:
            return [self._corner(centre, 0, 2 * np.pi)], size, 0
        angles = np.arange(corners) * 2 * np.pi / corners + turn
        angles += np.array([1, -1, 1, -1]) * rng.uniform(0, 0.4) + np.pi / 4 if corners == 4 else 0
        is_round, share = corners == 2 or rng.random() < 0.55, rng.uniform(0.5, 0.8)
        places = centre + share * size * np.column_stack([np.cos(angles), np.sin(angles)])
        ahead = np.roll(places, -1, axis=0)
        normals = unit(ahead - places) @ [[0, -1], [1, 0]]
        behind = np.roll(normals, 1, axis=0)
        mitres = (normals + behind) / (1 + (normals * behind).sum(axis=1, keepdims=True)).clip(0.1)
        rims = []
        for k in range(corners):
            directions = normals[[k, k]] if is_round else mitres[[k, (k + 1) % corners]]
            rims.append(_OutlineEdge(np.array([places[k], ahead[k]]), directions, False))
            if is_round:
                start, end = (np.arctan2(*normals[own % corners, ::-1]) for own in (k, k + 1))
                rims.append(self._corner(ahead[k], start, (end - start) % (2 * np.pi)))
        offset = (1 - share) * size / (1 if is_round else norm(mitres).max())
        return rims, offset, float(((places - centre) * normals).sum(axis=1).min())

    def _corner(self, centre: Floats, start: float, turn: float) -> _OutlineEdge:
        angles = start + np.linspace(0, turn, max(4, round(turn / self.step)) + 1)
        return _OutlineEdge(np.tile(centre, (len(angles), 1)), np.column_stack([np.cos(angles), np.sin(angles)]), True)

    def _places(self, room: float) -> list[tuple[Floats, float]]:
        """The centres and radii of circles that do not touch: one in the middle, a pattern round it, or both."""
        rng, count = self.rng, int(self.rng.choice([0, 0, 2, 3, 4, 6]))
        places = [(np.zeros(2), room * rng.uniform(0.3, 0.45 if count else 0.95))] * (rng.random() < 0.75)
        angles, radius = np.arange(count) * 2 * np.pi / max(count, 1), room * rng.uniform(0.12, 0.25)
        return places + [(0.73 * room * np.array([np.cos(angle), np.sin(angle)]), radius) for angle in angles]

    def _feature(self, centre: Floats, size: float, level: float, top: list[Floats], bottom: list[Floats]) -> None:
        """A boss, a pocket or a hole in the top face, which is at `level`. Features of one size are alike."""
        outer, self.rng = self.rng, np.random.default_rng(round(size * 1e6))
        rng, kind = self.rng, self.rng.choice(["boss", "pocket", "hole", "hole"])
        rims, offset, _ = self._core(centre, size / 1.2, rng.choice([1, 1, 1, 1, 1, 2, 4, 6]))
        dome = kind != "hole" and rims[-1].is_round and rng.random() < 0.5 and (kind == "boss" or level > 3 * offset)
        height = {"boss": size * rng.uniform(0.3, 2.5), "pocket": -level * rng.uniform(0.2, 0.55), "hole": -level}[kind]
        profile = _draw_profile(rng, offset, height, self.step, (1, 1 if kind == "hole" else -1), dome)
        self._sweep(rims, profile, level)
        top.append(_outline_points(rims, profile[0].points[0] + [0, level]))
        end = _outline_points(rims, profile[-1].points[-1] + [0, level])
        bottom.append(end) if kind == "hole" else self._cap([end], True)
        self.rng = outer

    def _sweep(self, rims: list[_OutlineEdge], profile: list[_ProfileSegment], level: float) -> None:
        for points, centre in profile:
            stretch = _ProfileSegment(
                points + np.array([0, level]), None if centre is None else centre + np.array([0, level])
            )
            bands = [_triangulate_strip(rim, stretch.points) for rim in rims]
            if len(points) == 2 and np.ptp(points[:, 1]) < 1e-8:
                self._add(np.concatenate(bands), Primitive("plane", (0, 0, stretch.points[0, 1]), _UP))
            else:
                for rim, band in zip(rims, bands, strict=True):
                    self._add(band, _swept_primitive(rim, stretch))

    def _cap(self, rings: list[Floats], faces_up: bool) -> None:
        """A flat face within the first of some (n, 3) rings, and outside the others."""
        points, ends = np.concatenate(rings), np.cumsum([len(ring) for ring in rings], dtype=np.uint32)
        triangles = points[
            mapbox_earcut.triangulate_float64(points[:, :2].round(10).astype(np.float64), ends).reshape(-1, 3)
        ]
        is_right = (area_vectors(triangles)[:, 2] > 0) == faces_up
        self._add(
            np.where(is_right[:, None, None], triangles, triangles[:, ::-1]),
            Primitive("plane", _to_vector(points[0]), _UP),
        )

    def _add(self, triangles: Floats, primitive: Primitive) -> None:
        if len(triangles := triangles[triangle_areas(triangles) > 1e-8]):
            self.faces.append((triangles, primitive))


def _edge_points(rim: _OutlineEdge, place: Floats) -> Floats:
    """(n, 3) at one offset and height."""
    return np.column_stack([rim.bases + place[0] * rim.directions, np.full(len(rim.bases), place[1])])


def _outline_points(rims: list[_OutlineEdge], place: Floats) -> Floats:
    return np.concatenate([_edge_points(rim, place)[:-1] for rim in rims])


def _triangulate_strip(rim: _OutlineEdge, places: Floats) -> Floats:
    """(T, 3, 3) triangles through (n, 2) offsets and heights."""
    grid = np.array([_edge_points(rim, place) for place in places])
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    return np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3, 3)


def _swept_primitive(rim: _OutlineEdge, stretch: _ProfileSegment) -> Primitive:
    points, centre = stretch
    if centre is None and len(points) > 2:
        return Primitive(FREEFORM)
    (x, y), (offset, height), (widening, rise) = rim.bases[0].tolist(), points[0].tolist(), points[-1] - points[0]
    if centre is None and not rim.is_round:
        corner, (_, beside), (above, _) = (
            _edge_points(rim, points[0])[0],
            _edge_points(rim, points[0]),
            _edge_points(rim, points[1]),
        )
        return Primitive("plane", _to_vector(corner), _to_vector(unit(np.cross(beside - corner, above - corner))))
    if centre is None and np.isclose(widening, 0):
        return Primitive("cylinder", (x, y, height), _UP, offset)
    if centre is None:
        apex, axis = (x, y, height - offset * rise / widening), (0.0, 0.0, float(np.sign(rise / widening)))
        return Primitive("cone", apex, axis, half_angle=float(np.arctan(abs(widening / rise))))
    radius = float(norm(points[0] - centre))
    if not rim.is_round:
        start, end = _edge_points(rim, centre)
        return Primitive("cylinder", _to_vector(start), _to_vector(unit(end - start)), radius)
    if centre[0] == 0:
        return Primitive("sphere", (x, y, float(centre[1])), radius=radius)
    return Primitive("torus", (x, y, float(centre[1])), _UP, float(centre[0]), radius)


def _to_vector(array: Floats) -> Vector:
    x, y, z = array.tolist()
    return x, y, z
