"""Surfels: a cloud as small oriented discs, and the overlap of two such clouds under a rigid motion.

A patch is a set of neighbouring coplanar points. A cabinet's patches may lie closer together than its points do, so
normals come from a robust plane search and not from local PCA. `band` is always the inlier band of `Surfels`.
"""

from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.jit import axpy3, dot3, get_row3, jit_cached, jit_inline, sub3
from partwise.geometry.normals import manhattan_frame
from partwise.geometry.robust_normals import estimate_panel_normals
from partwise.geometry.sampling import subsample
from partwise.shape import Floats, Ints, Vector

SURFEL_NEIGHBOURS, _MATCH_NEIGHBOURS = 32, 16  # To fit a point's plane, and to compare a transformed point with.
FULL_OVERLAP = 1.5  # The total overlap at which a point is certainly an inlier.
_GRID_CELLS = 200_000


class Surfels(NamedTuple):
    """N points about the origin, within a radius of about 1. Compiled functions take this tuple whole.

    Attributes:
        normals: (N, 3) of either sign, and `normal_error` (N,) their uncertainty in radians.
        neighbours: (N, K) each point's nearest, itself first, and `affinity` (N, K) from 0 to 1, their coplanarity.
        radii: (N,) the spacing of the points of each one's patch.
        directions: (D, 3) the dominant normals, the commonest first.
        inlier_band: how far from its plane noise may put a point.
        grid: (X, Y, Z) the point nearest to each cell of a grid with this `grid_origin` and `cell_size`.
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
        """From SURFEL_NEIGHBOURS or more points. `normals` are a mesh's, and replace the estimated ones."""
        distances, neighbours = KDTree(points, balanced_tree=False).query(points, SURFEL_NEIGHBOURS)
        neighbours, extents = neighbours.astype(np.int32), distances[:, -1] + 1e-6
        estimated, directions, band = estimate_panel_normals(points, neighbours, float(np.median(extents)))
        normals = estimated if normals is None else normals
        affinity = _coplanar_affinity(points, normals, neighbours, band)
        coplanar = affinity.sum(axis=1)
        radii = extents * np.sqrt(np.pi / (coplanar + 2).clip(10))
        normal_error = 0.02 + 0.3 / (1 + (coplanar / 3.5) ** 2)
        low, high = points.min(axis=0) - 0.05, points.max(axis=0) + 0.05
        cell_size = float(np.cbrt(np.prod(high - low) / _GRID_CELLS))
        grid = np.full(np.ceil((high - low) / cell_size).astype(int), -1, np.int32)
        _fill_nearest_grid(grid, (points - low) / cell_size - 0.5)
        return cls(points, normals, neighbours, affinity, radii, normal_error, directions, band, grid, low, cell_size)

    @property
    def frame(self) -> Floats:
        """(3, 3) the Manhattan frame of the normals, as rows."""
        return manhattan_frame(subsample(self.normals, 500))

    @property
    def spacing(self) -> float:
        return float(np.median(self.radii[::16]))


SurfelPair: TypeAlias = tuple[Surfels, Surfels]


def both_ways(pair: SurfelPair, motion: Floats) -> list[tuple[Surfels, Surfels, Floats]]:
    """(source, target, motion) from the first pose to the second, and back."""
    return [(pair[0], pair[1], motion), (pair[1], pair[0], np.linalg.inv(motion))]


def overlap_scores(totals: Floats) -> Floats:
    """Inlier scores from 0 to 1, from the points' total overlaps."""
    return np.minimum(1, totals / FULL_OVERLAP)


def inlier_scores(source: Surfels, target: Surfels, motion: Floats, indices: Ints | None = None) -> Floats:
    """From 0 to 1, how well the motion puts each source point, or each of `indices`, on the target's surface."""
    indices = np.arange(len(source.points)) if indices is None else indices
    return overlap_scores(find_correspondences(source, target, motion, indices)[1].sum(axis=1))


def smooth_over_patches(surfels: Surfels, values: Floats) -> Floats:
    """(N,) values, each averaged with those of its coplanar neighbours."""
    sums = values + np.einsum("nk,nk->n", surfels.affinity, values[surfels.neighbours])
    return sums / (1 + surfels.affinity.sum(axis=1))


def patch_inlier_scores(pair: SurfelPair, motion: Floats) -> list[Floats]:
    """For each pose, (N,) inlier scores smoothed over its patches."""
    return [smooth_over_patches(way[0], inlier_scores(*way)) for way in both_ways(pair, motion)]


@jit_cached
def find_correspondences(
    source: Surfels, target: Surfels, motion: Floats, indices: Ints
) -> tuple[Ints, Floats, Floats]:
    """Soft correspondences of (n,) source points: (n, k) target points and overlaps, and (n,) the least distance."""
    matches = np.zeros((len(indices), _MATCH_NEIGHBOURS), np.int32)
    overlaps, distances = np.zeros(matches.shape, np.float32), np.zeros(len(indices), np.float32)
    band = 1.3 * max(source.inlier_band, target.inlier_band)
    points, normals, neighbours, radii = target.points, target.normals, target.neighbours, target.radii
    for row, index in enumerate(indices):
        point = transform_point3(motion, get_row3(source.points, index))
        normal = rotate_vector3(motion, get_row3(source.normals, index))
        nearest, min_squared = grid_lookup(target.grid, target.grid_origin, target.cell_size, point), np.inf
        for rank in range(_MATCH_NEIGHBOURS):
            match = matches[row, rank] = neighbours[nearest, rank]
            offset = sub3(get_row3(points, match), point)
            squared, error = dot3(offset, offset), max(source.normal_error[index], target.normal_error[match])
            height, agreement = _symmetric_plane_distance(offset, normal, get_row3(normals, match))
            along = max(0.0, 1 - squared / (4 * radii[match] * radii[match] + band * band))
            across = max(0.0, 1 - height**2 / (band**2 + 4 * error**2 * squared))
            overlaps[row, rank], min_squared = along * across * max(agreement, 2 * error), min(min_squared, squared)
        distances[row] = np.sqrt(min_squared)
    return matches, overlaps, distances


