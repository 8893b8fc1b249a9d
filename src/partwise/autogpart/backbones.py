"""What the point networks share. B is the batch, N the points of a cloud, and C and W the widths in and out."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Backbone(nn.Module):
    """Takes (B, N, C) inputs, whose first three columns are positions, and gives (B, N, W) features.

    Any module that does so will serve as a backbone. One of this class can also have its neighbours found once for
    each training cloud, not at every step. The points come in random order, so the first few are a fair sample.
    """

    def find_neighbours(self, points: Tensor) -> tuple[Tensor, ...]:
        """From (B, N, 3) positions, (B, ...) indices for `forward`. They must still hold if the cloud is turned."""
        return ()


class RowNorm(nn.BatchNorm1d):
    """Batch normalisation of the last axis."""

    def forward(self, rows: Tensor) -> Tensor:
        return super().forward(rows.flatten(0, -2)).view_as(rows)


def _norm_and_relu(width: int, normalised: bool) -> tuple[nn.Module, nn.Module]:
    """What follows a linear layer, which needs a bias only if this does not normalise."""
    return RowNorm(width) if normalised else nn.Identity(), nn.ReLU()


def shared_mlp(*widths: int, normalised: bool = True) -> nn.Sequential:
    """Linear layers from `widths[0]` to `widths[-1]`, each followed by its `_norm_and_relu`."""
    layers = [
        (nn.Linear(*sizes, bias=not normalised), *_norm_and_relu(sizes[1], normalised)) for sizes in pairwise(widths)
    ]
    return nn.Sequential(*(module for layer in layers for module in layer))


def gather_rows(rows: Tensor, index: Tensor) -> Tensor:
    """(B, N, W) rows at (B, ...) indices, as (B, ..., W)."""
    return nn.functional.embedding(_flat_indices(index, rows), rows.flatten(0, 1))


def pool_neighbours(rows: Tensor, index: Tensor, mode: str, weights: Tensor | None = None) -> Tensor:
    """The "max" or "sum" of (B, N, W) rows at (B, M, K) indices, as (B, M, W). It never holds all M K rows."""
    bags, weights = _flat_indices(index, rows).flatten(0, 1), None if weights is None else weights.flatten(0, 1)
    results = nn.functional.embedding_bag(bags, rows.flatten(0, 1), mode=mode, per_sample_weights=weights)
    return results.unflatten(0, index.shape[:2])


def _flat_indices(index: Tensor, rows: Tensor) -> Tensor:
    return index + torch.arange(len(rows), device=rows.device).view(-1, *[1] * (index.ndim - 1)) * rows.shape[1]


@torch.no_grad()
def knn_indices(queries: Tensor, points: Tensor, count: int) -> Tensor:
    """(B, Q, count) indices of the (B, N, D) points that are nearest to each of (B, Q, D) queries."""
    tables = map(torch.cdist, queries, points)  # One cloud at a time, as they are large.
    return torch.stack([table.topk(min(count, table.shape[1]), largest=False).indices for table in tables])


def sample_from_mask(allowed: Tensor, places: Tensor) -> Tensor:
    """(..., K) columns where (..., N) `allowed` holds, at `places` from 0 to 1 along each row. Some may repeat."""
    running = allowed.cumsum(dim=-1, dtype=torch.int32)
    return torch.searchsorted(running, (places * running[..., -1:]).int(), right=True)


# MERGED: PointNet++ (Qi, Yi, Su and Guibas 2017), for a feature at every point.


class AbstractionLevel(NamedTuple):
    """Each of `centres` pools `neighbours` points of the level below, within `radius`, through layers of `widths`."""

    centres: int
    radius: float
    neighbours: int
    widths: Sequence[int]


class SetAbstraction(nn.Module):
    def __init__(self, inputs: int, level: AbstractionLevel, normalised: bool = True) -> None:
        super().__init__()
        self.radius, first = level.radius, level.widths[0]
        # The first layer is split, so that most of it runs once for a point and not once for each ball that holds it.
        self.from_feature = nn.Linear(inputs, first, bias=not normalised)
        self.from_offset = nn.Linear(3, first, bias=False)
        self.rest = nn.Sequential(*_norm_and_relu(first, normalised), *shared_mlp(*level.widths, normalised=normalised))

    def forward(self, points: Tensor, features: Tensor, centres: Tensor, balls: Tensor) -> Tensor:
        """(B, N, 3) points with (B, N, C) features, (B, M, 3) centres and their (B, M, K) balls, to (B, M, W)."""
        offsets = (gather_rows(points, balls) - centres[:, :, None]) / self.radius
        codes = self.rest(gather_rows(self.from_feature(features), balls) + self.from_offset(offsets))
        return codes.max(dim=2).values if codes.requires_grad else codes.amax(dim=2)  # Each is the quicker there.


class PointNet2(Backbone):
    """`whole` are the widths that pool the whole cloud, and `upward` those on the way back to the points."""

    def __init__(
        self, channels: int, levels: Sequence[AbstractionLevel], whole: Sequence[int], upward: Sequence[Sequence[int]]
    ) -> None:
        super().__init__()
        self.levels = levels
        widths = [channels, *(level.widths[-1] for level in levels)]
        self.down = nn.ModuleList(map(SetAbstraction, widths, levels))
        self.whole = shared_mlp(widths[-1] + 3, *whole)
        above = [whole[-1], *(own[-1] for own in upward[:-1])]
        self.up = nn.ModuleList(shared_mlp(a + b, *own) for a, b, own in zip(above, widths[::-1], upward, strict=True))

    def find_neighbours(self, points: Tensor) -> tuple[Tensor, ...]:
        """The first level's centres, whose prefixes are the later levels'; each level's balls; its nearest centres."""
        order = farthest_point_sampling(points, self.levels[0].centres)
        clouds, balls = self._clouds(points, order), []
        for level, (below, centres) in zip(self.levels, pairwise(clouds), strict=True):
            places = (torch.arange(level.neighbours, device=points.device) + 0.5) / level.neighbours
            inside = (torch.cdist(some, among) < level.radius for some, among in zip(centres, below, strict=True))
            balls.append(torch.stack([sample_from_mask(own, places) for own in inside]))
        return order, *balls, *(knn_indices(below, above, 3) for below, above in pairwise(clouds))

    def forward(self, inputs: Tensor, order: Tensor, *links: Tensor) -> Tensor:
        clouds, features = self._clouds(inputs[..., :3], order), [inputs]
        for depth, layer in enumerate(self.down):
            features.append(layer(clouds[depth], features[depth], clouds[depth + 1], links[depth]))
        codes = self.whole(torch.cat([features[-1], clouds[-1]], dim=2))
        codes = codes.max(dim=1, keepdim=True).values.expand_as(codes)
        for depth, layer in zip(range(len(self.down), -1, -1), self.up, strict=True):
            if depth < len(self.down):
                codes = _interpolate_features(codes, clouds[depth + 1], clouds[depth], links[len(self.down) + depth])
            codes = layer(torch.cat([codes, features[depth]], dim=2))
        return codes

    def _clouds(self, points: Tensor, order: Tensor) -> list[Tensor]:
        return [points, *(gather_rows(points, order[:, : level.centres]) for level in self.levels)]


