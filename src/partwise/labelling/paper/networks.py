"""Batches of point clouds, with the balls that PointNet++ pools.

Each cloud here is seen once, so its balls cannot be found beforehand as `nets.pointnet` does. Compiled loops that stop
at a full ball stand in for the paper's CUDA ones.
"""

from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from partwise.autogpart.backbones import AbstractionLevel, SetAbstraction, gather_rows, shared_mlp
from partwise.geometry.jit import dot3, get_row3, jit_cached, sub3
from partwise.labelling.paper.sizes import PointNetSizes
from partwise.nn.torch_layers import GatedGraphConv, mlp
from partwise.shape import Floats, Ints


class CloudBatch(NamedTuple):
    """`inputs` is (B, N, C), positions first. For each level: (B, M, 3) `centres`, and (B, M, K) `balls` below it."""

    inputs: Tensor
    centres: tuple[Tensor, ...]
    balls: tuple[Tensor, ...]


def make_cloud_batch(points: Floats, channels: Floats | None, sizes: PointNetSizes) -> CloudBatch:
    """From (B, N, 3) points in random order, and (B, N, C) more channels. One cloud may stand for all B."""
    points = np.ascontiguousarray(points, np.float32)
    # Farthest points of farthest points are the first few of them.
    first = _farthest_point_sampling(np.ascontiguousarray(points.transpose(0, 2, 1)), sizes.centres[0])
    levels = [points, *(np.ascontiguousarray(first[:, :count]) for count in sizes.centres)]
    balls = [
        _ball_query(*pair, radius, sizes.neighbours) for pair, radius in zip(pairwise(levels), sizes.radii, strict=True)
    ]

    def tensor(array: Floats | Ints) -> Tensor:
        return torch.from_numpy(array).expand(len(points if channels is None else channels), -1, -1)

    columns = [points] if channels is None else [points, channels.astype(np.float32)]
    return CloudBatch(torch.cat([*map(tensor, columns)], dim=2), (*map(tensor, levels[1:]),), (*map(tensor, balls),))


@jit_cached
def _farthest_point_sampling(columns: Floats, count: int) -> Floats:
    """(B, 3, N) to (B, count, 3): each the farthest from those before it."""
    chosen = np.empty((len(columns), count, 3), np.float32)
    for cloud in range(len(columns)):
        xs, ys, zs = columns[cloud, 0], columns[cloud, 1], columns[cloud, 2]
        squares, latest = np.full(len(xs), np.inf, np.float32), 0
        for place in range(count):
            x, y, z = xs[latest], ys[latest], zs[latest]
            chosen[cloud, place, 0], chosen[cloud, place, 1], chosen[cloud, place, 2] = x, y, z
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


# MERGED: The published networks. None has normalisation layers. B is the batch, R the regions of a shape, T the terminals.

_EMBEDDING_WIDTH = 64
"""The width of an autoencoder's code, and of the graph networks."""
_LEVEL_WIDTHS = (32, 32, 64), (64, 64, 128), (128, 128, 256)


class PointClassifier(nn.Module):
    """PointNet++ with one answer a cloud: the guide, a geometry or a layout network, or an autoencoder's first half."""

    def __init__(self, sizes: PointNetSizes, channels: int, outputs: int, dropout: float) -> None:
        super().__init__()
        levels = map(AbstractionLevel, sizes.centres, sizes.radii, [sizes.neighbours] * 3, _LEVEL_WIDTHS)
        self.down = nn.ModuleList(
            SetAbstraction(inputs, level, normalised=False)
            for inputs, level in zip((3 + channels, 64, 128), levels, strict=True)
        )
        self.whole = shared_mlp(256 + 3, 256, 512, 1024, normalised=False)
        self.head = _head((1024, 256, 64, outputs), dropout)
        # So many layers of PyTorch's usual weights would shrink the signal to nothing.
        for layer in self.modules():
            if isinstance(layer, nn.Linear) and layer is not self.head[-1]:
                nn.init.kaiming_normal_(layer.weight, a=0.5)
        # The first level divides offsets by its radius of 0.1, which the paper does not. Flags must keep up with them.
        self.down[0].get_parameter("from_feature.weight").data[:, 3:] *= 10

    def forward(self, clouds: CloudBatch) -> Tensor:
        """(B, outputs)."""
        points, features = clouds.inputs[..., :3], clouds.inputs
        for layer, centres, balls in zip(self.down, clouds.centres, clouds.balls, strict=True):
            points, features = centres, layer(points, features, centres, balls)
        return self.head(self.whole(torch.cat([features, points], dim=2)).amax(dim=1))


