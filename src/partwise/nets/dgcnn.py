"""DGCNN (Wang, Sun, Liu, Sarma, Bronstein and Solomon 2019), for a feature at every point."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from partwise.nets.backbone import Backbone, RowNorm, nearest, pooled, shared_mlp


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
        return self.finish(self.from_point(features) + pooled(mapped, neighbours, "max") - mapped)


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

    def connect(self, points: Tensor) -> tuple[Tensor, ...]:
        return tuple(
            nearest(points, points[:, : -(-points.shape[1] // own)], self.neighbours) for own in self.dilations
        )

    def forward(self, inputs: Tensor, *graphs: Tensor) -> Tensor:
        features = [inputs]
        for depth, convolution in enumerate(self.convolutions):
            graph = graphs[depth] if depth < len(graphs) else nearest(features[-1], features[-1], self.neighbours)
            features.append(convolution(features[-1], graph))
        local = torch.cat(features[1:], dim=2)
        whole = self.whole(local).max(dim=1, keepdim=True).values
        return self.rest(self.from_point(local) + self.from_whole(whole))
