"""Symmetric, robust point-to-plane ICP by Gauss-Newton, for a motion that is free or constrained to a joint.

The unknown of a step is a small rotation and translation, applied after the motion. `system` is always its normal
equations, as (7, 6): the lower triangle of the matrix, and then the right-hand side.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from partwise.articulation.surfels import SURFEL_NEIGHBOURS, SurfelPair, grid_lookup, rotate_vector3, transform_point3
from partwise.geometry import jit
from partwise.geometry.jit import axpy3, cross3, dot3, get_row3, jit_cached, jit_inline, scale3, set_row3, sub3, unit3
from partwise.shape import Floats, Ints, Vector

IndexPair: TypeAlias = tuple[Ints, Ints]

FREE_MOTION, REVOLUTE_MOTION, PRISMATIC_MOTION = range(3)  # Integers, for Numba.
_AXES = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
_PENALTY_WEIGHT, _DAMPING, _COPLANAR_COSINE = 1e7, 0.12, 0.93
_PANEL_THICKNESS = 0.02  # Both faces of a panel have one outline, so points this far off a patch show its boundary.


class JointConstraint(NamedTuple):
    """The motion allowed beyond the (4, 4) parent's. The (3,) axis is in the second pose, or is zero if it is free."""

    kind: int
    parent: Floats
    axis: Floats


class IcpOptions(NamedTuple):
    """The schedule and the terms of `icp`.

    Attributes:
        initial_band: the inlier band of the first iteration. It is annealed to that of the noise.
        boundary_weight: the weight of the point-to-boundary term, relative to the point-to-plane term.
        neighbours: how many target points each point is matched with.
    """

    initial_band: float
    iterations: int
    boundary_weight: float = 1.0
    neighbours: int = SURFEL_NEIGHBOURS


UNCONSTRAINED = JointConstraint(FREE_MOTION, np.eye(4), np.zeros(3))


def icp(
    pair: SurfelPair, motion: Floats, constraint: JointConstraint, indices: IndexPair, options: IcpOptions
) -> Floats:
    """Refine (..., 4, 4) motions by iterative closest points, on these points of each pose."""
    final_band = 1.5 * max(pair[0].inlier_band, pair[1].inlier_band) if options.neighbours > 1 else 0.04
    bands = final_band * max(1, options.initial_band / final_band) ** np.linspace(1, -0.25, options.iterations).clip(0)
    # Contiguous copies, so that Numba compiles one version.
    motions, parent, axis = (np.array(array, np.float64, order="C") for array in (motion, *constraint[1:]))
    constraint, indices = JointConstraint(constraint.kind, parent, axis), (indices[0].copy(), indices[1].copy())
    _gauss_newton(pair, motions.reshape(-1, 4, 4), constraint, indices, bands, options)
    return motions


@jit_cached
def _gauss_newton(
    pair: SurfelPair, motions: Floats, joint: JointConstraint, indices: IndexPair, bands: Floats, options: IcpOptions
) -> None:
    """One damped step for each of the `bands`, on each of (H, 4, 4) motions in place."""
    system = np.zeros((7, 6))
    step = system[6]  # The solution replaces the right-hand side.
    for motion in motions:
        for band in bands:
            system[:] = 0.0
            for side in range(2):
                _add_data_terms(system, pair, side, motion, indices[side], band, options)
            for unknown in range(6):
                system[unknown, unknown] = 1.0001 * system[unknown, unknown] + 0.02
            if joint.kind != FREE_MOTION:
                _add_joint_penalty(system, motion, joint)
            jit.cholesky_solve(system, step, 6)
            _apply_cayley_update(motion, (step[0], step[1], step[2]), (step[3], step[4], step[5]))


