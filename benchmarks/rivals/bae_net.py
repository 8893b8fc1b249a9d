"""BAE-NET (Chen et al. 2019): an autoencoder of occupancy with one branch for each label, whose maximum is the shape.

Budget: 490 warm-up epochs of 10 shapes, or 190 of 40, for the paper's 3,000, and then twice as many steps again.
Departures: 32³ voxels in for 64³; a decoder of 256-128 for 1024-256; stretching; the branches' errors are summed.
"""

from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import binary_fill_holes
from torch import Tensor, nn

from partwise.geometry.sampling import sample_dense
from partwise.nn.training import train
from rivals.labelled_points import stretches

BATCH, RATE = 4, 3e-3
SIDE, KEPT, DRAWN = 64, 8192, 384
"""Voxels along the cube around the unit ball; and the points of each kind that a shape keeps, and gives a step."""
UNLABELLED_A_PASS, SPARSITY = 4, 1e-6


class Solids(NamedTuple):
    """(B, 32, 32, 32) `voxels`; (B, N, 3) `probes` of space, and which are `inside`; `positions` on the surface."""

    voxels: Tensor
    probes: Tensor
    inside: Tensor
    positions: Tensor
    terminal: Tensor

    def draw(self, chosen, rng):
        """The (B,) `chosen` shapes, stretched, with some of their points."""
        span = slice(start := rng.integers(KEPT - DRAWN), start + DRAWN)
        probes, inside, positions, terminal = (array[chosen, span] for array in self[1:])
        stretch, voxels = torch.from_numpy(stretches(len(chosen), rng)), self.voxels[chosen, None]
        # A grid's coordinates run from the last axis to the first.
        grid = nn.functional.affine_grid(torch.eye(3, 4) / stretch.flip(1)[:, :, None], voxels.shape, False)
        voxels = nn.functional.grid_sample(voxels, grid, align_corners=False)[:, 0]
        return Solids(voxels, probes * stretch[:, None], inside, positions * stretch[:, None], terminal)


class BAENet(nn.Module):
    def __init__(self, terminals):
        super().__init__()
        halvings = (
            (nn.Conv3d(*widths, 4, 2, 1, bias=False), nn.InstanceNorm3d(widths[1]), nn.LeakyReLU(0.02))
            for widths in pairwise([1, 8, 16, 64])
        )
        self.encoder = nn.Sequential(*chain(*halvings), nn.Flatten(), nn.Linear(64 * 4**3, 128), nn.Sigmoid())
        self.from_embedding, self.from_place = nn.Linear(128, 256), nn.Linear(3, 256)
        self.hidden = nn.Sequential(nn.LeakyReLU(0.02), nn.Linear(256, 128), nn.LeakyReLU(0.02))
        self.branches = nn.Linear(128, terminals)
        # A short training needs sharp first planes, and branches that start as empty as they should end.
        nn.init.normal_(self.from_place.weight, std=2)
        nn.init.constant_(self.branches.bias, -3)

    def forward(self, voxels, positions):
        """(B, N, terminals) logits at (B, N, 3) positions."""
        embeddings = self.encoder(voxels[:, None])
        return self.branches(self.hidden(self.from_embedding(embeddings - 0.5)[:, None] + self.from_place(positions)))

    def learn(self, labelled, unlabelled, steps, rng):
        solids = zip(*(solid_of(surface, rng) for surface in labelled + unlabelled), strict=True)
        pool, order = (
            Solids(*map(torch.stack, solids)),
            schedule(len(labelled), len(unlabelled), steps * BATCH // 3, rng),
        )
        train(self, self.loss, lambda: pool.draw([*islice(order, BATCH)], rng), steps, rng, lambda done: None, RATE)

    def loss(self, solids):
        in_space, on_surface = (
            self(solids.voxels, torch.cat([solids.probes, solids.positions], 1)).sigmoid().chunk(2, 1)
        )
        wanted = solids.terminal[..., None] == torch.arange(on_surface.shape[2])
        branches = ((on_surface - wanted.float()).square().sum(dim=2) * (solids.terminal >= 0)).mean()
        occupancy = (in_space.amax(dim=2) - solids.inside).square().mean()
        return occupancy + branches + SPARSITY * self.branches.weight.abs().sum()

    @torch.no_grad()
    def probabilities(self, surface, rng):
        """N points of the surface, and their (N, terminals) probabilities."""
        points = surface.sample(KEPT, rng)
        logits = self(coarsened(voxelised(surface))[None], torch.from_numpy(points.positions)[None])
        return points, logits[0].softmax(dim=1).numpy()


def schedule(labelled, unlabelled, warm_up, rng):
    """Indices of shapes, without end: passes over the labelled, and after `warm_up` shapes a few others before each."""
    for _ in range(warm_up // labelled):
        yield from rng.permutation(labelled)
    while True:
        yield from labelled + rng.choice(unlabelled, UNLABELLED_A_PASS)
        yield from rng.permutation(labelled)


def solid_of(surface, rng):
    """One row of `Solids`. Most of the probes are near the surface."""
    filled, points = voxelised(surface), surface.sample(KEPT, rng)
    probes = (points.positions + rng.choice([0.02, 0.1, 0.4], (KEPT, 1)) * rng.normal(size=(KEPT, 3))).astype(
        np.float32
    )
    arrays = probes, filled[cells_of(probes)].astype(np.float32), points.positions, points.terminal
    return coarsened(filled), *map(torch.from_numpy, arrays)


def voxelised(surface):
    """(SIDE, SIDE, SIDE) whether the surface meets or encloses each voxel."""
    shell = np.zeros((SIDE,) * 3, bool)
    shell[cells_of(sample_dense(surface.triangles, 1 / SIDE))] = True
    return binary_fill_holes(shell)


def cells_of(positions):
    return tuple(((positions + 1) * SIDE / 2).clip(0, SIDE - 1).astype(np.int64).T)


def coarsened(filled):
    return nn.functional.avg_pool3d(torch.from_numpy(filled).float()[None], 2)[0]
