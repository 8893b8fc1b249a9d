"""The guide: a distribution over terminals for each region, from attention networks and a forest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy.special import log_softmax, logsumexp
from torch import Tensor, nn

from partwise.grammar import Grammar
from partwise.naming.features import FEATURES, RELATIONS, Description, describe
from partwise.naming.regions import Regions
from partwise.naming.samples import Sample, in_batches
from partwise.nets.forest import Forest
from partwise.nets.layers import RelationAttention, Standardise, mlp
from partwise.nets.training import train
from partwise.shape import Floats, Ints

WIDTH, RELATION_WIDTH, LAYERS = 64, 16, 2
BATCH_REGIONS = 192
FEATURE_DROPOUT = 0.35
TREES, LEAVES, FOREST_ROWS = 48, 800, 12_000


class GuideBatch(NamedTuple):
    """Descriptions padded to one size, with a share of 0 and a terminal of -1 in the padding."""

    features: Tensor
    relations: Tensor
    points: Tensor
    shares: Tensor
    terminals: Tensor


class GuideNet(nn.Module):
    covers: Tensor

    def __init__(self, grammar: Grammar) -> None:
        super().__init__()
        self.standardise = Standardise(FEATURES)
        self.from_features = mlp(FEATURES, 2 * WIDTH, WIDTH)
        self.from_points = mlp(6, 16, 16)
        self.lift_points = nn.Linear(16, WIDTH)
        self.from_relations = nn.Sequential(nn.Linear(RELATIONS, RELATION_WIDTH), nn.ReLU())
        self.layers = nn.ModuleList(RelationAttention(WIDTH, RELATION_WIDTH) for _ in range(LAYERS))
        self.to_labels = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, len(grammar.labels)))
        self.register_buffer("covers", torch.from_numpy(grammar.covers).float(), persistent=False)

    def forward(self, batch: GuideBatch) -> Tensor:
        """(B, R, T) logits. A terminal's is the sum over its ancestors, so rare ones learn from their siblings."""
        # A feature is dropped for a whole shape at once, or its regions would read it from each other.
        features = nn.functional.dropout1d(self.standardise(batch.features).mT, FEATURE_DROPOUT, self.training).mT
        codes = self.from_features(features) + self.lift_points(self.from_points(batch.points).amax(dim=2))
        relations = self.from_relations(batch.relations.float())
        prior = torch.where(batch.shares > 0, batch.shares.log() / 2, -1e4)
        for layer in self.layers:
            codes = layer(codes, relations, prior)
        return self.to_labels(codes) @ self.covers

    def loss(self, batch: GuideBatch) -> Tensor:
        return region_loss(self(batch).flatten(0, 1), batch.terminals.flatten(), batch.shares.flatten())


@dataclass(frozen=True, eq=False)
class Guide:
    """Trees need few examples and networks profit from many, so both have a say."""

    nets: Sequence[GuideNet]
    forest: Forest

    @torch.inference_mode()
    def opinions(self, description: Description) -> Floats:
        """(2, R, T) log probabilities: the networks' and the forest's."""
        batch = _pad([Sample(description, unknown := np.full(len(description.shares), -1), unknown)])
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
    samples: Sequence[Sample], grammar: Grammar, steps: int, rng: Generator, report: Callable[[float], None]
) -> Guide:
    features = np.concatenate([sample.description.features for sample in samples])
    terminals = np.concatenate([sample.terminals for sample in samples])
    weights = np.sqrt(np.concatenate([sample.description.shares for sample in samples]))
    rows = rng.permutation(np.flatnonzero(terminals >= 0))[:FOREST_ROWS]
    forest = Forest.grow(features[rows], terminals[rows], weights[rows], TREES, LEAVES, int(rng.integers(1 << 31)))

    net = GuideNet(grammar)
    net.standardise.fit(torch.from_numpy(features))
    by_size = sorted(samples, key=lambda sample: len(sample.terminals))
    train(net, net.loss, [_pad(batch) for batch in in_batches(by_size, BATCH_REGIONS)], steps, rng, report)
    return Guide([net], forest)


def _pad(samples: Sequence[Sample]) -> GuideBatch:
    size = max(len(sample.terminals) for sample in samples)

    def padded(arrays: list[np.ndarray], axes: int = 1, fill: int = 0) -> Tensor:
        out = np.full((len(arrays), *[size] * axes, *arrays[0].shape[axes:]), fill, arrays[0].dtype)
        for slot, array in zip(out, arrays, strict=True):
            slot[(slice(len(array)),) * axes] = array
        return torch.from_numpy(out)

    descriptions = [sample.description for sample in samples]
    return GuideBatch(
        padded([description.features for description in descriptions]),
        padded([description.relations for description in descriptions], axes=2),
        padded([description.points for description in descriptions]),
        padded([description.shares for description in descriptions]),
        padded([sample.terminals for sample in samples], fill=-1),
    )
