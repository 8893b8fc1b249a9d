"""Iterative closest points, both ways at once, for a motion that is free or held to a joint."""

import math
from typing import NamedTuple

import numpy as np

from partwise.articulation.surfels import SURFEL_NEIGHBOURS, Surfels, grid_lookup, rotate_vector, transform_point
from partwise.geometry.jit import (
    ZERO3,
    axpy3,
    cholesky_solve,
    cross3,
    dot3,
    get_row3,
    jit_cached,
    jit_inline,
    scale3,
    set_row3,
    sub3,
    unit3,
)
from partwise.shape import Floats, Ints, Vector

FREE_MOTION, REVOLUTE_MOTION, PRISMATIC_MOTION = range(3)
_CONSTRAINT_WEIGHT, _DAMPING = 1e7, 0.12
_PANEL_THICKNESS = 0.02
"""Both faces of a board have one outline, so points this far off a wall still show where its edge is."""


class JointConstraint(NamedTuple):
    """What a motion may do beyond its (4, 4) parent's. An axis of zero may turn; others are in the second pose."""

    kind: int
    parent: Floats
    axis: Floats


UNCONSTRAINED = JointConstraint(FREE_MOTION, np.eye(4), np.zeros(3))


class IcpOptions(NamedTuple):
    """How to refine.

    Attributes:
        initial_band: the slab at the first step. It narrows to the noise's.
        boundary_weight: the weight of a point that hangs over the edge of a wall, beside one that is on the wall.
        neighbours: how many of the points around its landing a point is drawn to.
    """

    initial_band: float
    iterations: int
    boundary_weight: float = 1.0
    neighbours: int = SURFEL_NEIGHBOURS


def icp(
    pair: tuple[Surfels, Surfels], motion: Floats, hold: JointConstraint, chosen: tuple[Ints, Ints], pull: IcpOptions
) -> Floats:
    """Refine (..., 4, 4) motions on the chosen points of both poses."""
    narrowest = 1.5 * max(pair[0].inlier_band, pair[1].inlier_band) if pull.neighbours > 1 else 0.04
    narrowing = np.linspace(1, -0.25, pull.iterations).clip(0)
    slabs = narrowest * max(1, pull.initial_band / narrowest) ** narrowing
    motions, parent, axis = (np.array(own, np.float64) for own in (motion.reshape(-1, 4, 4), hold.parent, hold.axis))
    _gauss_newton(*pair, motions, hold.kind, parent, axis, *chosen, slabs, pull.neighbours, float(pull.boundary_weight))
    return motions.reshape(motion.shape)


@jit_cached
def _gauss_newton(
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
            _invert_rigid(motion, back)
            for way in range(2):
                source, target, chosen = (first, second, firsts) if way == 0 else (second, first, seconds)
                _add_point_to_plane_terms(
                    source, target, motion, back, way == 1, chosen, slab, looks, edge_weight, matrix, sides
                )
            for unknown in range(6):
                matrix[unknown, unknown] = 1.0001 * matrix[unknown, unknown] + 0.02
            if kind != FREE_MOTION:
                _add_joint_constraint(motion, kind, parent, (axis[0], axis[1], axis[2]), matrix, sides)
            cholesky_solve(matrix, sides, 6)
            _apply_cayley_update(motion, (sides[0], sides[1], sides[2]), (sides[3], sides[4], sides[5]))


@jit_cached
def _add_point_to_plane_terms(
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
    points, normals, near, reaches = target.points, target.normals, target.neighbours, target.radii
    way = back if is_back else motion[:3]
    for index in chosen:
        place, normal = (
            transform_point(way, get_row3(source.points, index)),
            rotate_vector(way, get_row3(source.normals, index)),
        )
        middle = grid_lookup(target.grid, target.grid_origin, target.cell_size, place)
        reach, slope = reaches[middle], source.normal_error[index]
        total, height, across, count, along = 0.0, 0.0, ZERO3, 0, ZERO3
        for rank in range(looks):
            other = near[middle, rank]
            step, cosine = sub3(get_row3(points, other), place), dot3(normal, get_row3(normals, other))
            mean = scale3(axpy3(normal, get_row3(normals, other), 1.0 if cosine > 0 else -1.0), 0.5)
            squared, own = dot3(step, step), dot3(step, mean)
            weight = max(0.0, 1 - own**2 / (slab**2 + slope**2 * squared)) * max(0.0, 1 - 4 * (1 - abs(cosine)))
            if abs(own) < slab + _PANEL_THICKNESS and abs(cosine) > 0.93:
                count, along = count + 1, axpy3(axpy3(along, step, 1.0), mean, -own)
            weight = (weight * max(0.0, 1 - squared / (5 * reach**2 + 2 * slab**2))) ** 2
            total, height, across = total + weight, height + weight * own, axpy3(across, mean, weight)
        overhang = np.inf
        if count > looks // 5 and edge_weight > 0:
            along = unit3(axpy3(along, normal, -dot3(along, normal)))
            for rank in range(looks):
                step = sub3(get_row3(points, near[middle, rank]), place)
                if abs(dot3(step, normal)) < 2 * slab + _PANEL_THICKNESS and overhang > 0:
                    overhang = min(overhang, dot3(step, along))
            overhang -= reach if looks == 1 else 0.0
        at = get_row3(source.points, index) if is_back else place
        # Some friction, or a few strays by an edge would pull the whole wall after them.
        if total > 0 and looks > 1 and index % 4 == 0:
            for axis in ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)):
                _add_equation(cross3(at, axis), axis, 0.0, _DAMPING, matrix, sides)
        for term in range(2):
            if term == 0 and total > 0:
                direction, miss, weight = unit3(across), height / total, min(1.0, total) / (0.5 + 400 * slope**2)
            elif term == 1 and 0 < overhang < np.inf:
                direction, miss, weight = along, overhang, edge_weight / (1 + (overhang / (reach + slab)) ** 2) ** 2
            else:
                continue
            direction = rotate_vector(motion, direction) if is_back else direction
            _add_equation(cross3(at, direction), direction, -miss if is_back else miss, weight, matrix, sides)


