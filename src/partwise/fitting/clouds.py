"""A cloud's working copy for fitting: as dense as its noise makes worthwhile, with neighbours and normals."""

from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from partwise.errors import PartwiseError
from partwise.fitting.rounding import grid_step
from partwise.geometry.clouds import usable_points
from partwise.geometry.normals import estimate_noise, sharp_normals
from partwise.geometry.vectors import dot, unit
from partwise.shape import Floats, Ints, Shape

NEAR = 24
LEAST_POINTS, MOST_POINTS = 12, 150_000
LEAST_NOISE = 4e-4
"""A cloud that was sampled from a mesh has no noise, but its facets lie about this far from the true surfaces."""
_FEWEST = 1000
_ENOUGH, _BLURRED = 9000, 0.06
"""Down to so many points, a cloud is thinned while its noise is more than this share of a neighbourhood's radius."""


class Placing(NamedTuple):
    """Where the working copy's origin is in the file, and how long its unit."""

    centre: Floats
    scale: float

    @classmethod
    def of(cls, points: Floats) -> Self:
        """So that (N, 3) points have a root-mean-square radius of 1/2."""
        centre = points.mean(axis=0)
        return cls(centre, 2 * float(np.sqrt(np.square(points - centre).sum(axis=1).mean())))

    def inward(self, points: Floats) -> Floats:
        return (points - self.centre) / self.scale


class Cloud(NamedTuple):
    """N points about the origin.

    Attributes:
        normals: (N, 3) the file's, or else estimated and of either sign.
        support: (N,) the share of its neighbours that lie in each point's tangent plane.
        near: (N, NEAR) each point's nearest, itself first.
        spacing: the side of the square of surface that a typical point has to itself.
        noise: the deviation along the normal, as estimated or given. It may be all but zero.
        has_normals: whether the normals are the file's.
    """

    points: Floats
    normals: Floats
    support: Floats
    near: Ints
    spacing: float
    noise: float
    has_normals: bool

    @classmethod
    def measure(cls, points: Floats, normals: Floats | None, noise: float | None = None) -> Self:
        """Normals that the points belie, such as colours in their columns, are dropped."""
        distances, near = KDTree(points, balanced_tree=False).query(points, min(NEAR, len(points)), workers=-1)
        spacing = float(np.median(distances[:, -1]) * np.sqrt(np.pi / near.shape[1]))
        noise = estimate_noise(points, near) if noise is None else noise
        estimated, support = sharp_normals(points, near, max(noise, LEAST_NOISE))
        if normals is not None and np.median(np.abs(dot(normals, estimated))[support >= np.median(support)]) > 0.9:
            return cls(points, normals, support, near, spacing, noise, True)
        return cls(points, estimated, support, near, spacing, noise, False)


def working_cloud(shape: Shape, noise: float | None = None, most: int = MOST_POINTS) -> tuple[Cloud, Ints, Placing]:
    """Also (N,) which of the file's points it holds. `noise` is in the file's units."""
    usable, has_normals = usable_points(shape)
    if len(usable) < LEAST_POINTS:
        raise PartwiseError(f"has only {len(usable)} distinct points, and a fit needs at least {LEAST_POINTS}")
    placing = Placing.of(shape.vertices[usable])
    points = placing.inward(shape.vertices[usable])
    width = np.sqrt(abs(np.linalg.eigvalsh(points.T @ points / len(points))[1]))
    if width < np.clip(2 / len(points), 3e-4, 0.01):  # Less than the gaps along it.
        raise PartwiseError("its points lie on a line, so no surface fits them")
    # Rounding leaves terraces, which would pass for faces. With as much again at random, it is plain noise.
    points += grid_step(points) * np.random.default_rng(0).uniform(-0.5, 0.5, points.shape)
    kept, noise = _thinned(points, most), noise and min(max(noise / placing.scale, 1e-9), 1.0)
    normals = unit(shape.normals[usable[kept]]) if shape.normals is not None and has_normals else None
    return Cloud.measure(points[kept], normals, noise), usable[kept], placing


def _thinned(points: Floats, most: int) -> Ints:
    """Ascending indices. Crowded places lose points first."""
    _, cell, counts = np.unique(np.floor(points * 24) @ [1, 2**12, 2**24], return_inverse=True, return_counts=True)
    crowding = counts[cell].clip(np.median(counts[cell]) / 3)  # Stray points are alone too.
    order, count = np.argsort(np.random.default_rng(0).random(len(points)) * crowding), min(len(points), most)
    while count > _FEWEST:
        some = points[order[:count]]
        distances, near = KDTree(some, balanced_tree=False).query(some[:: count // 300], NEAR)
        offsets = some[near] - some[near].mean(axis=1, keepdims=True)
        spreads = np.linalg.eigvalsh(offsets.mT @ offsets)
        if np.median(spreads[:, 1] / spreads[:, 2]) < 0.15:  # Neighbours are on one line of a scanner's sweep.
            count //= 2
        elif count > _ENOUGH and estimate_noise(some, near) > _BLURRED * np.median(distances[:, -1]):
            count = max(count // 2, _ENOUGH)
        else:
            break
    return np.sort(order[:count])
