"""Tangent planes of a cloud whose walls may lie closer together than its points do, as a cabinet's do.

`near` is (N, K): each point's nearest, itself first. `slab` is how far from its plane a point may lie.
"""

from typing import NamedTuple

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
from partwise.geometry.normals import estimate_noise
from partwise.primitives import Vector
from partwise.shape import Floats, Ints

_MOST_DIRECTIONS, _LEAST_SHARE = 10, 0.012
_FACETS = 0.03
"""With no noise, a slab is this share of a neighbourhood's radius."""


class Planes(NamedTuple):
    """(N, 3) normals of either sign, and (D, 3) the directions that many of them share, the commonest first."""

    normals: Floats
    directions: Floats
    slab: float


def tangent_planes(points: Floats, near: Ints, radius: float) -> Planes:
    """`radius` is that of a typical neighbourhood.

    A few points cannot tell a wall from a slanted cut through two walls. A direction that the whole cloud shares can.
    """
    noise, normals = estimate_noise(points, near[:, :24]), np.zeros_like(points)
    slab, some = np.hypot(3 * noise, _FACETS * radius), np.arange(0, len(points), len(points) // 1500 + 1)
    _sweep(points, near, some, 2 * slab, normals, np.zeros((0, 3)), 0)
    directions = main_directions(normals[some])[:3]
    for _ in range(3):
        _sharpen(points, near, some, slab, normals, directions)
    slab = np.hypot(3 * min(noise, _noise_of_walls(points, near[some], normals[some], directions)), _FACETS * radius)
    _sweep(points, near, np.arange(len(points)), slab, normals, directions, 6)
    directions = main_directions(normals[some])
    for _ in range(3):
        _sharpen(points, near, some, slab, normals, directions)
    _sweep(points, near, np.arange(len(points))[::-1].copy(), slab, normals, directions, 0)
    return Planes(normals, directions, float(slab))


def _noise_of_walls(points: Floats, near: Ints, normals: Floats, directions: Floats) -> float:
    """The deviation, from the width of the peak that a wall makes among its neighbours' heights."""
    cosines = np.abs(normals @ directions.T)
    if (on_wall := np.flatnonzero(cosines.max(axis=1, initial=0) > 0.995)).size < 50:
        return np.inf
    steps = points[near[on_wall, 1:]] - points[near[on_wall, :1]]
    heights = np.sort(np.abs(steps @ directions[cosines[on_wall].argmax(axis=1), :, None]), axis=None)
    ranks = np.linspace(0.06 * len(heights), len(heights) - 1, 100).astype(int)
    # Twice the height holds 1.7 times as much of a normal distribution at 0.6 deviations, and a step has two ends.
    is_past = np.searchsorted(heights, 2 * heights[ranks]) <= 1.7 * ranks
    return float(heights[ranks[is_past.argmax()]] / 0.6 / np.sqrt(2))


def main_directions(normals: Floats) -> Floats:
    """(D, 3) the modes of (N, 3) unit normals of either sign."""
    left, found = normals, list[Floats]()
    least = max(3, _LEAST_SHARE * len(left))
    while len(found) < _MOST_DIRECTIONS and len(left):
        tries = left[:: len(left) // 100 + 1]
        direction = tries[(np.abs(tries @ left.T) > 0.997).sum(axis=1).argmax()]
        for width in 0.99, 0.997, 0.999:
            cosines = left @ direction
            direction = direction + (cosines * (np.abs(cosines) > width)) @ left
            direction /= np.linalg.norm(direction)
        cosines = np.abs(left @ direction)
        if np.sum(cosines > 0.997) < least:
            break
        found.append(direction)
        left = left[cosines < 0.992]
    return np.array(found).reshape(-1, 3)


def main_axes(directions: Floats) -> Floats:
    """(D, 3) the commonest normals, and the directions that are square to two of them."""
    axes = list(directions[:4])
    for first, second in (0, 1), (0, 2), (1, 2):
        if (
            second < len(directions)
            and np.abs(np.array(axes) @ (own := vectors.unit(np.cross(directions[first], directions[second])))).max()
            < 0.998
        ):
            axes.append(own)
    return np.array(axes).reshape(-1, 3)


@inner
def _support(offsets: Floats, normal: Vector) -> float:
    """`offsets` is (3, K), in slabs."""
    total = 0.0
    for rank in range(offsets.shape[1]):
        height = offsets[0, rank] * normal[0] + offsets[1, rank] * normal[1] + offsets[2, rank] * normal[2]
        total += max(0.0, 1 - height * height)
    return total


@inner
def _fitted(offsets: Floats, normal: Vector, width: float) -> Vector:
    """The normal of the neighbours that lie within so many slabs of a plane."""
    total, first, second = 1e-9, ORIGIN, NO_MOMENTS
    for rank in range(offsets.shape[1]):
        offset = offsets[0, rank], offsets[1, rank], offsets[2, rank]
        weight = max(0.0, 1 - (dot(offset, normal) / width) ** 2)
        total, first, second = total + weight, moved(first, offset, weight), with_square(second, offset, weight)
    return least_direction(with_square(second, first, -1 / total)) if total > 3.5 else normal


@compiled
def _sweep(
    points: Floats, near: Ints, chosen: Ints, slab: float, normals: Floats, directions: Floats, triples: int
) -> None:
    """Give each point the best of its neighbours' normals, of planes through it, and of the `directions`."""
    size = near.shape[1]
    offsets = np.zeros((3, size))
    for index in chosen:
        for rank in range(size):
            for axis in range(3):
                offsets[axis, rank] = (points[near[index, rank], axis] - points[index, axis]) / slab
        best = _fitted(offsets, (0.0, 0.0, 1.0), 1e9)
        score = _support(offsets, best)
        for attempt in range(triples + min(8, size)):
            if attempt < triples:
                first, second = (1 + attempt) % size, (3 + 5 * attempt % 11) % size
                normal = unit(cross(row(offsets.T, first), row(offsets.T, second)))
            else:
                normal = row(normals, near[index, attempt - triples])
            tried = _support(offsets, normal) * dot(normal, normal)
            if tried > score:
                best, score = normal, tried
        best = _fitted(offsets, best, 1.5)
        score = 0.85 * _support(offsets, best) - 1.5  # A free plane passes through any two neighbours.
        for rank in range(len(directions)):
            tried = _support(offsets, row(directions, rank))
            if tried > score:
                best, score = row(directions, rank), tried
        put(normals, index, best)


@compiled
def _sharpen(points: Floats, near: Ints, chosen: Ints, slab: float, normals: Floats, directions: Floats) -> None:
    """Make each direction square to the steps between neighbours on its planes."""
    for rank in range(len(directions)):
        direction, sums = row(directions, rank), NO_MOMENTS
        for index in chosen:
            if abs(dot(row(normals, index), direction)) > 0.998:
                for other in near[index]:
                    step = minus(row(points, other), row(points, index))
                    sums = with_square(sums, step, max(0.0, 1 - (dot(step, direction) / slab) ** 2))
        if abs(dot(least_direction(sums), direction)) > 0.99:
            put(directions, rank, least_direction(sums))
