"""The region encoder: a code for each region of a shape, which knows of the regions around it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax, logsumexp
from torch import Tensor, nn

from partwise.grammar import Grammar
from partwise.labelling.features import (
    PAIRWISE_FEATURES,
    UNARY_FEATURES,
    RegionFeatures,
    region_features,
)
from partwise.labelling.regions import Regions
from partwise.nn.forest import Forest
from partwise.nn.torch_layers import RelationAttention, Standardise, mlp
from partwise.shape import Floats, Ints

ENCODER_WIDTH, _PAIRWISE_WIDTH, _ATTENTION_LAYERS = 64, 16, 2


class RegionEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.standardise = Standardise(UNARY_FEATURES)
        self.from_features = mlp(UNARY_FEATURES, 2 * ENCODER_WIDTH, ENCODER_WIDTH)
        self.from_points = mlp(6, 16, 16)
        self.lift_points = nn.Linear(16, ENCODER_WIDTH)
        self.from_relations = nn.Sequential(nn.Linear(PAIRWISE_FEATURES, _PAIRWISE_WIDTH), nn.ReLU())
        self.layers = nn.ModuleList(RelationAttention(ENCODER_WIDTH, _PAIRWISE_WIDTH) for _ in range(_ATTENTION_LAYERS))

    def forward(self, batch: Any, kept: Tensor) -> Tensor:
        """(B, R, WIDTH). `kept` broadcasts to (B, R, FEATURES): 0 for a hidden feature, and the scale of the others."""
        codes = self.from_features(self.standardise(batch.unary) * kept)
        codes = codes + self.lift_points(self.from_points(batch.points).amax(dim=2))
        relations = self.from_relations(batch.pairwise.float())
        prior = torch.where(batch.area_fractions > 0, batch.area_fractions.log() / 2, -1e4)
        for layer in self.layers:
            codes = layer(codes, relations, prior)
        return codes


# MERGED: The guide: a distribution over terminals for each region, from attention networks and a forest.

_FEATURE_DROPOUT = 0.35


class GuideNet(nn.Module):
    covers: Tensor

    def __init__(self, grammar: Grammar) -> None:
        super().__init__()
        self.encoder = RegionEncoder()
        self.to_labels = nn.Sequential(nn.LayerNorm(ENCODER_WIDTH), nn.Linear(ENCODER_WIDTH, len(grammar.labels)))
        self.register_buffer("covers", torch.from_numpy(grammar.covers).float(), persistent=False)

    def forward(self, batch: Any) -> Tensor:
        """(B, R, T) logits. A terminal's is the sum over its ancestors, so rare ones learn from their siblings."""
        # A feature is dropped for a whole shape at once, or its regions would read it from each other.
        kept = nn.functional.dropout(torch.ones_like(batch.unary[:, :1]), _FEATURE_DROPOUT, self.training)
        return self.to_labels(self.encoder(batch, kept)) @ self.covers


@dataclass(frozen=True, eq=False)
class Guide:
    """Trees need few examples and networks profit from many, so both have a say."""

    nets: Sequence[GuideNet]
    forest: Forest

    @torch.inference_mode()
    def log_probs(self, description: RegionFeatures) -> Floats:
        """(2, R, T) log probabilities: the networks' and the forest's."""
        batch = RegionFeatures._make(torch.from_numpy(array)[None] for array in description)
        nets = torch.stack([net(batch)[0].softmax(dim=-1) for net in self.nets]).mean(dim=0).numpy()
        votes = self.forest.predict_proba(description.unary, nets.shape[1])
        return np.log([nets + 1e-6, votes + 0.003], dtype=np.float32)

    def multilevel_log_probs(self, regions: Regions, levels: Ints, description: RegionFeatures) -> Floats:
        """The mean of `opinions` at each of a `Cutting`'s levels: large regions say what, and small ones where."""
        coarser = [self.log_probs(region_features(regions.merge(level)))[:, level] for level in levels[:-1]]
        return logsumexp([*coarser, self.log_probs(description)], axis=0, b=np.float32(1 / len(levels)))


def ensemble_log_probs(opinions: Floats) -> Floats:
    """(R, T) log probabilities from `Guide.opinions`."""
    return log_softmax(opinions.mean(axis=0), axis=1)
