"""MERGED."""

import numpy as np

from partwise.geometry import vectors
from partwise.geometry.vectors import unit
from partwise.shape import Floats, Ints


def principal_axes(points: Floats) -> Floats:
    """(3, 3) whose rows are the directions in which (N, 3) points spread, the least first."""
    offsets = points - points.mean(axis=0)
    return np.linalg.eigh(offsets.T @ offsets)[1].T


def manhattan_frame(normals: Floats) -> Floats:
    """(3, 3) a rotation whose rows are the three square directions that most of (n, 3) unit normals lie along."""
    first = normals[np.linspace(0, len(normals) - 1, 48).astype(int)]
    nudge = np.array([1e-4, 2e-4, 3e-4], np.float32)  # A flat sheet has no second direction.
    second = np.cross(first, normals[np.argmin(np.abs(first @ normals.T), axis=1)] + nudge)
    frames = np.stack([first, unit(second), np.cross(first, unit(second))], axis=1)
    frame = frames[np.square(np.square(np.square(frames @ normals.T))).sum(axis=(1, 2)).argmax()]
    for power in 7, 7, 15, 31, 63:
        along = frame @ normals.T
        left, _, right = np.linalg.svd((along**power @ normals) / len(normals) + 1e-3 * frame)
        frame = left @ right
    return frame * np.sign(np.linalg.det(frame))


PLANE_TRIALS = 24
_NOISE_RANK, _NOISE_QUANTILE, _QUANTILE_TO_STD = 11, 0.35, 1.6
"""On a noisy plane, this quantile of the distance of the _CLOSE-th nearest point is the deviation over this factor."""


def estimate_noise(points: Floats, near: Ints) -> float:
    """The deviation along the normal, from the planes that pass closest to half of some points' neighbours.

    So edges and thin walls hardly count.
    """
    offsets = points[near[:: len(near) // 600 + 1]]
    offsets -= offsets[:, :1]
    first, second = np.random.default_rng(0).integers(1, near.shape[1], (2, PLANE_TRIALS))
    normals = vectors.unit(np.cross(offsets[:, first], offsets[:, second]))
    distances = np.sort(np.abs(normals @ offsets.mT))[..., min(_NOISE_RANK, near.shape[1] - 1)]
    least = distances.min(axis=1, where=vectors.norm(normals) > 0.5, initial=np.abs(offsets).max())
    return _QUANTILE_TO_STD * float(np.quantile(least, _NOISE_QUANTILE))


def neighbourhood_scatter(neighbours: Floats) -> Floats:
    """The (N, 3, 3) scatter matrices of (N, K, 3) neighbourhoods, each about its mean."""
    centred = neighbours - neighbours.mean(axis=1, keepdims=True)
    return centred.mT @ centred


def local_pca(neighbours: Floats) -> tuple[Floats, Floats]:
    """PCA of (N, K, 3) neighbourhoods: (N, 3) ascending variances, not clipped at 0, and (N, 3, 3) axes as columns."""
    return np.linalg.eigh(neighbourhood_scatter(neighbours) / neighbours.shape[1])


def weighted_local_pca(offsets: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Weighted PCA of points and the (N, K, 3) offsets to their neighbours: (N, 3) ascending variances, and normals.

    The neighbours have the (N, K) `weights`, and the point itself has a weight of 1.
    """
    weights = np.ones(offsets.shape[:2], np.float32) if weights is None else weights
    weighted = offsets * (weights / (weights.sum(axis=1, keepdims=True) + 1))[..., None]
    mean = weighted.sum(axis=1)
    variances, axes = np.linalg.eigh(weighted.mT @ offsets - mean[:, :, None] * mean[:, None])
    return np.maximum(variances, 0), unit(axes[..., 0])
