"""From a backbone's features to parts: soft masks, or embeddings to cluster. M is the number of true parts."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from torch import Tensor, nn

from partwise.autogpart.backbones import shared_mlp
from partwise.autogpart.data import CloudBatch
from partwise.geometry.grouping import mean_by, ward_clustering
from partwise.geometry.vectors import norm
from partwise.parts import MergeTree
from partwise.shape import Floats, Ints

EMBEDDING_MARGIN = 0.7
"""Codes that are farther apart than this are of two parts, whichever head made them."""
_PULL_MARGIN = 0.1


class SegmentationHead(nn.Module):
    """Takes (B, N, W) features to (B, N, D) codes."""

    def loss(self, codes: Tensor, clouds: CloudBatch) -> Tensor:
        """(B,) for each cloud."""
        raise NotImplementedError

    def score(self, codes: Tensor, clouds: CloudBatch) -> Tensor:
        """(B,) each cloud's soft IoU, from 0 to 1, as a mean over its true parts. Rewards are made of this."""
        raise NotImplementedError


class MaskHead(SegmentationHead):
    """Each point's chances of being in each of `size` masks. The masks are matched one to one with the true parts."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*shared_mlp(width, width, width), nn.Linear(width, size))

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features).clamp(-20, 20).softmax(dim=2)

    def loss(self, codes: Tensor, clouds: CloudBatch) -> Tensor:
        return 1 - self.score(codes, clouds)

    def score(self, codes: Tensor, clouds: CloudBatch) -> Tensor:
        tables = _soft_ious(members := clouds.part_masks(), codes)
        matched = [table[linear_sum_assignment(table.detach().cpu(), maximize=True)].sum() for table in tables]
        return torch.stack(matched) / _part_counts(members)


class EmbeddingHead(SegmentationHead):
    """Each point is pulled towards its own part's mean, and pushed from the other parts' means.

    The push is a cross-entropy over the means, so it acts where two parts are confused. HPNet's hinge between every
    two means spends most of its force on parts that are far apart anyway.
    """

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*shared_mlp(width, width), nn.Linear(width, size))

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features)

    def loss(self, codes: Tensor, clouds: CloudBatch) -> Tensor:
        members = clouds.part_masks()
        squared, sizes = _squared_distances_to_means(codes, members), members.sum(dim=1, keepdim=True)
        pull = (squared.sqrt() - _PULL_MARGIN).relu()
        push = -(0.5 * sizes.clamp(min=1e-20).log() - 2 * squared.clamp(max=20)).log_softmax(dim=2)
        weights = members / sizes.clamp(min=1).sqrt()  # Between counting points and counting parts.
        return ((0.5 * pull + push) * weights).sum(dim=(1, 2)) / weights.sum(dim=(1, 2)).clamp(min=1)

    def score(self, codes: Tensor, clouds: CloudBatch) -> Tensor:
        """A true part's mask is the codes that are nearest to its mean, and within APART of it."""
        members = clouds.part_masks()
        squared = _squared_distances_to_means(codes, members).masked_fill(~members.any(dim=1, keepdim=True), torch.inf)
        masks = (-8 * nn.functional.pad(squared, (0, 1), value=EMBEDDING_MARGIN**2)).softmax(dim=2)
        return _soft_ious(members, masks).diagonal(dim1=1, dim2=2).sum(dim=1) / _part_counts(members)


def _squared_distances_to_means(codes: Tensor, members: Tensor) -> Tensor:
    """(B, N, M) the squared distance of each code from each true part's mean."""
    means = members.mT @ codes / members.sum(dim=1)[..., None].clamp(min=1)
    lengths = codes.square().sum(dim=2, keepdim=True) + means.square().sum(dim=2)[:, None]
    return (lengths - 2 * codes @ means.mT).clamp(min=1e-6)


def _part_counts(members: Tensor) -> Tensor:
    return members.any(dim=1).sum(dim=1).clamp(min=1)


