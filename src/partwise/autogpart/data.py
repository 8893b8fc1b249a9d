"""Training clouds in batches, and the neighbourhoods in them that trees are evaluated on."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from partwise.parts import Example
from partwise.shape import Floats, Ints, remap_indices

MAX_PARTS = 64


class CloudBatch(NamedTuple):
    """B clouds of N points in random order, about the origin, each with a root-mean-square radius of about 1/2.

    Attributes:
        points: (B, N, 3).
        vectors: (B, N, V, 3) whatever turns with a cloud. The first is the trees' N: a normal, or a flow.
        features: (B, N, T) whatever does not.
        part: (B, N) the true part, below MOST_PARTS, or -1 if it is not known.
        neighbour_indices: what the backbone's `connect` gave, if it has one.
    """

    points: Tensor
    vectors: Tensor
    features: Tensor
    part: Tensor
    neighbour_indices: tuple[Tensor, ...] = ()

    @classmethod
    def from_tensors(cls, tensors: Sequence[Tensor]) -> Self:
        points, vectors, traits, part, *links = tensors
        return cls(points, vectors, traits, part, tuple(links))

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        return cls.from_tensors([torch.cat(own) for own in zip(*(batch.tensors() for batch in batches), strict=True)])

    def tensors(self) -> list[Tensor]:
        return [self.points, self.vectors, self.features, self.part, *self.neighbour_indices]

    def compact(self) -> Self:
        """In a third of the memory, for keeping."""
        return self.from_tensors([own.half() if own.is_floating_point() else own.short() for own in self.tensors()])

    def take(self, chosen: Tensor) -> Self:
        """Some of the clouds, ready to compute with, on the device of their (n,) indices."""
        tensors = (own[chosen.cpu()].to(chosen.device) for own in self.tensors())
        return self.from_tensors([own.float() if own.is_floating_point() else own.long() for own in tensors])

    def rotate(self, turns: Tensor) -> Self:
        """By (B, 3, 3) orthogonal matrices."""
        return self._replace(points=self.points @ turns.mT, vectors=self.vectors @ turns.mT[:, None])

    def part_masks(self) -> Tensor:
        """(B, N, M) 1 where a point is in a part. Some columns may be empty."""
        return (self.part[..., None] == torch.arange(int(self.part.max()) + 1, device=self.part.device)).float()


# MERGED: From one measured cloud of any size to clouds of the network's size, and the poses in which it sees them.

_CUBE_SYMMETRIES = torch.tensor(
    [
        np.diag(signs)[list(order)].tolist()
        for order in itertools.permutations(range(3))
        for signs in itertools.product((1.0, -1.0), repeat=3)
    ]
)
"""The main frame settles a cloud's pose but for these 48."""
TEST_AUGMENTATIONS = _CUBE_SYMMETRIES[[0, 15, 27, 38]]
"""Those in which a trained network is shown a cloud."""
_MIN_PART_FRACTION = 0.0015
"""A smaller share of the points is too few for a part's mean code."""


class PointInputs(NamedTuple):
    """N points in their main frame, with (N, V, 3) vectors and (N, T) traits, as in `CloudBatch`."""

    points: Floats
    vectors: Floats
    features: Floats


def random_cube_symmetries(count: int, generator: torch.Generator) -> Tensor:
    return _CUBE_SYMMETRIES[torch.randint(len(_CUBE_SYMMETRIES), (count,), generator=generator)]


def chunk_indices(count: int, size: int, rng: Generator) -> Ints:
    """(B, size) all of `count` points, shuffled into clouds of the network's size. The last is filled with repeats."""
    return np.resize(rng.permutation(count), (-(-count // size), size))


def make_cloud_batch(inputs: PointInputs, part: Ints, chosen: Ints) -> CloudBatch:
    """The (B, size) `chosen` of N points, with (N,) their parts."""
    return CloudBatch.from_tensors([torch.from_numpy(own[chosen]) for own in (*inputs, part)])


def renumber_by_size(part: Ints) -> Ints:
    """(N,) parts numbered from the largest, with -1 for those that are too small or too many."""
    sizes = np.bincount(part[part >= 0])
    largest = np.argsort(-sizes, kind="stable")[: min(MAX_PARTS, int((sizes > _MIN_PART_FRACTION * len(part)).sum()))]
    number = np.full(len(sizes), -1)
    number[largest] = np.arange(len(largest))
    return remap_indices(number, part)


# MERGED: All that the engine needs to know of a task.


class TaskHead(NamedTuple):
    """A head for `width` more numbers a point, beside its part. `loss` takes (B, N, width) of them to (B,)."""

    width: int
    loss: Callable[[Tensor, CloudBatch], Tensor]


class NetworkTask(Protocol):
    """A task goes to other processes, so it has to pickle.

    Attributes:
        channels: the width of `inputs`.
        masks: how many the mask head has.
        points: how many a cloud has, for a backbone of each size.
        task_heads: what else the network learns to say of each point, by name.
    """

    name: str
    channels: int
    masks: int
    points: Mapping[str, int]
    task_heads: Mapping[str, TaskHead]

    @property
    def domain_features(self) -> Callable[[Example], Floats] | None:
        """Gives the shares by which examples are clustered into domains. Without it, the user must give domains."""

    def sample_view(self, example: Example, points: int, rng: Generator) -> CloudBatch:
        """One varied view of the example, as one or more clouds of so many points."""

    def random_augmentations(self, count: int, generator: torch.Generator) -> Tensor:
        """(count, 3, 3) random orthogonal matrices, for the poses that the network should not tell apart."""

    def inputs(self, clouds: CloudBatch) -> Tensor:
        """(B, N, channels) for the backbone: the position, a normal or a flow, and then anything else."""
