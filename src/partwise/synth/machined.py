"""Machined parts with their exact surfaces: shafts, plates and nuts, with bosses, pockets and holes.

Every body and feature is a profile swept round a core: a point, a line, or a convex polygon. A straight segment of
the profile gives planes along the core's sides and cones or cylinders round its corners. An arc gives cylinders, and
tori or spheres. `_PartBuilder` lays out the body and its features, `_draw_profile` draws their profiles, and
`_swept_primitive` works out the surface of each face.
"""

from itertools import pairwise
from typing import NamedTuple

import mapbox_earcut
import numpy as np
from numpy.random import Generator

from partwise.geometry.triangles import area_vectors, triangle_areas
from partwise.geometry.vectors import as_vector, norm, unit
from partwise.parts import FREEFORM, Example, Part, Parts, Primitive, Source
from partwise.shape import Floats, Shape, Vector
from partwise.synth.solids import unit_circle

_UP: Vector = (0.0, 0.0, 1.0)
_WELD_DECIMALS = 10
_TOLERANCE = 1e-8
"""The least height of a segment that is not level, and the least area of a triangle."""


class _ProfileSegment(NamedTuple):
    """(n, 2) offsets and heights along a straight line, if n is 2; an arc, if it has a `centre`; or a free curve."""

    points: Floats
    centre: Floats | None = None


class _OutlineEdge(NamedTuple):
    """A side or a round corner of a core. At an offset, it runs through (n, 2) `bases + offset * directions`."""

    bases: Floats
    directions: Floats
    is_round: bool


