"""The point backbones, PointNet++ and DGCNN. B is the batch, N a cloud's points, and C and W the widths in and out."""

from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from partwise.autogpart.pooling import gather_rows, max_neighbours, sum_neighbours


class Backbone(nn.Module):
    """Maps (B, N, C) inputs, whose first three columns are positions, to (B, N, W) features.

    Any module that does so is a backbone. A subclass of this one also has its neighbours found once for each training
    cloud, not at every step. The points come in random order, so any prefix of them is a uniform sample.
    """

    def find_neighbours(self, points: Tensor) -> tuple[Tensor, ...]:
        """(B, ...) indices for `forward`, from (B, N, 3) positions. They must be invariant to rotation."""
        return ()


class AbstractionLevel(NamedTuple):
    """Each of `centres` pools `neighbours` points of the level below, within `radius`, through layers of `widths`."""

    centres: int
    radius: float
    neighbours: int
    widths: Sequence[int]


class PointNet2(Backbone):
    """PointNet++ (Qi et al. 2017): set abstraction `levels`, a global feature, and feature propagation."""

    KEYS: ClassVar = {"encoder": "down", "global_mlp": "whole", "decoder": "up"}

    def __init__(
        self,
        channels: int,
        levels: Sequence[AbstractionLevel],
        global_widths: Sequence[int],
        decoder_widths: Sequence[Sequence[int]],
    ) -> None:
        super().__init__()
        self.levels = levels
        skip_widths = [channels, *(level.widths[-1] for level in levels)]
        self.encoder = nn.ModuleList(map(SetAbstraction, skip_widths, levels))
        self.global_mlp = shared_mlp(skip_widths[-1] + 3, *global_widths)
        self.decoder, width = nn.ModuleList(), global_widths[-1]
        for skip_width, widths in zip(reversed(skip_widths), decoder_widths, strict=True):
            self.decoder.append(shared_mlp(width + skip_width, *widths))
            width = widths[-1]

    def find_neighbours(self, points: Tensor) -> tuple[Tensor, ...]:
        """The farthest-point order, whose prefixes are the centres; each level's ball query; its 3 nearest centres."""
        order = farthest_point_sampling(points, self.levels[0].centres)
        clouds, balls = self._level_points(points, order), []
        for level, (below, centres) in zip(self.levels, pairwise(clouds), strict=True):
            quantiles = (torch.arange(level.neighbours, device=points.device) + 0.5) / level.neighbours
            tables = map(torch.cdist, centres, below)
            balls.append(torch.stack([sample_from_mask(table < level.radius, quantiles) for table in tables]))
        return order, *balls, *(knn_indices(below, centres, 3) for below, centres in pairwise(clouds))

    def forward(self, inputs: Tensor, order: Tensor, *indices: Tensor) -> Tensor:
        balls, nearest = indices[: len(self.levels)], indices[len(self.levels) :]
        clouds, skips = self._level_points(inputs[..., :3], order), [inputs]
        for depth, layer in enumerate(self.encoder):
            skips.append(layer(clouds[depth], skips[depth], clouds[depth + 1], balls[depth]))
        features = self.global_mlp(torch.cat([skips[-1], clouds[-1]], dim=2))
        features = features.max(dim=1, keepdim=True).values.expand_as(features)
        for depth, layer in zip(reversed(range(len(clouds))), self.decoder, strict=True):
            if depth < len(self.levels):
                features = _interpolate_features(features, clouds[depth + 1], clouds[depth], nearest[depth])
            features = layer(torch.cat([features, skips[depth]], dim=2))
        return features

    def _level_points(self, points: Tensor, order: Tensor) -> list[Tensor]:
        return [points, *(gather_rows(points, order[:, : level.centres]) for level in self.levels)]


class SetAbstraction(nn.Module):
    """PointNet++'s set abstraction: an MLP on each point of a ball, and max pooling."""

    KEYS: ClassVar = {"from_feature": "from_feature", "from_offset": "from_offset", "rest": "rest"}

    def __init__(self, inputs: int, level: AbstractionLevel, normalised: bool = True) -> None:
        super().__init__()
        self.radius, width = level.radius, level.widths[0]
        # The first layer is split, so that its larger half runs once a point, not once for each ball that holds it.
        self.from_feature = nn.Linear(inputs, width, bias=not normalised)
        self.from_offset = nn.Linear(3, width, bias=False)
        self.rest = nn.Sequential(*_norm_and_relu(width, normalised), *shared_mlp(*level.widths, normalised=normalised))

    def forward(self, points: Tensor, features: Tensor, centres: Tensor, balls: Tensor) -> Tensor:
        """(B, N, 3) points with (B, N, C) features, (B, M, 3) centres and their (B, M, K) balls, to (B, M, W)."""
        offsets = (gather_rows(points, balls) - centres[:, :, None]) / self.radius
        grouped = self.rest(gather_rows(self.from_feature(features), balls) + self.from_offset(offsets))
        return grouped.max(dim=2).values if grouped.requires_grad else grouped.amax(dim=2)  # The faster in each mode.


