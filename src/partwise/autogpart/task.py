"""All that the engine needs to know of a task."""

from collections.abc import Mapping
from typing import Protocol

import torch
from numpy.random import Generator
from torch import Tensor

from partwise.autogpart.clouds import Clouds
from partwise.parts import Example


class Task(Protocol):
    """A task goes to other processes, so it has to pickle.

    Attributes:
        channels: the width of `inputs`.
        masks: how many the mask head has.
        points: how many a cloud has, for a backbone of each size.
    """

    name: str
    channels: int
    masks: int
    points: Mapping[str, int]

    def draw(self, example: Example, points: int, rng: Generator) -> Clouds:
        """One varied view of the example, as one or more clouds of so many points."""

    def turns(self, count: int, generator: torch.Generator) -> Tensor:
        """(count, 3, 3) random orthogonal matrices, for the poses that the network should not tell apart."""

    def inputs(self, clouds: Clouds) -> Tensor:
        """(B, N, channels) for the backbone: the position, the trees' N, and then anything else."""