class _PartBuilder:
    """Builds a part face by face. `faces` holds each face's (T, 3, 3) triangles, with its surface."""

    def __init__(self, rng: Generator) -> None:
        self.rng, self.step = rng, 2 * np.pi / rng.choice([24, 32, 32, 48, 64])
        self.faces: list[tuple[Floats, Primitive]] = []

    def make_body(self) -> None:
        rng, size = self.rng, self.rng.uniform(10, 30)
        edges, offset, clear = self._core(np.zeros(2), size, rng.choice([1, 1, 1, 2, 4, 4, 4, 6, 3]))
        height, dome = size * np.exp(rng.uniform(-2.5, 1.3)), edges[-1].is_round and rng.random() < 0.35
        profile = _draw_profile(rng, offset, height, self.step, (-1, -1), dome)
        self._sweep(edges, profile, 0)
        room = clear + 0.8 * min(segment.points[:, 0].min() for segment in (profile[:-1] if dome else profile))
        top, bottom = [_outline_points(edges, profile[-1].points[-1])], [_outline_points(edges, profile[0].points[0])]
        for centre, radius in [] if dome else self._feature_sites(room):
            self._feature(centre, radius, height, top, bottom)
        self._cap(top, True)
        self._cap(bottom, False)

    def _core(self, centre: Floats, size: float, corners: int) -> tuple[list[_OutlineEdge], float, float]:
        """A core's edges, the offset that takes them out to `size`, and the radius of its inscribed circle."""
        rng, angle = self.rng, self.rng.choice([0, np.pi / 2])
        if corners == 1:
            return [self._corner(centre, 0, 2 * np.pi)], size, 0
        angles = np.arange(corners) * 2 * np.pi / corners + angle
        angles += np.array([1, -1, 1, -1]) * rng.uniform(0, 0.4) + np.pi / 4 if corners == 4 else 0
        is_round, fraction = corners == 2 or rng.random() < 0.55, rng.uniform(0.5, 0.8)
        positions = centre + fraction * size * unit_circle(angles)
        ahead = np.roll(positions, -1, axis=0)
        normals = unit(ahead - positions) @ [[0, -1], [1, 0]]
        behind = np.roll(normals, 1, axis=0)
        mitres = (normals + behind) / (1 + (normals * behind).sum(axis=1, keepdims=True)).clip(0.1)
        edges = []
        for k in range(corners):
            directions = normals[[k, k]] if is_round else mitres[[k, (k + 1) % corners]]
            edges.append(_OutlineEdge(np.array([positions[k], ahead[k]]), directions, False))
            if is_round:
                start, end = (np.arctan2(*normals[side % corners, ::-1]) for side in (k, k + 1))
                edges.append(self._corner(ahead[k], start, (end - start) % (2 * np.pi)))
        offset = (1 - fraction) * size / (1 if is_round else norm(mitres).max())
        return edges, offset, float(((positions - centre) * normals).sum(axis=1).min())

    def _corner(self, centre: Floats, start: float, angle: float) -> _OutlineEdge:
        angles = start + np.linspace(0, angle, max(4, round(angle / self.step)) + 1)
        return _OutlineEdge(np.tile(centre, (len(angles), 1)), unit_circle(angles), True)

    def _feature_sites(self, room: float) -> list[tuple[Floats, float]]:
        """The centres and radii of circles that do not touch: one in the middle, a pattern round it, or both."""
        rng, count = self.rng, int(self.rng.choice([0, 0, 2, 3, 4, 6]))
        positions = [(np.zeros(2), room * rng.uniform(0.3, 0.45 if count else 0.95))] * (rng.random() < 0.75)
        angles, radius = np.arange(count) * 2 * np.pi / max(count, 1), room * rng.uniform(0.12, 0.25)
        return positions + [(0.73 * room * np.array([np.cos(angle), np.sin(angle)]), radius) for angle in angles]

    def _feature(self, centre: Floats, size: float, level: float, top: list[Floats], bottom: list[Floats]) -> None:
        """A boss, a pocket or a hole in the top face, which is at `level`. Features of one size are alike."""
        outer, self.rng = self.rng, np.random.default_rng(round(size * 1e6))
        rng, kind = self.rng, self.rng.choice(["boss", "pocket", "hole", "hole"])
        edges, offset, _ = self._core(centre, size / 1.2, rng.choice([1, 1, 1, 1, 1, 2, 4, 6]))
        dome = kind != "hole" and edges[-1].is_round and rng.random() < 0.5 and (kind == "boss" or level > 3 * offset)
        height = {"boss": size * rng.uniform(0.3, 2.5), "pocket": -level * rng.uniform(0.2, 0.55), "hole": -level}[kind]
        profile = _draw_profile(rng, offset, height, self.step, (1, 1 if kind == "hole" else -1), dome)
        self._sweep(edges, profile, level)
        top.append(_outline_points(edges, profile[0].points[0] + [0, level]))
        end = _outline_points(edges, profile[-1].points[-1] + [0, level])
        bottom.append(end) if kind == "hole" else self._cap([end], True)
        self.rng = outer

    def _sweep(self, edges: list[_OutlineEdge], profile: list[_ProfileSegment], level: float) -> None:
        """Add open faces with exact vertices, each with its surface. `solids` makes only closed, unlabelled meshes."""
        for points, centre in profile:
            lift = np.array([0, level])
            segment = _ProfileSegment(points + lift, None if centre is None else centre + lift)
            bands = [_triangulate_strip(edge, segment.points) for edge in edges]
            if len(points) == 2 and np.ptp(points[:, 1]) < _TOLERANCE:
                self._add(np.concatenate(bands), Primitive("plane", (0, 0, segment.points[0, 1]), _UP))
            else:
                for edge, band in zip(edges, bands, strict=True):
                    self._add(band, _swept_primitive(edge, segment))

    def _cap(self, rings: list[Floats], faces_up: bool) -> None:
        """A flat face within the first of the (n, 3) rings, and outside the others."""
        points, ends = np.concatenate(rings), np.cumsum([len(ring) for ring in rings], dtype=np.uint32)
        flat = points[:, :2].round(_WELD_DECIMALS).astype(np.float64)
        triangles = points[mapbox_earcut.triangulate_float64(flat, ends).reshape(-1, 3)]
        is_oriented = (area_vectors(triangles)[:, 2] > 0) == faces_up
        triangles = np.where(is_oriented[:, None, None], triangles, triangles[:, ::-1])
        self._add(triangles, Primitive("plane", as_vector(points[0]), _UP))

    def _add(self, triangles: Floats, primitive: Primitive) -> None:
        if len(triangles := triangles[triangle_areas(triangles) > _TOLERANCE]):
            self.faces.append((triangles, primitive))


