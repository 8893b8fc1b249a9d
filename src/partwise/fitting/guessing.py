"""A first surface of each kind for a patch, in closed form. Points are (N, 3), and so are normals, of either sign."""

import math

import numpy as np

from partwise.fitting.surfaces import CONE, CYLINDER, PLANE, SPHERE, TORUS, WIDTH, Surface, make, nearest, unpack
from partwise.geometry.compiled import (
    NO_MOMENTS,
    ORIGIN,
    compiled,
    cross,
    dot,
    inner,
    least_direction,
    minus,
    moved,
    row,
    solve_in_place,
    square_to,
    with_square,
)
from partwise.primitives import Vector
from partwise.shape import Floats


@compiled
def guess_plane(points: Floats) -> Surface:
    middle, sums = ORIGIN, NO_MOMENTS
    for index in range(len(points)):
        middle = moved(middle, row(points, index), 1 / len(points))
    for index in range(len(points)):
        sums = with_square(sums, minus(row(points, index), middle), 1.0)
    return make(PLANE, middle, least_direction(sums), 0.0, 0.0)


@compiled
def guess_each(points: Floats, normals: Floats, known: Floats) -> Floats:
    """(5, WIDTH), in the order of the kinds. The (K, WIDTH) `known` surfaces are tried too, and their axes."""
    best, misses, sums = np.zeros((5, WIDTH)), np.full(5, np.inf), NO_MOMENTS
    plane = guess_plane(points)
    _, middle, flat, _, _, _ = unpack(plane)
    for index in range(len(points)):
        sums = with_square(sums, row(normals, index), 1.0)
    _offer(plane, points, best, misses)
    _offer(_sphere(points, middle), points, best, misses)
    # A narrow band's normals all meet in one place, and say nothing of its axis. But it lies flat across it.
    for number in range(3 + len(known)):
        if number == 0:
            point, axis = _axis_that_normals_meet(points, normals, middle)
        elif number < 3:
            axis = flat if number == 1 else least_direction(sums)
            point = _centre_about(axis, points, middle, number == 1)
        else:
            _offer(known[number - 3], points, best, misses)
            kind, point, axis, _, _, _ = unpack(known[number - 3])
            point = _centre_about(axis, points, middle, True) if kind == PLANE else point
        for surface in _revolved(points, moved(point, axis, dot(minus(middle, point), axis)), axis):
            _offer(surface, points, best, misses)
    return best


@compiled
def _offer(surface: Surface, points: Floats, best: Floats, misses: Floats) -> None:
    own, miss = unpack(surface), 0.0
    for index in range(len(points)):
        miss += abs(nearest(own, row(points, index))[0])
    if miss < misses[own[0]]:
        misses[own[0]] = miss
        for column in range(WIDTH):
            best[own[0], column] = surface[column]


@compiled
def _regress(table: Floats, size: int) -> Floats:
    """The weights of the first `size` columns that best give the last."""
    matrix, sides = np.zeros((size, size)), np.zeros(size)
    for index in range(len(table)):
        for i in range(size):
            sides[i] += table[index, i] * table[index, -1]
            for j in range(i + 1):
                matrix[i, j] += table[index, i] * table[index, j]
    solve_in_place(matrix, sides, size)
    return sides


@inner
def _sphere(points: Floats, middle: Vector) -> Surface:
    table = np.empty((len(points), 5))
    for index in range(len(points)):
        offset = minus(row(points, index), middle)
        for column, value in enumerate((offset[0], offset[1], offset[2], 1.0, dot(offset, offset))):
            table[index, column] = value
    x, y, z, rest = _regress(table, 4)
    return make(
        SPHERE, moved(middle, (x, y, z), 0.5), (0.0, 0.0, 1.0), math.sqrt(rest + (x * x + y * y + z * z) / 4), 0.0
    )


@inner
def _centre_about(axis: Vector, points: Floats, middle: Vector, tapers: bool) -> Vector:
    """A place on the line along `axis` about which the points lie in circles, of one size unless it `tapers`."""
    (first, second), table = square_to(axis), np.empty((len(points), 6))
    for index in range(len(points)):
        offset = minus(row(points, index), middle)
        u, v, height = dot(offset, first), dot(offset, second), dot(offset, axis)
        for column, value in enumerate((u, v, 1.0, height, height * height, u * u + v * v)):
            table[index, column] = value
    weights = _regress(table, 5 if tapers else 3)
    return moved(moved(middle, first, weights[0] / 2), second, weights[1] / 2)


@inner
def _axis_that_normals_meet(points: Floats, normals: Floats, middle: Vector) -> tuple[Vector, Vector]:
    """A place and a direction, by Pottmann and Randrup's linear line complex (1998)."""
    table, moment_of = np.empty((len(points), 4)), np.empty((3, 3))
    for column in range(3):  # The axis's moment is linear in its direction.
        for index in range(len(points)):
            normal = row(normals, index)
            table[index, 0], table[index, 1], table[index, 2] = normal
            table[index, 3] = -cross(minus(row(points, index), middle), normal)[column]
        moment_of[0, column], moment_of[1, column], moment_of[2, column] = _regress(table, 3)
    sums = NO_MOMENTS
    for index in range(len(points)):
        miss = cross(minus(row(points, index), middle), row(normals, index))
        for column in range(3):
            miss = moved(miss, row(moment_of, column), normals[index, column])
        sums = with_square(sums, miss, 1.0)
    axis = least_direction(sums)
    moment = dot(row(moment_of, 0), axis), dot(row(moment_of, 1), axis), dot(row(moment_of, 2), axis)
    return moved(middle, cross(axis, moment), 1.0), axis


@inner
def _revolved(points: Floats, point: Vector, axis: Vector) -> tuple[Surface, Surface, Surface]:
    """A cylinder, a cone and a torus: a level line, any line and a circle through the profile about an axis."""
    table, radius, spread, slant = np.empty((len(points), 4)), 0.0, 0.0, 0.0
    for index in range(len(points)):
        offset = minus(row(points, index), point)
        height = dot(offset, axis)
        table[index, 0], table[index, 1] = math.sqrt(abs(dot(offset, offset) - height * height)), height
        radius += table[index, 0] / len(points)
    for index in range(len(points)):
        beyond, height = table[index, 0] - radius, table[index, 1]
        table[index, 0], table[index, 2], table[index, 3] = beyond, 1.0, beyond * beyond + height * height
        spread, slant = spread + height * height - beyond * beyond, slant + 2 * height * beyond
    beyond, height, rest = _regress(table, 3)
    tube = math.sqrt(rest + (beyond * beyond + height * height) / 4)
    return (
        make(CYLINDER, point, axis, radius, 0.0),
        make(CONE, point, axis, radius, math.atan2(slant, spread) / 2),
        make(TORUS, moved(point, axis, height / 2), axis, radius + beyond / 2, tube),
    )
