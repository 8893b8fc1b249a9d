"""Search for the settings and the tree that suit your own backbone, train with what it finds, and split a new shape.

The commands, for the built-in backbones: partwise search split DIR DIR, and partwise train split DIR -o MODEL
It takes a minute or two. For real work, give folders as the domains and leave the effort at 1.
"""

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


def main(effort=0.1):
    # Two domains. A candidate is rewarded for helping a network that learns from one to do well on the other.
    chairs = [make_chair(seed) for seed in range(3)]
    assemblies = [(shape, part.astype(str)) for shape, part in (make_assembly(seed, 50) for seed in range(3))]
    settings = {"backbone": PointNet(), "effort": effort}

    findings = partwise.search("split", [chairs, assemblies], "parts/search", force=True, **settings)
    print(findings.verdict, findings.settings, findings.trees)
    partwise.train("split", chairs + assemblies, "parts/own.model", finding=findings, **settings)

    # The file holds weights and no code, so it needs the class again.
    network = partwise.load_network("parts/own.model", backbone=PointNet())
    result = partwise.split(make_chair(99).shape, model=network)
    print(f"The model {result.made_by.model!r} cuts a new chair into {len(result.parts)} parts")


if __name__ == "__main__":
    main()
