"""A cloud's k-nearest-neighbour graph, and the features of its points and edges that the neighbour network reads."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from partwise.geometry.normals import canonical_frame, local_pca
from partwise.geometry.points import CleanCloud, point_spacing
from partwise.geometry.raster import point_visibility
from partwise.geometry.sampling import subsample
from partwise.geometry.vectors import dot, norm
from partwise.shape import Floats, Ints

NEIGHBOURS, NEAR, FAR = 14, 8, 30
"""How many neighbours a point has in the graph, and how many give it a fine and a coarse normal."""
FRAME_SAMPLES = 1000
"""About how many normals decide the Manhattan frame."""


class Neighbourhoods(NamedTuple):
    """N points in their Manhattan frame, each with K neighbours. The features are invariant to rotation.

    Attributes:
        points: (N, 3).
        neighbours: (N, K), nearest first.
        point_features: (N, POINT_FEATURES).
        edge_features: (N, K, EDGE_FEATURES).
        frame: (3, 3) the Manhattan frame's axes, in the file's.
        spacing: the side of the square that one point stands for.
        outwards: (N, 3) from `point_visibility`.
        given_normals: (N, 3) the file's, if it has them.
    """

    points: Floats
    neighbours: Ints
    point_features: Floats
    edge_features: Floats
    frame: Floats
    spacing: float
    outwards: Floats
    given_normals: Floats | None


def neighbourhood_features(cloud: CleanCloud) -> Neighbourhoods:
    """Point and edge features from local PCA at two scales, and from visibility."""
    count = len(cloud.points)
    nearest = KDTree(cloud.points).query(cloud.points, min(FAR + 1, count))[1]
    nearest = nearest[:, np.r_[0, 1 + np.arange(FAR) % (nearest.shape[1] - 1)]]  # Each point is its own first.
    offsets = cloud.points[nearest] - cloud.points[:, None]
    radius = norm(offsets[:, NEIGHBOURS]) + np.float32(1e-6)
    spacing = point_spacing(radius, NEIGHBOURS)
    (near_stds, fine), (far_stds, coarse) = (_stds_and_normals(offsets[:, : size + 1]) for size in (NEAR, FAR))
    fine = fine if cloud.normals is None else cloud.normals

    frame = canonical_frame(subsample(coarse if cloud.normals is None else fine, FRAME_SAMPLES), cloud.points)
    points, fine, coarse = cloud.points @ frame.T, fine @ frame.T, coarse @ frame.T
    visibility, outwards = point_visibility(points, spacing)
    neighbours = np.ascontiguousarray(nearest[:, 1 : NEIGHBOURS + 1])
    mean_offset = offsets.mean(axis=1) @ frame.T / radius[:, None]
    # The frame's axes, nearest to the normal first.
    facing = np.argsort(-np.abs(coarse), axis=1)
    point_features = [
        np.log(near_stds / radius[:, None] + 0.03),
        np.log(far_stds / radius[:, None] + 0.03),
        np.take_along_axis(np.abs(coarse), facing, axis=1),
        np.take_along_axis(np.abs(mean_offset), facing, axis=1),
        np.abs(fine).max(axis=1),
        np.abs(dot(fine, coarse)),
        np.log(radius / spacing),
        visibility,
        norm(outwards),
        dot(outwards, mean_offset),
        np.full(count, np.log(spacing)),
        np.full(count, np.log(np.median(far_stds[:, 0]) / spacing + 0.01)),
        np.full(count, cloud.normals is not None),
    ]

    steps = (points[neighbours] - points[:, None]) / (radius[:, None, None] + np.float32(spacing)) * 3
    edge_features = [norm(steps)]
    for normals in fine, coarse:
        height, back_height = _along(steps, normals), dot(steps, normals[neighbours])
        cosine = _along(normals[neighbours], normals)
        convexity = np.tanh(4 * height * back_height * cosine)
        edge_features += [_sqrt_abs(height), _sqrt_abs(back_height), np.abs(cosine), convexity]
    for vectors in 4 * outwards, 2 * mean_offset:
        edge_features += [_along(steps, vectors), dot(steps, vectors[neighbours]), _along(vectors[neighbours], vectors)]
    axes = np.eye(3, dtype=np.float32)[facing].mT
    aligned_steps, aligned_normals = steps @ axes, fine[neighbours] @ axes
    edge_features += [*np.moveaxis(_sqrt_abs(aligned_steps), 2, 0), *np.moveaxis(np.abs(aligned_normals), 2, 0)]
    edge_features += [aligned_steps[..., 0] * np.sign(mean_offset[:, None] @ axes)[..., 0]]
    edge_features += [_sqrt_abs(np.take_along_axis(steps, facing[neighbours, :1], axis=2)[..., 0])]
    by_point = np.column_stack(point_features).astype(np.float32)
    by_edge = np.ascontiguousarray(np.moveaxis(np.array(edge_features, np.float32), 0, 2))
    given_normals = None if cloud.normals is None else fine
    return Neighbourhoods(points, neighbours, by_point, by_edge, frame, spacing, outwards, given_normals)


def _stds_and_normals(offsets: Floats) -> tuple[Floats, Floats]:
    variances, axes = local_pca(offsets)
    return np.sqrt(np.maximum(variances, 0)), axes[..., 0]


def _along(steps: Floats, vectors: Floats) -> Floats:
    """Dot products of (N, K, 3) vectors with one of (N, 3) each."""
    return (steps @ vectors[:, :, None])[..., 0]


def _sqrt_abs(lengths: Floats) -> Floats:
    """Unsigned, and magnified near zero, where a plane differs from a small step."""
    return np.sqrt(np.abs(lengths))
