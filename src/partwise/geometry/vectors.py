"""Rows of 3D vectors, and the axes that they suggest."""

import numpy as np

from partwise.shape import Floats

PACKED_ROWS, PACKED_COLUMNS = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]
"""Where in a symmetric (3, 3) matrix each of its six packed entries lies."""
_UNPACK_INDEX = [[0, 3, 4], [3, 1, 5], [4, 5, 2]]


def dot(first: Floats, second: Floats) -> Floats:
    return np.einsum("...d,...d->...", first, second)


def norm(vectors: Floats) -> Floats:
    return np.sqrt(dot(vectors, vectors))


def unit(vectors: Floats) -> Floats:
    """Zero stays zero."""
    return vectors / np.maximum(norm(vectors), 1e-20)[..., None]


def fits_float32(points: Floats) -> bool:
    """Whether 32-bit numbers move none of (N, 3) points by more than 1/100,000 of the longest side of their box."""
    with np.errstate(over="ignore"):
        return bool(np.abs(points.astype(np.float32) - points).max() <= 1e-5 * np.ptp(points, axis=0).max())


def as_vector(numbers: Floats) -> tuple[float, float, float]:
    x, y, z = map(float, numbers)
    return x, y, z


def packed_outer(vectors: Floats) -> Floats:
    """(..., 3) to (..., 6): the distinct entries of each vector's outer product with itself. Its sign is lost."""
    return vectors[..., PACKED_ROWS] * vectors[..., PACKED_COLUMNS]


def unpack_symmetric(packed: Floats) -> Floats:
    """(..., 6) in the order of `squares`, to symmetric (..., 3, 3)."""
    return packed[..., _UNPACK_INDEX]


def packed_eigenvalues(packed: Floats) -> Floats:
    """(..., 6) covariances to (..., 3), ascending. Cardano's formula is ten times as quick as LAPACK on many."""
    xx, yy, zz, xy, xz, yz = np.moveaxis(packed.astype(np.float64), -1, 0)
    mean = (xx + yy + zz) / 3
    xx, yy, zz = xx - mean, yy - mean, zz - mean
    radius = np.sqrt((xx * xx + yy * yy + zz * zz) / 6 + (xy * xy + xz * xz + yz * yz) / 3)
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    angle = np.arccos(np.clip(determinant / (2 * radius**3 + 1e-60), -1, 1)) / 3
    values = mean[..., None] + 2 * radius[..., None] * np.cos(angle[..., None] + np.array([2, 4, 0]) * np.pi / 3)
    return np.maximum(values, 0).astype(packed.dtype)


def squared_distances(first: Floats, second: Floats) -> Floats:
    """(n, k) and (m, k) to (n, m), by one matrix product. The points should be near the origin."""
    ones = np.ones(len(first), first.dtype), np.ones(len(second), first.dtype)
    left = np.column_stack([-2 * first, dot(first, first), ones[0]])
    return np.abs(left @ np.column_stack([second, ones[1], dot(second, second)]).T)
