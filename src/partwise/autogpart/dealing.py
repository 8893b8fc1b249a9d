"""From one measured cloud of any size to clouds of the network's size, and the poses in which it sees them."""

import itertools
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from partwise.autogpart.clouds import MOST_PARTS, Clouds
from partwise.shape import Floats, Ints, looked_up

CUBE_TURNS = torch.tensor(
    [
        np.diag(signs)[list(order)].tolist()
        for order in itertools.permutations(range(3))
        for signs in itertools.product((1.0, -1.0), repeat=3)
    ]
)
"""The main frame settles a cloud's pose but for these 48."""
POSES = CUBE_TURNS[[0, 15, 27, 38]]
"""Those in which a trained network is shown a cloud."""
_LEAST_PART = 0.0015
"""A smaller share of the points is too few for a part's mean code."""


class PointInputs(NamedTuple):
    """N points in their main frame, with (N, V, 3) vectors and (N, T) traits, as in `Clouds`."""

    points: Floats
    vectors: Floats
    traits: Floats


def cube_turns(count: int, generator: torch.Generator) -> Tensor:
    return CUBE_TURNS[torch.randint(len(CUBE_TURNS), (count,), generator=generator)]


def deal(count: int, size: int, rng: Generator) -> Ints:
    """(B, size) all of `count` points, shuffled into clouds of the network's size. The last is filled with repeats."""
    return np.resize(rng.permutation(count), (-(-count // size), size))


def as_clouds(inputs: PointInputs, part: Ints, chosen: Ints) -> Clouds:
    """The (B, size) `chosen` of N points, with (N,) their parts."""
    return Clouds.of([torch.from_numpy(own[chosen]) for own in (*inputs, part)])


def by_size(part: Ints) -> Ints:
    """(N,) parts numbered from the largest, with -1 for those that are too small or too many."""
    sizes = np.bincount(part[part >= 0])
    largest = np.argsort(-sizes, kind="stable")[: min(MOST_PARTS, int((sizes > _LEAST_PART * len(part)).sum()))]
    number = np.full(len(sizes), -1)
    number[largest] = np.arange(len(largest))
    return looked_up(number, part)
