"""Cleaning a point cloud of repeats, outliers and uneven density, and nearest-neighbour queries."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from partwise.errors import PartwiseError
from partwise.geometry.grouping import unique_row_indices
from partwise.geometry.normalisation import Normalisation, quantile_bounds
from partwise.geometry.normals import local_aspect_ratios, local_variances
from partwise.geometry.vectors import norm, radial_order, unit
from partwise.shape import Bools, Floats, Ints, Shape

MAX_CLEAN_POINTS, _MAX_CANDIDATES = 10_000, 50_000
_MIN_NORMAL_FRACTION = 0.9  # Of the points, for the file's normals to be used.
_BOUNDS_TAIL = 0.005
_NEIGHBOURS = 8
_USUAL_RADIUS_QUANTILE, _OUTLIER_RADIUS_RATIO = 0.7, 3.5
_MAX_SURFACE_VARIATION, _MAX_SURFACE_RADIUS_RATIO = 0.03, 1.5
"""On a sparse surface: the fraction of the variance that is along the normal, and a radius over its neighbours'."""
_HASH_ANCHORS, _HASH_FREQUENCY = 3, 23
_LINE_PROBES, _LINE_NEIGHBOURS, _MAX_LINE_VARIATION, _MIN_THINNED_POINTS = 200, 15, 0.05, 400
_SCAN_LINE_FRACTION, _THINNED_LINE_FRACTION = 0.15, 0.07
"""The fraction of neighbourhoods that are lines: in a cloud that must be thinned, and at most afterwards."""
_SORT_GRID_CELLS = 40  # Along each axis, so that a cell's number fits the 16 bits that NumPy sorts in linear time.


class CleanCloud(NamedTuple):
    """Points about the origin, with a root-mean-square radius of 1/2, and in `radial_order`.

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
    keys = np.zeros(len(shape.vertices))
    keys[usable] = _spatial_hash(shape.vertices[usable])
    candidates = usable[np.sort(np.argsort(keys[usable])[:_MAX_CANDIDATES])]
    kept = downsample_inliers(shape.vertices, candidates, lambda inliers: keys[inliers])
    kept = _thin_scan_lines(shape.vertices, kept[np.argsort(keys[kept])])
    kept = kept[radial_order(shape.vertices[kept])]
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
    usable = usable_point_indices(cloud)[0]
    candidates = usable[np.sort(rng.permutation(len(usable))[:_MAX_CANDIDATES])]
    return downsample_inliers(cloud.vertices, candidates, lambda inliers: rng.random(len(inliers)))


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


def usual_radius(radii: Floats) -> float:
    """A radius that most of (N,) neighbourhoods are within, and that a minority of outliers does not raise."""
    return float(np.quantile(radii, _USUAL_RADIUS_QUANTILE))


def is_dense(radii: Floats) -> Bools:
    """Radius outlier removal: (N,) False for the neighbourhoods whose (N,) radii are several times the usual one."""
    return radii <= _OUTLIER_RADIUS_RATIO * usual_radius(radii)


def downsample_inliers(points: Floats, candidates: Ints, keys_of: Callable[[Ints], Floats]) -> Ints:
    """Radius outlier removal, and then sampling by inverse density: up to MAX_CLEAN_POINTS of the `candidates`.

    `keys_of` gives a uniform random number for each of some indices.
    """
    if len(points := points[candidates]) <= 4 * _NEIGHBOURS:
        return candidates
    distances, neighbours = KDTree(points).query(points, _NEIGHBOURS + 1)
    radii = distances[:, -1]
    local_radii = np.median(radii[neighbours], axis=1)
    # A thinly sampled surface is sparse too, but unlike outliers it is flat, and so are its neighbours.
    variances = local_variances(points[neighbours] / radii[:, None, None])
    is_flat = np.median((variances[:, 0] / variances.sum(axis=1))[neighbours], axis=1) < _MAX_SURFACE_VARIATION
    inliers = np.flatnonzero(is_dense(radii) | (is_flat & (radii < _MAX_SURFACE_RADIUS_RATIO * local_radii)))
    keys = keys_of(candidates[inliers]) / np.square(local_radii[inliers])
    return candidates[inliers[np.sort(np.argsort(keys)[:MAX_CLEAN_POINTS])]]


def _spatial_hash(points: Floats) -> Floats:
    """(N,) numbers from 0 to 1 that look random, but that rotation does not change, and rounding hardly does."""
    points = Normalisation.from_rms(points).apply(points)
    distances, total = norm(points), np.random.default_rng(0).random(len(points)) / 1000  # This breaks ties.
    nearest = np.full(len(points), np.inf)
    for anchor in range(_HASH_ANCHORS):  # By farthest point sampling.
        distances = norm(points - points[(nearest if anchor else distances).argmax()])
        total += np.abs(distances * _HASH_FREQUENCY % 2 - 1) * (1 + anchor)
        nearest = np.minimum(nearest, distances)
    return total % 1


def _thin_scan_lines(points: Floats, shuffled: Ints) -> Ints:
    """A prefix of the indices, short enough that nearly all points have neighbours beyond their own scan line.

    That is all of them, unless the lines are much farther apart than the points along them. A wire stays whole too.
    """
    count = len(shuffled)
    while count >= _MIN_THINNED_POINTS:
        sample = points[shuffled[:count]]
        neighbours = KDTree(sample).query(sample[:_LINE_PROBES], _LINE_NEIGHBOURS)[1]
        linear = np.mean(local_aspect_ratios(sample[neighbours]) < _MAX_LINE_VARIATION)
        if linear < (_SCAN_LINE_FRACTION if count == len(shuffled) else _THINNED_LINE_FRACTION):
            return shuffled[:count]
        count = count * 2 // 3
    return shuffled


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
