"""Iterative closest points, both ways at once, for a motion that is free or held to a joint."""

import math
from typing import NamedTuple

import numpy as np

from partwise.articulation.surfels import NEAR, Surfels, nearby, placed, turned
from partwise.geometry.compiled import (
    ORIGIN,
    compiled,
    cross,
    dot,
    inner,
    minus,
    moved,
    put,
    row,
    solve_in_place,
    times,
    unit,
)
from partwise.primitives import Vector
from partwise.shape import Floats, Ints

FREE, HINGE, SLIDE = range(3)
_STIFF, _FRICTION = 1e7, 0.12
_BOARD = 0.02
"""Both faces of a board have one outline, so points this far off a wall still show where its edge is."""


class Hold(NamedTuple):
    """What a motion may do beyond its (4, 4) parent's. An axis of zero may turn; others are in the second pose."""

    kind: int
    parent: Floats
    axis: Floats


LOOSE = Hold(FREE, np.eye(4), np.zeros(3))


class Pull(NamedTuple):
    """How to refine.

    Attributes:
        widest: the slab at the first step. It narrows to the noise's.
        overhang: the weight of a point that hangs over the edge of a wall, beside one that is on the wall.
        looks: how many of the points around its landing a point is drawn to.
    """

    widest: float
    steps: int
    overhang: float = 1.0
    looks: int = NEAR


def settled(pair: tuple[Surfels, Surfels], motion: Floats, hold: Hold, chosen: tuple[Ints, Ints], pull: Pull) -> Floats:
    """Refine (..., 4, 4) motions on the chosen points of both poses."""
    narrowest = 1.5 * max(pair[0].slab, pair[1].slab) if pull.looks > 1 else 0.04
    narrowing = np.linspace(1, -0.25, pull.steps).clip(0)
    slabs = narrowest * max(1, pull.widest / narrowest) ** narrowing
    motions, parent, axis = (np.array(own, np.float64) for own in (motion.reshape(-1, 4, 4), hold.parent, hold.axis))
    _settle(*pair, motions, hold.kind, parent, axis, *chosen, slabs, pull.looks, float(pull.overhang))
    return motions.reshape(motion.shape)


@compiled
def _settle(
    first: Surfels,
    second: Surfels,
    motions: Floats,
    kind: int,
    parent: Floats,
    axis: Floats,
    firsts: Ints,
    seconds: Ints,
    slabs: Floats,
    looks: int,
    edge_weight: float,
) -> None:
    """Gauss-Newton steps in place. The unknown is a small turn and shift, applied after the motion."""
    matrix, sides, back = np.zeros((6, 6)), np.zeros(6), np.zeros((3, 4))
    for motion in motions:
        for slab in slabs:
            matrix[:], sides[:] = 0.0, 0.0
            _invert(motion, back)
            for way in range(2):
                source, target, chosen = (first, second, firsts) if way == 0 else (second, first, seconds)
                _gather(source, target, motion, back, way == 1, chosen, slab, looks, edge_weight, matrix, sides)
            for unknown in range(6):
                matrix[unknown, unknown] = 1.0001 * matrix[unknown, unknown] + 0.02
            if kind != FREE:
                _constrain(motion, kind, parent, (axis[0], axis[1], axis[2]), matrix, sides)
            solve_in_place(matrix, sides, 6)
            _nudge(motion, (sides[0], sides[1], sides[2]), (sides[3], sides[4], sides[5]))


