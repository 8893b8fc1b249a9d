"""The guide: a distribution over terminals for each region, from attention networks and a forest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from scipy.special import log_softmax, logsumexp
from torch import Tensor, nn

from partwise.grammar import Grammar
from partwise.naming.encoder import WIDTH, RegionBatch, RegionEncoder, batches_of, pad, pretrained_encoder
from partwise.naming.features import Description, describe
from partwise.naming.regions import Regions
from partwise.naming.samples import Sample
from partwise.nets.forest import Forest
from partwise.nets.training import train
from partwise.shape import Floats, Ints

FEATURE_DROPOUT = 0.35
TREES, LEAVES, FOREST_ROWS = 48, 800, 12_000


class GuideNet(nn.Module):
    covers: Tensor

    def __init__(self, grammar: Grammar) -> None:
        super().__init__()
        self.encoder = RegionEncoder()
        self.to_labels = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, len(grammar.labels)))
        self.register_buffer("covers", torch.from_numpy(grammar.covers).float(), persistent=False)

    def forward(self, batch: RegionBatch) -> Tensor:
        """(B, R, T) logits. A terminal's is the sum over its ancestors, so rare ones learn from their siblings."""
        # A feature is dropped for a whole shape at once, or its regions would read it from each other.
        kept = nn.functional.dropout(torch.ones_like(batch.features[:, :1]), FEATURE_DROPOUT, self.training)
        return self.to_labels(self.encoder(batch, kept)) @ self.covers

    def loss(self, batch: RegionBatch) -> Tensor:
        return region_loss(self(batch).flatten(0, 1), batch.terminals.flatten(), batch.shares.flatten())


@dataclass(frozen=True, eq=False)
class Guide:
    """Trees need few examples and networks profit from many, so both have a say."""

    nets: Sequence[GuideNet]
    forest: Forest

    @torch.inference_mode()
    def opinions(self, description: Description) -> Floats:
        """(2, R, T) log probabilities: the networks' and the forest's."""
        batch = pad([Sample(description, unknown := np.full(len(description.shares), -1), unknown)])
        nets = torch.stack([net(batch)[0].softmax(dim=-1) for net in self.nets]).mean(dim=0).numpy()
        votes = self.forest.votes(description.features, nets.shape[1])
        return np.log([nets + 1e-6, votes + 0.003], dtype=np.float32)

    def opinions_over_levels(self, regions: Regions, levels: Ints, description: Description) -> Floats:
        """The mean of `opinions` at each of a `Cutting`'s levels: large regions say what, and small ones where."""
        coarser = [self.opinions(describe(regions.merged(level)))[:, level] for level in levels[:-1]]
        return logsumexp([*coarser, self.opinions(description)], axis=0, b=np.float32(1 / len(levels)))


def consensus(opinions: Floats) -> Floats:
    """(R, T) log probabilities from `Guide.opinions`."""
    return log_softmax(opinions.mean(axis=0), axis=1)


def region_loss(logits: Tensor, terminals: Tensor, shares: Tensor) -> Tensor:
    """Cross entropy by the root of the area: large regions matter more, but a handle is not lost beside its door."""
    weights = shares.sqrt() * (terminals >= 0)
    losses = nn.functional.cross_entropy(logits, terminals, reduction="none", ignore_index=-1, label_smoothing=0.02)
    return (losses * weights).sum() / (weights.sum() + 1e-9)


def train_guide(
    samples: Sequence[Sample],
    grammar: Grammar,
    steps: int,
    pretrained: bool,
    rng: Generator,
    report: Callable[[float], None],
) -> Guide:
    features = np.concatenate([sample.description.features for sample in samples])
    terminals = np.concatenate([sample.terminals for sample in samples])
    weights = np.sqrt(np.concatenate([sample.description.shares for sample in samples]))
    rows = rng.permutation(np.flatnonzero(terminals >= 0))[:FOREST_ROWS]
    forest = Forest.grow(features[rows], terminals[rows], weights[rows], TREES, LEAVES, int(rng.integers(1 << 31)))

    net = GuideNet(grammar)
    if pretrained:
        net.encoder = pretrained_encoder()
    else:
        net.encoder.fit_scales(samples)
    train(net, net.loss, batches_of(samples), steps, rng, report)
    return Guide([net], forest)
