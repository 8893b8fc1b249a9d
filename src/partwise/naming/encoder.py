"""The region encoder: a code for each region of a shape, which knows of the regions around it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from partwise.naming.features import FEATURES, RELATIONS
from partwise.naming.samples import Sample, in_batches
from partwise.nets.layers import RelationAttention, Standardise, mlp
from partwise.nets.stacking import unstacked
from partwise.nets.store import BUNDLED_ENCODER, read_model

WIDTH, RELATION_WIDTH, LAYERS = 64, 16, 2
BATCH_REGIONS = 192


class RegionBatch(NamedTuple):
    """Descriptions padded to one size, with a share of 0 and a terminal of -1 in the padding."""

    features: Tensor
    relations: Tensor
    points: Tensor
    shares: Tensor
    terminals: Tensor


class RegionEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.standardise = Standardise(FEATURES)
        self.from_features = mlp(FEATURES, 2 * WIDTH, WIDTH)
        self.from_points = mlp(6, 16, 16)
        self.lift_points = nn.Linear(16, WIDTH)
        self.from_relations = nn.Sequential(nn.Linear(RELATIONS, RELATION_WIDTH), nn.ReLU())
        self.layers = nn.ModuleList(RelationAttention(WIDTH, RELATION_WIDTH) for _ in range(LAYERS))

    def fit_scales(self, samples: Sequence[Sample]) -> None:
        self.standardise.fit(torch.from_numpy(np.concatenate([sample.description.features for sample in samples])))

    def forward(self, batch: RegionBatch, kept: Tensor) -> Tensor:
        """(B, R, WIDTH). `kept` broadcasts to (B, R, FEATURES): 0 for a hidden feature, and the scale of the others."""
        codes = self.from_features(self.standardise(batch.features) * kept)
        codes = codes + self.lift_points(self.from_points(batch.points).amax(dim=2))
        relations = self.from_relations(batch.relations.float())
        prior = torch.where(batch.shares > 0, batch.shares.log() / 2, -1e4)
        for layer in self.layers:
            codes = layer(codes, relations, prior)
        return codes


def pretrained_encoder() -> RegionEncoder:
    """A fresh copy of the bundled one, which learnt from unlabelled shapes alone."""
    return unstacked(RegionEncoder, read_model(BUNDLED_ENCODER)[1])[0]


def batches_of(samples: Sequence[Sample]) -> list[RegionBatch]:
    """Shapes of about one size go together, so that there is little padding."""
    return [*map(pad, in_batches(sorted(samples, key=lambda sample: len(sample.terminals)), BATCH_REGIONS))]


def pad(samples: Sequence[Sample]) -> RegionBatch:
    size = max(len(sample.terminals) for sample in samples)

    def padded(arrays: list[np.ndarray], axes: int = 1, fill: int = 0) -> Tensor:
        out = np.full((len(arrays), *[size] * axes, *arrays[0].shape[axes:]), fill, arrays[0].dtype)
        for slot, array in zip(out, arrays, strict=True):
            slot[(slice(len(array)),) * axes] = array
        return torch.from_numpy(out)

    descriptions = [sample.description for sample in samples]
    return RegionBatch(
        padded([description.features for description in descriptions]),
        padded([description.relations for description in descriptions], axes=2),
        padded([description.points for description in descriptions]),
        padded([description.shares for description in descriptions]),
        padded([sample.terminals for sample in samples], fill=-1),
    )
