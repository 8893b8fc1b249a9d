"""A first surface of each kind for a patch, in closed form. Points are (N, 3), and so are normals, of either sign."""

import math

import numpy as np

from partwise.fitting.primitives import (
    BEND,
    CONE,
    CYLINDER,
    PARAM_COUNT,
    PLANE,
    SPHERE,
    TORUS,
    SurfaceParams,
    pack_surface,
    signed_distance,
    unpack_surface,
)
from partwise.geometry.jit import (
    ZERO3,
    ZERO_SYMMETRIC3,
    add_outer3,
    axpy3,
    cholesky_solve,
    cross3,
    dot3,
    get_row3,
    jit_cached,
    jit_inline,
    orthonormal_basis,
    smallest_eigenvector,
    sub3,
    unit3,
)
from partwise.shape import Bools, Floats, Vector


@jit_cached
def fit_plane(points: Floats) -> SurfaceParams:
    middle, sums = ZERO3, ZERO_SYMMETRIC3
    for index in range(len(points)):
        middle = axpy3(middle, get_row3(points, index), 1 / len(points))
    for index in range(len(points)):
        sums = add_outer3(sums, sub3(get_row3(points, index), middle), 1.0)
    return pack_surface(PLANE, middle, smallest_eigenvector(sums), 0.0, 0.0)


@jit_cached
def closed_form_fits(points: Floats, normals: Floats, known: Floats) -> Floats:
    """(5, WIDTH), in the order of the kinds. The (K, WIDTH) `known` surfaces are tried too, and their axes."""
    best, misses, sums = np.zeros((5, PARAM_COUNT)), np.full(5, np.inf), ZERO_SYMMETRIC3
    plane = fit_plane(points)
    _, middle, flat, _, _, _ = unpack_surface(plane)
    for index in range(len(points)):
        sums = add_outer3(sums, get_row3(normals, index), 1.0)
    _keep_if_better(plane, points, best, misses)
    _keep_if_better(_algebraic_sphere(points, middle), points, best, misses)
    # A narrow band's normals all meet in one place, and say nothing of its axis. But it lies flat across it.
    for number in range(3 + len(known)):
        if number == 0:
            point, axis = _line_complex_axis(points, normals, middle)
        elif number < 3:
            axis = flat if number == 1 else smallest_eigenvector(sums)
            point = _fit_axis_position(axis, points, middle, number == 1)
        else:
            _keep_if_better(known[number - 3], points, best, misses)
            kind, point, axis, _, _, _ = unpack_surface(known[number - 3])
            point = _fit_axis_position(axis, points, middle, True) if kind == PLANE else point
        for surface in _fit_profiles(points, axpy3(point, axis, dot3(sub3(middle, point), axis)), axis):
            _keep_if_better(surface, points, best, misses)
    return best


@jit_cached
def _keep_if_better(surface: SurfaceParams, points: Floats, best: Floats, misses: Floats) -> None:
    own, miss = unpack_surface(surface), 0.0
    for index in range(len(points)):
        miss += abs(signed_distance(own, get_row3(points, index))[0])
    if miss < misses[own[0]]:
        misses[own[0]] = miss
        for column in range(PARAM_COUNT):
            best[own[0], column] = surface[column]


@jit_cached
def _linear_least_squares(table: Floats, size: int) -> Floats:
    """The weights of the first `size` columns that best give the last."""
    matrix, sides = np.zeros((size, size)), np.zeros(size)
    for index in range(len(table)):
        for i in range(size):
            sides[i] += table[index, i] * table[index, -1]
            for j in range(i + 1):
                matrix[i, j] += table[index, i] * table[index, j]
    cholesky_solve(matrix, sides, size)
    return sides


@jit_inline
def _algebraic_sphere(points: Floats, middle: Vector) -> SurfaceParams:
    table = np.empty((len(points), 5))
    for index in range(len(points)):
        offset = sub3(get_row3(points, index), middle)
        for column, value in enumerate((offset[0], offset[1], offset[2], 1.0, dot3(offset, offset))):
            table[index, column] = value
    x, y, z, rest = _linear_least_squares(table, 4)
    return pack_surface(
        SPHERE, axpy3(middle, (x, y, z), 0.5), (0.0, 0.0, 1.0), math.sqrt(rest + (x * x + y * y + z * z) / 4), 0.0
    )


