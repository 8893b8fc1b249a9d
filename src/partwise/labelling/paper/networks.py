"""NGSP's published networks: PointNet++ classifiers (Qi et al. 2017), and gated graph convolutions over regions.

None has normalisation layers. Each cloud is seen once, so its balls cannot be found beforehand as a `Backbone`'s are:
compiled loops that stop at a full ball stand in for the paper's CUDA kernels.
"""

from collections.abc import Mapping
from itertools import chain, pairwise
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from partwise.autogpart.backbones import AbstractionLevel, SetAbstraction, shared_mlp
from partwise.geometry.jit import dot3, get_row3, jit_cached, sub3
from partwise.labelling.paper.clouds import PointNetSizes
from partwise.nn import ops
from partwise.nn.layers import GatedGraphConv, Initialiser, Linear, Weights
from partwise.nn.ops import Array
from partwise.shape import Floats, Ints

EMBEDDING_WIDTH = 64
"""Of the autoencoders and the graph networks."""
_LEVEL_WIDTHS = (32, 32, 64), (64, 64, 128), (128, 128, 256)
_MARK_WIDTH, _GRAPH_LAYERS, _GRAPH_DROPOUT, _LEAKY_SLOPE = 16, 4, 0.2, 0.02


class GroupedClouds(NamedTuple):
    """`inputs` is (B, N, C), positions first. For each level: (B, M, 3) `centres`, and (B, M, K) `balls` below it."""

    inputs: Tensor
    centres: tuple[Tensor, ...]
    balls: tuple[Tensor, ...]


class RegionGraph(NamedTuple):
    """(R, EMBEDDING_WIDTH + 4) nodes, each with N incoming edges: (R, N, EMBEDDING_WIDTH), from (R, N) sources."""

    nodes: Array
    edges: Array
    sources: Array


class PointClassifier(nn.Module):
    """PointNet++ from clouds with so many more `channels` to (B, outputs): a guide, a likelihood, or an encoder."""

    KEYS: ClassVar[Mapping[str, str]] = {"levels": "down", "global_mlp": "whole", "head": "head"}

    def __init__(self, sizes: PointNetSizes, channels: int, outputs: int, dropout: float = 0) -> None:
        super().__init__()
        self.sizes = sizes
        levels = map(AbstractionLevel, sizes.centres, sizes.radii, [sizes.neighbours] * 3, _LEVEL_WIDTHS)
        self.levels = nn.ModuleList(
            SetAbstraction(inputs, level, normalised=False)
            for inputs, level in zip((3 + channels, 64, 128), levels, strict=True)
        )
        self.global_mlp = shared_mlp(256 + 3, 256, 512, 1024, normalised=False)
        hidden = [(nn.Linear(*io), nn.LeakyReLU(_LEAKY_SLOPE), nn.Dropout(dropout)) for io in ((1024, 256), (256, 64))]
        self.head = nn.Sequential(*chain(*hidden), nn.Linear(64, outputs))
        # He initialisation, as so many layers of PyTorch's default would shrink the signal to nothing.
        first, *rest, _ = (layer for layer in self.modules() if isinstance(layer, nn.Linear))
        for layer in first, *rest:
            nn.init.kaiming_normal_(layer.weight, a=0.5)
        # The first level divides offsets by its radius of 0.1, which the paper does not. Flags must keep up with them.
        first.weight.data[:, 3:] *= 10

    def forward(self, clouds: GroupedClouds) -> Tensor:
        points, features = clouds.inputs[..., :3], clouds.inputs
        for level, centres, balls in zip(self.levels, clouds.centres, clouds.balls, strict=True):
            points, features = centres, level(points, features, centres, balls)
        return self.head(self.global_mlp(torch.cat([features, points], dim=2)).amax(dim=1))


