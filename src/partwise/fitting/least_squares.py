"""Fitting one surface: closed-form initial fits, and Levenberg-Marquardt. Points and unoriented normals are (N, 3)."""

import math

import numpy as np

from partwise.fitting import primitives
from partwise.fitting.primitives import CONE, PLANE, TORUS, SurfaceParams, pack_surface, signed_distance, unpack_surface
from partwise.geometry import jit
from partwise.geometry.jit import add_outer3, axpy3, cross3, dot3, get_row3, jit_cached, jit_inline, sub3, unit3
from partwise.shape import Bools, Floats, Vector

RADIAL_OFFSETS, AXIAL_OFFSET, AXIS_ROTATIONS, RADIUS_STEP, BEND_STEP, _STEP_ENTRIES = [0, 1], 2, [3, 4], 5, 6, 7
"""The entries of a Levenberg-Marquardt step."""
FREE_PARAMS = np.array(
    [
        [0, 0, 1, 1, 1, 0, 0],
        [1, 1, 0, 1, 1, 1, 0],
        [1, 1, 0, 1, 1, 1, 1],
        [1, 1, 1, 0, 0, 1, 0],
        [1, 1, 1, 1, 1, 1, 1],
    ],
    bool,
)
"""(kinds, 7) the entries that affect each kind."""
PSEUDO_HUBER, GAUSSIAN = 1, 2  # Powers of the loss. Those of 4 and 6 suit bounded noise.
_MAX_SQUARED_RESIDUAL = 1.5**2  # Under bounded noise, a point beyond this is ignored.
_INITIAL_DAMPING, _MIN_RETRY_DAMPING, _DAMPING_FACTOR, _DAMPING_TRIALS = 1e-9, 1e-4, 30, 4
_MIN_COST_DECREASE = 0.05


@jit_cached
def fit_plane(points: Floats) -> SurfaceParams:
    """The total least-squares plane, whose POINT is the centroid."""
    centroid, scatter = jit.ZERO3, jit.ZERO_SYMMETRIC3
    for i in range(len(points)):
        centroid = axpy3(centroid, get_row3(points, i), 1 / len(points))
    for i in range(len(points)):
        scatter = add_outer3(scatter, sub3(get_row3(points, i), centroid), 1.0)
    return pack_surface(PLANE, centroid, jit.smallest_eigenvector(scatter), 0.0, 0.0)


@jit_cached
def closed_form_fits(points: Floats, normals: Floats, hints: Floats) -> Floats:
    """(kinds, PARAM_COUNT) the best algebraic fit of each kind. The surfaces `hints` are tried too, and their axes."""
    best, errors, normal_scatter = np.zeros((5, primitives.PARAM_COUNT)), np.full(5, np.inf), jit.ZERO_SYMMETRIC3
    plane = fit_plane(points)
    _, centroid, plane_normal, _, _, _ = unpack_surface(plane)
    for i in range(len(points)):
        normal_scatter = add_outer3(normal_scatter, get_row3(normals, i), 1.0)
    _keep_if_better(plane, points, best, errors)
    _keep_if_better(_algebraic_sphere(points, centroid), points, best, errors)
    for candidate in range(3 + len(hints)):
        if candidate == 0:
            origin, axis = _line_complex_axis(points, normals, centroid)
        elif candidate < 3:  # A narrow band's normals meet in one point, and give no axis. But its plane does.
            axis = plane_normal if candidate == 1 else jit.smallest_eigenvector(normal_scatter)
            origin = _fit_axis_position(axis, points, centroid, candidate == 1)
        else:
            _keep_if_better(hints[candidate - 3], points, best, errors)
            kind, origin, axis, _, _, _ = unpack_surface(hints[candidate - 3])
            origin = _fit_axis_position(axis, points, centroid, True) if kind == PLANE else origin
        for surface in _fit_profiles(points, axpy3(origin, axis, dot3(sub3(centroid, origin), axis)), axis):
            _keep_if_better(surface, points, best, errors)
    return best


@jit_cached
def _keep_if_better(surface: SurfaceParams, points: Floats, best: Floats, errors: Floats) -> None:
    unpacked, kind, error = unpack_surface(surface), int(surface[primitives.KIND]), 0.0
    for i in range(len(points)):
        error += abs(signed_distance(unpacked, get_row3(points, i))[0])
    if error < errors[kind]:
        errors[kind] = error
        for column in range(len(surface)):
            best[kind, column] = surface[column]


