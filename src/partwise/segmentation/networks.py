"""The network that says how likely two touching clusters are to be of one part, given their neighbours too."""

import torch
from torch import Tensor, nn

from partwise.nn.torch_layers import Standardise, mlp
from partwise.segmentation.features import CLUSTER_FEATURES, PAIR_FEATURES, ClusterGraph
from partwise.shape import Floats

WIDTH, LAYERS = 64, 2
FEATURE_DROPOUT = 0.25


class _MessagePassing(nn.Module):
    """Clusters hear from their borders, by length, and then each pair hears from its two clusters."""

    def __init__(self) -> None:
        super().__init__()
        self.send = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.ReLU())
        self.update_cluster = mlp(3 * WIDTH, WIDTH, WIDTH)
        self.answer = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH))
        self.update_pair = nn.Sequential(nn.LayerNorm(WIDTH), mlp(WIDTH, 2 * WIDTH, WIDTH))

    def forward(self, clusters: Tensor, pairs: Tensor, ends: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
        heard = [
            torch.zeros_like(clusters).index_add_(0, end, message * share[:, None].to(message.dtype))
            for end, share, message in zip(ends, shares, self.send(pairs).chunk(2, dim=1), strict=True)
        ]
        clusters = clusters + self.update_cluster(torch.cat([clusters, *heard], dim=1))
        return clusters, pairs + self.update_pair(pairs + _at_ends(self.answer(clusters), ends))


class MergeNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.standardise_clusters, self.standardise_pairs = Standardise(CLUSTER_FEATURES), Standardise(PAIR_FEATURES)
        self.from_cluster = mlp(CLUSTER_FEATURES, 2 * WIDTH, WIDTH)
        self.cluster_to_pair = nn.Linear(CLUSTER_FEATURES, 4 * WIDTH)
        self.from_pair = nn.Linear(PAIR_FEATURES, 2 * WIDTH)
        self.narrow = nn.Linear(2 * WIDTH, WIDTH)
        self.layers = nn.ModuleList(_MessagePassing() for _ in range(LAYERS))
        self.to_logit = nn.Sequential(nn.LayerNorm(WIDTH), mlp(WIDTH, WIDTH, 1))

    def forward(self, clusters: Tensor, pairs: Tensor, ends: Tensor, shares: Tensor) -> Tensor:
        """The fields of a `ClusterGraph` to (B,) logits."""
        clusters, pairs = self.standardise_clusters(clusters), self.standardise_pairs(pairs)
        if self.training:
            clusters, pairs = _feature_dropout(clusters), _feature_dropout(pairs)
        pairs = self.narrow((self.from_pair(pairs) + _at_ends(self.cluster_to_pair(clusters), ends)).relu())
        clusters = self.from_cluster(clusters)
        for layer in self.layers:
            clusters, pairs = layer(clusters, pairs, ends, shares)
        return self.to_logit(pairs)[:, 0]

    @torch.inference_mode()
    def probabilities(self, graph: ClusterGraph) -> Floats:
        return self(*map(torch.from_numpy, graph)).sigmoid().numpy()


def _feature_dropout(features: Tensor) -> Tensor:
    """Dropout of whole columns in runs of rows: a feature dropped from one row alone could be read from the next."""
    kept = torch.rand(len(features) // 64 + 1, features.shape[1], device=features.device) > FEATURE_DROPOUT
    return features * (kept / (1 - FEATURE_DROPOUT)).repeat_interleave(64, dim=0)[: len(features)]


def _at_ends(answers: Tensor, ends: Tensor) -> Tensor:
    """(C, 2 W) to (B, W): the first half from each pair's smaller cluster, plus the second from its larger."""
    smaller, larger = answers.chunk(2, dim=1)
    return smaller.index_select(0, ends[0]) + larger.index_select(0, ends[1])
