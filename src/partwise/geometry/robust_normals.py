"""Robust normal estimation that stays sharp at edges, compiled by Numba.

Both estimators try planes through each point and those of its neighbours, and refit the best by reweighted PCA.
`estimate_robust_normals` is for curved faces of known noise. `estimate_panel_normals` is for flat panels that may lie
closer together than their points do, so it favours the directions that the whole cloud has.
"""

import numpy as np

from partwise.geometry import jit
from partwise.geometry.jit import ZERO3, axpy3, dot3, get_row3, jit_cached, jit_inline, set_row3, sub3
from partwise.geometry.normals import estimate_noise
from partwise.geometry.sampling import subsample
from partwise.shape import Floats, Ints, Vector

_PLANE_TRIALS, _PROPAGATION_NEIGHBOURS = 24, 12
_TUKEY_CUTOFF = 4  # In standard deviations.
_MIN_PLANE_WEIGHT, _MIN_PANEL_WEIGHT = 2.7, 3.5  # About three points, and more than three.
_EPANECHNIKOV, _BIWEIGHT = 1, 2  # The powers of `_plane_weight`.
_MIN_BAND_FRACTION = 0.03  # Of a neighbourhood's radius: the inlier band when there is no noise.
_MAX_DIRECTIONS, _MIN_DIRECTION_FRACTION = 10, 0.012
_MODE_COSINE, _SUPPRESSION_COSINE = 0.997, 0.992  # The normals that count for a mode, and those that it removes.


@jit_cached
def estimate_robust_normals(points: Floats, neighbours: Ints, noise: float) -> tuple[Floats, Floats]:
    """(N, 3) normals of either sign, by RANSAC and propagation; and (N,) the fraction of neighbours on each plane.

    Each point starts from the best of a few planes through it. Then it takes any neighbour's plane that does better, so
    that a face's plane extends right up to its edge. `neighbours` is (N, K): each point's nearest, itself first.
    """
    (count, size), width = neighbours.shape, _TUKEY_CUTOFF * noise
    normals, centres, support, near = np.zeros((count, 3)), points.copy(), np.zeros(count), np.zeros((3, size))
    for sweep in range(2):
        for index in range(count):
            point = get_row3(points, index)
            _gather(points, neighbours[index], ZERO3, 1.0, near)
            best, best_score = (point, (0.0, 0.0, 1.0)), -1.0
            for trial in range(_PLANE_TRIALS if sweep == 0 else min(_PROPAGATION_NEIGHBOURS, size)):
                if sweep == 0:
                    first, second = 1 + trial % min(7, size - 1), 1 + (3 + 5 * trial) % min(16, size - 1)
                    centre, normal = point, _candidate_normal(near, first, second)
                else:
                    other = neighbours[index, trial]
                    centre, normal = get_row3(centres, other), get_row3(normals, other)
                score = _plane_support(near, centre, normal, width, _BIWEIGHT)
                score *= _plane_weight(sub3(point, centre), normal, 2 * width, _BIWEIGHT)
                if score > best_score and dot3(normal, normal) > 0.5:
                    best, best_score = (centre, normal), score
            centre, normal = _refit_plane(near, best[0], best[1], width, _BIWEIGHT, _MIN_PLANE_WEIGHT)
            set_row3(centres, index, centre)
            set_row3(normals, index, normal)
            support[index] = _plane_support(near, centre, normal, width, _BIWEIGHT) / size
    return normals, support