@compiled
def _gather(
    source: Surfels,
    target: Surfels,
    motion: Floats,
    back: Floats,
    is_back: bool,
    chosen: Ints,
    slab: float,
    looks: int,
    edge_weight: float,
    matrix: Floats,
    sides: Floats,
) -> None:
    """Each point is drawn across to the wall that it lands by, and along that wall only if it hangs over its edge."""
    points, normals, near, reaches = target.points, target.normals, target.near, target.reach
    way = back if is_back else motion[:3]
    for index in chosen:
        place, normal = placed(way, row(source.points, index)), turned(way, row(source.normals, index))
        middle = nearby(target.cells, target.low, target.cell, place)
        reach, slope = reaches[middle], source.slope[index]
        total, height, across, count, along = 0.0, 0.0, ORIGIN, 0, ORIGIN
        for rank in range(looks):
            other = near[middle, rank]
            step, cosine = minus(row(points, other), place), dot(normal, row(normals, other))
            mean = times(moved(normal, row(normals, other), 1.0 if cosine > 0 else -1.0), 0.5)
            squared, own = dot(step, step), dot(step, mean)
            weight = max(0.0, 1 - own**2 / (slab**2 + slope**2 * squared)) * max(0.0, 1 - 4 * (1 - abs(cosine)))
            if abs(own) < slab + _BOARD and abs(cosine) > 0.93:
                count, along = count + 1, moved(moved(along, step, 1.0), mean, -own)
            weight = (weight * max(0.0, 1 - squared / (5 * reach**2 + 2 * slab**2))) ** 2
            total, height, across = total + weight, height + weight * own, moved(across, mean, weight)
        overhang = np.inf
        if count > looks // 5 and edge_weight > 0:
            along = unit(moved(along, normal, -dot(along, normal)))
            for rank in range(looks):
                step = minus(row(points, near[middle, rank]), place)
                if abs(dot(step, normal)) < 2 * slab + _BOARD and overhang > 0:
                    overhang = min(overhang, dot(step, along))
            overhang -= reach if looks == 1 else 0.0
        at = row(source.points, index) if is_back else place
        # Some friction, or a few strays by an edge would pull the whole wall after them.
        if total > 0 and looks > 1 and index % 4 == 0:
            for axis in ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)):
                _add(cross(at, axis), axis, 0.0, _FRICTION, matrix, sides)
        for term in range(2):
            if term == 0 and total > 0:
                direction, miss, weight = unit(across), height / total, min(1.0, total) / (0.5 + 400 * slope**2)
            elif term == 1 and 0 < overhang < np.inf:
                direction, miss, weight = along, overhang, edge_weight / (1 + (overhang / (reach + slab)) ** 2) ** 2
            else:
                continue
            direction = turned(motion, direction) if is_back else direction
            _add(cross(at, direction), direction, -miss if is_back else miss, weight, matrix, sides)


@compiled
def _add(turn: Vector, shift: Vector, wanted: float, weight: float, matrix: Floats, sides: Floats) -> None:
    """One equation: these times the unknown turn and shift should give `wanted`."""
    terms = turn + shift
    for i in range(6):
        sides[i] += weight * terms[i] * wanted
        for j in range(i + 1):
            matrix[i, j] += weight * terms[i] * terms[j]


@compiled
def _constrain(motion: Floats, kind: int, parent: Floats, axis: Vector, matrix: Floats, sides: Floats) -> None:
    """Equations that take the motion onto its joint, and keep it there."""
    x, y, z = turned(parent, row(motion, 0)), turned(parent, row(motion, 1)), turned(parent, row(motion, 2))
    start = parent[0, 3], parent[1, 3], parent[2, 3]
    shift = motion[0, 3] - dot(x, start), motion[1, 3] - dot(y, start), motion[2, 3] - dot(z, start)
    sine, cosine = ((z[1] - y[2]) / 2, (x[2] - z[0]) / 2, (y[0] - x[1]) / 2), (x[0] + y[1] + z[2] - 1) / 2
    if kind == HINGE and dot(axis, axis) == 0:  # No shift along the axis, which the step itself tilts.
        axis = unit(sine)
        tilt = moved(times(shift, math.sqrt(dot(sine, sine)) / (1 - cosine + 1e-9)), cross(axis, shift), -1.0)
        _add(times(tilt, 0.5), axis, -dot(axis, shift), _STIFF, matrix, sides)
        return
    if kind == HINGE:
        _add(cross(shift, axis), axis, -dot(axis, shift), _STIFF, matrix, sides)
    for way in ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)):
        across = moved(way, axis, -dot(way, axis))
        if kind == HINGE:
            _add(across, ORIGIN, 0.0, _STIFF, matrix, sides)
        else:
            _add(way, ORIGIN, -dot(way, sine), _STIFF, matrix, sides)
            _add(cross(shift, across), across, -dot(across, shift), _STIFF * dot(axis, axis), matrix, sides)


@inner
def _invert(motion: Floats, back: Floats) -> None:
    for i in range(3):
        put(back, i, (motion[0, i], motion[1, i], motion[2, i]))
        back[i, 3] = -dot(row(back, i), (motion[0, 3], motion[1, 3], motion[2, 3]))


@inner
def _nudge(motion: Floats, turn: Vector, shift: Vector) -> None:
    """Turn each column by Cayley's formula, which is an exact rotation and never overshoots."""
    half = times(turn, 0.5)
    for column in range(4):
        own = motion[0, column], motion[1, column], motion[2, column]
        own = moved(own, cross(half, moved(own, cross(half, own), 1.0)), 2 / (1 + dot(half, half)))
        motion[0, column], motion[1, column], motion[2, column] = moved(own, shift, 1.0 if column == 3 else 0.0)