@jit_cached
def _add_data_terms(
    system: Floats, pair: SurfelPair, side: int, motion: Floats, indices: Ints, band: float, options: IcpOptions
) -> None:
    """A point-to-plane term for each point of one pose, and a point-to-boundary term if it overhangs its patch."""
    source, target, count = pair[side], pair[1 - side], options.neighbours
    points, normals, neighbours = target.points, target.normals, target.neighbours
    to_target = _invert_rigid(motion) if side else motion[:3]
    for index in indices:
        point = transform_point3(to_target, get_row3(source.points, index))
        normal = rotate_vector3(to_target, get_row3(source.normals, index))
        nearest = grid_lookup(target.grid, target.grid_origin, target.cell_size, point)
        radius, error = target.radii[nearest], source.normal_error[index]
        total, heights, across, coplanar, inward = 0.0, 0.0, jit.ZERO3, 0, jit.ZERO3
        for rank in range(count):
            match = neighbours[nearest, rank]
            offset, cosine = sub3(get_row3(points, match), point), dot3(normal, get_row3(normals, match))
            mean_normal = scale3(axpy3(normal, get_row3(normals, match), 1.0 if cosine > 0 else -1.0), 0.5)
            squared, height = dot3(offset, offset), dot3(offset, mean_normal)
            weight = max(0.0, 1 - height**2 / (band**2 + error**2 * squared)) * max(0.0, 1 - 4 * (1 - abs(cosine)))
            if abs(height) < band + _PANEL_THICKNESS and abs(cosine) > _COPLANAR_COSINE:
                coplanar, inward = coplanar + 1, axpy3(axpy3(inward, offset, 1.0), mean_normal, -height)
            weight = (weight * max(0.0, 1 - squared / (5 * radius**2 + 2 * band**2))) ** 2
            total, heights, across = total + weight, heights + weight * height, axpy3(across, mean_normal, weight)
        overhang = np.inf
        if coplanar > count // 5 and options.boundary_weight > 0:
            inward = unit3(axpy3(inward, normal, -dot3(inward, normal)))
            for rank in range(count):
                offset = sub3(get_row3(points, neighbours[nearest, rank]), point)
                if abs(dot3(offset, normal)) < 2 * band + _PANEL_THICKNESS and overhang > 0:
                    overhang = min(overhang, dot3(offset, inward))
            overhang -= radius if count == 1 else 0.0
        lever = get_row3(source.points, index) if side else point  # The equations are in the second pose.
        if total > 0 and count > 1 and index % 4 == 0:  # Undamped, a few outliers by an edge would drag the patch.
            for axis in _AXES:
                _add_equation(system, cross3(lever, axis), axis, 0.0, _DAMPING)
        for term in range(2):
            if term == 0 and total > 0:
                direction, residual, weight = unit3(across), heights / total, min(1.0, total) / (0.5 + 400 * error**2)
            elif term == 1 and 0 < overhang < np.inf:
                direction, residual = inward, overhang
                weight = options.boundary_weight / (1 + (overhang / (radius + band)) ** 2) ** 2
            else:
                continue
            direction = rotate_vector3(motion, direction) if side else direction
            _add_equation(system, cross3(lever, direction), direction, -residual if side else residual, weight)


@jit_cached
def _add_joint_penalty(system: Floats, motion: Floats, joint: JointConstraint) -> None:
    """Penalty terms that move the motion onto its joint, and keep it there."""
    # The rows of the motion relative to the parent, and its translation.
    x = rotate_vector3(joint.parent, get_row3(motion, 0))
    y = rotate_vector3(joint.parent, get_row3(motion, 1))
    z = rotate_vector3(joint.parent, get_row3(motion, 2))
    origin, axis = get_row3(joint.parent.T, 3), (joint.axis[0], joint.axis[1], joint.axis[2])
    offset = sub3(get_row3(motion.T, 3), (dot3(x, origin), dot3(y, origin), dot3(z, origin)))
    sine, cosine = ((z[1] - y[2]) / 2, (x[2] - z[0]) / 2, (y[0] - x[1]) / 2), (x[0] + y[1] + z[2] - 1) / 2
    if joint.kind == PRISMATIC_MOTION:  # No rotation, and no translation across a fixed axis.
        for basis in _AXES:
            across, weight = axpy3(basis, axis, -dot3(basis, axis)), _PENALTY_WEIGHT * dot3(axis, axis)
            _add_equation(system, basis, jit.ZERO3, -dot3(basis, sine), _PENALTY_WEIGHT)
            _add_equation(system, cross3(offset, across), across, -dot3(across, offset), weight)
    elif dot3(axis, axis) > 0:  # No translation along the axis, and no rotation across it.
        _add_equation(system, cross3(offset, axis), axis, -dot3(axis, offset), _PENALTY_WEIGHT)
        for basis in _AXES:
            _add_equation(system, axpy3(basis, axis, -dot3(basis, axis)), jit.ZERO3, 0.0, _PENALTY_WEIGHT)
    else:  # No translation along the free axis, which the step itself tilts.
        axis = unit3(sine)
        tilt = axpy3(scale3(offset, math.sqrt(dot3(sine, sine)) / (1 - cosine + 1e-9)), cross3(axis, offset), -1.0)
        _add_equation(system, scale3(tilt, 0.5), axis, -dot3(axis, offset), _PENALTY_WEIGHT)


@jit_cached
def _add_equation(system: Floats, by_rotation: Vector, by_translation: Vector, residual: float, weight: float) -> None:
    """Accumulate one weighted row of the Jacobian."""
    row = by_rotation + by_translation
    for i in range(6):
        system[6, i] += weight * row[i] * residual
        for j in range(i + 1):
            system[i, j] += weight * row[i] * row[j]


@jit_inline
def _invert_rigid(motion: Floats) -> Floats:
    inverse = np.zeros((3, 4))
    for i in range(3):
        set_row3(inverse, i, get_row3(motion.T, i))
        inverse[i, 3] = -dot3(get_row3(inverse, i), get_row3(motion.T, 3))
    return inverse


@jit_inline
def _apply_cayley_update(motion: Floats, rotation: Vector, translation: Vector) -> None:
    """Rotate each column by the Cayley transform, which is an exact rotation and never overshoots, and translate."""
    half = scale3(rotation, 0.5)
    for i in range(4):
        column = get_row3(motion.T, i)
        column = axpy3(column, cross3(half, axpy3(column, cross3(half, column), 1.0)), 2 / (1 + dot3(half, half)))
        set_row3(motion.T, i, axpy3(column, translation, 1.0 if i == 3 else 0.0))
