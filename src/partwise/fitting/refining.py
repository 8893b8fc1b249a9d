"""Robust least squares on the true distances, for a surface of any kind."""

import math

import numpy as np

from partwise.fitting.surfaces import BEND, CONE, TORUS, Surface, make, nearest, unpack
from partwise.geometry.compiled import compiled, cross, dot, inner, minus, moved, row, solve_in_place, square_to, unit
from partwise.shape import Bools, Floats

SHIFTS, SLIDE, TILTS, GROW, FLEX = [0, 1], 2, [3, 4], 5, 6
"""The seven ways to change a surface: across its axis, along it, turning it, in its radius, and in its BEND."""
CHANGES = np.array(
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
_BOUND = 1.5**2


@compiled
def refine(surface: Surface, points: Floats, changes: Bools, noise: float, power: int, steps: int) -> Surface:
    """Levenberg-Marquardt on (N, 3) points, by the (7,) `changes` allowed.

    A distance well beyond `noise` costs its `power`: 1 shrugs off outliers, 2 is least squares, and more suits
    errors that are bounded, and then points beyond the bound are ignored.
    """
    matrix, sides, damped, step = np.zeros((7, 7)), np.zeros(7), np.zeros((7, 7)), np.zeros(7)
    cost, damping = _cost(surface, points, noise, power), 1e-9
    for _ in range(steps):
        _linearise(surface, points, noise, power, matrix, sides)
        gain = -1.0
        for _ in range(4):
            for i in range(7):
                for j in range(i):
                    damped[i, j] = matrix[i, j] * (changes[i] and changes[j])
                damped[i, i], step[i] = matrix[i, i] * (1 + damping), sides[i] * changes[i]
            solve_in_place(damped, step, 7)
            tried = _changed(surface, step)
            gain = cost - _cost(tried, points, noise, power)
            if gain >= 0:
                surface, cost, damping = tried, cost - gain, damping / 30
                break
            damping = max(30 * damping, 1e-4)
        if not gain > 0.05:
            break
    return surface


@compiled
def _cost(surface: Surface, points: Floats, noise: float, power: int) -> float:
    own, total = unpack(surface), 0.0
    for index in range(len(points)):
        squared = (nearest(own, row(points, index))[0] / noise) ** 2
        total += math.sqrt(1 + (min(squared, _BOUND) if power > 2 else squared)) ** power
    return total / power


@inner
def _linearise(surface: Surface, points: Floats, noise: float, power: int, matrix: Floats, sides: Floats) -> None:
    """Fill in the lower half of the normal equations."""
    own = kind, point, axis, radius, sine, cosine = unpack(surface)
    first, second = square_to(axis)
    matrix.fill(0)
    sides.fill(0)
    for index in range(len(points)):
        distance, normal = nearest(own, row(points, index))
        offset, grow, flex = minus(row(points, index), point), 1.0, 0.0
        height, upward, turning = dot(offset, axis), dot(normal, axis), cross(offset, normal)
        if kind in (CONE, TORUS):
            outward = moved(offset, axis, -height)
            grow, flex = dot(normal, unit(outward)), 1.0
            if kind == CONE:
                flex = (math.sqrt(dot(outward, outward)) - radius) * sine + height * cosine
        falls = (dot(normal, first), dot(normal, second), upward, dot(turning, first), dot(turning, second), grow, flex)
        squared = (distance / noise) ** 2
        weight = math.sqrt(1 + squared) ** power / (1 + squared) * (power <= 2 or squared < _BOUND)
        stiffness = weight * (1 + max(power - 2, 0) * squared / (1 + squared))
        for i in range(7):
            sides[i] += weight * falls[i] * distance
            for j in range(i + 1):
                matrix[i, j] += stiffness * falls[i] * falls[j]


@inner
def _changed(surface: Surface, step: Floats) -> Surface:
    kind, point, axis, radius, _, _ = unpack(surface)
    first, second = square_to(axis)
    point = moved(moved(moved(point, first, step[0]), second, step[1]), axis, step[SLIDE])
    axis = unit(moved(moved(axis, second, -step[3]), first, step[4]))
    return make(kind, point, axis, radius + step[GROW], surface[BEND] + step[FLEX])
