"""A tree's values as targets to regress: each column with mean 0 and deviation 1, and no far outliers."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from partwise.autogpart.clouds import Neighbourhoods
from partwise.autogpart.trees import Tree

_TAILS, _FARTHEST = 0.02, 4.0


class Target(NamedTuple):
    """`mean` and `scale` are (3,) or (9,). The scale is 0 for a column that never changes."""

    tree: Tree
    mean: Tensor
    scale: Tensor

    @classmethod
    def fit(cls, tree: Tree, sample: Neighbourhoods) -> Self:
        values = tree.evaluate(sample.positions, sample.normals)
        values = values.clamp(*values.quantile(values.new_tensor([_TAILS, 1 - _TAILS]), dim=0))
        spread, mean = torch.std_mean(values, dim=0)
        return cls(tree, mean, torch.where(spread > 1e-9 + 1e-3 * mean.abs(), 1 / spread, 0))

    @property
    def is_constant(self) -> bool:
        """Such as `mean(centre(P))`, which teaches nothing."""
        return not self.scale.any()

    def values(self, around: Neighbourhoods) -> Tensor:
        """(anchors, 3 or 9) in float32."""
        values = self.tree.evaluate(around.positions, around.normals)
        return ((values - self.mean.to(values)) * self.scale.to(values)).clamp(-_FARTHEST, _FARTHEST).float()
