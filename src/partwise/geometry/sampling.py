"""Sampling points on triangles (random, stratified, low-discrepancy or dense), and choosing among points."""

import itertools
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from partwise.errors import PartwiseError
from partwise.geometry.grouping import concatenate_ranges, mean_by, row_ids
from partwise.geometry.triangles import area_vectors, triangulate
from partwise.geometry.vectors import bounding_ball, norm, unit
from partwise.shape import Floats, Ints, Shape

_Scalar = TypeVar("_Scalar", bound=np.generic)

_R2_STEPS = np.array([0.7548776662466927, 0.5698402909980532])
_CUBE_DIRECTIONS = np.array([step for step in itertools.product((-1.0, 0.0, 1.0), repeat=3) if any(step)])
_EXTREME_BLOCK, _DENSE_BLOCK = 1 << 14, 500_000
_MAX_DENSE_SAMPLES = 8_000_000


class SampledPoints(NamedTuple):
    """(N, 3) points, their true (N, 3) unit normals, and (N,) the face that each came from, or -1 for an outlier."""

    points: Floats
    normals: Floats
    face: Ints


def sample_surface(shape: Shape, count: int, rng: Generator, noise: float = 0) -> SampledPoints:
    """Area-weighted random points on a mesh, hidden faces included. `noise` is a std along the normal, in radii."""
    corners, face = triangulate(shape)
    triangles = shape.vertices[shape.corners[corners]]
    vectors = area_vectors(triangles)
    if not (areas := norm(vectors)).any():
        raise PartwiseError("none of its faces has any area")
    points, chosen = sample_triangles(triangles, areas, count, rng)
    normals = unit(vectors[chosen])
    # Sensors differ, so the errors are sometimes bounded and sometimes not.
    errors = rng.normal(size=count) if rng.random() < 0.5 else rng.uniform(-1, 1, count) * np.sqrt(3)
    return SampledPoints(points + normals * errors[:, None] * noise * bounding_ball(points)[1], normals, face[chosen])


def sample_triangles(
    triangles: Floats, weights: Floats, count: int, rng: Generator, sort: bool = False
) -> tuple[Floats, Ints]:
    """(count, 3) random points on (T, 3, 3) triangles drawn by weight, and their triangles, ascending if `sort`."""
    chosen = rng.choice(len(triangles), count, p=weights / weights.sum())
    if sort:
        chosen.sort()
    return sample_in_triangles(triangles[chosen], rng), chosen


def sample_in_triangles(triangles: Floats, rng: Generator, concentration: float = 1) -> Floats:
    """A random point in each of (T, 3, 3) triangles: uniform, or nearer the centroid as `concentration` rises."""
    return np.einsum("nk,nkd->nd", rng.dirichlet(np.full(3, concentration), len(triangles)), triangles)


def stratified_indices(weights: Floats, count: int, total: float | None = None) -> Ints:
    """Systematic sampling: (count,) ascending indices, each as often as its fraction of the weights' `total`."""
    running = np.cumsum(weights, dtype=np.float64)
    return np.searchsorted(running, (np.arange(count) + 0.5) / count * (running[-1] if total is None else total))


def sample_low_discrepancy(triangles: Floats, areas: Floats, starts: Ints, count: int) -> tuple[Floats, Ints]:
    """(P, count, 3) points on each of P regions, and (P, count) their triangles. Every prefix is evenly spaced too.

    The van der Corput sequence chooses the triangles, and the R2 sequence the positions in them.

    Args:
        triangles: (T, 3, 3) corner positions, region after region.
        areas: (T,), with a positive sum in every region.
        starts: (P + 1,) where each region's triangles begin.
        count: a power of two.
    """
    bits = count.bit_length() - 1
    bit_reversed = np.arange(count).reshape((2,) * bits).T.ravel()
    running = np.concatenate([[0], np.cumsum(areas)])
    targets = running[starts[:-1], None] + np.diff(running[starts])[:, None] * (bit_reversed + 0.5) / count
    chosen = np.clip(np.searchsorted(running, targets) - 1, starts[:-1, None], starts[1:, None] - 1)

    uv = (0.5 + bit_reversed[:, None] * _R2_STEPS) % 1
    uv = np.where(uv.sum(axis=1, keepdims=True) > 1, 1 - uv, uv)
    weights = np.column_stack([1 - uv.sum(axis=1), uv])
    return np.einsum("nk,pnkd->pnd", weights, triangles[chosen]), chosen


def sample_dense(triangles: Floats, spacing: float) -> Floats:
    """(N, 3) points about `spacing` apart or closer, from a grid on each of (T, 3, 3) triangles, however thin."""
    lengths = norm(np.roll(triangles, 1, axis=1) - np.roll(triangles, -1, axis=1))
    apex = lengths.argmin(axis=1)
    corners = triangles[np.arange(len(apex))[:, None], (apex[:, None] + np.arange(3)) % 3]
    steps = np.column_stack([lengths.max(axis=1), lengths.min(axis=1)]) / spacing
    steps /= max(1, np.sqrt(steps.prod(axis=1).sum() / _MAX_DENSE_SAMPLES), steps.sum() / _MAX_DENSE_SAMPLES)
    rows, columns = np.ceil(steps).clip(1).astype(np.int64).T
    counts, samples = rows * columns, []
    for block in np.split(np.arange(len(counts)), np.flatnonzero(np.diff(np.cumsum(counts) // _DENSE_BLOCK)) + 1):
        triangle = np.repeat(block, counts[block])
        row, column = np.divmod(concatenate_ranges(np.zeros_like(block), counts[block]), columns[triangle])
        down, across = ((row + 0.5) / rows[triangle])[:, None], ((column + 0.5) / columns[triangle])[:, None]
        tip, left, right = corners[triangle].transpose(1, 0, 2)
        samples.append(voxel_downsample(tip + down * (left - tip + across * (right - left)), spacing / 2))
    return samples[0] if len(samples) == 1 else voxel_downsample(np.concatenate(samples), spacing / 2)


def voxel_downsample(points: Floats, cell: float) -> Floats:
    """The mean of the (N, 3) points in each voxel of side `cell`."""
    voxel = row_ids(np.floor((points - points.min(axis=0)) / cell).astype(np.int64))
    return mean_by(voxel, points, np.ones(len(voxel)), voxel.max() + 1)


def subsample(rows: NDArray[_Scalar], count: int) -> NDArray[_Scalar]:
    """At most `count` of the rows, at a constant stride from the first."""
    return rows[:: len(rows) // count + 1]


def farthest_point_sampling(points: Floats, count: int) -> Ints:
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


def extreme_points(points: Floats) -> Floats:
    """The (26, 3) support points towards each face, edge and corner of a cube. They span the exact bounding box."""
    return points[extreme_indices(points, _CUBE_DIRECTIONS)]


def fibonacci_lattice(heights: Floats) -> tuple[Floats, Floats]:
    """(n, 3) unit vectors with the (n,) z coordinates, and their (n,) azimuths, which step by the golden angle."""
    azimuths, radii = np.arange(len(heights)) * np.pi * (3 - np.sqrt(5)), np.sqrt(1 - heights**2)
    return np.column_stack([radii * np.cos(azimuths), radii * np.sin(azimuths), heights]), azimuths
