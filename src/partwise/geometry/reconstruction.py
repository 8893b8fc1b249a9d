"""The closed mesh of a solid that is given by its signed distance, by surface nets (Gibson 1998)."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.grouping import component_labels, first_indices, mean_by, row_ids, sum_by
from partwise.geometry.normalisation import quantile_bounds
from partwise.geometry.sampling import sample_dense
from partwise.geometry.triangles import area_vectors
from partwise.geometry.vectors import dot, norm, unit
from partwise.shape import Bools, Floats, Ints, Shape

DistanceField: TypeAlias = Callable[[Floats], Floats]
"""(n, 3) points to (n,) distances from a surface, roughly. They are below 0 inside it."""

_COARSE_BLOCK = 3


def surface_nets(field: DistanceField, low: Floats, high: Floats, cell: float) -> tuple[Floats, Ints]:
    """(V, 3) vertices and (T, 3) triangles that face outwards. The solid is cut off at the box `low` to `high`."""
    values = np.pad(_evaluate_on_grid(field, low, high, cell), 1, constant_values=cell)
    steps, strides = np.eye(3, dtype=np.int64), np.array(values.strides) // values.itemsize
    crossings, quads = [], []
    for axis in range(3):
        starts = np.argwhere(np.diff(values < 0, axis=axis))
        here, there = values[*starts.T], values[*(starts + steps[axis]).T]
        crossings.append(low + cell * (starts - 1 + steps[axis] * (here / (here - there))[:, None]))
        first, second = strides[axis - 2], strides[axis - 1]
        around = (starts @ strides)[:, None] - np.array([first + second, second, 0, first])
        quads.append(np.where(here[:, None] < 0, around, around[:, ::-1]))
    cells, corners = np.unique(np.concatenate(quads).ravel(), return_inverse=True)
    vertices = mean_by(corners, np.repeat(np.concatenate(crossings), 4, axis=0), np.ones(len(corners)), len(cells))

    # One step of Newton's method takes out the grid's terraces.
    distances = field(vertices)
    slopes = np.column_stack([field(vertices + step * cell / 8) - distances for step in steps]) * 8 / cell
    shifts = slopes * (distances / (dot(slopes, slopes) + 0.01))[:, None]
    return vertices - shifts.clip(-cell / 4, cell / 4), corners.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def _evaluate_on_grid(field: DistanceField, low: Floats, high: Floats, cell: float) -> Floats:
    """The field at every node, which is exact only in the blocks that are near the surface."""
    blocks = np.indices(np.ceil((high - low) / (cell * _COARSE_BLOCK)).astype(int).tolist()).transpose(1, 2, 3, 0)
    values = field(low + cell * (_COARSE_BLOCK * blocks.reshape(-1, 3) + _COARSE_BLOCK // 2)).reshape(blocks.shape[:3])
    values = values.repeat(_COARSE_BLOCK, axis=0).repeat(_COARSE_BLOCK, axis=1).repeat(_COARSE_BLOCK, axis=2)
    near = np.nonzero(np.abs(values) < cell * _COARSE_BLOCK)
    values[near] = field(low + cell * np.column_stack(near))
    return values


# MERGED: A thin closed surface around scanned points. It needs no normals, and leaves open what the scan did not see.

RECONSTRUCTION_NEIGHBOURS = 12
"""A surface needs more points than this."""
_MAX_POINTS = 60_000
_MIN_CLUSTER_FRACTION = 0.02


def statistical_inliers(cloud: Shape) -> Ints:
    """Indices of a bounded number of distinct points, with none that is much lonelier than its neighbours or most."""
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(cloud.is_finite))[:_MAX_POINTS]
    chosen = chosen[first_indices(row_ids(cloud.vertices[chosen]))]
    if len(chosen) <= RECONSTRUCTION_NEIGHBOURS:
        return chosen
    points = cloud.vertices[chosen]
    distances, neighbours = KDTree(points).query(points, RECONSTRUCTION_NEIGHBOURS + 1)
    reach = distances[:, 1:7].mean(axis=1)
    low, high = quantile_bounds(points, points, share=0.005)
    is_near = ((points >= low) & (points <= high)).all(axis=1) & (reach <= 3.5 * np.quantile(reach, 0.7))
    return chosen[is_near & (reach <= 1.8 * np.median(reach[neighbours], axis=1))]


def in_large_clusters(points: Floats) -> Bools:
    """(N,) False for (N, 3) points in small groups that stand apart."""
    distances, neighbours = KDTree(points).query(points, RECONSTRUCTION_NEIGHBOURS + 1)
    first, rank = np.nonzero(distances <= 1.5 * np.quantile(distances[:, -1], 0.7))
    clump = component_labels(len(points), first, neighbours[first, rank])
    sizes = np.bincount(clump)
    return sizes[clump] >= _MIN_CLUSTER_FRACTION * sizes.max()


def estimate_cloud_area(points: Floats) -> float:
    """Roughly, from how far each of (N, 3) points must look for its neighbours."""
    reach = KDTree(points).query(points, [RECONSTRUCTION_NEIGHBOURS + 1])[0]
    return float(np.pi * np.square(reach.clip(0, 2 * np.median(reach))).sum() / RECONSTRUCTION_NEIGHBOURS)


def reconstruct_surface(points: Floats, cell: float) -> tuple[Floats, Ints]:
    """(V, 3) vertices about `cell` apart and (T, 3) triangles facing out, on both sides of (N, 3) points' surface."""
    tree = KDTree(sample_dense(_triangle_fans(points), 0.7 * cell))
    # Any thinner, and the skin would slip between the grid's nodes.
    offset = 0.9 * cell

    def field(places: Floats) -> Floats:
        return tree.query(places, distance_upper_bound=5 * cell)[0].clip(0, 5 * cell) - offset

    vertices, triangles = surface_nets(field, tree.mins - 2 * cell, tree.maxes + 2 * cell, cell)
    corners, normals = triangles.ravel(), np.repeat(area_vectors(vertices[triangles]), 3, axis=0)
    vertices = vertices - (offset - cell / 3) * unit(sum_by(corners, normals, len(vertices)))
    middles = np.repeat(vertices[triangles].mean(axis=1), 3, axis=0)
    return mean_by(corners, middles, np.ones(len(corners)), len(vertices)), triangles


def _triangle_fans(points: Floats) -> Floats:
    """(T, 3, 3) triangles from each point to its neighbours, once noise is out. They never reach past an edge."""
    distances, neighbours = KDTree(points).query(points, RECONSTRUCTION_NEIGHBOURS + 1)
    near = points[neighbours[:, 1:]]
    centres = near.mean(axis=1)
    offsets = near - centres[:, None]
    normal, first, second = np.linalg.eigh(offsets.mT @ offsets)[1].transpose(2, 0, 1)
    points = points - normal * dot(points - centres, normal)[:, None]

    spokes = points[neighbours[:, 1:]] - points[:, None]
    order = np.arctan2(dot(spokes, first[:, None]), dot(spokes, second[:, None])).argsort(axis=1)
    rim = points[:, None] + np.take_along_axis(spokes, order[..., None], axis=1)
    fans = np.stack([np.broadcast_to(points[:, None], rim.shape), rim, np.roll(rim, 1, axis=1)], axis=2)
    fans = fans.reshape(-1, 3, 3)
    longest = norm(fans - np.roll(fans, 1, axis=1)).max(axis=1)
    return fans[longest <= max(2 * np.quantile(distances[:, -1], 0.7), longest.min())]
