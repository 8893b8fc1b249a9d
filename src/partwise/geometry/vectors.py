"""Arrays of 3D vectors, their bounds, and symmetric 3 by 3 matrices packed as xx, yy, zz, xy, xz, yz."""

import numpy as np

from partwise.shape import Floats, Ints, Vector

PACKED_ROWS, PACKED_COLUMNS = [0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2]
_UNPACK_INDEX = [[0, 3, 4], [3, 1, 5], [4, 5, 2]]
_FLOAT32_TOLERANCE = 1e-5


def dot(first: Floats, second: Floats) -> Floats:
    return np.einsum("...d,...d->...", first, second)


def norm(vectors: Floats) -> Floats:
    return np.sqrt(dot(vectors, vectors))


def unit(vectors: Floats) -> Floats:
    """The vectors scaled to unit length. Zero stays zero."""
    return vectors / np.maximum(norm(vectors), 1e-20)[..., None]


def as_vector(numbers: Floats) -> Vector:
    x, y, z = map(float, numbers)
    return x, y, z


def squared_distances(first: Floats, second: Floats) -> Floats:
    """(n, m) squared distances between (n, k) and (m, k) points near the origin, by one matrix product."""
    left = np.column_stack([-2 * first, dot(first, first), np.ones(len(first), first.dtype)])
    return np.abs(left @ np.column_stack([second, np.ones(len(second), first.dtype), dot(second, second)]).T)


def radial_order(points: Floats) -> Ints:
    """Indices that sort (N, 3) points by their distance from the centroid, which no rotation or scaling changes."""
    return np.argsort(norm(points - points.mean(axis=0)), kind="stable")


def box_centre(points: Floats) -> Floats:
    """The (..., 1, 3) centre of the bounding box of (..., N, 3) points."""
    return (points.min(axis=-2, keepdims=True) + points.max(axis=-2, keepdims=True)) / 2


def bounding_ball(points: Floats) -> tuple[Floats, Floats]:
    """The (..., 3) centre and (...) radius of the ball about the box centre that holds (..., N, 3) points."""
    centre = box_centre(points)
    return centre[..., 0, :], norm(points - centre).max(axis=-1)


def fits_float32(points: Floats) -> bool:
    """Whether rounding to 32 bits moves none of (N, 3) points by more than 1/100,000 of their box's longest side."""
    with np.errstate(over="ignore"):
        error = np.abs(points.astype(np.float32) - points).max()
        return bool(error <= _FLOAT32_TOLERANCE * np.ptp(points, axis=0).max())


def packed_outer(vectors: Floats) -> Floats:
    """The (..., 6) packed outer product of each of (..., 3) vectors with itself. The vector's sign is lost."""
    return vectors[..., PACKED_ROWS] * vectors[..., PACKED_COLUMNS]


def unpack_symmetric(packed: Floats) -> Floats:
    return packed[..., _UNPACK_INDEX]


def packed_eigenvalues(packed: Floats) -> Floats:
    """(..., 3) ascending eigenvalues of (..., 6) covariances, by Cardano's formula: ten times as quick as LAPACK."""
    xx, yy, zz, xy, xz, yz = np.moveaxis(packed.astype(np.float64), -1, 0)
    mean = (xx + yy + zz) / 3
    xx, yy, zz = xx - mean, yy - mean, zz - mean
    radius = np.sqrt((xx * xx + yy * yy + zz * zz) / 6 + (xy * xy + xz * xz + yz * yz) / 3)
    determinant = xx * (yy * zz - yz * yz) - xy * (xy * zz - yz * xz) + xz * (xy * yz - yy * xz)
    angle = np.arccos(np.clip(determinant / (2 * radius**3 + 1e-60), -1, 1)) / 3
    values = mean[..., None] + 2 * radius[..., None] * np.cos(angle[..., None] + np.array([2, 4, 0]) * np.pi / 3)
    return np.maximum(values, 0).astype(packed.dtype)
