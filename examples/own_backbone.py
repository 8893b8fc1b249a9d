"""Search for side supervision with your own backbone, train with what it finds, and split a new shape.

    python examples/own_backbone.py [FOLDER]

It runs on generated shapes, at a small effort, in about two minutes. For real work, give folders as the domains.
"""

import sys
from pathlib import Path

import torch
from torch import nn

import partwise
from partwise.synth.assemblies import make_assembly
from partwise.synth.chairs import make_chair


class PointNet(nn.Module):
    """A backbone takes (B, N, C) inputs to (B, N, W) features. The first six columns are position and normal."""

    def __init__(self, width=32):
        super().__init__()
        self.local = nn.Sequential(nn.LazyLinear(width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.mix = nn.Sequential(nn.Linear(2 * width, width), nn.ReLU())

    def forward(self, inputs):
        local = self.local(inputs)
        return self.mix(torch.cat([local, local.amax(dim=1, keepdim=True).expand_as(local)], dim=2))


def main(folder, effort=0.2):
    chairs = [make_chair(seed) for seed in range(3)]
    assemblies = [(shape, part.astype(str)) for shape, part in (make_assembly(seed, 50) for seed in range(3))]
    settings = {"backbone": PointNet(), "effort": effort}

    findings = partwise.search("split", [chairs, assemblies], folder, rounds=3, force=True, **settings)
    print(f"Chose {findings.trees}, for a gain of {100 * findings.gain:+.1f}")
    partwise.train("split", chairs + assemblies, folder / "own.model", supervise=findings.trees, **settings)

    # The file holds weights and no code, so it needs the class again.
    network = partwise.load_network(folder / "own.model", backbone=PointNet())
    parts = partwise.split(make_chair(99).shape, model=network)
    print(f"A new chair has {len(parts.parts)} parts")
    return parts


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "own-backbone"))