class RegionGroupNet:
    """Scores a group of regions within the graph of the whole shape. Each region has one of so many `marks`."""

    def __init__(self, weights: Weights, marks: int, outputs: int) -> None:
        self.weights, width = weights, EMBEDDING_WIDTH
        self.mark_embedding = weights.parameter("from_mark.weight", (marks, _MARK_WIDTH), Initialiser("normal", 1))
        self.node_linear = Linear(weights / "from_node", width + 4 + _MARK_WIDTH, width)
        self.edge_linear = Linear(weights / "from_edge", width, width)
        self.layers = [GatedGraphConv(weights / "layers" / i, width, normalised=False) for i in range(_GRAPH_LAYERS)]
        self.hidden = Linear(weights / "head.0", width, 32), Linear(weights / "head.3", 32, 16)
        self.output = Linear(weights / "head.6", 16, outputs)

    def __call__(self, graph: RegionGraph, marks: Array) -> Array:
        """(B, R) marks to (B, outputs). The B copies of the graph are run as one."""
        xp, (count, regions) = ops.namespace(marks), marks.shape
        inputs = [xp.tile(graph.nodes, (count, 1)), ops.take_rows(self.mark_embedding, marks.ravel())]
        nodes = self.node_linear(xp.concatenate(inputs, axis=1))
        edges = xp.tile(self.edge_linear(graph.edges), (count, 1, 1))
        sources = graph.sources + regions * xp.arange(count, device=marks.device)[:, None, None]
        for layer in self.layers:
            nodes, edges = layer(nodes, edges, sources.reshape(len(nodes), -1))
        pooled = xp.amax(nodes.reshape(count, regions, -1), axis=1)
        for linear in self.hidden:
            pooled = linear(pooled)
            pooled = ops.dropout(xp.maximum(pooled, _LEAKY_SLOPE * pooled), _GRAPH_DROPOUT)
        return self.output(pooled)


def make_cloud_batch(points: Floats, channels: Floats | None, sizes: PointNetSizes) -> GroupedClouds:
    """From (B, N, 3) points in random order, and (B, N, C) more channels. One cloud may stand for all B."""
    points = np.ascontiguousarray(points, np.float32)
    # Each level's farthest points are a prefix of the first level's.
    farthest = _farthest_point_sampling(np.ascontiguousarray(points.mT), sizes.centres[0])
    centres = [np.ascontiguousarray(farthest[:, :count]) for count in sizes.centres]
    levels = zip(pairwise([points, *centres]), sizes.radii, strict=True)
    balls = [_ball_query(*pair, radius, sizes.neighbours) for pair, radius in levels]

    def tensors(arrays: list[np.ndarray]) -> tuple[Tensor, ...]:
        count = len(points if channels is None else channels)
        return tuple(torch.from_numpy(array).expand(count, -1, -1) for array in arrays)

    columns = [points] if channels is None else [points, channels.astype(np.float32)]
    return GroupedClouds(torch.cat(tensors(columns), dim=2), tensors(centres), tensors(balls))


@jit_cached
def _farthest_point_sampling(columns: Floats, count: int) -> Floats:
    """(B, 3, N) to (B, count, 3): each the farthest from those before it."""
    chosen = np.empty((len(columns), count, 3), np.float32)
    for cloud in range(len(columns)):
        xs, ys, zs = columns[cloud, 0], columns[cloud, 1], columns[cloud, 2]
        squares, latest = np.full(len(xs), np.inf, np.float32), 0
        for index in range(count):
            x, y, z = xs[latest], ys[latest], zs[latest]
            chosen[cloud, index, 0], chosen[cloud, index, 1], chosen[cloud, index, 2] = x, y, z
            for point in range(len(xs)):
                dx, dy, dz = xs[point] - x, ys[point] - y, zs[point] - z
                squares[point] = min(squares[point], dx * dx + dy * dy + dz * dz)
            latest = int(squares.argmax())
    return chosen


@jit_cached
def _ball_query(points: Floats, centres: Floats, radius: float, count: int) -> Ints:
    """(B, M, count) the first of (B, N, 3) points within `radius` of each of (B, M, 3) centres, repeated if too few."""
    balls = np.empty((len(centres), centres.shape[1], count), np.int64)
    for cloud in range(len(centres)):
        among, around = points[cloud], centres[cloud]
        for centre in range(len(around)):
            ball, middle, found = balls[cloud, centre], get_row3(around, centre), 0
            for point in range(len(among)):
                offset = sub3(get_row3(among, point), middle)
                ball[found] = point
                found += dot3(offset, offset) < radius * radius
                if found == count:
                    break
            ball[found:] = ball[0]
    return balls
