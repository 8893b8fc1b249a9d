"""Cleaning a point cloud of repeats, outliers and uneven density, and nearest-neighbour queries."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from partwise.errors import PartwiseError
from partwise.geometry.grouping import unique_row_indices
from partwise.geometry.normalisation import Normalisation, quantile_bounds
from partwise.geometry.vectors import norm, packed_eigenvalues, packed_outer, unit
from partwise.shape import Bools, Floats, Ints, Shape

MAX_CLEAN_POINTS, _MAX_CANDIDATES = 10_000, 50_000
_MIN_NORMAL_FRACTION = 0.9  # Of the points, for the file's normals to be used.
_BOUNDS_TAIL = 0.005
_NEIGHBOURS = 8
USUAL_RADIUS_QUANTILE, OUTLIER_RADIUS_RATIO = 0.7, 3.5
"""An outlier's neighbourhood has a radius of over this many times this quantile of the cloud's."""
_MAX_SURFACE_VARIATION, _MAX_SURFACE_RADIUS_RATIO = 0.03, 1.5
"""On a sparse surface: the fraction of the variance that is along the normal, and a radius over its neighbours'."""
_SORT_GRID_CELLS = 40  # Along each axis, so that a cell's number fits the 16 bits that NumPy sorts in linear time.


class CleanCloud(NamedTuple):
    """Points about the origin, with a root-mean-square radius of 1/2, in an order that depends on geometry alone.

    Attributes:
        points: (N, 3) float32.
        normals: (N, 3) of unit length and either sign, if the file has a usable one for nearly every point.
        kept: (N,) which of the file's points these are.
        point_of: (V,) for each of the file's points the nearest of these, or -1 if it is not finite.
    """

    points: Floats
    normals: Floats | None
    kept: Ints
    point_of: Ints


def clean_cloud(shape: Shape) -> CleanCloud:
    usable, has_normals = usable_point_indices(shape)
    kept = downsample_inliers(shape.vertices, usable, np.random.default_rng(0))
    centre, scale = normalisation = Normalisation.from_rms(shape.vertices[kept])
    points = normalisation.apply(shape.vertices[kept]).astype(np.float32)
    point_of = np.full(len(shape.vertices), -1)
    point_of[kept] = np.arange(len(kept))
    dropped = np.flatnonzero(shape.is_finite & (point_of < 0))
    point_of[dropped] = knn_query(points, (shape.vertices[dropped] - centre).clip(-9 * scale, 9 * scale) / scale)[1]
    normals = unit(shape.normals[kept]).astype(np.float32) if shape.normals is not None and has_normals else None
    return CleanCloud(points, normals, kept, point_of)


def sample_cloud(cloud: Shape, rng: np.random.Generator) -> Ints:
    """Indices of at most MAX_CLEAN_POINTS distinct points of a cloud, with no outliers."""
    return downsample_inliers(cloud.vertices, usable_point_indices(cloud)[0], rng)


def usable_point_indices(shape: Shape) -> tuple[Ints, bool]:
    """Indices of the distinct points `within_robust_bounds`, in sorted order; and whether all of these have normals."""
    finite = np.flatnonzero(shape.is_finite)
    distinct, has_normals = finite[unique_row_indices(shape.vertices[finite])], False
    if len(distinct) < 2:
        raise PartwiseError("all its points are at one place")
    if shape.normals is not None:
        lengths = norm(shape.normals)[distinct]
        oriented = distinct[np.isfinite(lengths) & (lengths > 0)]
        # One normal for all points is a placeholder.
        if len(oriented) / len(distinct) > _MIN_NORMAL_FRACTION and np.ptp(shape.normals[oriented], axis=0).any():
            distinct, has_normals = oriented, True
    return distinct[within_robust_bounds(shape.vertices[distinct])], has_normals


def within_robust_bounds(points: Floats) -> Bools:
    """(N,) False for (N, 3) points far outside the box of the bulk. A distant clump passes any test of density."""
    low, high = quantile_bounds(points, points, _BOUNDS_TAIL)
    return np.all((points >= low) & (points <= high), axis=1)


def downsample_inliers(points: Floats, usable: Ints, rng: np.random.Generator) -> Ints:
    """Radius outlier removal, and then sampling by inverse density: up to MAX_CLEAN_POINTS of the `usable` indices."""
    candidates = usable[np.sort(rng.permutation(len(usable))[:_MAX_CANDIDATES])]
    if len(points := points[candidates]) <= 4 * _NEIGHBOURS:
        return candidates
    distances, neighbours = KDTree(points).query(points, _NEIGHBOURS + 1)
    radii = distances[:, -1]
    local_radii = np.median(radii[neighbours], axis=1)
    # A thinly sampled surface is sparse too, but unlike outliers it is flat, and so are its neighbours.
    offsets = points[neighbours] - points[neighbours].mean(axis=1, keepdims=True)
    variances = packed_eigenvalues(packed_outer(offsets / radii[:, None, None]).sum(axis=1))
    is_flat = np.median((variances[:, 0] / variances.sum(axis=1))[neighbours], axis=1) < _MAX_SURFACE_VARIATION
    is_dense = radii <= OUTLIER_RADIUS_RATIO * np.quantile(radii, USUAL_RADIUS_QUANTILE)
    inliers = np.flatnonzero(is_dense | (is_flat & (radii < _MAX_SURFACE_RADIUS_RATIO * local_radii)))
    keys = rng.random(len(inliers)) / np.square(local_radii[inliers])
    return candidates[inliers[np.sort(np.argsort(keys)[:MAX_CLEAN_POINTS])]]


def point_spacing(radii: Floats, neighbours: int) -> float:
    """The typical distance between points on a surface, from the (N,) radii that hold that many neighbours."""
    return float(np.median(radii) * np.sqrt(np.pi / neighbours))


def knn_query(points: Floats, queries: Floats, count: int = 1) -> tuple[Floats, Ints]:
    """`KDTree(points).query(queries, count)` for millions of queries, which are sorted by cell to stay in the cache."""
    low, side = points.min(axis=0), np.ptp(points, axis=0).max() or 1
    cells = ((queries - low) * (_SORT_GRID_CELLS / side)).clip(0, _SORT_GRID_CELLS - 1).astype(np.uint16)
    order = np.argsort((cells[:, 0] * _SORT_GRID_CELLS + cells[:, 1]) * _SORT_GRID_CELLS + cells[:, 2], kind="stable")
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    distances, indices = KDTree(points, balanced_tree=False).query(queries.take(order, axis=0), count, workers=-1)
    return distances.take(inverse, axis=0), indices.take(inverse, axis=0)