class DGCNN(Backbone):
    """DGCNN (Wang et al. 2019): edge convolutions of `widths`, a global feature, and an MLP of `mlp_widths`.

    A convolution with an entry in `dilations` finds its neighbours by position, among one point in so many. The later
    ones find them by their features, as published, which is the main cost on a CPU. The global feature is pooled
    over one point in `global_dilation`.
    """

    KEYS: ClassVar = {
        "convolutions": "convolutions",
        "global_mlp": "whole",
        "from_global": "from_whole",
        "from_point": "from_point",
        "rest": "rest",
    }

    def __init__(
        self,
        channels: int,
        neighbours: int,
        widths: Sequence[int],
        global_width: int,
        mlp_widths: Sequence[int],
        dilations: Sequence[int] = (1,),
        global_dilation: int = 1,
    ) -> None:
        super().__init__()
        self.neighbours, self.dilations, self.global_dilation = neighbours, dilations, global_dilation
        self.convolutions = nn.ModuleList(map(EdgeConv, [channels, *widths], widths))
        self.global_mlp = shared_mlp(sum(widths), global_width)
        self.from_global = nn.Linear(global_width, mlp_widths[0], bias=False)
        self.from_point = nn.Linear(sum(widths), mlp_widths[0], bias=False)
        self.rest = nn.Sequential(*_norm_and_relu(mlp_widths[0]), *shared_mlp(*mlp_widths))

    def find_neighbours(self, points: Tensor) -> tuple[Tensor, ...]:
        subsets = (_subsample(points, dilation) for dilation in self.dilations)
        return tuple(knn_indices(points, subset, self.neighbours) for subset in subsets)

    def forward(self, inputs: Tensor, *graphs: Tensor) -> Tensor:
        features = [inputs]
        for depth, convolution in enumerate(self.convolutions):
            graph = graphs[depth] if depth < len(graphs) else knn_indices(features[-1], features[-1], self.neighbours)
            features.append(convolution(features[-1], graph))
        local = torch.cat(features[1:], dim=2)
        pooled = self.global_mlp(_subsample(local, self.global_dilation)).max(dim=1, keepdim=True).values
        return self.rest(self.from_point(local) + self.from_global(pooled))


class EdgeConv(nn.Module):
    """DGCNN's edge convolution, normalised after the maximum over neighbours, so that no edge is ever computed."""

    KEYS: ClassVar = {"from_point": "from_point", "from_offset": "from_offset", "activation": "finish"}

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.from_point = nn.Linear(inputs, width, bias=False)
        self.from_offset = nn.Linear(inputs, width, bias=False)
        self.activation = nn.Sequential(BatchNormLast(width), nn.LeakyReLU(0.2))

    def forward(self, features: Tensor, neighbours: Tensor) -> Tensor:
        """(B, N, C) features and (B, N, K) indices to (B, N, W)."""
        with torch.autocast("cpu", enabled=False):  # Neighbours differ by little more than bfloat16's rounding.
            own = nn.functional.linear(features, self.from_point.weight - self.from_offset.weight)
            return self.activation(own + max_neighbours(self.from_offset(features), neighbours))


class BatchNormLast(nn.BatchNorm1d):
    """Batch normalisation with the channels on the last axis."""

    def forward(self, rows: Tensor) -> Tensor:
        return super().forward(rows.flatten(0, -2)).view_as(rows)


def shared_mlp(*widths: int, normalised: bool = True) -> nn.Sequential:
    """Linear layers from `widths[0]` to `widths[-1]`, each with batch normalisation if `normalised`, and ReLU."""
    mlp = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        mlp.extend([nn.Linear(inputs, outputs, bias=not normalised), *_norm_and_relu(outputs, normalised)])
    return mlp


def output_mlp(*widths: int, bias: bool = True) -> nn.Sequential:
    """A `shared_mlp` whose last layer is only linear."""
    return shared_mlp(*widths[:-1]).append(nn.Linear(widths[-2], widths[-1], bias))


def farthest_point_sampling(points: Tensor, count: int) -> Tensor:
    """(B, count) indices into (B, N, 3) points: each is the farthest from those before it."""
    columns = points.permute(2, 0, 1).contiguous()
    rows, distances = torch.arange(len(points), device=points.device), torch.full_like(columns[0], torch.inf)
    chosen = [torch.zeros_like(rows)]
    for _ in range(count - 1):
        distances = torch.minimum(distances, (columns - columns[:, rows, chosen[-1], None]).square_().sum(dim=0))
        chosen.append(distances.max(dim=1).indices)
    return torch.stack(chosen, dim=1)


@torch.no_grad()
def knn_indices(queries: Tensor, points: Tensor, count: int) -> Tensor:
    """(B, Q, count) indices of the (B, N, D) points that are nearest to each of (B, Q, D) queries."""
    tables = map(torch.cdist, queries, points)  # One cloud at a time, as they are large.
    return torch.stack([table.topk(min(count, table.shape[1]), largest=False).indices for table in tables])


def sample_from_mask(mask: Tensor, quantiles: Tensor) -> Tensor:
    """(..., K) columns at `quantiles`, from 0 to 1, of those where the (..., N) mask holds. They may repeat."""
    counts = mask.cumsum(dim=-1, dtype=torch.int32)
    return torch.searchsorted(counts, (quantiles * counts[..., -1:]).int(), right=True)


def _subsample(rows: Tensor, dilation: int) -> Tensor:
    return rows[:, : -(-rows.shape[1] // dilation)]


def _norm_and_relu(width: int, normalised: bool = True) -> tuple[nn.Module, nn.Module]:
    return BatchNormLast(width) if normalised else nn.Identity(), nn.ReLU()


def _interpolate_features(features: Tensor, centres: Tensor, points: Tensor, nearest: Tensor) -> Tensor:
    """(B, M, W) features at (B, M, 3) centres, to (B, N, W) at the points, weighted by inverse square distance."""
    weights = 1 / ((gather_rows(centres, nearest) - points[:, :, None]).square().sum(dim=3) + 1e-6)
    return sum_neighbours(features, nearest, weights / weights.sum(dim=2, keepdim=True))
