"""What a cloud's points can tell from their nearest neighbours: who shares their part, and who their face."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor, nn

from partwise.geometry.normals import manhattan_frame
from partwise.geometry.points import CleanCloud
from partwise.geometry.raster import point_visibility
from partwise.geometry.vectors import dot, norm, unit
from partwise.nn.torch_layers import GatedGraphConv, Standardise, mlp
from partwise.shape import Floats, Ints

NEIGHBOURS, NEAR, FAR = 14, 8, 30
"""How many neighbours a point has in the network, and how many give it a sharp and a steady normal."""
POINT_FEATURES, LINK_FEATURES = 21, 23
WIDTH, LAYERS = 32, 3


class Neighbourhoods(NamedTuple):
    """N points in their main frame, each with K neighbours. No feature changes when the cloud is turned.

    Attributes:
        points: (N, 3).
        neighbours: (N, K), nearest first.
        point_features: (N, POINT_FEATURES).
        link_features: (N, K, LINK_FEATURES).
        frame: (3, 3) the main frame's axes, in the file's.
        spacing: the side of the square that one point stands for.
        outwards: (N, 3) from `point_visibility`.
        given_normals: (N, 3) the file's, if it has them.
    """

    points: Floats
    neighbours: Ints
    point_features: Floats
    link_features: Floats
    frame: Floats
    spacing: float
    outwards: Floats
    given_normals: Floats | None


class NeighbourNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.standardise = Standardise(POINT_FEATURES)
        self.from_point = mlp(POINT_FEATURES, WIDTH, WIDTH)
        self.from_link = mlp(LINK_FEATURES, WIDTH, WIDTH)
        self.layers = nn.ModuleList(GatedGraphConv(WIDTH) for _ in range(LAYERS))
        self.ends = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH))
        self.to_logits = nn.Linear(WIDTH, 2)

    def forward(self, point_features: Tensor, link_features: Tensor, neighbours: Tensor) -> Tensor:
        """(N, K, 2) logits that a point and its neighbour are of one part, and that they lie on one face."""
        points, links = self.from_point(self.standardise(point_features)), self.from_link(link_features)
        for layer in self.layers:
            points, links = layer(points, links, neighbours)
        own, other = self.ends(points).chunk(2, dim=-1)
        return self.to_logits((links + own[:, None] + nn.functional.embedding(neighbours, other)).relu())

    @torch.inference_mode()
    def probabilities(self, around: Neighbourhoods) -> Floats:
        inputs = around.point_features, around.link_features, around.neighbours
        return self(*map(torch.from_numpy, inputs)).float().sigmoid().numpy()


def neighbourhood_features(cloud: CleanCloud) -> Neighbourhoods:
    count = len(cloud.points)
    found = KDTree(cloud.points).query(cloud.points, min(FAR + 1, count))[1][:, 1:]
    found = found[:, np.arange(FAR) % found.shape[1]]
    offsets = cloud.points[found] - cloud.points[:, None]
    reach = norm(offsets[:, NEIGHBOURS - 1]) + np.float32(1e-6)
    spacing = float(np.median(reach) * np.sqrt(np.pi / NEIGHBOURS))
    (near_spreads, sharp), (far_spreads, steady) = (plane_fits(offsets[:, :size]) for size in (NEAR, FAR))
    sharp = sharp if cloud.normals is None else cloud.normals

    frame = manhattan_frame((steady if cloud.normals is None else sharp)[:: max(1, count // 1000)])
    points, sharp, steady = cloud.points @ frame.T, sharp @ frame.T, steady @ frame.T
    seen, outwards = point_visibility(points, spacing)
    neighbours = np.ascontiguousarray(found[:, :NEIGHBOURS])
    drift = offsets.mean(axis=1) @ frame.T / reach[:, None]
    # The frame's axes, in the order of how squarely the surface faces them here.
    facing = np.argsort(-np.abs(steady), axis=1)
    point_features = [
        np.log(np.sqrt(near_spreads) / reach[:, None] + 0.03),
        np.log(np.sqrt(far_spreads) / reach[:, None] + 0.03),
        np.take_along_axis(np.abs(steady), facing, axis=1),
        np.take_along_axis(np.abs(drift), facing, axis=1),
        np.abs(sharp).max(axis=1),
        np.abs(dot(sharp, steady)),
        np.log(reach / spacing),
        seen,
        norm(outwards),
        dot(outwards, drift),
        np.full(count, np.log(spacing)),
        np.full(count, np.log(np.median(np.sqrt(far_spreads[:, 0])) / spacing + 0.01)),
        np.full(count, cloud.normals is not None),
    ]

    steps = (points[neighbours] - points[:, None]) / (reach[:, None, None] + np.float32(spacing)) * 3
    link_features = [norm(steps)]
    for normals in sharp, steady:
        own, other, agreement = (
            _along(steps, normals),
            dot(steps, normals[neighbours]),
            _along(normals[neighbours], normals),
        )
        link_features += [_sqrt_abs(own), _sqrt_abs(other), np.abs(agreement), np.tanh(4 * own * other * agreement)]
    for vectors in 4 * outwards, 2 * drift:
        link_features += [_along(steps, vectors), dot(steps, vectors[neighbours]), _along(vectors[neighbours], vectors)]
    axes = np.eye(3, dtype=np.float32)[facing].mT
    square_steps, square_normals = steps @ axes, sharp[neighbours] @ axes
    link_features += [*np.moveaxis(_sqrt_abs(square_steps), 2, 0), *np.moveaxis(np.abs(square_normals), 2, 0)]
    link_features += [square_steps[..., 0] * np.sign(drift[:, None] @ axes)[..., 0]]
    link_features += [_sqrt_abs(np.take_along_axis(steps, facing[neighbours, :1], axis=2)[..., 0])]
    return Neighbourhoods(
        points,
        neighbours,
        np.column_stack(point_features).astype(np.float32),
        np.ascontiguousarray(np.moveaxis(np.array(link_features, np.float32), 0, 2)),
        frame,
        spacing,
        outwards,
        None if cloud.normals is None else sharp,
    )


def plane_fits(offsets: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """For points with (N, K, 3) offsets to their neighbours: (N, 3) variances, least first, and (N, 3) normals."""
    weights = np.ones(offsets.shape[:2], np.float32) if weights is None else weights
    weighted = offsets * (weights / (weights.sum(axis=1, keepdims=True) + 1))[..., None]
    mean = weighted.sum(axis=1)
    variances, axes = np.linalg.eigh(weighted.mT @ offsets - mean[:, :, None] * mean[:, None])
    return np.maximum(variances, 0), unit(axes[..., 0])


def _along(steps: Floats, vectors: Floats) -> Floats:
    """(N, K, 3) by (N, 3) to (N, K)."""
    return (steps @ vectors[:, :, None])[..., 0]


def _sqrt_abs(lengths: Floats) -> Floats:
    """Without its sign, and magnified near zero, where a plane is told from a step."""
    return np.sqrt(np.abs(lengths))
