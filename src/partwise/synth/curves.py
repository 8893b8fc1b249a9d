"""The polylines and outlines that `solids` sweeps, revolves and lofts."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from partwise.geometry.vectors import norm
from partwise.shape import Floats

Point: TypeAlias = tuple[float, float, float] | Floats
UnitProfile: TypeAlias = list[tuple[float, float]]
"""Radii and rising heights, as fractions of the whole."""


def stack_xyz(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> Floats:
    """(..., 3), from coordinates that broadcast together."""
    return np.stack(np.broadcast_arrays(x, y, z), axis=-1).astype(float)


def unit_circle(angles: Floats) -> Floats:
    """(n, 2) cosines and sines."""
    return np.column_stack([np.cos(angles), np.sin(angles)])


def level_circle(radius: float, height: float, count: int) -> Floats:
    """(count, 3) points at even steps about the Y axis, starting on +X."""
    x, z = radius * unit_circle(np.linspace(0, 2 * np.pi, count, endpoint=False)).T
    return stack_xyz(x, height, z)


def chaikin(corners: ArrayLike, rounds: int = 2, *, ring: bool = False) -> Floats:
    """Smooth an (n, k) polyline by Chaikin's corner cutting. Unless it is a `ring`, it keeps its ends."""
    points = np.asarray(corners, float)
    for _ in range(rounds):
        onward = np.roll(points, -1, axis=0)
        cut = np.stack([3 * points + onward, points + 3 * onward], axis=1).reshape(-1, points.shape[1]) / 4
        points = cut if ring else np.vstack([points[0], cut[1:-3], points[-1]])
    return points


def fillet_polyline(corners: Sequence[Point], radius: float) -> Floats:
    """A polyline with each inner corner replaced by a quadratic Bézier curve of five points."""
    line = np.array(corners, float)
    path = [line[:1]]
    for before, corner, after in zip(line, line[1:], line[2:], strict=False):
        start, end = (corner + min(radius / norm(to - corner), 0.45) * (to - corner) for to in (before, after))
        fraction = np.linspace(0, 1, 5)[:, None]
        path.append((1 - fraction) ** 2 * start + 2 * fraction * (1 - fraction) * corner + fraction**2 * end)
    return np.vstack([*path, line[-1]])


def parabolic_arc(start: Point, end: Point, bow: Point, along: Floats | float) -> Floats:
    """(..., 3) points, from 0 to 1 `along` a parabola whose middle lies `bow` off the straight line."""
    fraction = np.asarray(along)[..., None]
    return start + fraction * np.subtract(end, start) + 4 * fraction * (1 - fraction) * bow


def radius_at(profile: Floats, height: float) -> float:
    return float(np.interp(height, profile[:, 1], profile[:, 0]))


def circumscribed_polygon(sides: int) -> Floats:
    """(sides, 2) corners of the regular polygon around the unit circle."""
    return unit_circle((np.arange(sides) + 0.5) * 2 * np.pi / sides) / np.cos(np.pi / sides)


def rounded_rectangles(sizes: Floats, radii: Floats, sides: int) -> Floats:
    """(n, sides, 2) rectangles of (n, 2) sizes, with corners of (n,) radii."""
    circle = circumscribed_polygon(sides)
    return np.sign(circle) * (sizes / 2 - radii[:, None])[:, None] + circle * radii[:, None, None]


def square_to_disc(u: Floats | float, v: Floats | float, roundness: float) -> tuple[Floats, Floats]:
    """Pull in the corners of the square from -1 to 1 (elliptical grid mapping). A `roundness` of 1 gives a disc."""
    return u * np.sqrt(1 - roundness * np.square(v) / 2), v * np.sqrt(1 - roundness * np.square(u) / 2)
