"""Choosing the kind of a patch's surface by penalised likelihood. Costs are negative log likelihoods, in nats."""

import math
from typing import NamedTuple

import numpy as np

from partwise.fitting import least_squares, primitives
from partwise.fitting.least_squares import FREE_PARAMS, GAUSSIAN, PSEUDO_HUBER, levenberg_marquardt
from partwise.fitting.primitives import CONE, CYLINDER, KIND, PLANE, SPHERE, TORUS, SurfaceParams, unpack_surface
from partwise.geometry.jit import dot3, get_row3, jit_cached, jit_inline, set_row3
from partwise.shape import Floats, Ints, Vector

OUTLIER_COST = 4.5  # A point's cost is truncated here, at three standard deviations.
KIND_PENALTIES = np.array([0.0, 8.0, 13.0, 18.0, 24.0])
_POINT_PENALTIES = np.array([0.0, 0.05, 0.09, 0.11, 0.14])
"""Each kind also pays for each point, as no real surface is exact and more parameters always fit a little better."""
NOISE_SCALES = np.array([math.sqrt(math.gamma(1 / power) / math.gamma(3 / power)) for power in (2, 4, 6)])
"""The distance that costs one nat, in standard deviations, for each power of the generalised Gaussian."""
LOSS_SCALE_STDS = 1.5  # The scale of a robust loss.
_MAX_RADIUS = 60.0
_MIN_RADIUS_STDS = 3  # A thinner tube would fit any narrow band of points.


class NoiseModel(NamedTuple):
    """The generalised Gaussian distribution of the points' distances from their surfaces."""

    std: float
    faceting: float = 0.0  # A second std, for points on a cylinder's flat facets. It doubles on a sphere or a torus.
    normal_weight: float = 0.0  # The cost of a normal, per squared sine of its error.
    power: int = GAUSSIAN  # 4 or 6 if the noise is bounded.


@jit_cached
def select_surface(points: Floats, normals: Floats, hints: Floats, noise: NoiseModel) -> SurfaceParams:
    """Fit each kind robustly to (N, 3) points, and return the cheapest. `hints` is as in `closed_form_fits`."""
    best = robust_fit(least_squares.fit_plane(points), points, noise)
    best_cost = _total_cost(best, points, normals, noise)
    noise_floor = 0.3 * len(points) / noise.power  # Well within the noise, nothing is gained by fitting better.
    if best_cost < KIND_PENALTIES[CYLINDER] + noise_floor:
        return best
    initial_fits = least_squares.closed_form_fits(points, normals, hints)
    for kind in (CYLINDER, SPHERE, CONE, TORUS):
        lower_bound = KIND_PENALTIES[kind] + _POINT_PENALTIES[kind] * len(points) + noise_floor
        if lower_bound < best_cost and len(points) > primitives.DEGREES_OF_FREEDOM[kind] + 2:
            surface = robust_fit(initial_fits[kind], points, noise)
            cost = _total_cost(surface, points, normals, noise)
            if cost < best_cost and is_valid_surface(surface, _MIN_RADIUS_STDS * noise.std):
                best, best_cost = surface, cost
    return best


@jit_cached
def robust_fit(surface: SurfaceParams, points: Floats, noise: NoiseModel) -> SurfaceParams:
    """Refine under a pseudo-Huber loss. Its steps are short from far off, so its scale starts at the mean distance."""
    unpacked, mean_distance = unpack_surface(surface), 0.0
    for i in range(len(points)):
        mean_distance += abs(primitives.signed_distance(unpacked, get_row3(points, i))[0]) / len(points)
    is_free, scale = FREE_PARAMS[unpacked[0]], LOSS_SCALE_STDS * _residual_std(noise, unpacked[0])
    if mean_distance > scale:
        surface = levenberg_marquardt(surface, points, is_free, mean_distance, PSEUDO_HUBER, 5)
    surface = levenberg_marquardt(surface, points, is_free, scale, PSEUDO_HUBER, 5)
    return levenberg_marquardt(surface, points, is_free, scale, noise.power, 3) if noise.power > GAUSSIAN else surface


@jit_cached
def is_valid_surface(surface: SurfaceParams, min_radius: float) -> bool:
    """Whether it has not degenerated into a simpler kind, and has no radius below `min_radius`."""
    kind, radius, bend = surface[KIND], surface[primitives.RADIUS], surface[primitives.BEND]
    if kind == CONE:
        return 1e-3 < abs(bend) < math.pi / 2 - 1e-3 and abs(radius) < _MAX_RADIUS
    if kind == TORUS:
        return min_radius < bend < _MAX_RADIUS / 6 and 0.02 * bend < radius < _MAX_RADIUS / 6
    return kind == PLANE or min_radius < radius < _MAX_RADIUS


@jit_inline
def point_cost(surface: primitives.UnpackedSurface, point: Vector, normal: Vector, noise: NoiseModel) -> float:
    distance, surface_normal = primitives.signed_distance(surface, point)
    cost = (distance / (NOISE_SCALES[noise.power // 2 - 1] * _residual_std(noise, surface[0]))) ** noise.power
    return min(cost + noise.normal_weight * (1 - dot3(surface_normal, normal) ** 2), OUTLIER_COST)


@jit_cached
def point_costs(surface: SurfaceParams, points: Floats, normals: Floats, noise: NoiseModel) -> Floats:
    """(N,) the truncated cost of each of (N, 3) points and normals, with the kind's penalty for a point."""
    unpacked, kind, costs = unpack_surface(surface), int(surface[KIND]), np.empty(len(points))
    penalty = _POINT_PENALTIES[kind] + 0.5 * math.log(_residual_std(noise, kind) / _residual_std(noise, PLANE))
    for i in range(len(points)):
        costs[i] = min(penalty + point_cost(unpacked, get_row3(points, i), get_row3(normals, i), noise), OUTLIER_COST)
    return costs


@jit_cached
def subsample_rows(rows: Floats, members: Ints, max_count: int) -> Floats:
    """At most `max_count` of the members' (N, 3) rows, evenly spaced in their order."""
    count = min(max_count, len(members))
    chosen = np.empty((count, 3))
    for i in range(count):
        set_row3(chosen, i, get_row3(rows, members[i * len(members) // count]))
    return chosen


@jit_cached
def _total_cost(surface: SurfaceParams, points: Floats, normals: Floats, noise: NoiseModel) -> float:
    total = KIND_PENALTIES[int(surface[KIND])]
    for cost in point_costs(surface, points, normals, noise):
        total += cost
    return total


@jit_inline
def _residual_std(noise: NoiseModel, kind: int) -> float:
    return math.sqrt(noise.std**2 + (noise.faceting * (2 if kind >= SPHERE else 1)) ** 2)
