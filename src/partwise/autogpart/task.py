"""All that the engine needs to know of a task."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import torch
from numpy.random import Generator
from torch import Tensor

from partwise.autogpart.clouds import Clouds
from partwise.parts import Example
from partwise.shape import Floats


class Reading(NamedTuple):
    """A head for `width` more numbers a point, beside its part. `loss` takes (B, N, width) of them to (B,)."""

    width: int
    loss: Callable[[Tensor, Clouds], Tensor]


class Task(Protocol):
    """A task goes to other processes, so it has to pickle.

    Attributes:
        channels: the width of `inputs`.
        masks: how many the mask head has.
        points: how many a cloud has, for a backbone of each size.
        readings: what else the network learns to say of each point, by name.
    """

    name: str
    channels: int
    masks: int
    points: Mapping[str, int]
    readings: Mapping[str, Reading]

    @property
    def mix(self) -> Callable[[Example], Floats] | None:
        """Gives the shares by which examples are clustered into domains. Without it, the user must give domains."""

    def draw(self, example: Example, points: int, rng: Generator) -> Clouds:
        """One varied view of the example, as one or more clouds of so many points."""

    def turns(self, count: int, generator: torch.Generator) -> Tensor:
        """(count, 3, 3) random orthogonal matrices, for the poses that the network should not tell apart."""

    def inputs(self, clouds: Clouds) -> Tensor:
        """(B, N, channels) for the backbone: the position, a normal or a flow, and then anything else."""
