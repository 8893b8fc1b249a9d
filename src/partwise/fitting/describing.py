"""From a fitted face to the numbers that a user types into CAD, in the file's frame and units."""

import math
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull

from partwise.fitting.faces import Face, Found
from partwise.fitting.surfaces import (
    AXIS,
    BEND,
    CONE,
    CYLINDER,
    KIND,
    PLANE,
    POINT,
    RADIUS,
    SPHERE,
    WIDTH,
    Surface,
    project,
)
from partwise.geometry.vectors import norm, unit
from partwise.primitives import BOSS, FREEFORM, HOLE, NUMBERS, TYPES, Interval, Primitive
from partwise.shape import Floats

_MOST_POINTS = 20_000


def describe(found: Found) -> list[Primitive]:
    planes = [face.surface for face in found.faces if face.surface is not None and face.surface[KIND] == PLANE]
    stops = np.reshape(planes if found.reach else [], (-1, WIDTH))  # A mesh's faces reach their ends.
    return [_primitive(face, found, stops) for face in found.faces]


def _primitive(face: Face, found: Found, planes: Floats) -> Primitive:
    if (surface := face.surface) is None:
        return Primitive(FREEFORM)
    kind, scale = int(surface[KIND]), found.placing.scale
    distances, normals = project(surface, face.points)
    if face.cover is None:
        places = (face.points - normals * distances[:, None])[:: len(distances) // _MOST_POINTS + 1]
    else:
        places = np.vstack([face.points, face.cover])
    point, axis = _origin_and_axis(surface, face.outward, places)
    across = _long_side(axis, places) if kind == PLANE else _square_to(axis)
    x, y, height = np.array([across, np.cross(axis, across), axis]) @ (places - point).T
    reach, is_random = np.hypot(x, y), face.cover is None

    if kind == PLANE:
        middle = (x.min() + x.max()) / 2, (y.min() + y.max()) / 2
        point = point + across * middle[0] + np.cross(axis, across) * middle[1]
        u, v = ((-scale * np.ptp(own) / 2, scale * np.ptp(own) / 2) for own in (x, y))
    else:
        start, sweep = _arc(np.arctan2(y, x)[reach > 1e-3 * reach.max()], is_random)
        across, u = across * math.cos(start) + np.cross(axis, across) * math.sin(start), (0.0, sweep)
        if kind in (CYLINDER, CONE):
            low, high = _ends(height, point, axis, planes, found.reach)
            if kind == CYLINDER:
                point, low, high = point + axis * low, 0.0, high - low
            v = scale * (low if low > found.reach + 1e-5 else 0.0), scale * high
        elif kind == SPHERE:
            v = _latitudes(np.arctan2(height, reach), (2 * found.reach + 1e-6) / surface[RADIUS])
        else:
            start, sweep = _arc(np.arctan2(height, reach - surface[RADIUS]), is_random)
            v = start, start + sweep

    if min(np.ptp(u) / (scale if kind == PLANE else 1), np.ptp(v) / (scale if kind <= CONE else 1)) < 1e-8:
        return Primitive(FREEFORM)  # Points on a curve are on many surfaces.
    numbers = {
        "radius": scale * surface[RADIUS],
        "minor_radius": scale * surface[BEND],
        "half_angle": abs(surface[BEND]),
    }
    return Primitive(
        TYPES[kind],
        _plain(found.placing.centre + scale * point),
        _plain(axis),
        rms=scale * math.sqrt(np.mean(distances**2)),
        side=None if kind == PLANE else BOSS if face.outward > 0 else HOLE,
        across=_plain(across),
        extent=(_plain(u), _plain(v)),
        **{name: _plain(value) for name, value in numbers.items() if name in NUMBERS[TYPES[kind]]},
    )


def _plain(numbers: Any) -> Any:
    """Python's own floats, with no negative zero."""
    listed = (np.asarray(numbers, np.float64) + 0.0).tolist()
    return tuple(listed) if isinstance(listed, list) else listed


def _origin_and_axis(surface: Surface, outward: int, places: Floats) -> tuple[Floats, Floats]:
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


def _square_to(axis: Floats) -> Floats:
    nearest = np.eye(3)[np.abs(axis).argmin()]
    return unit(nearest - axis * (axis @ nearest))


def _long_side(normal: Floats, places: Floats) -> Floats:
    """Of the smallest rectangle that holds them."""
    basis = np.array([_square_to(normal), np.cross(normal, _square_to(normal))])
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


def _arc(angles: Floats, is_random: bool) -> Interval:
    """Where the arc that holds the angles starts, and how far it goes. A gap that chance explains is closed."""
    ordered = np.sort(angles)
    gaps = np.diff(ordered, append=ordered[0] + math.tau)
    second, widest = np.sort(np.append(gaps, 0))[-2:]
    by_chance = math.tau * (math.log(len(gaps)) + 5) / len(gaps) + 0.1 if is_random else 0
    if widest < min(max(1.5 * second, by_chance), math.pi / 2):
        return 0.0, math.tau
    return float(ordered[(gaps.argmax() + 1) % len(gaps)]), math.tau - float(widest)


def _ends(heights: Floats, point: Floats, axis: Floats, planes: Floats, reach: float) -> Interval:
    """A cloud's points stop a little short of a face's end, or beyond it. A plane across the axis there says where."""
    square = planes[np.abs(planes[:, AXIS] @ axis) > 0.9998]
    stops = np.sum((square[:, POINT] - point) * square[:, AXIS], axis=1) / (square[:, AXIS] @ axis)
    low, high = (
        min(stops[np.abs(stops - end) < reach], key=lambda stop: abs(stop - end), default=end)
        for end in (heights.min(), heights.max())
    )
    return (low, high) if low < high else (heights.min(), heights.max())


def _latitudes(angles: Floats, slack: float) -> Interval:
    """A range that all but reaches a pole does."""
    low, high, slack = float(angles.min()), float(angles.max()), max(slack, math.radians(6))
    return -math.pi / 2 if low < slack - math.pi / 2 else low, math.pi / 2 if high > math.pi / 2 - slack else high
