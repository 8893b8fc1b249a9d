"""The simplest surface that explains a patch. Costs are negative log likelihoods, in nats."""

import math
from typing import NamedTuple

import numpy as np

from partwise.fitting.least_squares import FREE_PARAMS, closed_form_fits, fit_plane, levenberg_marquardt
from partwise.fitting.primitives import (
    BEND,
    CONE,
    CYLINDER,
    DEGREES_OF_FREEDOM,
    KIND,
    PLANE,
    RADIUS,
    SPHERE,
    TORUS,
    SurfaceParams,
    UnpackedSurface,
    signed_distance,
    unpack_surface,
)
from partwise.geometry.jit import dot3, get_row3, jit_cached, jit_inline, set_row3
from partwise.shape import Floats, Ints, Vector

OUTLIER_COST = 4.5
"""The most that a point can cost: that of three deviations."""
KIND_PENALTIES = np.array([0.0, 8.0, 13.0, 18.0, 24.0])
"""What each kind costs more than a plane."""
_POINT_PENALTIES = np.array([0.0, 0.05, 0.09, 0.11, 0.14])
"""And for each point, as no real surface is exact, and more freedom always fits a little better."""
NOISE_SCALES = np.array([math.sqrt(math.gamma(1 / power) / math.gamma(3 / power)) for power in (2, 4, 6)])
"""For each power, the distance that costs one nat, in deviations."""
_MAX_RADIUS = 60.0
_MIN_RADIUS_STDS = 3
"""In deviations. A thinner tube would fit any narrow band of points."""


class NoiseModel(NamedTuple):
    """How far points stray from their surfaces.

    Attributes:
        std: of the distance.
        faceting: a second deviation, for points on the flat facets of a cylinder. Twice this where it curves both ways.
        normal_weight: what a normal costs for each squared sine by which it is off.
        power: the exponent of the errors' distribution: 2 if they are Gaussian, and 4 or 6 if they are bounded.
    """

    std: float
    faceting: float = 0.0
    normal_weight: float = 0.0
    power: int = 2


@jit_inline
def _residual_std(noise: NoiseModel, kind: int) -> float:
    return math.sqrt(noise.std**2 + (noise.faceting * (2 if kind >= SPHERE else 1)) ** 2)


@jit_inline
def point_cost(surface: UnpackedSurface, place: Vector, normal: Vector, noise: NoiseModel) -> float:
    distance, own = signed_distance(surface, place)
    cost = (distance / (NOISE_SCALES[noise.power // 2 - 1] * _residual_std(noise, surface[0]))) ** noise.power
    return min(cost + noise.normal_weight * (1 - dot3(own, normal) ** 2), OUTLIER_COST)


@jit_cached
def point_costs(surface: SurfaceParams, points: Floats, normals: Floats, noise: NoiseModel) -> Floats:
    """(N,) for (N, 3) points and normals."""
    own, costs = unpack_surface(surface), np.empty(len(points))
    tax = _POINT_PENALTIES[own[0]] + 0.5 * math.log(_residual_std(noise, own[0]) / _residual_std(noise, PLANE))
    for index in range(len(points)):
        costs[index] = min(
            tax + point_cost(own, get_row3(points, index), get_row3(normals, index), noise), OUTLIER_COST
        )
    return costs


@jit_cached
def subsample_rows(rows: Floats, members: Ints, most: int) -> Floats:
    """At most `most` of the members' (N, 3) rows, evenly through their order."""
    count = min(most, len(members))
    chosen = np.empty((count, 3))
    for index in range(count):
        set_row3(chosen, index, get_row3(rows, members[index * len(members) // count]))
    return chosen


@jit_cached
def select_surface(points: Floats, normals: Floats, known: Floats, noise: NoiseModel) -> SurfaceParams:
    """The cheapest of a robust fit of each kind, to (N, 3) points. The (K, WIDTH) `known` surfaces are hints."""
    best = robust_fit(fit_plane(points), points, noise)
    least = _total_cost(best, points, normals, noise)
    enough = 0.3 * len(points) / noise.power  # Well within the noise, nothing is gained by fitting better.
    if least < KIND_PENALTIES[CYLINDER] + enough:
        return best
    guesses = closed_form_fits(points, normals, known)
    for kind in (CYLINDER, SPHERE, CONE, TORUS):
        if (
            KIND_PENALTIES[kind] + _POINT_PENALTIES[kind] * len(points) + enough < least
            and len(points) > DEGREES_OF_FREEDOM[kind] + 2
        ):
            surface = robust_fit(guesses[kind], points, noise)
            cost = _total_cost(surface, points, normals, noise)
            if cost < least and is_valid_surface(surface, _MIN_RADIUS_STDS * noise.std):
                best, least = surface, cost
    return best


@jit_cached
def is_valid_surface(surface: SurfaceParams, least: float) -> bool:
    """Whether its numbers make a surface of its own kind, with no radius below `least`."""
    kind, radius, bend = surface[KIND], surface[RADIUS], surface[BEND]
    if kind == CONE:
        return 1e-3 < abs(bend) < math.pi / 2 - 1e-3 and abs(radius) < _MAX_RADIUS
    if kind == TORUS:
        return least < bend < _MAX_RADIUS / 6 and 0.02 * bend < radius < _MAX_RADIUS / 6
    return kind == PLANE or least < radius < _MAX_RADIUS


@jit_cached
def robust_fit(surface: SurfaceParams, points: Floats, noise: NoiseModel) -> SurfaceParams:
    """From far off, steps that shrug off outliers are short. So the scale starts wide."""
    own, miss = unpack_surface(surface), 0.0
    for index in range(len(points)):
        miss += abs(signed_distance(own, get_row3(points, index))[0]) / len(points)
    scale = 1.5 * _residual_std(noise, own[0])
    for stage in range(0 if miss > scale else 1, 2):
        surface = levenberg_marquardt(surface, points, FREE_PARAMS[own[0]], scale if stage else miss, 1, 5)
    if noise.power > 2:
        surface = levenberg_marquardt(surface, points, FREE_PARAMS[own[0]], scale, noise.power, 3)
    return surface


@jit_cached
def _total_cost(surface: SurfaceParams, points: Floats, normals: Floats, noise: NoiseModel) -> float:
    total = KIND_PENALTIES[int(surface[KIND])]
    for cost in point_costs(surface, points, normals, noise):
        total += cost
    return total
