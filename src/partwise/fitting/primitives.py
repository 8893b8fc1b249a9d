"""The five exact surfaces as rows of numbers, which compiled loops can read, and the distance from each."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.spatial import ConvexHull

from partwise.fitting.preprocessing import Normalisation
from partwise.geometry.jit import axpy3, dot3, get_row3, jit_cached, jit_inline, scale3, set_row3, sub3
from partwise.geometry.vectors import norm, unit
from partwise.parts import BOSS, FREEFORM, HOLE, PRIMITIVE_PARAMETERS, PRIMITIVE_TYPES, Interval, Primitive
from partwise.shape import Floats, Ints, Vector

SurfaceParams: TypeAlias = Floats
"""(WIDTH,) in the columns below. A table of them is (S, WIDTH).

A cone's POINT is not its apex, but any place on its axis, and its RADIUS is the one there. So it passes smoothly
through being a cylinder. BEND is a cone's half angle, of either sign, or a torus's minor radius.
"""
KIND, POINT, AXIS, RADIUS, BEND, PARAM_COUNT = 0, slice(1, 4), slice(4, 7), 7, 8, 9
PLANE, CYLINDER, CONE, SPHERE, TORUS = range(5)
"""The KIND, in the order of `primitives.TYPES`."""
DEGREES_OF_FREEDOM = np.array([3, 5, 6, 4, 7])
"""How many numbers define each kind."""

UnpackedSurface: TypeAlias = tuple[int, Vector, Vector, float, float, float]
"""Kind, point, axis, radius, and the minor radius twice or the half angle's sine and cosine."""


@jit_inline
def pack_surface(kind: int, point: Vector, axis: Vector, radius: float, bend: float) -> SurfaceParams:
    surface = np.empty(PARAM_COUNT)
    surface[KIND], surface[RADIUS], surface[BEND] = kind, radius, bend
    for place in range(3):
        surface[1 + place], surface[4 + place] = point[place], axis[place]
    return surface


@jit_inline
def unpack_surface(surface: SurfaceParams) -> UnpackedSurface:
    kind, bend = int(surface[KIND]), surface[BEND]
    sine, cosine = (math.sin(bend), math.cos(bend)) if kind == CONE else (bend, bend)
    point, axis = (surface[1], surface[2], surface[3]), (surface[4], surface[5], surface[6])
    return kind, point, axis, surface[RADIUS], sine, cosine


@jit_inline
def signed_distance(surface: UnpackedSurface, place: Vector) -> tuple[float, Vector]:
    """The signed distance of `place`, and the unit normal along which it grows: away from the axis or the centre."""
    kind, point, axis, radius, sine, cosine = surface
    offset = sub3(place, point)
    height = dot3(offset, axis)
    if kind == PLANE:
        return height, axis
    outward = offset if kind == SPHERE else axpy3(offset, axis, -height)
    reach = math.sqrt(dot3(outward, outward)) + 1e-100
    beyond, outward = reach - radius, scale3(outward, 1 / reach)
    if kind == CONE:
        return beyond * cosine - height * sine, axpy3(scale3(outward, cosine), axis, -sine)
    if kind == TORUS:
        tube = math.sqrt(beyond * beyond + height * height) + 1e-100
        return tube - sine, axpy3(scale3(outward, beyond / tube), axis, height / tube)
    return beyond, outward


@jit_cached
def signed_distances(surface: SurfaceParams, points: Floats) -> tuple[Floats, Floats]:
    """`signed_distance` for (N, 3) points: (N,) distances and (N, 3) normals."""
    distances, normals, own = np.empty(len(points)), np.empty((len(points), 3)), unpack_surface(surface)
    for index in range(len(points)):
        distances[index], normal = signed_distance(own, get_row3(points, index))
        set_row3(normals, index, normal)
    return distances, normals


@jit_cached
def assigned_distances(surfaces: Floats, which: Ints, points: Floats) -> tuple[Floats, Floats]:
    """As `project`, where (N,) `which` picks each point's own surface. For -1 the answer is zeros."""
    distances, normals = np.zeros(len(points)), np.zeros((len(points), 3))
    for index in range(len(points)):
        if which[index] >= 0:
            distances[index], normal = signed_distance(unpack_surface(surfaces[which[index]]), get_row3(points, index))
            set_row3(normals, index, normal)
    return distances, normals