class Autoencoder(nn.Module):
    """Of one region, or of an ordered pair of them, whose points take turns and have two more channels."""

    def __init__(self, sizes: PointNetSizes, regions: int) -> None:
        super().__init__()
        self.regions = regions
        self.encoder = region_encoder(sizes, regions)
        self.decoder = mlp(_EMBEDDING_WIDTH, 256, 512, 3 * regions * sizes.region_points)

    def loss(self, clouds: CloudBatch) -> Tensor:
        """The Chamfer distance from each region to its own share of the decoded points."""
        decoded = self.decoder(self.encoder(clouds)).view(self.regions * len(clouds.inputs), -1, 3)
        given = clouds.inputs[..., :3].unflatten(1, (-1, self.regions)).transpose(1, 2).reshape_as(decoded)
        distances = torch.cdist(decoded.detach(), given)
        misses = (
            decoded - gather_rows(given, distances.argmin(dim=2)),
            given - gather_rows(decoded, distances.argmin(dim=1)),
        )
        return torch.cat(misses).square().sum(dim=2).mean()


class RegionGraph(NamedTuple):
    """(R, CODE + 4) nodes, each with N incoming edges: (R, N, CODE) their codes, and (R, N) where they come from."""

    nodes: Tensor
    edges: Tensor
    sources: Tensor


class RegionGroupNet(nn.Module):
    """Judges a group of regions within the graph of the whole shape. Each region bears one of so many `marks`."""

    def __init__(self, marks: int, outputs: int) -> None:
        super().__init__()
        self.from_mark = nn.Embedding(marks, 16)
        self.from_node, self.from_edge = (
            nn.Linear(_EMBEDDING_WIDTH + 4 + 16, _EMBEDDING_WIDTH),
            nn.Linear(_EMBEDDING_WIDTH, _EMBEDDING_WIDTH),
        )
        self.layers = nn.ModuleList(GatedGraphConv(_EMBEDDING_WIDTH, normalised=False) for _ in range(4))
        self.head = _head((_EMBEDDING_WIDTH, 32, 16, outputs), 0.2)

    def forward(self, graph: RegionGraph, marks: Tensor) -> Tensor:
        """(B, R) marks to (B, outputs). The B copies of the graph are run as one."""
        count, regions = marks.shape
        nodes = self.from_node(torch.cat([graph.nodes.expand(count, -1, -1), self.from_mark(marks)], dim=2))
        nodes, edges = nodes.flatten(0, 1), self.from_edge(graph.edges).repeat(count, 1, 1)
        sources = (graph.sources + regions * torch.arange(count, device=marks.device)[:, None, None]).flatten(0, 1)
        for layer in self.layers:
            nodes, edges = layer(nodes, edges, sources)
        return self.head(nodes.view(count, regions, -1).amax(dim=1))


def guide_net(sizes: PointNetSizes, terminals: int) -> PointClassifier:
    """Its one more channel flags the region in question."""
    return PointClassifier(sizes, 1, terminals, 0.4)


def semantic_label_net(sizes: PointNetSizes, channels: int) -> PointClassifier:
    """A geometry network has no more channels. A layout network's say which child holds each point."""
    return PointClassifier(sizes, channels, 1, 0.2)


def region_encoder(sizes: PointNetSizes, regions: int) -> PointClassifier:
    return PointClassifier(sizes, 0 if regions == 1 else regions, _EMBEDDING_WIDTH, 0)


def group_label_net(terminals: int) -> RegionGroupNet:
    """Members are marked 1."""
    return RegionGroupNet(2, terminals)


def group_area_net(terminals: int) -> RegionGroupNet:
    """Members are marked with their terminal, plus 1."""
    return RegionGroupNet(1 + terminals, 1)


@torch.no_grad()
def run_in_chunks(run: Callable[[Ints], Tensor], rows: Ints, most: int) -> Tensor:
    """`run` on at most so many rows at a time, so that memory does not grow with their number."""
    return torch.cat([run(rows[start : start + most]) for start in range(0, len(rows), most)])


def focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    surprise = nn.functional.cross_entropy(logits, targets, reduction="none")
    return (0.5 * (1 - (-surprise).exp()).square() * surprise).mean()


def _head(widths: Sequence[int], dropout: float) -> nn.Sequential:
    hidden = [(nn.Linear(*sizes), nn.LeakyReLU(0.02), nn.Dropout(dropout)) for sizes in pairwise(widths[:-1])]
    return nn.Sequential(*chain(*hidden), nn.Linear(widths[-2], widths[-1]))