def estimate_panel_normals(points: Floats, neighbours: Ints, radius: float) -> tuple[Floats, Floats, float]:
    """(N, 3) normals, (D, 3) their dominant directions, and the inlier band, for neighbourhoods of about this radius.

    A few points cannot tell a plane from a slanted cut through two planes. A direction that the whole cloud has can.
    """
    noise, normals, indices = estimate_noise(points, neighbours[:, :24]), np.zeros_like(points), np.arange(len(points))
    band, probes = np.hypot(3 * noise, _MIN_BAND_FRACTION * radius), subsample(indices, 1500).copy()
    _propagate_normals(points, neighbours, probes, 2 * band, normals, np.zeros((0, 3)), 0)
    directions = _dominant_directions(normals[probes])[:3]
    _refine_directions(points, neighbours, probes, band, normals, directions)
    noise = min(noise, _planar_noise(points, neighbours[probes], normals[probes], directions))
    band = np.hypot(3 * noise, _MIN_BAND_FRACTION * radius)
    _propagate_normals(points, neighbours, indices, band, normals, directions, 6)
    directions = _dominant_directions(normals[probes])
    _refine_directions(points, neighbours, probes, band, normals, directions)
    _propagate_normals(points, neighbours, indices[::-1].copy(), band, normals, directions, 0)
    return normals, directions, float(band)


def _planar_noise(points: Floats, neighbours: Ints, normals: Floats, directions: Floats) -> float:
    """The noise's deviation, from the width of the peak at 0 in the neighbours' heights over the dominant planes."""
    cosines = np.abs(normals @ directions.T)
    if (planar := np.flatnonzero(cosines.max(axis=1, initial=0) > 0.995)).size < 50:
        return np.inf
    offsets = points[neighbours[planar, 1:]] - points[neighbours[planar, :1]]
    heights = np.sort(np.abs(offsets @ directions[cosines[planar].argmax(axis=1), :, None]), axis=None)
    ranks = np.linspace(0.06 * len(heights), len(heights) - 1, 100).astype(int)
    # At 0.6 deviations, twice the height holds 1.7 times as much of a normal distribution. An offset has two ends.
    is_past = np.searchsorted(heights, 2 * heights[ranks]) <= 1.7 * ranks
    return float(heights[ranks[is_past.argmax()]] / 0.6 / np.sqrt(2))


def _dominant_directions(normals: Floats) -> Floats:
    """(D, 3) the modes of (N, 3) unit normals of either sign, one at a time, by mean shift in a narrowing window."""
    modes, min_count = list[Floats](), max(3, _MIN_DIRECTION_FRACTION * len(normals))
    while len(modes) < _MAX_DIRECTIONS and len(normals):
        seeds = subsample(normals, 100)
        mode = seeds[(np.abs(seeds @ normals.T) > _MODE_COSINE).sum(axis=1).argmax()]
        for window in 0.99, _MODE_COSINE, 0.999:
            cosines = normals @ mode
            mode = mode + (cosines * (np.abs(cosines) > window)) @ normals
            mode /= np.linalg.norm(mode)
        cosines = np.abs(normals @ mode)
        if np.sum(cosines > _MODE_COSINE) < min_count:
            break
        modes.append(mode)
        normals = normals[cosines < _SUPPRESSION_COSINE]
    return np.array(modes).reshape(-1, 3)


@jit_cached
def _propagate_normals(
    points: Floats, neighbours: Ints, indices: Ints, band: float, normals: Floats, directions: Floats, triples: int
) -> None:
    """PatchMatch-style plane search in place, among planes through triples, neighbours' normals and `directions`."""
    size = neighbours.shape[1]
    near = np.zeros((3, size))
    for index in indices:
        _gather(points, neighbours[index], get_row3(points, index), band, near)
        best = _refit_plane(near, ZERO3, (0.0, 0.0, 1.0), 1e9, _EPANECHNIKOV, _MIN_PANEL_WEIGHT)[1]
        best_support = _panel_support(near, best)
        for trial in range(triples + min(8, size)):
            if trial < triples:
                normal = _candidate_normal(near, (1 + trial) % size, (3 + 5 * trial % 11) % size)
            else:
                normal = get_row3(normals, neighbours[index, trial - triples])
            support = _panel_support(near, normal) * dot3(normal, normal)
            if support > best_support:
                best, best_support = normal, support
        best = _refit_plane(near, ZERO3, best, 1.5, _EPANECHNIKOV, _MIN_PANEL_WEIGHT)[1]
        best_support = 0.85 * _panel_support(near, best) - 1.5  # A free plane passes through any two neighbours.
        for rank in range(len(directions)):
            support = _panel_support(near, get_row3(directions, rank))
            if support > best_support:
                best, best_support = get_row3(directions, rank), support
        set_row3(normals, index, best)


