"""NGSP's guide: a distribution over terminals for each region, from transformers and extremely randomised trees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, logsumexp

from partwise.grammar import Grammar
from partwise.labelling.features import PAIRWISE_FEATURES, UNARY_FEATURES, RegionFeatures, region_features
from partwise.labelling.regions import Regions
from partwise.nn import ops
from partwise.nn.forest import Forest
from partwise.nn.layers import MLP, Linear, PreNorm, RelationAttention, Standardise, Weights
from partwise.nn.ops import Array
from partwise.shape import Floats, Ints

ENCODER_WIDTH, _POINT_WIDTH, _RELATION_WIDTH, _LAYERS = 64, 16, 16, 2
_FEATURE_DROPOUT, _PADDING_LOGIT = 0.35, -1e4
_NET_SMOOTHING, _FOREST_SMOOTHING = 1e-6, 0.003
"""Added to probabilities, so that neither member of the ensemble can veto a terminal."""


class RegionEncoder:
    """A transformer over a shape's regions, from their features and a PointNet of each, biased by pairwise features."""

    def __init__(self, weights: Weights) -> None:
        width = ENCODER_WIDTH
        self.standardise = Standardise(weights / "standardise", UNARY_FEATURES)
        self.embed_features = MLP(weights / "from_features", UNARY_FEATURES, 2 * width, width)
        self.embed_points = MLP(weights / "from_points", 6, _POINT_WIDTH, _POINT_WIDTH)
        self.project_points = Linear(weights / "lift_points", _POINT_WIDTH, width)
        self.embed_pairs = Linear(weights / "from_relations.0", PAIRWISE_FEATURES, _RELATION_WIDTH)
        self.layers = [RelationAttention(weights / "layers" / i, width, _RELATION_WIDTH) for i in range(_LAYERS)]

    def __call__(self, batch: RegionFeatures, mask: Array) -> Array:
        """(B, R, ENCODER_WIDTH) embeddings. `mask` multiplies the standardised unary features, to drop some."""
        xp = ops.namespace(batch.unary)
        embeddings = self.embed_features(self.standardise(batch.unary) * mask)
        embeddings = embeddings + self.project_points(xp.amax(self.embed_points(batch.points), axis=2))
        relations = ops.relu(self.embed_pairs(ops.as_float32(batch.pairwise)))
        key_bias = xp.where(batch.area_fractions > 0, xp.log(batch.area_fractions.clip(1e-38)) / 2, _PADDING_LOGIT)
        for layer in self.layers:
            embeddings = layer(embeddings, relations, key_bias)
        return embeddings


class GuideNet:
    def __init__(self, weights: Weights, grammar: Grammar) -> None:
        self.weights, self.encoder = weights, RegionEncoder(weights / "encoder")
        self.head = PreNorm(weights / "to_labels", ENCODER_WIDTH, len(grammar.labels))
        self.covers = weights.constant(grammar.covers.astype(np.float32))

    def __call__(self, batch: RegionFeatures) -> Array:
        """(B, R, T) logits. A terminal's is the sum over its ancestors, so rare ones learn from their siblings."""
        # A feature is dropped for a whole shape at once, or its regions would read it from each other.
        mask = ops.dropout(ops.namespace(batch.unary).ones_like(batch.unary[:, :1]), _FEATURE_DROPOUT)
        return self.head(self.encoder(batch, mask)) @ self.covers


@dataclass(frozen=True, eq=False)
class Guide:
    """An ensemble of two members: trees need few examples, and networks profit from many."""

    nets: Sequence[GuideNet]
    forest: Forest

    def log_probs(self, features: RegionFeatures) -> Floats:
        """(2, R, T) log probabilities: the networks' and the forest's."""
        batch = RegionFeatures._make(ops.as_float32(array)[None] for array in features)
        by_nets = np.mean([ops.softmax(net(batch)[0]) for net in self.nets], axis=0)
        votes = self.forest.predict_proba(features.unary, by_nets.shape[1])
        return np.log([by_nets + _NET_SMOOTHING, votes + _FOREST_SMOOTHING], dtype=np.float32)

    def multilevel_log_probs(self, regions: Regions, levels: Ints, features: RegionFeatures) -> Floats:
        """The finest regions' log probabilities, from the mean probabilities over an `Oversegmentation`'s levels."""
        coarser = [self.log_probs(region_features(regions.merge(level)))[:, level] for level in levels[:-1]]
        return logsumexp([*coarser, self.log_probs(features)], axis=0, b=np.float32(1 / len(levels)))


def ensemble_log_probs(log_probs: Floats) -> Floats:
    """The (R, T) normalised geometric mean of the members' (members, R, T) distributions."""
    return log_softmax(log_probs.mean(axis=0), axis=1)