@jit_inline
def _fit_axis_position(axis: Vector, points: Floats, middle: Vector, tapers: bool) -> Vector:
    """A place on the line along `axis` about which the points lie in circles, of one size unless it `tapers`."""
    (first, second), table = orthonormal_basis(axis), np.empty((len(points), 6))
    for index in range(len(points)):
        offset = sub3(get_row3(points, index), middle)
        u, v, height = dot3(offset, first), dot3(offset, second), dot3(offset, axis)
        for column, value in enumerate((u, v, 1.0, height, height * height, u * u + v * v)):
            table[index, column] = value
    weights = _linear_least_squares(table, 5 if tapers else 3)
    return axpy3(axpy3(middle, first, weights[0] / 2), second, weights[1] / 2)


@jit_inline
def _line_complex_axis(points: Floats, normals: Floats, middle: Vector) -> tuple[Vector, Vector]:
    """A place and a direction, by Pottmann and Randrup's linear line complex (1998)."""
    table, moment_of = np.empty((len(points), 4)), np.empty((3, 3))
    for column in range(3):  # The axis's moment is linear in its direction.
        for index in range(len(points)):
            normal = get_row3(normals, index)
            table[index, 0], table[index, 1], table[index, 2] = normal
            table[index, 3] = -cross3(sub3(get_row3(points, index), middle), normal)[column]
        moment_of[0, column], moment_of[1, column], moment_of[2, column] = _linear_least_squares(table, 3)
    sums = ZERO_SYMMETRIC3
    for index in range(len(points)):
        miss = cross3(sub3(get_row3(points, index), middle), get_row3(normals, index))
        for column in range(3):
            miss = axpy3(miss, get_row3(moment_of, column), normals[index, column])
        sums = add_outer3(sums, miss, 1.0)
    axis = smallest_eigenvector(sums)
    moment = dot3(get_row3(moment_of, 0), axis), dot3(get_row3(moment_of, 1), axis), dot3(get_row3(moment_of, 2), axis)
    return axpy3(middle, cross3(axis, moment), 1.0), axis


@jit_inline
def _fit_profiles(points: Floats, point: Vector, axis: Vector) -> tuple[SurfaceParams, SurfaceParams, SurfaceParams]:
    """A cylinder, a cone and a torus: a level line, any line and a circle through the profile about an axis."""
    table, radius, spread, slant = np.empty((len(points), 4)), 0.0, 0.0, 0.0
    for index in range(len(points)):
        offset = sub3(get_row3(points, index), point)
        height = dot3(offset, axis)
        table[index, 0], table[index, 1] = math.sqrt(abs(dot3(offset, offset) - height * height)), height
        radius += table[index, 0] / len(points)
    for index in range(len(points)):
        beyond, height = table[index, 0] - radius, table[index, 1]
        table[index, 0], table[index, 2], table[index, 3] = beyond, 1.0, beyond * beyond + height * height
        spread, slant = spread + height * height - beyond * beyond, slant + 2 * height * beyond
    beyond, height, rest = _linear_least_squares(table, 3)
    tube = math.sqrt(rest + (beyond * beyond + height * height) / 4)
    return (
        pack_surface(CYLINDER, point, axis, radius, 0.0),
        pack_surface(CONE, point, axis, radius, math.atan2(slant, spread) / 2),
        pack_surface(TORUS, axpy3(point, axis, height / 2), axis, radius + beyond / 2, tube),
    )


# MERGED: Robust least squares on the true distances, for a surface of any kind.

RADIAL_OFFSETS, AXIAL_OFFSET, AXIS_ROTATIONS, RADIUS_STEP, BEND_STEP = [0, 1], 2, [3, 4], 5, 6
"""The seven ways to change a surface: across its axis, along it, turning it, in its radius, and in its BEND."""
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
"""(kinds, 7) those that make a difference to each kind."""
_MAX_SQUARED_RESIDUAL = 1.5**2