@jit_inline
def _panel_support(near: Floats, normal: Vector) -> float:
    """The support of a plane through a point, from its neighbours' (3, K) offsets in units of the band."""
    return _plane_support(near, ZERO3, normal, 1.0, _EPANECHNIKOV)


@jit_cached
def _refine_directions(
    points: Floats, neighbours: Ints, indices: Ints, band: float, normals: Floats, directions: Floats
) -> None:
    """Refit each direction in place, by three rounds of weighted PCA of the neighbours' offsets on all its planes."""
    for rank in range(len(directions)):
        for _ in range(3):
            direction, moments = get_row3(directions, rank), jit.ZERO_SYMMETRIC3
            for index in indices:
                if abs(dot3(get_row3(normals, index), direction)) > 0.998:
                    for neighbour in neighbours[index]:
                        offset = sub3(get_row3(points, neighbour), get_row3(points, index))
                        moments = jit.add_outer3(moments, offset, _plane_weight(offset, direction, band, _EPANECHNIKOV))
            refitted = jit.smallest_eigenvector(moments)
            if abs(dot3(refitted, direction)) > 0.99:
                set_row3(directions, rank, refitted)


@jit_inline
def _gather(points: Floats, indices: Ints, origin: Vector, scale: float, near: Floats) -> None:
    """Fill the (3, K) `near` with the offsets of (K,) points from `origin`, in units of `scale`."""
    for rank in range(len(indices)):
        x, y, z = sub3(get_row3(points, indices[rank]), origin)
        near[0, rank], near[1, rank], near[2, rank] = x / scale, y / scale, z / scale


@jit_inline
def _offset(near: Floats, rank: int, centre: Vector) -> Vector:
    return sub3((near[0, rank], near[1, rank], near[2, rank]), centre)


@jit_inline
def _candidate_normal(near: Floats, first: int, second: int) -> Vector:
    """The normal of the plane through the nearest of (3, K) neighbours, which is the point itself, and two others."""
    point = _offset(near, 0, ZERO3)
    return jit.unit3(jit.cross3(_offset(near, first, point), _offset(near, second, point)))


@jit_inline
def _plane_weight(offset: Vector, normal: Vector, width: float, power: int) -> float:
    """From 1 for an offset that lies in a plane, to 0 for one that is `width` or more from it."""
    weight = max(0.0, 1 - (dot3(offset, normal) / width) ** 2)
    return weight * weight if power == _BIWEIGHT else weight


@jit_inline
def _plane_support(near: Floats, centre: Vector, normal: Vector, width: float, power: int) -> float:
    """The soft count of a plane's inliers among (3, K) neighbours."""
    total = 0.0
    for rank in range(near.shape[1]):
        total += _plane_weight(_offset(near, rank, centre), normal, width, power)
    return total


@jit_inline
def _refit_plane(
    near: Floats, centre: Vector, normal: Vector, width: float, power: int, min_weight: float
) -> tuple[Vector, Vector]:
    """A plane's centre and normal after a step of reweighted PCA of (3, K) neighbours, if they weigh enough."""
    total, sums, moments = 1e-9, ZERO3, jit.ZERO_SYMMETRIC3
    for rank in range(near.shape[1]):
        offset = _offset(near, rank, centre)
        weight = _plane_weight(offset, normal, width, power)
        total, sums, moments = total + weight, axpy3(sums, offset, weight), jit.add_outer3(moments, offset, weight)
    if total < min_weight:
        return centre, normal
    return axpy3(centre, sums, 1 / total), jit.smallest_eigenvector(jit.add_outer3(moments, sums, -1 / total))