@jit_cached
def coarse_alignment_scores(
    points: Floats, normals: Floats, groups: Ints, motions: Floats, target: Surfels, weights: Floats
) -> Floats:
    """(H,) nearest-point scores of H motions, each on its group of (G, n, 3) probes. The target has (N,) `weights`."""
    scores, target_points, target_normals, radii = np.zeros(len(motions)), target.points, target.normals, target.radii
    for row, motion in enumerate(motions):
        probes, probe_normals, total = points[groups[row]], normals[groups[row]], 0.0
        for rank in range(len(probes)):
            point = transform_point3(motion, get_row3(probes, rank))
            nearest = grid_lookup(target.grid, target.grid_origin, target.cell_size, point)
            offset = sub3(get_row3(target_points, nearest), point)
            closeness = 1 - dot3(offset, offset) / (2 * radii[nearest] ** 2 + 0.002)
            if closeness > 0:
                cosine = dot3(rotate_vector3(motion, get_row3(probe_normals, rank)), get_row3(target_normals, nearest))
                total += closeness * (0.2 + 0.8 * cosine**8) * weights[nearest]
            if rank == 11 and total < 0.8:  # Early rejection, on the first dozen probes.
                break
        scores[row] = total / len(probes)
    return scores


def approximate_nearest(surfels: Surfels, points: Floats) -> Ints:
    """`grid_lookup` in NumPy, for (n, 3) points."""
    cells = ((points - surfels.grid_origin) / surfels.cell_size).astype(int).T
    return surfels.grid.ravel()[np.ravel_multi_index(tuple(cells), surfels.grid.shape, mode="clip")].astype(np.int64)


@jit_inline
def grid_lookup(grid: Ints, origin: Floats, cell_size: float, point: Vector) -> int:
    """The approximate nearest neighbour, to within about a cell."""
    x = int(min(max(0.0, (point[0] - origin[0]) / cell_size), grid.shape[0] - 1))
    y = int(min(max(0.0, (point[1] - origin[1]) / cell_size), grid.shape[1] - 1))
    z = int(min(max(0.0, (point[2] - origin[2]) / cell_size), grid.shape[2] - 1))
    return grid[x, y, z]


@jit_inline
def rotate_vector3(motion: Floats, vector: Vector) -> Vector:
    return dot3(get_row3(motion, 0), vector), dot3(get_row3(motion, 1), vector), dot3(get_row3(motion, 2), vector)


@jit_inline
def transform_point3(motion: Floats, point: Vector) -> Vector:
    return axpy3(rotate_vector3(motion, point), (motion[0, 3], motion[1, 3], motion[2, 3]), 1.0)


@jit_cached
def _coplanar_affinity(points: Floats, normals: Floats, neighbours: Ints, band: float) -> Floats:
    affinity = np.zeros(neighbours.shape, np.float32)
    for index in range(len(points)):
        for rank in range(1, neighbours.shape[1]):
            other = neighbours[index, rank]
            offset = sub3(get_row3(points, other), get_row3(points, index))
            height, agreement = _symmetric_plane_distance(offset, get_row3(normals, index), get_row3(normals, other))
            affinity[index, rank] = max(0.0, 1 - height**2 / (1.5 * band**2 + 1e-3 * dot3(offset, offset))) * agreement
    return affinity


@jit_inline
def _symmetric_plane_distance(offset: Vector, first: Vector, second: Vector) -> tuple[float, float]:
    """An offset along the mean of two normals, which cancels curvature, and the normals' agreement from 0 to 1."""
    cosine = dot3(first, second)
    height = (dot3(offset, first) + (1.0 if cosine > 0 else -1.0) * dot3(offset, second)) / 2
    return height, max(0.0, 1 - 5 * (1 - abs(cosine)))


@jit_cached
def _fill_nearest_grid(grid: Ints, points: Floats) -> None:
    """Approximate feature transform of points given in cells, by a sweep each way along each axis."""
    nearest, shape, squared = grid.ravel(), grid.shape, np.full(grid.size, np.inf)
    strides = shape[1] * shape[2], shape[2], 1
    for index in range(len(points)):
        x, y, z = int(points[index, 0] + 0.5), int(points[index, 1] + 0.5), int(points[index, 2] + 0.5)
        cell = x * strides[0] + y * strides[1] + z
        offset = sub3(get_row3(points, index), (float(x), float(y), float(z)))
        if dot3(offset, offset) < squared[cell]:
            nearest[cell], squared[cell] = index, dot3(offset, offset)
    for sweep in range(6):
        axis, step = 2 - sweep // 2, 1 - 2 * (sweep % 2)
        for x in range(shape[0]) if step > 0 else range(shape[0] - 1, -1, -1):
            for y in range(shape[1]) if step > 0 else range(shape[1] - 1, -1, -1):
                for z in range(shape[2]) if step > 0 else range(shape[2] - 1, -1, -1):
                    cell = x * strides[0] + y * strides[1] + z
                    if 0 <= (x, y, z)[axis] - step < shape[axis] and nearest[cell - step * strides[axis]] >= 0:
                        index = nearest[cell - step * strides[axis]]
                        offset = sub3(get_row3(points, index), (float(x), float(y), float(z)))
                        if dot3(offset, offset) < squared[cell]:
                            nearest[cell], squared[cell] = index, dot3(offset, offset)
