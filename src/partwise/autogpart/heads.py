"""From a backbone's features to parts: soft masks or embeddings, and their clustering. M counts the true parts."""

from typing import ClassVar

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from torch import Tensor, nn

from partwise.autogpart.backbones import output_mlp
from partwise.autogpart.data import CloudBatch
from partwise.geometry.grouping import contingency_table, mean_by, ward_clustering
from partwise.geometry.vectors import norm
from partwise.parts import MergeTree
from partwise.shape import Floats, Ints

EMBEDDING_MARGIN = 0.7
"""Embeddings that are farther apart than this are of two parts, whichever head made them."""
EMBEDDING_WIDTH, PUBLISHED_EMBEDDING_WIDTH = 16, 128
MAX_LOGIT = 20
MASK_ENTROPY_WEIGHT = 0.3
"""Of each part's cross-entropy in its mask. The published soft IoU alone has no gradient for an empty mask, so all but
two or three masks die early."""
PULL_MARGIN, PULL_WEIGHT = 0.1, 0.5
PUSH_SHARPNESS, SCORE_SHARPNESS = 2, 8
"""Inverse temperatures of the softmax over squared distances."""
MAX_LEAVES, GRAPH_NEIGHBOURS = 250, 8
SMALL_CLUSTER_FRACTION = 0.003
"""A cluster with a smaller fraction of the points has a noisy mean, so it is merged more readily."""
PRIOR_EDGES, PRIOR_JUMP = 3, 0.5
"""Each border counts so many more edges, which jump this much more than the means do: a few edges prove little."""
NON_ADJACENT_PENALTY = 2.0


