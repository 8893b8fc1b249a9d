"""From a backbone's features to parts: soft masks, or embeddings to cluster. M is the number of true parts."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from partwise.autogpart.clouds import Clouds
from partwise.nets.backbone import shared_mlp

APART = 0.7
"""Codes that are farther apart than this are of two parts, whichever head made them."""
_SLACK = 0.1


class Head(nn.Module):
    """Takes (B, N, W) features to (B, N, D) codes."""

    def loss(self, codes: Tensor, clouds: Clouds) -> Tensor:
        """(B,) for each cloud."""
        raise NotImplementedError

    def score(self, codes: Tensor, clouds: Clouds) -> Tensor:
        """(B,) each cloud's soft IoU, from 0 to 1, as a mean over its true parts. Rewards are made of this."""
        raise NotImplementedError


class MaskHead(Head):
    """Each point's chances of being in each of `size` masks. The masks are matched one to one with the true parts."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*shared_mlp(width, width, width), nn.Linear(width, size))

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features).clamp(-20, 20).softmax(dim=2)

    def loss(self, codes: Tensor, clouds: Clouds) -> Tensor:
        return 1 - self.score(codes, clouds)

    def score(self, codes: Tensor, clouds: Clouds) -> Tensor:
        tables = soft_ious(members := clouds.members(), codes)
        matched = [table[linear_sum_assignment(table.detach().cpu(), maximize=True)].sum() for table in tables]
        return torch.stack(matched) / _part_counts(members)


class EmbeddingHead(Head):
    """Each point is pulled towards its own part's mean, and pushed from the other parts' means.

    The push is a cross-entropy over the means, so it acts where two parts are confused. HPNet's hinge between every
    two means spends most of its force on parts that are far apart anyway.
    """

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*shared_mlp(width, width), nn.Linear(width, size))

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features)

    def loss(self, codes: Tensor, clouds: Clouds) -> Tensor:
        members = clouds.members()
        squared, sizes = _to_means(codes, members), members.sum(dim=1, keepdim=True)
        pull = (squared.sqrt() - _SLACK).relu()
        push = -(0.5 * sizes.clamp(min=1e-20).log() - 2 * squared.clamp(max=20)).log_softmax(dim=2)
        weights = members / sizes.clamp(min=1).sqrt()  # Between counting points and counting parts.
        return ((0.5 * pull + push) * weights).sum(dim=(1, 2)) / weights.sum(dim=(1, 2)).clamp(min=1)

    def score(self, codes: Tensor, clouds: Clouds) -> Tensor:
        """A true part's mask is the codes that are nearest to its mean, and within APART of it."""
        members = clouds.members()
        squared = _to_means(codes, members).masked_fill(~members.any(dim=1, keepdim=True), torch.inf)
        masks = (-8 * nn.functional.pad(squared, (0, 1), value=APART**2)).softmax(dim=2)
        return soft_ious(members, masks).diagonal(dim1=1, dim2=2).sum(dim=1) / _part_counts(members)


def _to_means(codes: Tensor, members: Tensor) -> Tensor:
    """(B, N, M) the squared distance of each code from each true part's mean."""
    means = members.mT @ codes / members.sum(dim=1)[..., None].clamp(min=1)
    lengths = codes.square().sum(dim=2, keepdim=True) + means.square().sum(dim=2)[:, None]
    return (lengths - 2 * codes @ means.mT).clamp(min=1e-6)


def _part_counts(members: Tensor) -> Tensor:
    return members.any(dim=1).sum(dim=1).clamp(min=1)


def soft_ious(members: Tensor, masks: Tensor) -> Tensor:
    """(B, N, M) true parts and (B, N, K) soft masks to (B, M, K). Points in no true part do not count."""
    shared = members.mT @ masks
    return shared / (members.sum(dim=1)[:, :, None] + shared.sum(dim=1, keepdim=True) - shared + 1e-8)