# MERGED: What a mesh and a cloud both come down to: faces, each with a surface and the points that it rests on.


class FittedFace(NamedTuple):
    """One face, in the working copy's frame.

    Attributes:
        surface: None if it is freeform.
        points: (N, 3) a cloud's, or a mesh's vertices.
        std: what its points may be expected to stray by.
        outward: 1 if the surface's own normal points out of the material, and else -1.
        edge_midpoints: (M, 3) more points on a mesh's face, between its vertices.
        exact_vertices: those of a mesh's vertices that are on the surface. One that a cut has made is on a facet instead.
    """

    surface: SurfaceParams | None
    points: Floats
    std: float = 0.0
    outward: int = 1
    edge_midpoints: Floats | None = None
    exact_vertices: Floats | None = None


class FitResult(NamedTuple):
    """All of a shape's faces.

    Attributes:
        face_of: (elements,) the face of each of the file's faces or points, or -1 for a point that is on none.
        boundary_margin: how far short of its true edge a face's points may stop.
    """

    faces: list[FittedFace]
    face_of: Ints
    normalisation: Normalisation
    boundary_margin: float = 0.0


# MERGED: From a fitted face to the numbers that a user types into CAD, in the file's frame and units.

_MAX_EXTENT_POINTS = 20_000


def to_primitives(found: FitResult) -> list[Primitive]:
    planes = [face.surface for face in found.faces if face.surface is not None and face.surface[KIND] == PLANE]
    stops = np.reshape(planes if found.boundary_margin else [], (-1, PARAM_COUNT))  # A mesh's faces reach their ends.
    return [_to_primitive(face, found, stops) for face in found.faces]