@jit_cached
def levenberg_marquardt(
    surface: SurfaceParams, points: Floats, changes: Bools, noise: float, power: int, steps: int
) -> SurfaceParams:
    """Levenberg-Marquardt on (N, 3) points, by the (7,) `changes` allowed.

    A distance well beyond `noise` costs its `power`: 1 shrugs off outliers, 2 is least squares, and more suits
    errors that are bounded, and then points beyond the bound are ignored.
    """
    matrix, sides, damped, step = np.zeros((7, 7)), np.zeros(7), np.zeros((7, 7)), np.zeros(7)
    cost, damping = _robust_cost(surface, points, noise, power), 1e-9
    for _ in range(steps):
        _normal_equations(surface, points, noise, power, matrix, sides)
        gain = -1.0
        for _ in range(4):
            for i in range(7):
                for j in range(i):
                    damped[i, j] = matrix[i, j] * (changes[i] and changes[j])
                damped[i, i], step[i] = matrix[i, i] * (1 + damping), sides[i] * changes[i]
            cholesky_solve(damped, step, 7)
            tried = _apply_step(surface, step)
            gain = cost - _robust_cost(tried, points, noise, power)
            if gain >= 0:
                surface, cost, damping = tried, cost - gain, damping / 30
                break
            damping = max(30 * damping, 1e-4)
        if not gain > 0.05:
            break
    return surface


@jit_cached
def _robust_cost(surface: SurfaceParams, points: Floats, noise: float, power: int) -> float:
    own, total = unpack_surface(surface), 0.0
    for index in range(len(points)):
        squared = (signed_distance(own, get_row3(points, index))[0] / noise) ** 2
        total += math.sqrt(1 + (min(squared, _MAX_SQUARED_RESIDUAL) if power > 2 else squared)) ** power
    return total / power


@jit_inline
def _normal_equations(
    surface: SurfaceParams, points: Floats, noise: float, power: int, matrix: Floats, sides: Floats
) -> None:
    """Fill in the lower half of the normal equations."""
    own = kind, point, axis, radius, sine, cosine = unpack_surface(surface)
    first, second = orthonormal_basis(axis)
    matrix.fill(0)
    sides.fill(0)
    for index in range(len(points)):
        distance, normal = signed_distance(own, get_row3(points, index))
        offset, grow, flex = sub3(get_row3(points, index), point), 1.0, 0.0
        height, upward, turning = dot3(offset, axis), dot3(normal, axis), cross3(offset, normal)
        if kind in (CONE, TORUS):
            outward = axpy3(offset, axis, -height)
            grow, flex = dot3(normal, unit3(outward)), 1.0
            if kind == CONE:
                flex = (math.sqrt(dot3(outward, outward)) - radius) * sine + height * cosine
        falls = (
            dot3(normal, first),
            dot3(normal, second),
            upward,
            dot3(turning, first),
            dot3(turning, second),
            grow,
            flex,
        )
        squared = (distance / noise) ** 2
        weight = math.sqrt(1 + squared) ** power / (1 + squared) * (power <= 2 or squared < _MAX_SQUARED_RESIDUAL)
        stiffness = weight * (1 + max(power - 2, 0) * squared / (1 + squared))
        for i in range(7):
            sides[i] += weight * falls[i] * distance
            for j in range(i + 1):
                matrix[i, j] += stiffness * falls[i] * falls[j]


@jit_inline
def _apply_step(surface: SurfaceParams, step: Floats) -> SurfaceParams:
    kind, point, axis, radius, _, _ = unpack_surface(surface)
    first, second = orthonormal_basis(axis)
    point = axpy3(axpy3(axpy3(point, first, step[0]), second, step[1]), axis, step[AXIAL_OFFSET])
    axis = unit3(axpy3(axpy3(axis, second, -step[3]), first, step[4]))
    return pack_surface(kind, point, axis, radius + step[RADIUS_STEP], surface[BEND] + step[BEND_STEP])
