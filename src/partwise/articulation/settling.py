"""Iterative closest points, both ways at once, for a motion that is free or held to a joint."""

import math
from typing import NamedTuple

import numpy as np

from partwise.articulation.surfels import CLOSE, Surfels, nearby, placed, turned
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
_STIFF, _OVERHANG = 1e7, 0.15
"""The weights of a joint's constraints, and of a point that hangs over the edge of a wall, beside one on the wall."""


class Hold(NamedTuple):
    """What a motion may do beyond its (4, 4) parent's. An axis of zero may turn; others are in the second pose."""

    kind: int
    parent: Floats
    axis: Floats


LOOSE = Hold(FREE, np.eye(4), np.zeros(3))


def settled(
    pair: tuple[Surfels, Surfels],
    motion: Floats,
    hold: Hold,
    chosen: tuple[Ints, Ints],
    widest: float,
    steps: int,
    looks: int = CLOSE,
) -> Floats:
    """Refine (..., 4, 4) motions on the chosen points of both poses. The slab narrows from `widest` to the noise's.

    A point is drawn to `looks` of the points around where it lands.
    """
    narrowest = 1.5 * max(pair[0].slab, pair[1].slab) if looks == CLOSE else 0.04
    slabs = np.geomspace(max(widest, narrowest), narrowest, steps - steps // 4)
    slabs = np.r_[slabs, np.full(steps // 4, narrowest)]
    motions = np.array(motion, np.float64).reshape(-1, 4, 4)
    _settle(*pair, motions, hold.kind, np.array(hold.parent), np.array(hold.axis), *chosen, slabs, looks)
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
) -> None:
    """Gauss-Newton steps in place. The unknown is a small turn and shift, applied after the motion."""
    matrix, sides, back = np.zeros((6, 6)), np.zeros(6), np.zeros((3, 4))
    for motion in motions:
        for slab in slabs:
            matrix[:], sides[:] = 0.0, 0.0
            _invert(motion, back)
            for way in range(2):
                source, target, chosen = (first, second, firsts) if way == 0 else (second, first, seconds)
                _gather(source, target, motion, back, way == 1, chosen, slab, looks, matrix, sides)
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
        total, height, across, least, along = 0.0, 0.0, ORIGIN, np.inf, ORIGIN
        for rank in range(looks):
            other = near[middle, rank]
            step, cosine = minus(row(points, other), place), dot(normal, row(normals, other))
            mean = times(moved(normal, row(normals, other), 1.0 if cosine > 0 else -1.0), 0.5)
            squared, own = dot(step, step), dot(step, mean)
            weight = max(0.0, 1 - own**2 / (slab**2 + slope**2 * squared)) * max(0.0, 1 - 4 * (1 - abs(cosine)))
            if weight > 0.2 and squared - own**2 < least:
                least, along = squared - own**2, moved(step, mean, -own)
            weight = (weight * max(0.0, 1 - squared / (5 * reach**2 + 2 * slab**2))) ** 2
            total, height, across = total + weight, height + weight * own, moved(across, mean, weight)
        overhang = math.sqrt(max(least, 0.0)) - 0.7 * reach
        for term in range(2):
            if term == 0 and total > 0:
                direction, miss, weight = unit(across), height / total, min(1.0, total) / (0.5 + 400 * slope**2)
            elif term == 1 and 0 < overhang < np.inf:
                direction, miss, weight = unit(along), overhang, _OVERHANG / (1 + (overhang / (reach + slab)) ** 2) ** 2
            else:
                continue
            at, direction = (row(source.points, index), turned(motion, direction)) if is_back else (place, direction)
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