def _soft_ious(members: Tensor, masks: Tensor) -> Tensor:
    """(B, N, M) true parts and (B, N, K) soft masks to (B, M, K). Points in no true part do not count."""
    shared = members.mT @ masks
    return shared / (members.sum(dim=1)[:, :, None] + shared.sum(dim=1, keepdim=True) - shared + 1e-8)


# MERGED: From each point's code to a tree of parts, by joining neighbours whose codes are close.

_MAX_LEAVES, _GRAPH_NEIGHBOURS = 250, 8
_SMALL_CLUSTER_FRACTION = 0.003
"""The mean code of a cluster with less than this share of the points is noisy, so it is joined more readily."""
_NON_ADJACENT_PENALTY = 2.0


class Dendrogram(NamedTuple):
    """As a `MergeTree`, with the (L - 1,) distance in codes across each merge. It may fall as well as rise."""

    leaf_of: Ints
    merges: Ints
    distances: Floats


def cluster_embeddings(points: Floats, codes: Floats) -> Dendrogram:
    """From (N, 3) positions and (N, D) codes. Far parts may have one code, so only what touches is joined at first."""
    count, ranks = len(points), min(_GRAPH_NEIGHBOURS, len(points) - 1)
    first, second = np.repeat(np.arange(count), ranks), KDTree(points).query(points, ranks + 1)[1][:, 1:].ravel()
    ones, borders = np.ones(count, np.float32), np.tile(np.array([1, 0], np.float32), (len(first), 1))
    leaf = ward_clustering(
        np.column_stack([codes, points / 2]), ones, first, second, borders, min(_MAX_LEAVES, count // 4 + 2)
    )
    means = mean_by(leaf, codes, ones, leaves := leaf.max() + 1)
    links = np.zeros((leaves, leaves))
    np.add.at(links, (leaf[first], leaf[second]), 1)
    return Dendrogram(leaf, *_agglomerate(means.astype(np.float64), np.bincount(leaf) / count, links + links.T))


def segment_embeddings(points: Floats, codes: Floats) -> Ints:
    """(N,) segments: as `cluster_embeddings`, up to the first merge of codes that are APART."""
    leaf_of, merges, gaps = cluster_embeddings(points, codes)
    count = 1 + int(np.sum(np.maximum.accumulate(gaps) > EMBEDDING_MARGIN))
    return MergeTree(leaf_of, merges, np.zeros(len(merges))).cut(count)[leaf_of]


def _agglomerate(means: Floats, shares: Floats, links: Floats) -> tuple[Ints, Floats]:
    """Join the closest two until one is left. `links` is (L, L): how many links of points run between two leaves.

    Codes drift across a large part, and jump at a border. So a gap is half between the means, and half at the border.
    """
    leaves = len(means)
    jumps = links * np.array([norm(means - own) for own in means])
    node, is_left = np.arange(leaves), np.ones(leaves, bool)

    def gaps_from(own: int) -> Floats:
        apart, size = norm(means - means[own]), shares * shares[own] / (shares + shares[own])
        at_border = (jumps[own] + 3 * (apart + 0.5)) / (links[own] + 3)  # A few links prove little.
        gaps = ((apart + at_border) / 2 + _NON_ADJACENT_PENALTY * (links[own] == 0)) * np.sqrt(
            size / (size + _SMALL_CLUSTER_FRACTION)
        )
        return np.where(is_left & (node != node[own]), gaps, np.inf)

    table, merges, gaps = np.array([gaps_from(own) for own in range(leaves)]), [], []
    for made in range(leaves, 2 * leaves - 1):
        kept, gone = divmod(int(table.argmin()), leaves)
        merges.append((node[kept], node[gone]))
        gaps.append(table[kept, gone])
        means[kept] = np.average(means[[kept, gone]], axis=0, weights=shares[[kept, gone]])
        shares[kept], node[kept], is_left[gone] = shares[kept] + shares[gone], made, False
        for sums in links, jumps:
            sums[kept] = sums[:, kept] = sums[kept] + sums[gone]
        table[gone] = table[:, gone] = np.inf
        table[kept] = table[:, kept] = gaps_from(kept)
    return np.array(merges, np.int64).reshape(-1, 2), np.array(gaps)
