"""Points that stand for pieces of a surface."""

import itertools
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from partwise.geometry.grouping import mean_by
from partwise.geometry.ragged import concatenate_ranges
from partwise.geometry.triangles import area_vectors, triangle_areas, triangulate
from partwise.geometry.vectors import norm, unit
from partwise.shape import Floats, Ints, Shape

_Scalar = TypeVar("_Scalar", bound=np.generic)
_CUBE_DIRECTIONS = np.array([d for d in itertools.product((-1.0, 0.0, 1.0), repeat=3) if any(d)])
_EXTREME_BLOCK = 1 << 14
# Steps of the R2 sequence, which fills a square more evenly than random numbers do.
_R2_STEPS = np.array([0.7548776662466927, 0.5698402909980532])


def sample_low_discrepancy(triangles: Floats, areas: Floats, starts: Ints, count: int) -> tuple[Floats, Ints]:
    """Spread `count` points evenly over each piece, with no randomness. Every prefix of them is even too.

    Args:
        triangles: (T, 3, 3) corner positions, piece after piece.
        areas: (T,), with a positive sum in every piece.
        starts: (P + 1,) where each piece's triangles begin.
        count: a power of two.

    Returns:
        (P, count, 3) points, and (P, count) the triangle that each lies on.
    """
    bits = count.bit_length() - 1
    bit_reversed = np.array([int(f"{i:0{bits}b}"[::-1], 2) for i in range(count)])
    running = np.concatenate([[0], np.cumsum(areas)])
    targets = running[starts[:-1], None] + np.diff(running[starts])[:, None] * (bit_reversed + 0.5) / count
    chosen = np.clip(np.searchsorted(running, targets) - 1, starts[:-1, None], starts[1:, None] - 1)

    uv = (0.5 + bit_reversed[:, None] * _R2_STEPS) % 1
    uv = np.where(uv.sum(axis=1, keepdims=True) > 1, 1 - uv, uv)
    weights = np.column_stack([1 - uv.sum(axis=1), uv])
    return np.einsum("nk,pnkd->pnd", weights, triangles[chosen]), chosen


def extreme_points(points: Floats) -> Floats:
    """(n, 3) to (26, 3): the farthest towards each face, edge and corner of a cube. They span the exact box."""
    if len(points) > _EXTREME_BLOCK:
        points = np.concatenate(
            [*map(extreme_points, np.split(points, range(_EXTREME_BLOCK, len(points), _EXTREME_BLOCK)))]
        )
    return points[(_CUBE_DIRECTIONS @ points.T).argmax(axis=1)]


def fibonacci_sphere(count: int) -> Floats:
    """(count, 3) directions spread evenly over the sphere."""
    height, turn = (2 * np.arange(count) + 1) / count - 1, np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack([np.sqrt(1 - height**2) * np.cos(turn), np.sqrt(1 - height**2) * np.sin(turn), height])


def stratified_triangles(triangles: Floats, count: int) -> Ints:
    """(count,) indices into (T, 3, 3) triangles, each as often as its share of the area."""
    running = np.cumsum(triangle_areas(triangles))
    return np.searchsorted(running, (np.arange(count) + 0.5) / count * running[-1])


def sample_in_triangles(triangles: Floats, rng: np.random.Generator) -> Floats:
    """(T, 3, 3) corner positions to (T, 3): a random point of each."""
    return np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), len(triangles)), triangles)


# MERGED: Loose triangles, given as (T, 3, 3) corner positions: points that cover them, and cutting them.

_DENSE_BATCH = 500_000
_MAX_DENSE_SAMPLES = 8_000_000


