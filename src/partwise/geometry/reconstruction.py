"""Surface reconstruction: meshing a signed distance field, and wrapping scanned points in a thin closed surface."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.grouping import component_labels, mean_by, sum_by, unique_row_indices
from partwise.geometry.normals import neighbourhood_scatter
from partwise.geometry.points import is_dense, usual_radius, within_robust_bounds
from partwise.geometry.sampling import sample_dense
from partwise.geometry.triangles import area_vectors
from partwise.geometry.vectors import dot, norm, unit
from partwise.shape import Bools, Floats, Ints, Shape

DistanceField: TypeAlias = Callable[[Floats], Floats]
"""(n, 3) points to their (n,) rough signed distances from a surface, below 0 inside it."""

RECONSTRUCTION_NEIGHBOURS = 12  # A surface needs more points than this.
_MAX_POINTS = 60_000
_MAX_LOCAL_RADIUS_RATIO = 1.8  # An inlier's mean distance to its neighbours, over the median of theirs.
_CLUSTER_RADIUS_RATIO, _MIN_CLUSTER_FRACTION = 1.5, 0.02
_OFFSET_CELLS = 0.9  # Any less, and the offset surface would slip between the grid's nodes.
_COARSE_BLOCK = 3


def surface_nets(field: DistanceField, low: Floats, high: Floats, cell: float) -> tuple[Floats, Ints]:
    """Surface nets (Gibson 1998): (V, 3) vertices and (T, 3) outward triangles, of the solid within a box."""
    vertices, triangles = grid_surface_nets(_evaluate_on_grid(field, low, high, cell) / cell)
    vertices = low + cell * vertices

    # One step of Newton's method takes out the grid's terraces.
    distances = field(vertices)
    gradients = np.column_stack([field(vertices + step * cell / 8) - distances for step in np.eye(3)]) * 8 / cell
    offsets = gradients * (distances / (dot(gradients, gradients) + 0.01))[:, None]
    return vertices - offsets.clip(-cell / 4, cell / 4), triangles


def grid_surface_nets(values: Floats) -> tuple[Floats, Ints]:
    """The same from an (X, Y, Z) grid of signed distances, in units of its cells."""
    values = np.pad(values, 1, constant_values=1)
    steps, strides = np.eye(3, dtype=np.int64), np.array(values.strides) // values.itemsize
    crossings, quads = [], []
    for axis in range(3):
        starts = np.argwhere(np.diff(values < 0, axis=axis))
        before, after = values[*starts.T], values[*(starts + steps[axis]).T]
        crossings.append(starts - 1 + steps[axis] * (before / (before - after))[:, None])
        first, second = strides[axis - 2], strides[axis - 1]
        around = (starts @ strides)[:, None] - np.array([first + second, second, 0, first])
        quads.append(np.where(before[:, None] < 0, around, around[:, ::-1]))
    cells, corners = np.unique(np.concatenate(quads).ravel(), return_inverse=True)
    vertices = mean_by(corners, np.repeat(np.concatenate(crossings), 4, axis=0), np.ones(len(corners)), len(cells))
    return vertices, corners.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def reconstruct_surface(points: Floats, cell: float) -> tuple[Floats, Ints]:
    """An offset surface on both sides of (N, 3) points: (V, 3) vertices about `cell` apart, and outward triangles.

    It needs no normals, and does not span what the scan did not see.
    """
    tree, offset = KDTree(sample_dense(_triangle_fans(points), 0.7 * cell)), _OFFSET_CELLS * cell

    def field(queries: Floats) -> Floats:
        return tree.query(queries, distance_upper_bound=5 * cell)[0].clip(0, 5 * cell) - offset

    vertices, triangles = surface_nets(field, tree.mins - 2 * cell, tree.maxes + 2 * cell, cell)
    corners, normals = triangles.ravel(), np.repeat(area_vectors(vertices[triangles]), 3, axis=0)
    vertices = vertices - (offset - cell / 3) * unit(sum_by(corners, normals, len(vertices)))
    centroids = np.repeat(vertices[triangles].mean(axis=1), 3, axis=0)
    return mean_by(corners, centroids, np.ones(len(corners)), len(vertices)), triangles


def statistical_inliers(cloud: Shape) -> Ints:
    """Statistical outlier removal: indices of distinct points, none much sparser than its neighbours or the cloud.

    Stricter than `downsample_inliers`, which keeps any point that passes one test: a stray point becomes surface here.
    """
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(cloud.is_finite))[:_MAX_POINTS]
    chosen = chosen[unique_row_indices(cloud.vertices[chosen])]
    if len(points := cloud.vertices[chosen]) <= RECONSTRUCTION_NEIGHBOURS:
        return chosen
    distances, neighbours = KDTree(points).query(points, RECONSTRUCTION_NEIGHBOURS + 1)
    radii = distances[:, 1:7].mean(axis=1)
    is_locally_dense = radii <= _MAX_LOCAL_RADIUS_RATIO * np.median(radii[neighbours], axis=1)
    return chosen[is_dense(radii) & is_locally_dense & within_robust_bounds(points)]


def in_large_clusters(points: Floats) -> Bools:
    """(N,) False for the (N, 3) points that Euclidean clustering puts in small clusters."""
    distances, neighbours = KDTree(points).query(points, RECONSTRUCTION_NEIGHBOURS + 1)
    first, rank = np.nonzero(distances <= _CLUSTER_RADIUS_RATIO * usual_radius(distances[:, -1]))
    cluster = component_labels(len(points), first, neighbours[first, rank])
    sizes = np.bincount(cluster)
    return sizes[cluster] >= _MIN_CLUSTER_FRACTION * sizes.max()


def estimate_cloud_area(points: Floats) -> float:
    """The rough area of the surface that (N, 3) points sample, from the radii of their neighbourhoods."""
    radii = KDTree(points).query(points, [RECONSTRUCTION_NEIGHBOURS + 1])[0]
    return float(np.pi * np.square(radii.clip(0, 2 * np.median(radii))).sum() / RECONSTRUCTION_NEIGHBOURS)


def _evaluate_on_grid(field: DistanceField, low: Floats, high: Floats, cell: float) -> Floats:
    """The field at every node, which is exact only in the blocks that are near the surface."""
    blocks = np.indices(np.ceil((high - low) / (cell * _COARSE_BLOCK)).astype(int).tolist()).transpose(1, 2, 3, 0)
    values = field(low + cell * (_COARSE_BLOCK * blocks.reshape(-1, 3) + _COARSE_BLOCK // 2)).reshape(blocks.shape[:3])
    values = values.repeat(_COARSE_BLOCK, axis=0).repeat(_COARSE_BLOCK, axis=1).repeat(_COARSE_BLOCK, axis=2)
    near = np.nonzero(np.abs(values) < cell * _COARSE_BLOCK)
    values[near] = field(low + cell * np.column_stack(near))
    return values


def _triangle_fans(points: Floats) -> Floats:
    """(T, 3, 3) fans from each point to its neighbours, once each is projected on its plane. None overhangs an edge."""
    distances, neighbours = KDTree(points).query(points, RECONSTRUCTION_NEIGHBOURS + 1)
    near = points[neighbours[:, 1:]]
    normal, first, second = np.linalg.eigh(neighbourhood_scatter(near))[1].transpose(2, 0, 1)
    points = points - normal * dot(points - near.mean(axis=1), normal)[:, None]

    spokes = points[neighbours[:, 1:]] - points[:, None]
    order = np.arctan2(dot(spokes, first[:, None]), dot(spokes, second[:, None])).argsort(axis=1)
    ring = points[:, None] + np.take_along_axis(spokes, order[..., None], axis=1)
    fans = np.stack(np.broadcast_arrays(points[:, None], ring, np.roll(ring, 1, axis=1)), axis=2).reshape(-1, 3, 3)
    longest = norm(fans - np.roll(fans, 1, axis=1)).max(axis=1)
    return fans[longest <= max(2 * usual_radius(distances[:, -1]), longest.min())]