class SegmentationHead(nn.Module):
    """An MLP from (B, N, W) features to (B, N, D) embeddings."""

    KEYS: ClassVar = {"mlp": "layers"}
    hidden_layers: int

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.mlp = output_mlp(width, *[width] * self.hidden_layers, outputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.mlp(features)

    def loss(self, embeddings: Tensor, clouds: CloudBatch) -> Tensor:
        """(B,) for each cloud."""
        raise NotImplementedError

    def score(self, embeddings: Tensor, clouds: CloudBatch) -> Tensor:
        """(B,) each cloud's soft IoU, from 0 to 1, as a mean over its true parts. Rewards are made of this."""
        raise NotImplementedError


class MaskHead(SegmentationHead):
    """A point's embedding is its probability of being in each mask. The Hungarian method matches masks to parts."""

    hidden_layers = 2

    def __init__(self, width: int, masks: int, is_published: bool = False) -> None:
        super().__init__(width, masks)
        self.entropy_weight = 0 if is_published else MASK_ENTROPY_WEIGHT

    def forward(self, features: Tensor) -> Tensor:
        return self.mlp(features).clamp(-MAX_LOGIT, MAX_LOGIT).softmax(dim=2)

    def score(self, embeddings: Tensor, clouds: CloudBatch) -> Tensor:
        return _matched_means(_soft_ious(members := clouds.part_masks(), embeddings), members)

    def loss(self, embeddings: Tensor, clouds: CloudBatch) -> Tensor:
        members = clouds.part_masks()
        entropies = -members.mT @ (embeddings + 1e-20).log() / members.sum(dim=1).clamp(min=1)[..., None]
        return 1 - _matched_means(_soft_ious(members, embeddings) - self.entropy_weight * entropies, members)


class EmbeddingHead(SegmentationHead):
    """A pull-push embedding: each point is pulled towards its part's mean, and pushed from the other parts' means.

    The push is a cross-entropy over the means, so it acts where two parts are confused. HPNet's hinge between every
    two means acts mainly on parts that are far apart anyway.
    """

    hidden_layers = 1

    def __init__(self, width: int, masks: int, is_published: bool = False) -> None:
        """It takes what `MaskHead` does, and has no use for `masks`."""
        super().__init__(width, PUBLISHED_EMBEDDING_WIDTH if is_published else EMBEDDING_WIDTH)

    def loss(self, embeddings: Tensor, clouds: CloudBatch) -> Tensor:
        members = clouds.part_masks()
        squared, sizes = _squared_distances_to_means(embeddings, members), members.sum(dim=1, keepdim=True)
        pull = (squared.sqrt() - PULL_MARGIN).relu()
        push = -(0.5 * sizes.clamp(min=1e-20).log() - PUSH_SHARPNESS * squared.clamp(max=20)).log_softmax(dim=2)
        weights = members / sizes.clamp(min=1).sqrt()  # Between counting points and counting parts.
        return ((PULL_WEIGHT * pull + push) * weights).sum(dim=(1, 2)) / weights.sum(dim=(1, 2)).clamp(min=1)

    def score(self, embeddings: Tensor, clouds: CloudBatch) -> Tensor:
        """A true part's mask is the points whose nearest mean is its mean, within EMBEDDING_MARGIN."""
        members = clouds.part_masks()
        is_empty = ~members.any(dim=1, keepdim=True)
        squared = _squared_distances_to_means(embeddings, members).masked_fill(is_empty, torch.inf)
        masks = (-SCORE_SHARPNESS * nn.functional.pad(squared, (0, 1), value=EMBEDDING_MARGIN**2)).softmax(dim=2)
        return _soft_ious(members, masks).diagonal(dim1=1, dim2=2).sum(dim=1) / _part_counts(members)


def cluster_embeddings(points: Floats, embeddings: Floats) -> tuple[Ints, Ints, Floats]:
    """Agglomerative clustering of (N, D) embeddings on the kNN graph of (N, 3) points, from Ward's clusters up.

    Gives a `MergeTree`'s `leaf_of` and `merges`, and the distance across each merge, which may fall as well as rise.
    Distant parts may have one embedding, so adjacent clusters merge first.
    """
    count, degree = len(points), min(GRAPH_NEIGHBOURS, len(points) - 1)
    first, second = np.repeat(np.arange(count), degree), KDTree(points).query(points, degree + 1)[1][:, 1:].ravel()
    ones, borders = np.ones(count, np.float32), np.tile(np.array([1, 0], np.float32), (len(first), 1))
    features = np.column_stack([embeddings, points / 2])
    leaf = ward_clustering(features, ones, first, second, borders, min(MAX_LEAVES, count // 4 + 2), is_spatial=False)
    means = mean_by(leaf, embeddings, ones, leaves := leaf.max() + 1)
    edges = contingency_table(leaf[first], leaf[second], None, (leaves, leaves))
    return leaf, *_agglomerate(means.astype(np.float64), np.bincount(leaf) / count, edges + edges.T)


def segment_embeddings(points: Floats, embeddings: Floats) -> Ints:
    """(N,) segments: `cluster_embeddings`, up to the first merge across more than EMBEDDING_MARGIN."""
    leaf_of, merges, distances = cluster_embeddings(points, embeddings)
    count = 1 + int(np.sum(np.maximum.accumulate(distances) > EMBEDDING_MARGIN))
    return MergeTree(leaf_of, merges, np.zeros(len(merges))).cut(count)[leaf_of]


def _agglomerate(means: Floats, fractions: Floats, edges: Floats) -> tuple[Ints, Floats]:
    """Merge the closest two clusters until one is left. `edges` (L, L) counts the graph's edges between two leaves.

    Embeddings drift across a large part, and jump at a border. So the linkage is half the distance between the means,
    and half the mean jump at the border.
    """
    leaves = len(means)
    jumps = edges * np.array([norm(means - mean) for mean in means])
    node, is_active = np.arange(leaves), np.ones(leaves, bool)

    def linkage(row: int) -> Floats:
        between_means, size = norm(means - means[row]), fractions * fractions[row] / (fractions + fractions[row])
        at_border = (jumps[row] + PRIOR_EDGES * (between_means + PRIOR_JUMP)) / (edges[row] + PRIOR_EDGES)
        costs = (between_means + at_border) / 2 + NON_ADJACENT_PENALTY * (edges[row] == 0)
        costs *= np.sqrt(size / (size + SMALL_CLUSTER_FRACTION))
        return np.where(is_active & (node != node[row]), costs, np.inf)

    table, merges, distances = np.array([linkage(row) for row in range(leaves)]), [], []
    for new_node in range(leaves, 2 * leaves - 1):
        kept, absorbed = divmod(int(table.argmin()), leaves)
        merges.append((node[kept], node[absorbed]))
        distances.append(table[kept, absorbed])
        means[kept] = np.average(means[[kept, absorbed]], axis=0, weights=fractions[[kept, absorbed]])
        fractions[kept] += fractions[absorbed]
        node[kept], is_active[absorbed] = new_node, False
        for sums in edges, jumps:
            sums[kept] = sums[:, kept] = sums[kept] + sums[absorbed]
        table[absorbed] = table[:, absorbed] = np.inf
        table[kept] = table[:, kept] = linkage(kept)
    return np.array(merges, np.int64).reshape(-1, 2), np.array(distances)


def _squared_distances_to_means(embeddings: Tensor, members: Tensor) -> Tensor:
    """(B, N, M) the squared distance of each embedding from each true part's mean."""
    means = members.mT @ embeddings / members.sum(dim=1)[..., None].clamp(min=1)
    lengths = embeddings.square().sum(dim=2, keepdim=True) + means.square().sum(dim=2)[:, None]
    return (lengths - 2 * embeddings @ means.mT).clamp(min=1e-6)


def _matched_means(tables: Tensor, members: Tensor) -> Tensor:
    """(B,) the mean over the true parts of (B, M, K) scores, under the best matching of parts to masks."""
    # An empty part, which only pads the batch, must not take a mask from one whose scores are below 0.
    ranks = torch.where(members.any(dim=1)[..., None], tables, -1e3).detach().cpu()
    matched = [
        table[linear_sum_assignment(rank, maximize=True)].sum() for table, rank in zip(tables, ranks, strict=True)
    ]
    return torch.stack(matched) / _part_counts(members)


def _part_counts(members: Tensor) -> Tensor:
    return members.any(dim=1).sum(dim=1).clamp(min=1)


def _soft_ious(members: Tensor, masks: Tensor) -> Tensor:
    """(B, N, M) true parts and (B, N, K) soft masks to (B, M, K). Points in no true part do not count."""
    overlap = members.mT @ masks
    return overlap / (members.sum(dim=1)[:, :, None] + overlap.sum(dim=1, keepdim=True) - overlap + 1e-8)