@jit_cached
def _linear_least_squares(table: Floats, size: int) -> Floats:
    """Regress the last column on the first `size`, by the normal equations."""
    matrix, rhs = np.zeros((size, size)), np.zeros(size)
    for row in range(len(table)):
        for i in range(size):
            rhs[i] += table[row, i] * table[row, -1]
            for j in range(i + 1):
                matrix[i, j] += table[row, i] * table[row, j]
    jit.cholesky_solve(matrix, rhs, size)
    return rhs


@jit_inline
def _algebraic_sphere(points: Floats, centroid: Vector) -> SurfaceParams:
    table = np.empty((len(points), 5))
    for i in range(len(points)):
        offset = sub3(get_row3(points, i), centroid)
        for column, value in enumerate((offset[0], offset[1], offset[2], 1.0, dot3(offset, offset))):
            table[i, column] = value
    x, y, z, constant = _linear_least_squares(table, 4)
    radius = math.sqrt(constant + (x * x + y * y + z * z) / 4)
    return pack_surface(primitives.SPHERE, axpy3(centroid, (x, y, z), 0.5), (0.0, 0.0, 1.0), radius, 0.0)


@jit_inline
def _fit_axis_position(axis: Vector, points: Floats, centroid: Vector, tapers: bool) -> Vector:
    """A point of the axis of revolution, by an algebraic circle fit. If it `tapers`, the radius varies with height."""
    (u_axis, v_axis), table = jit.orthonormal_basis(axis), np.empty((len(points), 6))
    for i in range(len(points)):
        offset = sub3(get_row3(points, i), centroid)
        u, v, height = dot3(offset, u_axis), dot3(offset, v_axis), dot3(offset, axis)
        for column, value in enumerate((u, v, 1.0, height, height * height, u * u + v * v)):
            table[i, column] = value
    weights = _linear_least_squares(table, 5 if tapers else 3)
    return axpy3(axpy3(centroid, u_axis, weights[0] / 2), v_axis, weights[1] / 2)


@jit_inline
def _line_complex_axis(points: Floats, normals: Floats, centroid: Vector) -> tuple[Vector, Vector]:
    """A point and the direction of the axis of revolution, by Pottmann and Randrup's linear line complex (1998)."""
    table, to_moment = np.empty((len(points), 4)), np.empty((3, 3))
    for column in range(3):  # The axis's moment is linear in its direction.
        for i in range(len(points)):
            jit.set_row3(table, i, get_row3(normals, i))
            table[i, 3] = -cross3(sub3(get_row3(points, i), centroid), get_row3(normals, i))[column]
        to_moment[0, column], to_moment[1, column], to_moment[2, column] = _linear_least_squares(table, 3)
    scatter = jit.ZERO_SYMMETRIC3
    for i in range(len(points)):
        residual = cross3(sub3(get_row3(points, i), centroid), get_row3(normals, i))
        for column in range(3):
            residual = axpy3(residual, get_row3(to_moment, column), normals[i, column])
        scatter = add_outer3(scatter, residual, 1.0)
    axis = jit.smallest_eigenvector(scatter)
    moment = dot3(get_row3(to_moment, 0), axis), dot3(get_row3(to_moment, 1), axis), dot3(get_row3(to_moment, 2), axis)
    return axpy3(centroid, cross3(axis, moment), 1.0), axis


@jit_inline
def _fit_profiles(points: Floats, origin: Vector, axis: Vector) -> tuple[SurfaceParams, SurfaceParams, SurfaceParams]:
    """The cylinder, cone and torus about an axis: a constant, a line and a circle fitted to radius against height."""
    table, radius, anisotropy, covariance = np.empty((len(points), 4)), 0.0, 0.0, 0.0
    for i in range(len(points)):
        offset = sub3(get_row3(points, i), origin)
        height = dot3(offset, axis)
        table[i, 0], table[i, 1] = math.sqrt(abs(dot3(offset, offset) - height * height)), height
        radius += table[i, 0] / len(points)
    for i in range(len(points)):
        excess, height = table[i, 0] - radius, table[i, 1]
        table[i, 0], table[i, 2], table[i, 3] = excess, 1.0, excess * excess + height * height
        anisotropy, covariance = anisotropy + height * height - excess * excess, covariance + 2 * height * excess
    excess, height, constant = _linear_least_squares(table, 3)
    minor_radius = math.sqrt(constant + (excess * excess + height * height) / 4)
    return (
        pack_surface(primitives.CYLINDER, origin, axis, radius, 0.0),
        pack_surface(CONE, origin, axis, radius, math.atan2(covariance, anisotropy) / 2),
        pack_surface(TORUS, axpy3(origin, axis, height / 2), axis, radius + excess / 2, minor_radius),
    )