def sample_dense(triangles: Floats, spacing: float) -> Floats:
    """(N, 3) points about `spacing` apart or closer all over the triangles, however long and thin those are."""
    lengths = norm(np.roll(triangles, 1, axis=1) - np.roll(triangles, -1, axis=1))
    apex = lengths.argmin(axis=1)
    corners = triangles[np.arange(len(apex))[:, None], (apex[:, None] + np.arange(3)) % 3]
    sides = np.column_stack([lengths.max(axis=1), lengths.min(axis=1)]) / spacing
    sides /= max(1, np.sqrt(sides.prod(axis=1).sum() / _MAX_DENSE_SAMPLES), sides.sum() / _MAX_DENSE_SAMPLES)
    rows, columns = np.ceil(sides).clip(1).astype(np.int64).T
    counts, found = rows * columns, []
    for own in np.split(np.arange(len(counts)), np.flatnonzero(np.diff(np.cumsum(counts) // _DENSE_BATCH)) + 1):
        triangle = np.repeat(own, counts[own])
        row, column = np.divmod(concatenate_ranges(np.zeros_like(own), counts[own]), columns[triangle])
        down, across = ((row + 0.5) / rows[triangle])[:, None], ((column + 0.5) / columns[triangle])[:, None]
        tip, left, right = corners[triangle].transpose(1, 0, 2)
        found.append(voxel_downsample(tip + down * (left - tip + across * (right - left)), spacing / 2))
    return found[0] if len(found) == 1 else voxel_downsample(np.concatenate(found), spacing / 2)


def _voxel_ids(points: Floats, cell: float) -> Ints:
    """(N,) an id from 0 for the cube of a grid that each of (N, 3) points is in."""
    index = np.floor((points - points.min(axis=0)) / cell).astype(np.int64)
    return np.unique(index @ np.array([1 << 42, 1 << 21, 1]), return_inverse=True)[1]


def voxel_downsample(points: Floats, cell: float) -> Floats:
    """The mean of the (N, 3) points in each cube of a grid."""
    cube = _voxel_ids(points, cell)
    return mean_by(cube, points, np.ones(len(cube)), cube.max() + 1)


class SampledPoints(NamedTuple):
    """(N, 3) points, their true (N, 3) unit normals, and (N,) the face that each came from, or -1 for an outlier."""

    points: Floats
    normals: Floats
    face: Ints


def sample_surface(shape: Shape, count: int, rng: Generator, noise: float = 0) -> SampledPoints:
    """Random points, on hidden surfaces too. `noise` is the deviation along the normal, as a share of the radius."""
    corners, face = triangulate(shape)
    triangles = shape.vertices[shape.corners[corners]]
    vectors = area_vectors(triangles)
    chosen = rng.choice(len(face), count, p=norm(vectors) / norm(vectors).sum())
    points = sample_in_triangles(triangles[chosen], rng)
    normals = unit(vectors[chosen])
    # Sensors differ, so the errors are sometimes bounded and sometimes not.
    errors = rng.normal(size=count) if rng.random() < 0.5 else rng.uniform(-1, 1, count) * np.sqrt(3)
    return SampledPoints(points + normals * errors[:, None] * noise * enclosing_ball(points)[1], normals, face[chosen])


def enclosing_ball(points: Floats) -> tuple[Floats, float]:
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    return centre, float(norm(points - centre).max())


def subsample(rows: NDArray[_Scalar], count: int) -> NDArray[_Scalar]:
    """At most `count` of the rows, at a constant stride from the first."""
    return rows[:: len(rows) // count + 1]


def stratified_indices(weights: Floats, count: int, total: float | None = None) -> Ints:
    """Systematic sampling: (count,) ascending indices, each as often as its fraction of the weights' `total`."""
    running = np.cumsum(weights, dtype=np.float64)
    return np.searchsorted(running, (np.arange(count) + 0.5) / count * (running[-1] if total is None else total))


def sample_triangles(
    triangles: Floats, weights: Floats, count: int, rng: Generator, sort: bool = False
) -> tuple[Floats, Ints]:
    """(count, 3) random points on (T, 3, 3) triangles drawn by weight, and their triangles, ascending if `sort`."""
    chosen = rng.choice(len(triangles), count, p=weights / weights.sum())
    if sort:
        chosen.sort()
    return sample_in_triangles(triangles[chosen], rng), chosen


def farthest_point_indices(points: Floats, count: int) -> Ints:
    """Farthest point sampling from the first of (N, 3) points: (count,) indices, each farthest from those before."""
    columns = np.ascontiguousarray(points.T)
    distances, chosen = np.full_like(columns[0], np.inf), np.zeros(count, np.int64)
    for index in range(1, count):
        np.minimum(distances, np.square(columns - columns[:, chosen[index - 1], None]).sum(axis=0), out=distances)
        chosen[index] = distances.argmax()
    return chosen


def extreme_indices(points: Floats, directions: Floats) -> Ints:
    """Support points: (D,) the index of the farthest of (N, 3) points along each of (D, 3) directions."""
    if len(points) <= _EXTREME_BLOCK:
        return (directions @ points.T).argmax(axis=1)
    starts = range(0, len(points), _EXTREME_BLOCK)
    best = np.concatenate([start + extreme_indices(points[start:][:_EXTREME_BLOCK], directions) for start in starts])
    return best[(directions @ points[best].T).argmax(axis=1)]
