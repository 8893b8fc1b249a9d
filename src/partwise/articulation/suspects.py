"""The points that no body found so far explains, and the case that they make for a proposed joint."""

from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from partwise.articulation.surfels import landings
from partwise.articulation.views import Pair
from partwise.geometry.rigid import carried
from partwise.geometry.vectors import dot
from partwise.shape import Floats, Ints

_MOST, _LINKS = 400, 8


class Suspects(NamedTuple):
    """A sample of one pose's changed points.

    Attributes:
        chosen: (n,) which they are.
        weights: (n,) the share of the pose that each stands for.
        near: (n, _LINKS) the nearest among them, and `links` how surely each of those is on the same thing.
        changed: (N,) from 0 to 1, for every point of the pose.
        hidden: (n,) the other pose's cover of where each would be if it had stayed.
    """

    chosen: Ints
    weights: Floats
    near: Ints
    links: Floats
    changed: Floats
    hidden: Floats

    @classmethod
    def among(cls, pair: Pair, side: int, changed: Floats, whole: Floats, rng: Generator) -> Self:
        surfels, every = pair[side].surfels, np.flatnonzero(changed > 0.3)
        if len(every) < _LINKS:
            every = np.argpartition(-changed, _LINKS)[:_LINKS]
        chosen = rng.permutation(every)[:_MOST]
        points, normals = surfels.points[chosen], surfels.normals[chosen]
        gaps, near = KDTree(points).query(points, _LINKS)
        reach = surfels.reach[chosen, None] * np.sqrt(len(every) / len(chosen))
        links = np.exp(-np.square(gaps / (3 * reach))) * (0.2 + dot(normals[near], normals[:, None]) ** 4)
        weights = (changed[chosen] + 1e-3) * len(every) / len(chosen) / len(changed)
        hidden = pair[1 - side].cover.at(carried(np.linalg.inv(whole) if side else whole, points))
        return cls(chosen, weights, near, links / links.sum(axis=1, keepdims=True), changed, hidden)


class Case(NamedTuple):
    """For each pose, (n,) how well each suspect lands, and (n,) how much of that is on changed points.

    `support` is (m, 3): those of both poses that land, where the first pose has them.
    """

    fits: list[Floats]
    mutual: list[Floats]
    gain: float
    support: Floats

    @classmethod
    def of(cls, pair: Pair, suspects: list[Suspects], motion: Floats) -> Self:
        fits, mutual, support, back = [], [], [], np.linalg.inv(motion)
        for side, own in enumerate(suspects):
            around, overlaps, _ = landings(pair[side].surfels, pair[1 - side].surfels, (motion, back)[side], own.chosen)
            total = overlaps.sum(axis=1)
            fits.append(np.minimum(1, total / 1.5))
            mutual.append(fits[-1] * dot(overlaps, suspects[1 - side].changed[around]) / (total + 1e-6))
            support.append(pair[side].surfels.points[own.chosen[total > 0.75]])
        gain = sum(own.weights @ (fits[side] + mutual[side]) / 4 for side, own in enumerate(suspects))
        return cls(fits, mutual, float(gain), np.vstack([support[0], carried(back, support[1])]))
