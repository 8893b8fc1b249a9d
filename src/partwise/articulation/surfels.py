"""Tangent planes of a cloud whose walls may lie closer together than its points do, as a cabinet's do.

`near` is (N, K): each point's nearest, itself first. `slab` is how far from its plane a point may lie.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry import vectors
from partwise.geometry.jit import (
    ZERO3,
    ZERO_SYMMETRIC3,
    add_outer3,
    axpy3,
    cross3,
    dot3,
    get_row3,
    jit_cached,
    jit_inline,
    set_row3,
    smallest_eigenvector,
    sub3,
    unit3,
)
from partwise.geometry.normals import estimate_noise, manhattan_frame
from partwise.shape import Floats, Ints, Vector

_MAX_DIRECTIONS, _MIN_DIRECTION_FRACTION = 10, 0.012
_MIN_BAND_FRACTION = 0.03
"""With no noise, a slab is this share of a neighbourhood's radius."""


class _TangentPlanes(NamedTuple):
    """(N, 3) normals of either sign, and (D, 3) the directions that many of them share, the commonest first."""

    normals: Floats
    directions: Floats
    inlier_band: float


def estimate_tangent_planes(points: Floats, near: Ints, radius: float) -> _TangentPlanes:
    """`radius` is that of a typical neighbourhood.

    A few points cannot tell a wall from a slanted cut through two walls. A direction that the whole cloud shares can.
    """
    noise, normals = estimate_noise(points, near[:, :24]), np.zeros_like(points)
    slab, some = np.hypot(3 * noise, _MIN_BAND_FRACTION * radius), np.arange(0, len(points), len(points) // 1500 + 1)
    _propagate_normals(points, near, some, 2 * slab, normals, np.zeros((0, 3)), 0)
    directions = _dominant_directions(normals[some])[:3]
    for _ in range(3):
        _refine_directions(points, near, some, slab, normals, directions)
    slab = np.hypot(
        3 * min(noise, _planar_noise(points, near[some], normals[some], directions)), _MIN_BAND_FRACTION * radius
    )
    _propagate_normals(points, near, np.arange(len(points)), slab, normals, directions, 6)
    directions = _dominant_directions(normals[some])
    for _ in range(3):
        _refine_directions(points, near, some, slab, normals, directions)
    _propagate_normals(points, near, np.arange(len(points))[::-1].copy(), slab, normals, directions, 0)
    return _TangentPlanes(normals, directions, float(slab))


def _planar_noise(points: Floats, near: Ints, normals: Floats, directions: Floats) -> float:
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


def _dominant_directions(normals: Floats) -> Floats:
    """(D, 3) the modes of (N, 3) unit normals of either sign."""
    left, found = normals, list[Floats]()
    least = max(3, _MIN_DIRECTION_FRACTION * len(left))
    while len(found) < _MAX_DIRECTIONS and len(left):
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


def candidate_joint_axes(directions: Floats) -> Floats:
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


@jit_inline
def _plane_support(offsets: Floats, normal: Vector) -> float:
    """`offsets` is (3, K), in slabs."""
    total = 0.0
    for rank in range(offsets.shape[1]):
        height = offsets[0, rank] * normal[0] + offsets[1, rank] * normal[1] + offsets[2, rank] * normal[2]
        total += max(0.0, 1 - height * height)
    return total


@jit_inline
def _refit_normal(offsets: Floats, normal: Vector, width: float) -> Vector:
    """The normal of the neighbours that lie within so many slabs of a plane."""
    total, first, second = 1e-9, ZERO3, ZERO_SYMMETRIC3
    for rank in range(offsets.shape[1]):
        offset = offsets[0, rank], offsets[1, rank], offsets[2, rank]
        weight = max(0.0, 1 - (dot3(offset, normal) / width) ** 2)
        total, first, second = total + weight, axpy3(first, offset, weight), add_outer3(second, offset, weight)
    return smallest_eigenvector(add_outer3(second, first, -1 / total)) if total > 3.5 else normal


@jit_cached
def _propagate_normals(
    points: Floats, near: Ints, chosen: Ints, slab: float, normals: Floats, directions: Floats, triples: int
) -> None:
    """Give each point the best of its neighbours' normals, of planes through it, and of the `directions`."""
    size = near.shape[1]
    offsets = np.zeros((3, size))
    for index in chosen:
        for rank in range(size):
            for axis in range(3):
                offsets[axis, rank] = (points[near[index, rank], axis] - points[index, axis]) / slab
        best = _refit_normal(offsets, (0.0, 0.0, 1.0), 1e9)
        score = _plane_support(offsets, best)
        for attempt in range(triples + min(8, size)):
            if attempt < triples:
                first, second = (1 + attempt) % size, (3 + 5 * attempt % 11) % size
                normal = unit3(cross3(get_row3(offsets.T, first), get_row3(offsets.T, second)))
            else:
                normal = get_row3(normals, near[index, attempt - triples])
            tried = _plane_support(offsets, normal) * dot3(normal, normal)
            if tried > score:
                best, score = normal, tried
        best = _refit_normal(offsets, best, 1.5)
        score = 0.85 * _plane_support(offsets, best) - 1.5  # A free plane passes through any two neighbours.
        for rank in range(len(directions)):
            tried = _plane_support(offsets, get_row3(directions, rank))
            if tried > score:
                best, score = get_row3(directions, rank), tried
        set_row3(normals, index, best)


@jit_cached
def _refine_directions(
    points: Floats, near: Ints, chosen: Ints, slab: float, normals: Floats, directions: Floats
) -> None:
    """Make each direction square to the steps between neighbours on its planes."""
    for rank in range(len(directions)):
        direction, sums = get_row3(directions, rank), ZERO_SYMMETRIC3
        for index in chosen:
            if abs(dot3(get_row3(normals, index), direction)) > 0.998:
                for other in near[index]:
                    step = sub3(get_row3(points, other), get_row3(points, index))
                    sums = add_outer3(sums, step, max(0.0, 1 - (dot3(step, direction) / slab) ** 2))
        if abs(dot3(smallest_eigenvector(sums), direction)) > 0.99:
            set_row3(directions, rank, smallest_eigenvector(sums))


# MERGED: One pose as small flat discs, and how well a carried disc lands on those of another pose.

SURFEL_NEIGHBOURS, _MATCH_NEIGHBOURS = 32, 16
"""How many neighbours a point's plane is found from, and how many a landing is compared with."""
_GRID_CELLS = 200_000


class Surfels(NamedTuple):
    """N points about the origin, within a radius of about 1. Compiled functions take this whole.

    Attributes:
        normals: (N, 3) of either sign.
        neighbours: (N, NEAR) each point's nearest, itself first.
        affinity: (N, NEAR) from 0 to 1, how surely each of those lies on the point's own wall.
        radii: (N,) how far apart the points of its wall are.
        normal_error: (N,) how far off its normal may be, in radians.
        directions: (D, 3) normals that many points share, the commonest first.
        inlier_band: how far from its wall noise may put a point.
        grid: (X, Y, Z) the point nearest to each cell of a grid, which starts at `grid_origin` and has the side `cell_size`.
    """

    points: Floats
    normals: Floats
    neighbours: Ints
    affinity: Floats
    radii: Floats
    normal_error: Floats
    directions: Floats
    inlier_band: float
    grid: Ints
    grid_origin: Floats
    cell_size: float

    @classmethod
    def from_points(cls, points: Floats, normals: Floats | None = None) -> Self:
        """From NEAR or more points. `normals` are a mesh's, which need no estimate."""
        distances, near = KDTree(points, balanced_tree=False).query(points, SURFEL_NEIGHBOURS)
        near, radii = near.astype(np.int32), distances[:, -1] + 1e-6
        found, directions, slab = estimate_tangent_planes(points, near, float(np.median(radii)))
        normals = found if normals is None else normals
        kin = _coplanar_affinity(points, normals, near, slab)
        counts = kin.sum(axis=1)
        reach = radii * np.sqrt(np.pi / (counts + 2).clip(10))
        slope = 0.02 + 0.3 / (1 + (counts / 3.5) ** 2)
        low, high = points.min(axis=0) - 0.05, points.max(axis=0) + 0.05
        cell = float(np.cbrt(np.prod(high - low) / _GRID_CELLS))
        cells = np.full(np.ceil((high - low) / cell).astype(int), -1, np.int32)
        _fill_nearest_grid(cells, (points - low) / cell - 0.5)
        return cls(points, normals, near, kin, reach, slope, directions, slab, cells, low, cell)

    @property
    def frame(self) -> Floats:
        """(3, 3) rows that most walls are square to."""
        return manhattan_frame(self.normals[:: len(self.normals) // 500 + 1])

    @property
    def spacing(self) -> float:
        return float(np.median(self.radii[::16]))


@jit_cached
def _coplanar_affinity(points: Floats, normals: Floats, near: Ints, slab: float) -> Floats:
    kin = np.zeros(near.shape, np.float32)
    for index in range(len(points)):
        for rank in range(1, near.shape[1]):
            other = near[index, rank]
            step = sub3(get_row3(points, other), get_row3(points, index))
            height, agreement = _symmetric_plane_distance(step, get_row3(normals, index), get_row3(normals, other))
            kin[index, rank] = max(0.0, 1 - height**2 / (1.5 * slab**2 + 1e-3 * dot3(step, step))) * agreement
    return kin


@jit_cached
def _fill_nearest_grid(cells: Ints, places: Floats) -> None:
    """Hand each point, whose place is in cells, from cell to cell along each axis in turn. The nearest stays."""
    flat, shape, gaps = cells.ravel(), cells.shape, np.full(cells.size, np.inf)
    strides = shape[1] * shape[2], shape[2], 1
    for index in range(len(places)):
        x, y, z = int(places[index, 0] + 0.5), int(places[index, 1] + 0.5), int(places[index, 2] + 0.5)
        step = sub3(get_row3(places, index), (float(x), float(y), float(z)))
        at = x * strides[0] + y * strides[1] + z
        if dot3(step, step) < gaps[at]:
            flat[at], gaps[at] = index, dot3(step, step)
    for sweep in range(6):
        axis, way = 2 - sweep // 2, 1 - 2 * (sweep % 2)
        for x in range(shape[0]) if way > 0 else range(shape[0] - 1, -1, -1):
            for y in range(shape[1]) if way > 0 else range(shape[1] - 1, -1, -1):
                for z in range(shape[2]) if way > 0 else range(shape[2] - 1, -1, -1):
                    at = x * strides[0] + y * strides[1] + z
                    if 0 <= (x, y, z)[axis] - way < shape[axis] and flat[at - way * strides[axis]] >= 0:
                        index = flat[at - way * strides[axis]]
                        step = sub3(get_row3(places, index), (float(x), float(y), float(z)))
                        if dot3(step, step) < gaps[at]:
                            flat[at], gaps[at] = index, dot3(step, step)


def approximate_nearest(surfels: Surfels, places: Floats) -> Ints:
    """As `grid_lookup`, for (n, 3) places."""
    cells = ((places - surfels.grid_origin) / surfels.cell_size).astype(int).T
    return surfels.grid.ravel()[np.ravel_multi_index(tuple(cells), surfels.grid.shape, mode="clip")].astype(np.int64)


@jit_inline
def grid_lookup(cells: Ints, low: Floats, cell: float, place: Vector) -> int:
    """A point within about a cell of being the nearest."""
    x = int(min(max(0.0, (place[0] - low[0]) / cell), cells.shape[0] - 1))
    y = int(min(max(0.0, (place[1] - low[1]) / cell), cells.shape[1] - 1))
    z = int(min(max(0.0, (place[2] - low[2]) / cell), cells.shape[2] - 1))
    return cells[x, y, z]


@jit_inline
def rotate_vector(motion: Floats, a: Vector) -> Vector:
    return dot3(get_row3(motion, 0), a), dot3(get_row3(motion, 1), a), dot3(get_row3(motion, 2), a)


@jit_inline
def transform_point(motion: Floats, a: Vector) -> Vector:
    x, y, z = rotate_vector(motion, a)
    return x + motion[0, 3], y + motion[1, 3], z + motion[2, 3]


@jit_inline
def _symmetric_plane_distance(step: Vector, first: Vector, second: Vector) -> tuple[float, float]:
    """How far apart two discs are across their mean normal, which cancels any curve; and how well the normals agree."""
    cosine = dot3(first, second)
    height = (dot3(step, first) + (1.0 if cosine > 0 else -1.0) * dot3(step, second)) / 2
    return height, max(0.0, 1 - 5 * (1 - abs(cosine)))


@jit_inline
def _surfel_overlap(step: Vector, first: Vector, second: Vector, reach: float, slab: float, slope: float) -> float:
    """From 0 to 1, of two discs with these normals that are a `step` apart."""
    squared = dot3(step, step)
    along = max(0.0, 1 - squared / (4 * reach * reach + slab * slab))
    height, agreement = _symmetric_plane_distance(step, first, second)
    return along * max(0.0, 1 - height**2 / (slab**2 + 4 * slope**2 * squared)) * max(agreement, 2 * slope)


@jit_cached
def find_correspondences(source: Surfels, target: Surfels, motion: Floats, chosen: Ints) -> tuple[Ints, Floats, Floats]:
    """Where the (n,) chosen points of one pose land on another.

    Returns:
        (n, CLOSE) the points around each landing, (n, CLOSE) its overlap with them, and (n,) its gap to the nearest.
    """
    around, overlaps = (
        np.zeros((len(chosen), _MATCH_NEIGHBOURS), np.int32),
        np.zeros((len(chosen), _MATCH_NEIGHBOURS), np.float32),
    )
    gaps, slab = np.zeros(len(chosen), np.float32), 1.3 * max(source.inlier_band, target.inlier_band)
    points, normals, near, reaches, slopes = (
        target.points,
        target.normals,
        target.neighbours,
        target.radii,
        target.normal_error,
    )
    for at, index in enumerate(chosen):
        place, normal = (
            transform_point(motion, get_row3(source.points, index)),
            rotate_vector(motion, get_row3(source.normals, index)),
        )
        middle, least = grid_lookup(target.grid, target.grid_origin, target.cell_size, place), np.inf
        for rank in range(_MATCH_NEIGHBOURS):
            other = near[middle, rank]
            step, slope = sub3(get_row3(points, other), place), max(source.normal_error[index], slopes[other])
            around[at, rank] = other
            overlaps[at, rank] = _surfel_overlap(step, normal, get_row3(normals, other), reaches[other], slab, slope)
            least = min(least, dot3(step, step))
        gaps[at] = np.sqrt(least)
    return around, overlaps, gaps


@jit_cached
def coarse_alignment_scores(
    points: Floats, normals: Floats, group: Ints, motions: Floats, target: Surfels, worth: Floats
) -> Floats:
    """(H,) how well each motion lands its (H,) group of the (G, n, 3) probes, by the (N,) worth of the point hit."""
    scores, others, facings, reaches = np.zeros(len(motions)), target.points, target.normals, target.radii
    for at, motion in enumerate(motions):
        probes, ups, total = points[group[at]], normals[group[at]], 0.0
        for rank in range(len(probes)):
            place = transform_point(motion, get_row3(probes, rank))
            other = grid_lookup(target.grid, target.grid_origin, target.cell_size, place)
            step = sub3(get_row3(others, other), place)
            closeness = 1 - dot3(step, step) / (2 * reaches[other] ** 2 + 0.002)
            if closeness > 0:
                cosine = dot3(rotate_vector(motion, get_row3(ups, rank)), get_row3(facings, other))
                total += closeness * (0.2 + 0.8 * cosine**8) * worth[other]
            if rank == 11 and total < 0.8:
                break
        scores[at] = total / len(probes)
    return scores


def smooth_over_patches(surfels: Surfels, values: Floats) -> Floats:
    """(N,) values, each averaged with those of the neighbours on its wall."""
    return (values + np.einsum("nk,nk->n", surfels.affinity, values[surfels.neighbours])) / (
        1 + surfels.affinity.sum(axis=1)
    )


def inlier_scores(source: Surfels, target: Surfels, motion: Floats, chosen: Ints | None = None) -> Floats:
    """From 0 to 1, how well each point, or each chosen one, lands on the other pose."""
    overlaps = find_correspondences(
        source, target, motion, np.arange(len(source.points)) if chosen is None else chosen
    )[1]
    return np.minimum(1, overlaps.sum(axis=1) / 1.5)


def patch_inlier_scores(pair: tuple[Surfels, Surfels], motion: Floats) -> list[Floats]:
    """For each pose, (N,) how well the wall around each point lands on the other."""
    first, second = pair
    return [
        smooth_over_patches(first, inlier_scores(first, second, motion)),
        smooth_over_patches(second, inlier_scores(second, first, np.linalg.inv(motion))),
    ]