def _to_primitive(face: FittedFace, found: FitResult, planes: Floats) -> Primitive:
    if (surface := face.surface) is None:
        return Primitive(FREEFORM)
    kind, scale = int(surface[KIND]), found.normalisation.scale
    distances, normals = signed_distances(surface, face.points)
    if face.edge_midpoints is None:
        places = (face.points - normals * distances[:, None])[:: len(distances) // _MAX_EXTENT_POINTS + 1]
    else:
        places = np.vstack([face.points, face.edge_midpoints])
    point, axis = _origin_and_axis(surface, face.outward, places)
    across = _min_area_rectangle_axis(axis, places) if kind == PLANE else _perpendicular(axis)
    x, y, height = np.array([across, np.cross(axis, across), axis]) @ (places - point).T
    reach, is_random = np.hypot(x, y), face.edge_midpoints is None

    if kind == PLANE:
        middle = (x.min() + x.max()) / 2, (y.min() + y.max()) / 2
        point = point + across * middle[0] + np.cross(axis, across) * middle[1]
        u, v = ((-scale * np.ptp(own) / 2, scale * np.ptp(own) / 2) for own in (x, y))
    else:
        start, sweep = _angular_extent(np.arctan2(y, x)[reach > 1e-3 * reach.max()], is_random)
        across, u = across * math.cos(start) + np.cross(axis, across) * math.sin(start), (0.0, sweep)
        if kind in (CYLINDER, CONE):
            low, high = _axial_extent(height, point, axis, planes, found.boundary_margin)
            if kind == CYLINDER:
                point, low, high = point + axis * low, 0.0, high - low
            v = scale * (low if low > found.boundary_margin + 1e-5 else 0.0), scale * high
        elif kind == SPHERE:
            v = _latitude_extent(np.arctan2(height, reach), (2 * found.boundary_margin + 1e-6) / surface[RADIUS])
        else:
            start, sweep = _angular_extent(np.arctan2(height, reach - surface[RADIUS]), is_random)
            v = start, start + sweep

    if min(np.ptp(u) / (scale if kind == PLANE else 1), np.ptp(v) / (scale if kind <= CONE else 1)) < 1e-8:
        return Primitive(FREEFORM)  # Points on a curve are on many surfaces.
    numbers = {
        "radius": scale * surface[RADIUS],
        "minor_radius": scale * surface[BEND],
        "half_angle": abs(surface[BEND]),
    }
    return Primitive(
        PRIMITIVE_TYPES[kind],
        _python_floats(found.normalisation.centre + scale * point),
        _python_floats(axis),
        rms=scale * math.sqrt(np.mean(distances**2)),
        side=None if kind == PLANE else BOSS if face.outward > 0 else HOLE,
        across=_python_floats(across),
        extent=(_python_floats(u), _python_floats(v)),
        **{
            name: _python_floats(value)
            for name, value in numbers.items()
            if name in PRIMITIVE_PARAMETERS[PRIMITIVE_TYPES[kind]]
        },
    )


def _python_floats(numbers: Any) -> Any:
    """Python's own floats, with no negative zero."""
    listed = (np.asarray(numbers, np.float64) + 0.0).tolist()
    return tuple(listed) if isinstance(listed, list) else listed


def _origin_and_axis(surface: SurfaceParams, outward: int, places: Floats) -> tuple[Floats, Floats]:
    point, axis = surface[POINT], surface[AXIS]
    if surface[KIND] == PLANE:
        return point, axis * outward
    if surface[KIND] == CONE:
        return point - axis * surface[RADIUS] / math.tan(surface[BEND]), axis * np.sign(surface[BEND])
    if surface[KIND] == SPHERE:  # Of a cap's or a belt's three main directions, the odd one out is its axis.
        spreads, directions = np.linalg.eigh((places - point).T @ (places - point))
        axis = directions[:, 0 if spreads[1] - spreads[0] > spreads[2] - spreads[1] else 2]
        middle = unit((places - point).mean(axis=0))
        is_cap = np.min(unit(places - point) @ middle) > -0.2
        axis = middle if is_cap and abs(axis @ middle) < 0.98 else axis
    return point, axis * np.sign(axis[np.abs(axis).argmax()])


def _perpendicular(axis: Floats) -> Floats:
    nearest = np.eye(3)[np.abs(axis).argmin()]
    return unit(nearest - axis * (axis @ nearest))


def _min_area_rectangle_axis(normal: Floats, places: Floats) -> Floats:
    """Of the smallest rectangle that holds them."""
    basis = np.array([_perpendicular(normal), np.cross(normal, _perpendicular(normal))])
    flat = (places - places[0]) @ basis.T
    if len(flat) > 12:
        flat = flat[ConvexHull(flat, qhull_options="QJ").vertices]
        sides = flat - np.roll(flat, 1, axis=0)
        sides = sides[np.argsort(-norm(sides), kind="stable")[:200]]
    else:
        sides = (flat[:, None] - flat).reshape(-1, 2)
    sides = unit(np.vstack([[1.0, 0.0], sides[norm(sides) > 0]]))
    turned = sides[:, ::-1] * [-1, 1]
    lengths, widths = np.ptp(flat @ sides.T, axis=0), np.ptp(flat @ turned.T, axis=0)
    best = np.argmax(lengths * widths <= 1.0001 * np.min(lengths * widths))
    return (sides if lengths[best] >= widths[best] else turned)[best] @ basis


def _angular_extent(angles: Floats, is_random: bool) -> Interval:
    """Where the arc that holds the angles starts, and how far it goes. A gap that chance explains is closed."""
    ordered = np.sort(angles)
    gaps = np.diff(ordered, append=ordered[0] + math.tau)
    second, widest = np.sort(np.append(gaps, 0))[-2:]
    by_chance = math.tau * (math.log(len(gaps)) + 5) / len(gaps) + 0.1 if is_random else 0
    if widest < min(max(1.5 * second, by_chance), math.pi / 2):
        return 0.0, math.tau
    return float(ordered[(gaps.argmax() + 1) % len(gaps)]), math.tau - float(widest)


def _axial_extent(heights: Floats, point: Floats, axis: Floats, planes: Floats, reach: float) -> Interval:
    """A cloud's points stop a little short of a face's end, or beyond it. A plane across the axis there says where."""
    square = planes[np.abs(planes[:, AXIS] @ axis) > 0.9998]
    stops = np.sum((square[:, POINT] - point) * square[:, AXIS], axis=1) / (square[:, AXIS] @ axis)
    low, high = (
        min(stops[np.abs(stops - end) < reach], key=lambda stop: abs(stop - end), default=end)
        for end in (heights.min(), heights.max())
    )
    return (low, high) if low < high else (heights.min(), heights.max())


def _latitude_extent(angles: Floats, slack: float) -> Interval:
    """A range that all but reaches a pole does."""
    low, high, slack = float(angles.min()), float(angles.max()), max(slack, math.radians(6))
    return -math.pi / 2 if low < slack - math.pi / 2 else low, math.pi / 2 if high > math.pi / 2 - slack else high
