"""A cloud's noise, and normals that stay sharp at edges. `near` is (N, K): each point's nearest, itself first."""

import numpy as np

from partwise.geometry import vectors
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
    put,
    row,
    unit,
    with_square,
)
from partwise.primitives import Vector
from partwise.shape import Floats, Ints

_TRIES = 24
_CLOSE, _QUANTILE, _TO_DEVIATION = 11, 0.35, 1.6
"""On a noisy plane, this quantile of the distance of the _CLOSE-th nearest point is the deviation over this factor."""


def estimate_noise(points: Floats, near: Ints) -> float:
    """The deviation along the normal, from the planes that pass closest to half of some points' neighbours.

    So edges and thin walls hardly count.
    """
    offsets = points[near[:: len(near) // 600 + 1]]
    offsets -= offsets[:, :1]
    first, second = np.random.default_rng(0).integers(1, near.shape[1], (2, _TRIES))
    normals = vectors.unit(np.cross(offsets[:, first], offsets[:, second]))
    distances = np.sort(np.abs(normals @ offsets.mT))[..., min(_CLOSE, near.shape[1] - 1)]
    least = distances.min(axis=1, where=vectors.norm(normals) > 0.5, initial=np.abs(offsets).max())
    return _TO_DEVIATION * float(np.quantile(least, _QUANTILE))


@inner
def _through_two(points: Floats, near: Ints, attempt: int) -> Vector:
    """The normal of a plane through a point and two of its neighbours, which differ with the `attempt`."""
    own, others = row(points, near[0]), len(near) - 1
    first, second = near[1 + attempt % min(7, others)], near[1 + (3 + 5 * attempt) % min(16, others)]
    return unit(cross(minus(row(points, first), own), minus(row(points, second), own)))


@compiled
def sharp_normals(points: Floats, near: Ints, noise: float) -> tuple[Floats, Floats]:
    """(N, 3) normals of either sign, and (N,) from 0 to 1, the share of its neighbours that each plane passes by.

    Each point starts from the best of some planes through it. Then it takes any neighbour's plane that does better,
    so that a face's plane spreads right up to its edge.
    """
    count = len(points)
    normals, middles, support = np.zeros((count, 3)), points.copy(), np.zeros(count)
    for sweep in range(2):
        for index in range(count):
            own, best, score = row(points, index), (row(points, index), (0.0, 0.0, 1.0)), -1.0
            for attempt in range(_TRIES if sweep == 0 else min(12, near.shape[1])):
                if sweep == 0:
                    middle, normal = own, _through_two(points, near[index], attempt)
                else:
                    middle, normal = row(middles, near[index, attempt]), row(normals, near[index, attempt])
                tried = _support(points, near[index], middle, normal, noise) * _closeness(
                    own, middle, normal, 2 * noise
                )
                if tried > score and dot(normal, normal) > 0.5:
                    best, score = (middle, normal), tried
            middle, normal = _settled(points, near[index], best[0], best[1], noise)
            put(middles, index, middle)
            put(normals, index, normal)
            support[index] = _support(points, near[index], middle, normal, noise) / near.shape[1]
    return normals, support


@inner
def _closeness(place: Vector, middle: Vector, normal: Vector, noise: float) -> float:
    """Tukey's weight, which ends at four deviations."""
    return max(0.0, 1 - (dot(minus(place, middle), normal) / (4 * noise)) ** 2) ** 2


@inner
def _support(points: Floats, near: Ints, middle: Vector, normal: Vector, noise: float) -> float:
    total = 0.0
    for other in near:
        total += _closeness(row(points, other), middle, normal, noise)
    return total


@inner
def _settled(points: Floats, near: Ints, middle: Vector, normal: Vector, noise: float) -> tuple[Vector, Vector]:
    """The plane of the neighbours that are close to this one."""
    total, first, second = 1e-9, ORIGIN, NO_MOMENTS
    for other in near:
        weight, offset = _closeness(row(points, other), middle, normal, noise), minus(row(points, other), middle)
        total, first, second = total + weight, moved(first, offset, weight), with_square(second, offset, weight)
    if total < 2.7:  # Fewer than three points.
        return middle, normal
    return moved(middle, first, 1 / total), least_direction(with_square(second, first, -1 / total))
