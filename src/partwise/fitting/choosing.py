"""The simplest surface that explains a patch. Costs are negative log likelihoods, in nats."""

import math
from typing import NamedTuple

import numpy as np

from partwise.fitting.guessing import guess_each, guess_plane
from partwise.fitting.refining import CHANGES, refine
from partwise.fitting.surfaces import (
    BEND,
    CONE,
    CYLINDER,
    FREEDOMS,
    KIND,
    PLANE,
    RADIUS,
    SPHERE,
    TORUS,
    Surface,
    Unpacked,
    nearest,
    unpack,
)
from partwise.geometry.compiled import compiled, dot, inner, put, row
from partwise.primitives import Vector
from partwise.shape import Floats, Ints

OUTLIER = 4.5
"""The most that a point can cost: that of three deviations."""
PRICES = np.array([0.0, 8.0, 13.0, 18.0, 24.0])
"""What each kind costs more than a plane."""
_TAXES = np.array([0.0, 0.05, 0.09, 0.11, 0.14])
"""And for each point, as no real surface is exact, and more freedom always fits a little better."""
WIDTHS = np.array([math.sqrt(math.gamma(1 / power) / math.gamma(3 / power)) for power in (2, 4, 6)])
"""For each power, the distance that costs one nat, in deviations."""
_LARGEST = 60.0
_THINNEST = 3
"""In deviations. A thinner tube would fit any narrow band of points."""


class Noise(NamedTuple):
    """How far points stray from their surfaces.

    Attributes:
        deviation: of the distance.
        faceting: a second deviation, for points on the flat facets of a cylinder. Twice this where it curves both ways.
        trust: what a normal costs for each squared sine by which it is off.
        power: the exponent of the errors' distribution: 2 if they are Gaussian, and 4 or 6 if they are bounded.
    """

    deviation: float
    faceting: float = 0.0
    trust: float = 0.0
    power: int = 2


@inner
def spread(noise: Noise, kind: int) -> float:
    return math.sqrt(noise.deviation**2 + (noise.faceting * (2 if kind >= SPHERE else 1)) ** 2)


@inner
def point_cost(surface: Unpacked, place: Vector, normal: Vector, noise: Noise) -> float:
    distance, own = nearest(surface, place)
    cost = (distance / (WIDTHS[noise.power // 2 - 1] * spread(noise, surface[0]))) ** noise.power
    return min(cost + noise.trust * (1 - dot(own, normal) ** 2), OUTLIER)


@compiled
def point_costs(surface: Surface, points: Floats, normals: Floats, noise: Noise) -> Floats:
    """(N,) for (N, 3) points and normals."""
    own, costs = unpack(surface), np.empty(len(points))
    tax = _TAXES[own[0]] + 0.5 * math.log(spread(noise, own[0]) / spread(noise, PLANE))
    for index in range(len(points)):
        costs[index] = min(tax + point_cost(own, row(points, index), row(normals, index), noise), OUTLIER)
    return costs


@compiled
def some_of(rows: Floats, members: Ints, most: int) -> Floats:
    """At most `most` of the members' (N, 3) rows, evenly through their order."""
    count = min(most, len(members))
    chosen = np.empty((count, 3))
    for index in range(count):
        put(chosen, index, row(rows, members[index * len(members) // count]))
    return chosen


@compiled
def choose(points: Floats, normals: Floats, known: Floats, noise: Noise) -> Surface:
    """The cheapest of a robust fit of each kind, to (N, 3) points. The (K, WIDTH) `known` surfaces are hints."""
    best = fitted(guess_plane(points), points, noise)
    least = _total(best, points, normals, noise)
    enough = 0.3 * len(points) / noise.power  # Well within the noise, nothing is gained by fitting better.
    if least < PRICES[CYLINDER] + enough:
        return best
    guesses = guess_each(points, normals, known)
    for kind in (CYLINDER, SPHERE, CONE, TORUS):
        if PRICES[kind] + _TAXES[kind] * len(points) + enough < least and len(points) > FREEDOMS[kind] + 2:
            surface = fitted(guesses[kind], points, noise)
            cost = _total(surface, points, normals, noise)
            if cost < least and is_sound(surface, _THINNEST * noise.deviation):
                best, least = surface, cost
    return best


@compiled
def is_sound(surface: Surface, least: float) -> bool:
    """Whether its numbers make a surface of its own kind, with no radius below `least`."""
    kind, radius, bend = surface[KIND], surface[RADIUS], surface[BEND]
    if kind == CONE:
        return 1e-3 < abs(bend) < math.pi / 2 - 1e-3 and abs(radius) < _LARGEST
    if kind == TORUS:
        return least < bend < _LARGEST / 6 and 0.02 * bend < radius < _LARGEST / 6
    return kind == PLANE or least < radius < _LARGEST


@compiled
def fitted(surface: Surface, points: Floats, noise: Noise) -> Surface:
    """From far off, steps that shrug off outliers are short. So the scale starts wide."""
    own, miss = unpack(surface), 0.0
    for index in range(len(points)):
        miss += abs(nearest(own, row(points, index))[0]) / len(points)
    scale = 1.5 * spread(noise, own[0])
    for stage in range(0 if miss > scale else 1, 2):
        surface = refine(surface, points, CHANGES[own[0]], scale if stage else miss, 1, 5)
    if noise.power > 2:
        surface = refine(surface, points, CHANGES[own[0]], scale, noise.power, 3)
    return surface


@compiled
def _total(surface: Surface, points: Floats, normals: Floats, noise: Noise) -> float:
    total = PRICES[int(surface[KIND])]
    for cost in point_costs(surface, points, normals, noise):
        total += cost
    return total
