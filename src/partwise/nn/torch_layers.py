"""Layers over a set of items and their pairwise relations. B is the batch, R the padded set, W the width."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers from `widths[0]` to `widths[-1]`, with ReLU between them."""
    layers = [layer for sizes in pairwise(widths) for layer in (nn.Linear(*sizes), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class Standardise(nn.Module):
    """Shifts and scales each column as the training data needed, and clips what lies far outside it."""

    mean: Tensor
    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    def fit(self, rows: Tensor) -> None:
        self.mean, self.spread = rows.mean(dim=0), rows.std(dim=0, correction=0) + 0.05

    def forward(self, rows: Tensor) -> Tensor:
        return ((rows - self.mean) / self.spread).clamp(-4, 4)


class Conditioned(nn.Module):
    """A linear layer and ReLU whose outputs each of several conditions scales and shifts in its own way."""

    def __init__(self, inputs: int, outputs: int, conditions: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)
        self.scale, self.shift = nn.Embedding(conditions, outputs), nn.Embedding(conditions, outputs)
        nn.init.normal_(self.shift.weight, std=0.1)

    def forward(self, inputs: Tensor, condition: Tensor) -> Tensor:
        return torch.addcmul(self.shift(condition), self.linear(inputs), self.scale(condition)).relu()


class RelationAttention(nn.Module):
    """A transformer layer in which each pair's relation biases the attention, and travels with the message."""

    def __init__(self, width: int, relation_width: int, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.bias = nn.Linear(relation_width, heads)
        self.merge = nn.Linear(width + heads * relation_width, width)
        self.feed = nn.Sequential(nn.LayerNorm(width), mlp(width, 2 * width, width))

    def forward(self, codes: Tensor, relations: Tensor, prior: Tensor) -> Tensor:
        """`codes` (B, R, W) and `relations` (B, R, R, E) to new codes. `prior` (B, R) is added to each key's logit."""
        query, key, value = self.project(codes).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        logits = query @ key.mT / key.shape[-1] ** 0.5 + self.bias(relations).permute(0, 3, 1, 2)
        attention = (logits + prior[:, None, None]).softmax(dim=-1)
        messages = (attention @ value).transpose(1, 2), attention.transpose(1, 2) @ relations
        codes = codes + self.merge(torch.cat(messages, dim=-1).flatten(2))
        return codes + self.feed(codes)


class GatedGraphConv(nn.Module):
    """A residual gated graph convolution (Bresson and Laurent 2017) in which every node has N incoming edges."""

    def __init__(self, width: int, normalised: bool = True) -> None:
        super().__init__()
        self.from_node = nn.Sequential(
            nn.LayerNorm(width) if normalised else nn.Identity(), nn.Linear(width, 4 * width)
        )
        self.from_edge = nn.Linear(width, width)

    def forward(self, nodes: Tensor, edges: Tensor, sources: Tensor) -> tuple[Tensor, Tensor]:
        """Update `nodes` (R, W) and `edges` (R, N, W). `sources` (R, N) is the node that each edge comes from."""
        own, target, source, message = self.from_node(nodes).chunk(4, dim=-1)
        mixed = self.from_edge(edges) + nn.functional.embedding(sources, source) + target[:, None]
        gate = mixed.sigmoid()
        gathered = (gate * nn.functional.embedding(sources, message)).sum(dim=1) / (gate.sum(dim=1) + 1e-6)
        return nodes + (own + gathered).relu(), edges + mixed.relu()


# MERGED: Networks of one design, to and from one set of float16 arrays.

Net = TypeVar("Net", bound=nn.Module)


def stacked(nets: Sequence[nn.Module]) -> dict[str, np.ndarray]:
    states = [net.state_dict() for net in nets]
    return {name: torch.stack([state[name] for state in states]).half().numpy() for name in states[0]}


def unstacked(build: Callable[[], Net], arrays: Mapping[str, np.ndarray]) -> list[Net]:
    """One network for each row of the arrays, ready to infer."""
    nets = []
    for index in range(max(map(len, arrays.values()))):
        with torch.random.fork_rng(devices=[]):  # Building a network draws numbers from the caller's stream.
            net = build()
        net.load_state_dict({name: torch.tensor(array[index]) for name, array in arrays.items()})
        nets.append(net.eval())
    return nets
