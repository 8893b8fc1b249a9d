"""What the point network is told of each point, beside where it is."""

import numpy as np

from partwise.autogpart.dealing import PointInputs
from partwise.fitting.clouds import LEAST_NOISE, Cloud
from partwise.geometry.vectors import dot, main_frame, norm
from partwise.shape import Floats

_ALIKE = 0.8
"""Neighbours whose normals have a smaller cosine than this are beyond an edge."""


def measure_points(cloud: Cloud, true_normals: Floats) -> tuple[PointInputs, Floats]:
    """6 vectors, of which the first is the (N, 3) truth, and 9 traits; and the (3, 3) main frame that they are in."""
    points, normals = cloud.points.astype(np.float32), cloud.normals.astype(np.float32)
    offsets, others = points[cloud.near] - points[:, None], normals[cloud.near]
    reach, cosines = norm(offsets[:, -1:]) + np.float32(1e-6), dot(others, normals[:, None])
    alike = (np.abs(cosines) > _ALIKE).astype(np.float32)[..., None]
    turning = (others * np.sign(cosines)[..., None] - normals[:, None]) * alike
    # Along a cylinder or a cone the normal does not turn, and on a plane it turns nowhere.
    turns, directions = np.linalg.eigh(turning.mT @ turning / alike.sum(axis=1, keepdims=True).clip(1))
    turns = np.sqrt(turns[:, 1:].clip(0))
    curvature = dot(turning, offsets).sum(axis=1) / (dot(offsets, offsets * alike).sum(axis=1) + np.float32(1e-9))
    centred = offsets - offsets.mean(axis=1, keepdims=True)
    spreads, axes = np.linalg.eigh(centred.mT @ centred / offsets.shape[1])
    straight = np.cross(normals, directions[..., 2]) * np.tanh(20 * (turns[:, 1:] - turns[:, :1]))
    inward = -normals * np.tanh(curvature / 4)[:, None]
    vectors = np.stack([true_normals, normals, axes[..., 0], straight, inward, offsets.mean(axis=1) / reach], axis=1)
    traits = [
        np.log(turns + 0.003) / 2 + 1.5,
        np.log(np.sqrt(spreads[:, :2].clip(0)) / reach + 0.003) / 2 + 1.5,
        np.log(reach / cloud.spacing) - 1,
        2 * cloud.support - 1,
        2 * alike.mean(axis=1) - 1,
        np.full(len(points), np.log(max(cloud.noise, LEAST_NOISE) / cloud.spacing) / 2 + 1.5),
        np.full(len(points), cloud.has_normals),
    ]
    frame = main_frame(
        normals[np.argsort(-cloud.support, kind="stable")[: len(points) // 2 + 1 : len(points) // 2000 + 1]]
    )
    turned = points @ frame.T, vectors @ frame.T, np.column_stack(traits)
    return PointInputs(*(own.astype(np.float32) for own in turned)), frame