@jit_cached
def levenberg_marquardt(
    surface: SurfaceParams, points: Floats, is_free: Bools, scale: float, power: int, max_steps: int
) -> SurfaceParams:
    """Minimise the sum of `(1 + (distance / scale) ** 2) ** (power / 2)` over a surface's (7,) free parameters."""
    matrix, damped = np.zeros((_STEP_ENTRIES, _STEP_ENTRIES)), np.zeros((_STEP_ENTRIES, _STEP_ENTRIES))
    rhs, step = np.zeros(_STEP_ENTRIES), np.zeros(_STEP_ENTRIES)
    cost, damping = _robust_cost(surface, points, scale, power), _INITIAL_DAMPING
    for _ in range(max_steps):
        _normal_equations(surface, points, scale, power, matrix, rhs)
        decrease = -1.0
        for _ in range(_DAMPING_TRIALS):
            for i in range(_STEP_ENTRIES):
                for j in range(i):
                    damped[i, j] = matrix[i, j] * (is_free[i] and is_free[j])
                damped[i, i], step[i] = matrix[i, i] * (1 + damping), rhs[i] * is_free[i]
            jit.cholesky_solve(damped, step, _STEP_ENTRIES)
            candidate = _apply_step(surface, step)
            decrease = cost - _robust_cost(candidate, points, scale, power)
            if decrease >= 0:
                surface, cost, damping = candidate, cost - decrease, damping / _DAMPING_FACTOR
                break
            damping = max(_DAMPING_FACTOR * damping, _MIN_RETRY_DAMPING)
        if not decrease > _MIN_COST_DECREASE:
            break
    return surface


@jit_cached
def _robust_cost(surface: SurfaceParams, points: Floats, scale: float, power: int) -> float:
    unpacked, total = unpack_surface(surface), 0.0
    for i in range(len(points)):
        squared = (signed_distance(unpacked, get_row3(points, i))[0] / scale) ** 2
        total += math.sqrt(1 + (min(squared, _MAX_SQUARED_RESIDUAL) if power > GAUSSIAN else squared)) ** power
    return total / power


@jit_inline
def _normal_equations(
    surface: SurfaceParams, points: Floats, scale: float, power: int, matrix: Floats, rhs: Floats
) -> None:
    """Fill in `rhs` and the lower half of `matrix`, the reweighted Gauss-Newton system."""
    unpacked = kind, origin, axis, radius, sine, cosine = unpack_surface(surface)
    u, v = jit.orthonormal_basis(axis)
    matrix.fill(0)
    rhs.fill(0)
    for row in range(len(points)):
        distance, normal = signed_distance(unpacked, get_row3(points, row))
        offset, d_radius, d_bend = sub3(get_row3(points, row), origin), 1.0, 0.0
        height, d_axial, moment = dot3(offset, axis), dot3(normal, axis), cross3(offset, normal)
        if kind in (CONE, TORUS):
            radial = axpy3(offset, axis, -height)
            d_radius, d_bend = dot3(normal, unit3(radial)), 1.0
            if kind == CONE:
                d_bend = (math.sqrt(dot3(radial, radial)) - radius) * sine + height * cosine
        # Negated, so that the solution is the step itself.
        jacobian = dot3(normal, u), dot3(normal, v), d_axial, dot3(moment, u), dot3(moment, v), d_radius, d_bend
        squared = (distance / scale) ** 2
        is_inlier = power <= GAUSSIAN or squared < _MAX_SQUARED_RESIDUAL
        weight = math.sqrt(1 + squared) ** power / (1 + squared) * is_inlier
        curvature = weight * (1 + max(power - GAUSSIAN, 0) * squared / (1 + squared))
        for i in range(_STEP_ENTRIES):
            rhs[i] += weight * jacobian[i] * distance
            for j in range(i + 1):
                matrix[i, j] += curvature * jacobian[i] * jacobian[j]


@jit_inline
def _apply_step(surface: SurfaceParams, step: Floats) -> SurfaceParams:
    kind, origin, axis, radius, _, _ = unpack_surface(surface)
    u, v = jit.orthonormal_basis(axis)
    origin = axpy3(axpy3(axpy3(origin, u, step[0]), v, step[1]), axis, step[AXIAL_OFFSET])
    axis = unit3(axpy3(axpy3(axis, v, -step[3]), u, step[4]))
    return pack_surface(kind, origin, axis, radius + step[RADIUS_STEP], surface[primitives.BEND] + step[BEND_STEP])