def farthest_point_sampling(points: Tensor, count: int) -> Tensor:
    """(B, count) indices into (B, N, 3): each the farthest from those before it."""
    columns = points.permute(2, 0, 1).contiguous()
    rows, distances = torch.arange(len(points), device=points.device), torch.full_like(columns[0], torch.inf)
    chosen = [torch.zeros_like(rows)]
    for _ in range(count - 1):
        distances = torch.minimum(distances, (columns - columns[:, rows, chosen[-1], None]).square_().sum(dim=0))
        chosen.append(distances.max(dim=1).indices)
    return torch.stack(chosen, dim=1)


def _interpolate_features(codes: Tensor, centres: Tensor, points: Tensor, near: Tensor) -> Tensor:
    """(B, M, W) codes at (B, M, 3) centres, to (B, N, W) at the points, by inverse square distance."""
    weights = 1 / ((gather_rows(centres, near) - points[:, :, None]).square().sum(dim=3) + 1e-6)
    return pool_neighbours(codes, near, "sum", weights / weights.sum(dim=2, keepdim=True))


# MERGED: DGCNN (Wang, Sun, Liu, Sarma, Bronstein and Solomon 2019), for a feature at every point.


class EdgeConv(nn.Module):
    """The largest, over a point's neighbours, of a linear map of the two. It is normalised after that, not before.

    The point's own share is the same for every neighbour, so nothing has to be computed for each edge.
    """

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.from_point = nn.Linear(inputs, width, bias=False)
        self.from_offset = nn.Linear(inputs, width, bias=False)
        self.finish = nn.Sequential(RowNorm(width), nn.LeakyReLU(0.2))

    def forward(self, features: Tensor, neighbours: Tensor) -> Tensor:
        """(B, N, C) features and (B, N, K) indices to (B, N, W)."""
        mapped = self.from_offset(features)
        return self.finish(self.from_point(features) + pool_neighbours(mapped, neighbours, "max") - mapped)


class DGCNN(Backbone):
    """Edge convolutions of `widths`, a feature of the `whole` cloud, and then layers of `pointwise` widths.

    With no `dilations`, each convolution after the first finds its neighbours by their features, as published. That
    is most of the cost on a CPU. With them, neighbours are always found by position, among one point in so many.
    """

    def __init__(
        self,
        channels: int,
        neighbours: int,
        widths: Sequence[int],
        whole: int,
        pointwise: Sequence[int],
        dilations: Sequence[int] = (1,),
    ) -> None:
        super().__init__()
        self.neighbours, self.dilations = neighbours, dilations
        self.convolutions = nn.ModuleList(map(EdgeConv, [channels, *widths], widths))
        self.whole = shared_mlp(sum(widths), whole)
        self.from_whole = nn.Linear(whole, pointwise[0], bias=False)
        self.from_point = nn.Linear(sum(widths), pointwise[0], bias=False)
        self.rest = nn.Sequential(RowNorm(pointwise[0]), nn.ReLU(), *shared_mlp(*pointwise))

    def find_neighbours(self, points: Tensor) -> tuple[Tensor, ...]:
        return tuple(
            knn_indices(points, points[:, : -(-points.shape[1] // own)], self.neighbours) for own in self.dilations
        )

    def forward(self, inputs: Tensor, *graphs: Tensor) -> Tensor:
        features = [inputs]
        for depth, convolution in enumerate(self.convolutions):
            graph = graphs[depth] if depth < len(graphs) else knn_indices(features[-1], features[-1], self.neighbours)
            features.append(convolution(features[-1], graph))
        local = torch.cat(features[1:], dim=2)
        whole = self.whole(local).max(dim=1, keepdim=True).values
        return self.rest(self.from_point(local) + self.from_whole(whole))
