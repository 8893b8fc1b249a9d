"""What the point network is told of each point, beside where it is."""

import numpy as np
from scipy.spatial import KDTree

from partwise.autogpart.dealing import PointInputs
from partwise.geometry.exposure import exposure
from partwise.geometry.vectors import dot, main_frame, norm
from partwise.shape import Floats

NEAR, FAR = 8, 30


def measure_points(points: Floats, normals: Floats | None) -> PointInputs:
    """From (N, 3) points about the origin, and their normals, of either sign, if they have any: 5 vectors, 9 traits."""
    count = len(points)
    distances, found = KDTree(points).query(points, min(FAR + 1, count))
    offsets, reach = points[found] - points[:, None], distances[:, -1:].astype(np.float32) + np.float32(1e-6)
    spacing = float(np.median(reach) * np.sqrt(np.pi / FAR))
    (near_spreads, near_axes), (far_spreads, far_axes) = (_spreads(offsets[:, : size + 1]) for size in (NEAR, FAR))
    sharp, steady = near_axes[..., 0] if normals is None else normals, far_axes[..., 0]
    frame = main_frame((steady if normals is None else sharp)[:: max(1, count // 1000)])
    seen, outwards = exposure(points, spacing)
    sharp, steady = (np.where(dot(own, outwards)[:, None] < 0, -own, own) for own in (sharp, steady))
    along = far_axes[..., 2] * (1 - far_spreads[:, 1:2] / (far_spreads[:, 2:] + np.float32(1e-9)))
    vectors = np.stack([sharp, steady, along, offsets.mean(axis=1) / reach, outwards], axis=1)
    spreads = np.log(np.column_stack([near_spreads, far_spreads]) / reach + 0.02)
    traits = np.column_stack([spreads, np.log(reach / spacing), seen, norm(outwards)])
    return PointInputs(*(own.astype(np.float32) for own in (points @ frame.T, vectors @ frame.T, traits)))


def _spreads(offsets: Floats) -> tuple[Floats, Floats]:
    """(N, K, 3) to (N, 3) deviations, least first, and (N, 3, 3) their directions as columns."""
    centred = offsets - offsets.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(centred.mT @ centred / offsets.shape[1])
    return np.sqrt(np.maximum(variances, 0)), axes