def make_machined(seed: int) -> Example:
    """A solid a few tens of millimetres across. Its triangles face outwards, and its vertices are exact."""
    rng = np.random.default_rng(seed)
    builder = _PartBuilder(rng)
    builder.make_body()
    corners = np.concatenate([triangles for triangles, _ in builder.faces])
    vertices, triangles = np.unique(corners.reshape(-1, 3).round(_WELD_DECIMALS), axis=0, return_inverse=True)
    shape = Shape.from_arrays(vertices, triangles.reshape(-1, 3), name=f"machined_{seed}.obj")
    part_of = np.repeat(np.arange(len(builder.faces)), [len(triangles) for triangles, _ in builder.faces])
    parts = tuple(Part(primitive=primitive) for _, primitive in builder.faces)
    return Example(shape, Parts(parts, part_of, Source.from_shape(shape)), f"machined_{seed}")


def _draw_profile(
    rng: Generator, widest: float, height: float, step: float, ends: tuple[int, int], dome: bool = False
) -> list[_ProfileSegment]:
    """A profile from height 0 to about `height`, which may be negative, between offsets of `widest` and a third of it.

    `ends` say whether the flat face at each end lies outward (1) or inward (-1) of it. A `dome` closes the far end at
    offset 0. `step` is the largest angle of a facet.
    """
    count = int(rng.choice([1, 1, 1, 2, 2, 3, 4]))
    levels = np.cumsum([0, *rng.uniform(0.2, 1, count)])
    offsets = np.sort(widest * np.r_[1, rng.permutation(np.linspace(0.45, 0.9, 6))[: count - 1]])[::-1]
    offsets = rng.permutation(offsets) if height > 0 and rng.random() < 0.4 else offsets
    corners: list[tuple[float, float]] = []
    for offset, (low, high) in zip(offsets, pairwise(height * levels / levels[-1]), strict=True):
        start = corners.pop()[0] if corners and rng.random() < 0.25 else offset
        corners += [(start, low), (offset if start != offset or rng.random() < 0.85 else 0.82 * offset, high)]
    (first, _), (last, _) = corners[0], corners[-1]
    path = np.array([(first * (1 + 0.4 * ends[0]), 0), *corners, (last * (1 + 0.4 * ends[1]), height)])
    segments = _chamfer_or_fillet(path, rng, step, not dome)[1:-1]
    if dome:
        segments.append(_dome_segment(last, height, rng, step))
    return [_add_ripple(segment, rng) if rng.random() < 0.03 else segment for segment in segments]


def _chamfer_or_fillet(path: Floats, rng: Generator, step: float, to_the_end: bool) -> list[_ProfileSegment]:
    """The (n, 2) path, with some of its corners chamfered or rounded."""
    segments, start, probability = [], path[0], rng.choice([0.1, 0.5, 0.9])
    for index in range(1, len(path) - 1):
        before, corner, after = path[index - 1 : index + 2]
        into, onward = unit(corner - before), unit(after - corner)
        angle = np.arctan2(into[0] * onward[1] - into[1] * onward[0], into @ onward)
        cut = min(norm(corner - before), norm(after - corner)) * rng.uniform(0.12, 0.45)
        if rng.random() > probability or abs(angle) < 0.6 or (index == len(path) - 2 and not to_the_end):
            segments.append(_ProfileSegment(np.array([start, start := corner])))
            continue
        enters, leaves = corner - cut * into, corner + cut * onward
        centre = enters + np.array([-into[1], into[0]]) * cut / np.tan(angle / 2)
        chamfer = _ProfileSegment(np.array([enters, leaves]))
        blend = chamfer if rng.random() < 0.55 else _arc_segment(centre, enters, angle, step)
        segments += [_ProfileSegment(np.array([start, enters])), blend]
        start = blend.points[-1]
    return [*segments, _ProfileSegment(np.array([start, path[-1]]))]


