"""A point cloud's working copy: without repeats or outliers, of even density, and of bounded size."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from partwise.errors import PartwiseError
from partwise.geometry.grouping import first_indices, row_ids
from partwise.geometry.normalisation import quantile_bounds
from partwise.geometry.vectors import norm, packed_eigenvalues, packed_outer, unit
from partwise.shape import Bools, Floats, Ints, Shape

MAX_CLEAN_POINTS = 10_000
_MAX_CANDIDATES = 50_000
_NEIGHBOURS = 8
_OUTLIER_RADIUS_RATIO = 3.5
"""A point is stray if its neighbours are this many times as far off as is usual in the cloud."""
_MAX_SURFACE_VARIATION = 0.03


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
    finite, rng = np.flatnonzero(shape.is_finite), np.random.default_rng(0)
    distinct, has_normals = usable_point_indices(shape)
    kept = downsample_inliers(shape.vertices, distinct, rng)

    centre = shape.vertices[kept].mean(axis=0)
    scale = 2 * np.sqrt(np.square(shape.vertices[kept] - centre).sum(axis=1).mean())
    point_of = np.full(len(shape.vertices), -1)
    point_of[kept] = np.arange(len(kept))
    others = finite[point_of[finite] < 0]
    points = ((shape.vertices[kept] - centre) / scale).astype(np.float32)
    point_of[others] = knn_query(points, (shape.vertices[others] - centre).clip(-9 * scale, 9 * scale) / scale)[1]
    normals = unit(shape.normals[kept]).astype(np.float32) if shape.normals is not None and has_normals else None
    return CleanCloud(points, normals, kept, point_of)


def usable_point_indices(shape: Shape) -> tuple[Ints, bool]:
    """Each place once, in sorted order, but none that is far off; and whether all of these have normals."""
    finite = np.flatnonzero(shape.is_finite)
    distinct = finite[first_indices(row_ids(shape.vertices[finite]))]
    if len(distinct) < 2:
        raise PartwiseError("all its points are at one place")
    usable = _has_normal(shape)[distinct]
    has_normals = bool(usable.mean() > 0.9 and usable.sum() > 1)
    if has_normals and shape.normals is not None:  # One normal for all points is a placeholder.
        has_normals = bool(np.ptp(shape.normals[distinct[usable]], axis=0).any())
    distinct = distinct[usable] if has_normals else distinct
    return distinct[_within_quantile_bounds(shape.vertices[distinct])], has_normals


def downsample_inliers(points: Floats, usable: Ints, rng: np.random.Generator) -> Ints:
    """At most MOST_POINTS of the `usable` indices, with no outliers."""
    candidates = usable[np.sort(rng.permutation(len(usable))[:_MAX_CANDIDATES])]
    return candidates[_downsample_by_density(points[candidates], rng)]


def _has_normal(shape: Shape) -> Bools:
    lengths = np.zeros(len(shape.vertices)) if shape.normals is None else norm(shape.normals)
    return np.isfinite(lengths) & (lengths > 0)


def _within_quantile_bounds(points: Floats) -> Bools:
    """A far clump is too dense to pass for outliers, and would set the scale."""
    low, high = quantile_bounds(points, points, share=0.005)
    return np.all((points >= low) & (points <= high), axis=1)


def _downsample_by_density(points: Floats, rng: np.random.Generator) -> Ints:
    """Indices of at most MOST_POINTS inliers. Where there is a choice, points in sparse places are likelier to stay."""
    if len(points) <= 4 * _NEIGHBOURS:
        return np.arange(len(points))
    distances, neighbours = KDTree(points).query(points, _NEIGHBOURS + 1)
    reach = distances[:, -1]
    # A thinly sampled surface is sparse too, but unlike outliers it is flat, and so are its neighbours.
    offsets = points[neighbours] - points[neighbours].mean(axis=1, keepdims=True)
    spreads = packed_eigenvalues(packed_outer(offsets / reach[:, None, None]).sum(axis=1))
    is_flat = np.median((spreads[:, 0] / spreads.sum(axis=1))[neighbours], axis=1) < _MAX_SURFACE_VARIATION
    on_sparse_surface = is_flat & (reach < 1.5 * np.median(reach[neighbours], axis=1))
    inliers = np.flatnonzero((reach <= _OUTLIER_RADIUS_RATIO * np.quantile(reach, 0.7)) | on_sparse_surface)
    area = np.square(np.median(reach[neighbours[inliers]], axis=1))
    return inliers[np.sort(np.argsort(rng.random(len(inliers)) / area)[:MAX_CLEAN_POINTS])]


# MERGED: The nearest of a working copy's points, for each of a file's millions.

_SORT_GRID_CELLS = 40
"""Along each axis, so that a cell's number fits the 16 bits that NumPy sorts in linear time."""


def knn_query(points: Floats, queries: Floats, count: int = 1) -> tuple[Floats, Ints]:
    """As `KDTree(points).query(queries, count)`. Asking place by place is quicker, as it stays in the cache."""
    low, side = points.min(axis=0), np.ptp(points, axis=0).max() or 1
    cells = ((queries - low) * (_SORT_GRID_CELLS / side)).clip(0, _SORT_GRID_CELLS - 1).astype(np.uint16)
    order = np.argsort((cells[:, 0] * _SORT_GRID_CELLS + cells[:, 1]) * _SORT_GRID_CELLS + cells[:, 2], kind="stable")
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    distances, indices = KDTree(points, balanced_tree=False).query(queries.take(order, axis=0), count, workers=-1)
    return distances.take(back, axis=0), indices.take(back, axis=0)


def sample_cloud(cloud: Shape, rng: np.random.Generator) -> Ints:
    """Indices of at most MAX_CLEAN_POINTS distinct points of a cloud, with no outliers."""
    return downsample_inliers(cloud.vertices, usable_point_indices(cloud)[0], rng)


def point_spacing(radii: Floats, neighbours: int) -> float:
    """The typical distance between points on a surface, from the (N,) radii that hold that many neighbours."""
    return float(np.median(radii) * np.sqrt(np.pi / neighbours))
