"""Robust normal estimation that stays sharp at edges, compiled by Numba."""

import numpy as np

from partwise.geometry import jit
from partwise.geometry.jit import dot3, get_row3, jit_cached, jit_inline, sub3
from partwise.shape import Floats, Ints, Vector

_PLANE_TRIALS, _PROPAGATION_NEIGHBOURS = 24, 12
_TUKEY_CUTOFF = 4  # In standard deviations.
_MIN_PLANE_WEIGHT = 2.7  # About three points.


@jit_cached
def estimate_robust_normals(points: Floats, neighbours: Ints, noise: float) -> tuple[Floats, Floats]:
    """(N, 3) normals of either sign, by RANSAC and propagation; and (N,) the fraction of neighbours on each plane.

    Each point starts from the best of a few planes through it. Then it takes any neighbour's plane that does better, so
    that a face's plane extends right up to its edge. `neighbours` is (N, K): each point's nearest, itself first.
    """
    count = len(points)
    normals, centres, support = np.zeros((count, 3)), points.copy(), np.zeros(count)
    for sweep in range(2):
        for index in range(count):
            point, near = get_row3(points, index), neighbours[index]
            best, best_score = (point, (0.0, 0.0, 1.0)), -1.0
            for trial in range(_PLANE_TRIALS if sweep == 0 else min(_PROPAGATION_NEIGHBOURS, len(near))):
                if sweep == 0:
                    centre, normal = point, _candidate_normal(points, near, trial)
                else:
                    centre, normal = get_row3(centres, near[trial]), get_row3(normals, near[trial])
                score = _support(points, near, centre, normal, noise) * _tukey_weight(point, centre, normal, 2 * noise)
                if score > best_score and dot3(normal, normal) > 0.5:
                    best, best_score = (centre, normal), score
            centre, normal = _refit_plane(points, near, best[0], best[1], noise)
            jit.set_row3(centres, index, centre)
            jit.set_row3(normals, index, normal)
            support[index] = _support(points, near, centre, normal, noise) / len(near)
    return normals, support


@jit_inline
def _candidate_normal(points: Floats, near: Ints, trial: int) -> Vector:
    """The normal of a plane through a point and two of its neighbours, which differ with the `trial`."""
    point, count = get_row3(points, near[0]), len(near) - 1
    first, second = near[1 + trial % min(7, count)], near[1 + (3 + 5 * trial) % min(16, count)]
    return jit.unit3(jit.cross3(sub3(get_row3(points, first), point), sub3(get_row3(points, second), point)))


@jit_inline
def _tukey_weight(point: Vector, centre: Vector, normal: Vector, noise: float) -> float:
    return max(0.0, 1 - (dot3(sub3(point, centre), normal) / (_TUKEY_CUTOFF * noise)) ** 2) ** 2


@jit_inline
def _support(points: Floats, near: Ints, centre: Vector, normal: Vector, noise: float) -> float:
    total = 0.0
    for neighbour in near:
        total += _tukey_weight(get_row3(points, neighbour), centre, normal, noise)
    return total


@jit_inline
def _refit_plane(points: Floats, near: Ints, centre: Vector, normal: Vector, noise: float) -> tuple[Vector, Vector]:
    """One step of reweighted least squares: the plane of the neighbours that are close to this plane."""
    total, first, second = 1e-9, jit.ZERO3, jit.ZERO_SYMMETRIC3
    for neighbour in near:
        point = get_row3(points, neighbour)
        weight, offset = _tukey_weight(point, centre, normal, noise), sub3(point, centre)
        total, first, second = total + weight, jit.axpy3(first, offset, weight), jit.add_outer3(second, offset, weight)
    if total < _MIN_PLANE_WEIGHT:
        return centre, normal
    return jit.axpy3(centre, first, 1 / total), jit.smallest_eigenvector(jit.add_outer3(second, first, -1 / total))
