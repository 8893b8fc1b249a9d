"""Normals and frames of points: global and neighbourhood PCA, the Manhattan frame, and a scan's noise."""

import numpy as np

from partwise.geometry.sampling import subsample
from partwise.geometry.vectors import PACKED_COLUMNS, PACKED_ROWS, norm, packed_eigenvalues, unit
from partwise.shape import Floats, Ints

_FRAME_TRIALS, _FRAME_POWERS = 48, (7, 7, 15, 31, 63)
_NOISE_SAMPLES, _NOISE_PLANE_TRIALS = 600, 24
_NOISE_RANK, _NOISE_QUANTILE, _QUANTILE_TO_STD = 11, 0.35, 1.6
"""On a noisy plane, this quantile of the residual of this rank, times this factor, is the standard deviation."""


def principal_axes(points: Floats) -> Floats:
    """PCA of (N, 3) points: (3, 3) whose rows are the axes, in ascending order of variance."""
    offsets = points - points.mean(axis=0)
    return np.linalg.eigh(offsets.T @ offsets)[1].T


def neighbourhood_scatter(neighbours: Floats) -> Floats:
    """The (N, 3, 3) scatter matrices of (N, K, 3) neighbourhoods, each about its mean."""
    centred = neighbours - neighbours.mean(axis=1, keepdims=True)
    return centred.mT @ centred


def local_pca(neighbours: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """PCA of (N, K, 3) neighbourhoods: (N, 3) ascending variances, not clipped at 0, and (N, 3, 3) axes as columns.

    `weights` is (N, K), and by default equal.
    """
    if weights is None:
        return np.linalg.eigh(neighbourhood_scatter(neighbours) / neighbours.shape[1])
    weights = weights / weights.sum(axis=1, keepdims=True)
    centred = neighbours - weights[:, None] @ neighbours
    return np.linalg.eigh((centred * weights[..., None]).mT @ centred)


def local_variances(neighbours: Floats) -> Floats:
    """Only the (N, 3) variances of `local_pca`, which is quicker."""
    return packed_eigenvalues(neighbourhood_scatter(neighbours)[:, PACKED_ROWS, PACKED_COLUMNS] / neighbours.shape[1])


def local_aspect_ratios(neighbours: Floats) -> Floats:
    """(N,) the middle variance over the largest, of (N, K, 3) neighbourhoods: 0 along a scan line, and 1 on a disc."""
    variances = local_variances(neighbours)
    return variances[:, 1] / variances[:, 2].clip(np.finfo(variances.dtype).tiny)


def manhattan_frame(normals: Floats) -> Floats:
    """The (3, 3) rotation whose rows are the three perpendicular directions that most (n, 3) unit normals lie along.

    The best of a few trial frames is refined by orthogonal Procrustes steps, with ever sharper weights.
    """
    first = normals[np.linspace(0, len(normals) - 1, _FRAME_TRIALS).astype(int)]
    jitter = np.array([1e-4, 2e-4, 3e-4], np.float32)  # A flat sheet has no second direction.
    second = unit(np.cross(first, normals[np.argmin(np.abs(first @ normals.T), axis=1)] + jitter))
    frames = np.stack([first, second, np.cross(first, second)], axis=1)
    frame = frames[np.square(np.square(np.square(frames @ normals.T))).sum(axis=(1, 2)).argmax()]
    for power in _FRAME_POWERS:
        left, _, right = np.linalg.svd(((frame @ normals.T) ** power @ normals) / len(normals) + 1e-3 * frame)
        frame = left @ right
    return frame * np.sign(np.linalg.det(frame))


def canonical_frame(normals: Floats, points: Floats) -> Floats:
    """The Manhattan frame, with axes that rotate with the shape: by the variance and skewness of (n, 3) points."""
    frame = manhattan_frame(normals)
    along = (points - points.mean(axis=0)) @ frame.T
    order, skews = np.argsort(np.square(along).sum(axis=0)), (along**3).sum(axis=0)
    frame = (frame * np.where(skews < 0, -1, 1).astype(frame.dtype)[:, None])[order]
    frame[np.abs(skews[order]).argmin()] *= np.sign(np.linalg.det(frame))
    return frame


def estimate_noise(points: Floats, neighbours: Ints) -> float:
    """The noise's standard deviation along the normal, by least-median planes, so edges and thin walls hardly count.

    `neighbours` is (N, K): each point's nearest, itself first.
    """
    offsets = points[subsample(neighbours, _NOISE_SAMPLES)]
    offsets -= offsets[:, :1]
    first, second = np.random.default_rng(0).integers(1, neighbours.shape[1], (2, _NOISE_PLANE_TRIALS))
    normals = unit(np.cross(offsets[:, first], offsets[:, second]))
    residuals = np.sort(np.abs(normals @ offsets.mT))[..., min(_NOISE_RANK, neighbours.shape[1] - 1)]
    best = residuals.min(axis=1, where=norm(normals) > 0.5, initial=np.abs(offsets).max())
    return _QUANTILE_TO_STD * float(np.quantile(best, _NOISE_QUANTILE))