@jit_cached
def _add_equation(turn: Vector, shift: Vector, wanted: float, weight: float, matrix: Floats, sides: Floats) -> None:
    """One equation: these times the unknown turn and shift should give `wanted`."""
    terms = turn + shift
    for i in range(6):
        sides[i] += weight * terms[i] * wanted
        for j in range(i + 1):
            matrix[i, j] += weight * terms[i] * terms[j]


@jit_cached
def _add_joint_constraint(
    motion: Floats, kind: int, parent: Floats, axis: Vector, matrix: Floats, sides: Floats
) -> None:
    """Equations that take the motion onto its joint, and keep it there."""
    x, y, z = (
        rotate_vector(parent, get_row3(motion, 0)),
        rotate_vector(parent, get_row3(motion, 1)),
        rotate_vector(parent, get_row3(motion, 2)),
    )
    start = parent[0, 3], parent[1, 3], parent[2, 3]
    shift = motion[0, 3] - dot3(x, start), motion[1, 3] - dot3(y, start), motion[2, 3] - dot3(z, start)
    sine, cosine = ((z[1] - y[2]) / 2, (x[2] - z[0]) / 2, (y[0] - x[1]) / 2), (x[0] + y[1] + z[2] - 1) / 2
    if kind == REVOLUTE_MOTION and dot3(axis, axis) == 0:  # No shift along the axis, which the step itself tilts.
        axis = unit3(sine)
        tilt = axpy3(scale3(shift, math.sqrt(dot3(sine, sine)) / (1 - cosine + 1e-9)), cross3(axis, shift), -1.0)
        _add_equation(scale3(tilt, 0.5), axis, -dot3(axis, shift), _CONSTRAINT_WEIGHT, matrix, sides)
        return
    if kind == REVOLUTE_MOTION:
        _add_equation(cross3(shift, axis), axis, -dot3(axis, shift), _CONSTRAINT_WEIGHT, matrix, sides)
    for way in ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)):
        across = axpy3(way, axis, -dot3(way, axis))
        if kind == REVOLUTE_MOTION:
            _add_equation(across, ZERO3, 0.0, _CONSTRAINT_WEIGHT, matrix, sides)
        else:
            _add_equation(way, ZERO3, -dot3(way, sine), _CONSTRAINT_WEIGHT, matrix, sides)
            _add_equation(
                cross3(shift, across),
                across,
                -dot3(across, shift),
                _CONSTRAINT_WEIGHT * dot3(axis, axis),
                matrix,
                sides,
            )


@jit_inline
def _invert_rigid(motion: Floats, back: Floats) -> None:
    for i in range(3):
        set_row3(back, i, (motion[0, i], motion[1, i], motion[2, i]))
        back[i, 3] = -dot3(get_row3(back, i), (motion[0, 3], motion[1, 3], motion[2, 3]))


@jit_inline
def _apply_cayley_update(motion: Floats, turn: Vector, shift: Vector) -> None:
    """Turn each column by Cayley's formula, which is an exact rotation and never overshoots."""
    half = scale3(turn, 0.5)
    for column in range(4):
        own = motion[0, column], motion[1, column], motion[2, column]
        own = axpy3(own, cross3(half, axpy3(own, cross3(half, own), 1.0)), 2 / (1 + dot3(half, half)))
        motion[0, column], motion[1, column], motion[2, column] = axpy3(own, shift, 1.0 if column == 3 else 0.0)