def _dome_segment(offset: float, height: float, rng: Generator, step: float) -> _ProfileSegment:
    """A point, a cap, a half ball or most of a ball."""
    start, sign = np.array([offset, height]), np.sign(height)
    if rng.random() < 0.35:
        return _ProfileSegment(np.array([start, [0, height + sign * offset * rng.uniform(0.3, 1.2)]]))
    angle = rng.choice([np.pi / 2, rng.uniform(0.5, 1.3), rng.uniform(1.9, 2.5) if sign > 0 else np.pi / 2])
    dome = _arc_segment(np.array([0, height - sign * offset / np.tan(angle)]), start, sign * angle, step)
    dome.points[-1, 0] = 0
    return dome


def _arc_segment(centre: Floats, start: Floats, angle: float, step: float) -> _ProfileSegment:
    spokes = complex(*(start - centre)) * np.exp(1j * np.linspace(0, angle, max(4, int(abs(angle) / step) + 1) + 1))
    return _ProfileSegment(centre + np.column_stack([spokes.real, spokes.imag]), centre)


def _add_ripple(segment: _ProfileSegment, rng: Generator) -> _ProfileSegment:
    (offset, low), (end_offset, high) = segment.points[[0, -1]]
    if len(segment.points) > 2 or abs(high - low) < 0.5 * offset or end_offset == 0:
        return segment
    along = np.linspace(0, 1, 25)
    ripple = 0.1 * min(offset, end_offset) * np.sin(np.pi * along) * np.sin(rng.uniform(5, 9) * along)
    offsets = offset + (end_offset - offset) * along + ripple
    return _ProfileSegment(np.column_stack([offsets, low + (high - low) * along]))


def _edge_points(edge: _OutlineEdge, position: Floats) -> Floats:
    """(n, 3) points of an edge at one offset and height."""
    return np.column_stack([edge.bases + position[0] * edge.directions, np.full(len(edge.bases), position[1])])


def _outline_points(edges: list[_OutlineEdge], position: Floats) -> Floats:
    return np.concatenate([_edge_points(edge, position)[:-1] for edge in edges])


def _triangulate_strip(edge: _OutlineEdge, positions: Floats) -> Floats:
    """(T, 3, 3) triangles through (n, 2) offsets and heights."""
    grid = np.array([_edge_points(edge, position) for position in positions])
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    return np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3, 3)


def _swept_primitive(edge: _OutlineEdge, segment: _ProfileSegment) -> Primitive:
    """The surface that a profile's segment sweeps along a core's edge."""
    points, centre = segment
    if centre is None and len(points) > 2:
        return Primitive(FREEFORM)
    (x, y), (offset, height), (widening, rise) = edge.bases[0].tolist(), points[0].tolist(), points[-1] - points[0]
    if centre is None and not edge.is_round:
        (corner, beside), (above, _) = _edge_points(edge, points[0]), _edge_points(edge, points[1])
        return Primitive("plane", as_vector(corner), as_vector(unit(np.cross(beside - corner, above - corner))))
    if centre is None and np.isclose(widening, 0):
        return Primitive("cylinder", (x, y, height), _UP, offset)
    if centre is None:
        apex, axis = (x, y, height - offset * rise / widening), (0.0, 0.0, float(np.sign(rise / widening)))
        return Primitive("cone", apex, axis, half_angle=float(np.arctan(abs(widening / rise))))
    radius = float(norm(points[0] - centre))
    if not edge.is_round:
        start, end = _edge_points(edge, centre)
        return Primitive("cylinder", as_vector(start), as_vector(unit(end - start)), radius)
    if centre[0] == 0:
        return Primitive("sphere", (x, y, float(centre[1])), radius=radius)
    return Primitive("torus", (x, y, float(centre[1])), _UP, float(centre[0]), radius)
