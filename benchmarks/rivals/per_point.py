"""PartNet's baseline (Mo et al. 2019): a PointNet++ that labels every point, trained as NGSP trains its guide.

Budget: 1,680 epochs of 10 shapes, or 640 of 40, with no early stop. Departures: 1,024 points with normals for 10,000
without, and so no first level; narrower layers, with batch normalisation; neighbours are found before augmenting.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from partwise.autogpart.backbones import AbstractionLevel, PointNet2
from partwise.geometry.vectors import unit
from partwise.labelling.paper.training import focal_loss
from partwise.nn.training import train
from rivals.labelled_points import Points, stretches

BATCH, RATE = 8, 6e-3
POINTS, JITTER, WIDTH = 1024, 0.02, 64
POOL = 400
"""Training clouds, over all the shapes."""
PASSES = 4
"""Clouds that a shape is labelled from."""


class Clouds(NamedTuple):
    """(B, N, 6) positions and normals, the backbone's `links`, and each point's (B, N) `region` and true `terminal`."""

    inputs: Tensor
    links: tuple[Tensor, ...]
    region: Tensor
    terminal: Tensor

    def draw(self, chosen, rng):
        """The (B,) `chosen` clouds, stretched and jittered."""
        positions, normals = np.split(self.inputs[chosen].numpy(), 2, axis=2)
        stretch = stretches(len(chosen), rng)[:, None]
        positions = positions * stretch + JITTER * rng.standard_normal(positions.shape, np.float32)
        inputs = torch.from_numpy(np.concatenate([positions, unit(normals / stretch)], axis=2))
        return Clouds(inputs, tuple(array[chosen] for array in self.links), self.region[chosen], self.terminal[chosen])


class PerPoint(nn.Module):
    def __init__(self, terminals):
        super().__init__()
        levels = [
            AbstractionLevel(256, 0.2, 16, [32, 48]),
            AbstractionLevel(64, 0.4, 16, [64, 96]),
            AbstractionLevel(16, 0.8, 16, [96, 128]),
        ]
        self.backbone = PointNet2(6, levels, global_widths=[128], decoder_widths=[[128], [128], [96], [WIDTH, WIDTH]])
        self.head = nn.Sequential(nn.Dropout(0.4), nn.Linear(WIDTH, terminals))

    def to_clouds(self, samples):
        """A list of `Points` to `Clouds`."""
        positions, normals, _, region, terminal = (
            torch.from_numpy(np.stack(array)) for array in zip(*samples, strict=True)
        )
        return Clouds(
            torch.cat([positions, normals], dim=2), self.backbone.find_neighbours(positions), region, terminal
        )

    def learn(self, labelled, unlabelled, steps, rng):
        pool = self.to_clouds([labelled[index % len(labelled)].sample(POINTS, rng) for index in range(POOL)])

        def loss_of(clouds):
            return self.labelling_loss(self.backbone(clouds.inputs, *clouds.links), clouds.terminal)

        train(self, loss_of, lambda: pool.draw(rng.choice(POOL, BATCH), rng), steps, rng, lambda done: None, RATE)

    def labelling_loss(self, features, terminal):
        known = terminal >= 0
        return focal_loss(self.head(features[known]), terminal[known])

    @torch.no_grad()
    def probabilities(self, surface, rng):
        """N points of the surface, and their (N, terminals) probabilities."""
        samples = [surface.sample(POINTS, rng) for _ in range(PASSES)]
        clouds = self.to_clouds(samples)
        logits = self.head(self.backbone(clouds.inputs, *clouds.links)).flatten(0, 1)
        return Points(*map(np.concatenate, zip(*samples, strict=True))), logits.softmax(dim=1).numpy()
