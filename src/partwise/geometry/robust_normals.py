"""A cloud's noise, and normals that stay sharp at edges. `near` is (N, K): each point's nearest, itself first."""

import numpy as np

from partwise.geometry.jit import (
    ZERO3,
    ZERO_SYMMETRIC3,
    add_outer3,
    axpy3,
    cross3,
    dot3,
    get_row3,
    jit_cached,
    jit_inline,
    set_row3,
    smallest_eigenvector,
    sub3,
    unit3,
)
from partwise.geometry.normals import PLANE_TRIALS
from partwise.shape import Floats, Ints, Vector


@jit_inline
def _candidate_normal(points: Floats, near: Ints, attempt: int) -> Vector:
    """The normal of a plane through a point and two of its neighbours, which differ with the `attempt`."""
    own, others = get_row3(points, near[0]), len(near) - 1
    first, second = near[1 + attempt % min(7, others)], near[1 + (3 + 5 * attempt) % min(16, others)]
    return unit3(cross3(sub3(get_row3(points, first), own), sub3(get_row3(points, second), own)))


@jit_cached
def estimate_robust_normals(points: Floats, near: Ints, noise: float) -> tuple[Floats, Floats]:
    """(N, 3) normals of either sign, and (N,) from 0 to 1, the share of its neighbours that each plane passes by.

    Each point starts from the best of some planes through it. Then it takes any neighbour's plane that does better,
    so that a face's plane spreads right up to its edge.
    """
    count = len(points)
    normals, middles, support = np.zeros((count, 3)), points.copy(), np.zeros(count)
    for sweep in range(2):
        for index in range(count):
            own, best, score = get_row3(points, index), (get_row3(points, index), (0.0, 0.0, 1.0)), -1.0
            for attempt in range(PLANE_TRIALS if sweep == 0 else min(12, near.shape[1])):
                if sweep == 0:
                    middle, normal = own, _candidate_normal(points, near[index], attempt)
                else:
                    middle, normal = get_row3(middles, near[index, attempt]), get_row3(normals, near[index, attempt])
                tried = _plane_support(points, near[index], middle, normal, noise) * _tukey_weight(
                    own, middle, normal, 2 * noise
                )
                if tried > score and dot3(normal, normal) > 0.5:
                    best, score = (middle, normal), tried
            middle, normal = _refit_plane(points, near[index], best[0], best[1], noise)
            set_row3(middles, index, middle)
            set_row3(normals, index, normal)
            support[index] = _plane_support(points, near[index], middle, normal, noise) / near.shape[1]
    return normals, support


@jit_inline
def _tukey_weight(place: Vector, middle: Vector, normal: Vector, noise: float) -> float:
    """Tukey's weight, which ends at four deviations."""
    return max(0.0, 1 - (dot3(sub3(place, middle), normal) / (4 * noise)) ** 2) ** 2


@jit_inline
def _plane_support(points: Floats, near: Ints, middle: Vector, normal: Vector, noise: float) -> float:
    total = 0.0
    for other in near:
        total += _tukey_weight(get_row3(points, other), middle, normal, noise)
    return total


@jit_inline
def _refit_plane(points: Floats, near: Ints, middle: Vector, normal: Vector, noise: float) -> tuple[Vector, Vector]:
    """The plane of the neighbours that are close to this one."""
    total, first, second = 1e-9, ZERO3, ZERO_SYMMETRIC3
    for other in near:
        weight, offset = (
            _tukey_weight(get_row3(points, other), middle, normal, noise),
            sub3(get_row3(points, other), middle),
        )
        total, first, second = total + weight, axpy3(first, offset, weight), add_outer3(second, offset, weight)
    if total < 2.7:  # Fewer than three points.
        return middle, normal
    return axpy3(middle, first, 1 / total), smallest_eigenvector(add_outer3(second, first, -1 / total))
