"""A point cloud's working copy: without repeats or outliers, of even density, and of bounded size."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from partwise.errors import PartwiseError
from partwise.geometry.pieces import row_ids
from partwise.geometry.vectors import norm, unit
from partwise.shape import Floats, Ints, Shape

MOST_POINTS = 10_000
_MOST_CANDIDATES = 50_000
_NEIGHBOURS = 8
_OUTLIER = 3.5
"""A point is stray if its neighbours are this many times as far off as is usual in the cloud."""


class CleanCloud(NamedTuple):
    """Points about the origin, with a root-mean-square radius of 1/2, in an order that depends on geometry alone.

    Attributes:
        points: (N, 3) float32.
        normals: (N, 3) of unit length and either sign, if the file has a usable one for every point.
        kept: (N,) which of the file's points these are.
        point_of: (V,) for each of the file's points the nearest of these, or -1 if it is not finite.
    """

    points: Floats
    normals: Floats | None
    kept: Ints
    point_of: Ints


def clean_cloud(shape: Shape) -> CleanCloud:
    finite = np.flatnonzero(np.isfinite(shape.vertices).all(axis=1))
    distinct = finite[np.unique(row_ids(shape.vertices[finite]), return_index=True)[1]]
    if len(distinct) < 2:
        raise PartwiseError("all its points are at one place")
    rng = np.random.default_rng(0)
    kept = np.sort(rng.permutation(len(distinct))[:_MOST_CANDIDATES])
    kept = distinct[kept[_even_inliers(shape.vertices[distinct[kept]], rng)]]

    centre = shape.vertices[kept].mean(axis=0)
    scale = 2 * np.sqrt(np.square(shape.vertices[kept] - centre).sum(axis=1).mean())
    point_of = np.full(len(shape.vertices), -1)
    point_of[kept] = np.arange(len(kept))
    others = finite[point_of[finite] < 0]
    point_of[others] = KDTree(shape.vertices[kept]).query(shape.vertices[others])[1]

    normals = None if shape.normals is None else shape.normals[kept]
    usable = normals is not None and bool((np.isfinite(norm(normals)) & (norm(normals) > 0)).all())
    normals = unit(normals).astype(np.float32) if normals is not None and usable else None
    return CleanCloud(((shape.vertices[kept] - centre) / scale).astype(np.float32), normals, kept, point_of)


def _even_inliers(points: Floats, rng: np.random.Generator) -> Ints:
    """Indices of at most MOST_POINTS. Where there is a choice, points in sparse places are likelier to stay."""
    if len(points) <= 4 * _NEIGHBOURS:
        return np.arange(len(points))
    distances, neighbours = KDTree(points).query(points, _NEIGHBOURS + 1)
    reach = distances[:, -1]
    inliers = np.flatnonzero(reach <= _OUTLIER * np.quantile(reach, 0.7))
    area = np.square(np.median(reach[neighbours[inliers]], axis=1))
    return inliers[np.sort(np.argsort(rng.random(len(inliers)) / area)[:MOST_POINTS])]
