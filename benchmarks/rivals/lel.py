"""LEL (Gadelha et al. 2020): the per-point network, which also learns from unlabelled shapes to tell regions apart.

Budget: 760 epochs of 10 shapes, or 290 of 40, and as many unlabelled clouds. Departures: those of `per_point`, and the
pairs are among 256 of a cloud's points, not 1,024.
"""

import numpy as np
import torch
from torch import nn

from partwise.nn.training import train
from rivals.per_point import BATCH, POINTS, POOL, RATE, WIDTH, PerPoint

PAIRED, MARGIN, WEIGHT = 256, 0.5, 10


class LEL(PerPoint):
    def __init__(self, terminals):
        super().__init__(terminals)
        self.embed = nn.Linear(WIDTH, 128)

    def learn(self, labelled, unlabelled, steps, rng):
        surfaces = [labelled[index % len(labelled)] for index in range(POOL)] + unlabelled
        pool, half = self.to_clouds([surface.sample(POINTS, rng) for surface in surfaces]), BATCH // 2

        def draw():
            return pool.draw(np.append(rng.choice(POOL, half), POOL + rng.choice(len(unlabelled), half)), rng)

        def loss_of(clouds):
            features = self.backbone(clouds.inputs, *clouds.links)
            paired = torch.randperm(POINTS)[:PAIRED]
            pairs = pair_loss(self.embed(features[:, paired]), clouds.region[:, paired])
            return self.labelling_loss(features, clouds.terminal) + WEIGHT * pairs

        train(self, loss_of, draw, steps, rng, lambda done: None, RATE)


def pair_loss(embeddings, region):
    """Pulls the (B, N, W) embeddings of one (B, N) region together, and pushes others apart.

    The paper keeps a pair of two regions at random, to balance the two kinds. Here that probability is its weight.
    """
    embeddings = nn.functional.normalize(embeddings, dim=2)
    cosines, together = embeddings @ embeddings.mT, region[:, :, None] == region[:, None]
    return torch.where(together, 1 - cosines, together.float().mean() * (cosines - MARGIN).relu()).mean() / 2
