"""Batches of clouds, their augmentation, and the base class of the tasks that produce them."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor

from partwise.autogpart.backbones import sample_from_mask
from partwise.autogpart.pooling import gather_rows
from partwise.geometry.transforms import CUBE_SYMMETRIES
from partwise.parts import Example, Parts
from partwise.shape import Floats, Ints, remap_indices

MAX_PARTS = 64
MIN_PART_FRACTION = 0.0015
"""A part with a smaller fraction of the points has too few for a mean embedding."""
CLOUDS_PER_VIEW = 2
NEIGHBOURHOOD_SIZE, NEIGHBOURHOOD_RADIUS = 16, 0.5
_SYMMETRIES = torch.tensor(CUBE_SYMMETRIES, dtype=torch.float32)
TEST_AUGMENTATIONS = _SYMMETRIES[[0, 15, 27, 38]]
_JITTER_ANGLE, _JITTER_SHIFT, _JITTER_LOG_SCALE = 0.04, 0.04, 0.1
"""Standard deviations: in radians about each axis, along each axis, and of the log of the size."""


class PointInputs(NamedTuple):
    """(N, 3) points with (N, V, 3) vectors and (N, T) features, as in `CloudBatch`."""

    points: Floats
    vectors: Floats
    features: Floats

    def in_frame(self, frame: Floats) -> Self:
        """In float32, and in the coordinates of a (3, 3) frame whose rows are axes."""
        arrays = self.points @ frame.T, self.vectors @ frame.T, self.features
        return type(self)(*(array.astype(np.float32) for array in arrays))


class CloudBatch(NamedTuple):
    """B clouds of N points in random order, about the origin, each with a root-mean-square radius of about 1/2.

    Attributes:
        points: (B, N, 3).
        vectors: (B, N, V, 3) which rotate with a cloud. The first is the trees' N: a normal, or a flow.
        features: (B, N, T) which do not.
        part: (B, N) the true part, below MAX_PARTS, or -1 if it is not known.
        neighbour_indices: from the backbone's `find_neighbours`.
    """

    points: Tensor
    vectors: Tensor
    features: Tensor
    part: Tensor
    neighbour_indices: tuple[Tensor, ...] = ()

    @classmethod
    def from_inputs(cls, inputs: PointInputs, part: Ints, chunks: Ints) -> Self:
        """The points at the (B, N) indices `chunks`."""
        return cls.from_tensors([torch.from_numpy(array[chunks]) for array in (*inputs, part)])

    @classmethod
    def from_tensors(cls, tensors: Sequence[Tensor]) -> Self:
        points, vectors, features, part, *neighbour_indices = tensors
        return cls(points, vectors, features, part, tuple(neighbour_indices))

    def tensors(self) -> list[Tensor]:
        return [self.points, self.vectors, self.features, self.part, *self.neighbour_indices]

    def compact(self) -> Self:
        """In 16 bits, for storage."""
        return self.from_tensors([data.half() if data.is_floating_point() else data.short() for data in self.tensors()])

    def take(self, index: Tensor) -> Self:
        """The clouds at (n,) indices, in full precision and on the device of the indices."""
        tensors = (data[index.cpu()].to(index.device) for data in self.tensors())
        return self.from_tensors([data.float() if data.is_floating_point() else data.long() for data in tensors])

    def rotate(self, rotations: Tensor) -> Self:
        """By (B, 3, 3) orthogonal matrices."""
        return self._replace(points=self.points @ rotations.mT, vectors=self.vectors @ rotations.mT[:, None])

    def part_masks(self) -> Tensor:
        """(B, N, M) 1 where a point is in a part. A column may be empty."""
        return (self.part[..., None] == torch.arange(int(self.part.max()) + 1, device=self.part.device)).float()


class PartNeighbourhoods(NamedTuple):
    """The trees' operands. `anchors` is (B, A) points, `known` (B A,) whether each has a part, the rest (B A, K, 3)."""

    anchors: Tensor
    known: Tensor
    positions: Tensor
    normals: Tensor


class TaskHead(NamedTuple):
    """A head for `width` more outputs a point, beside its embedding. `loss` takes (B, N, width) of them to (B,)."""

    width: int
    loss: Callable[[Tensor, CloudBatch], Tensor]


class NetworkTask:
    """What the search and the training know of a task. It is sent to other processes, so it must pickle.

    Attributes:
        channels: the width of `inputs`.
        global_channels: those of them, beyond the first three, that say where a point is in its cloud.
        masks: how many the mask head has.
        points, published_points: how many a cloud has, and how many for a backbone of the published size.
        domain_features: gives the vector by which examples are clustered into domains, if the user need not give them.
    """

    name: str
    channels: int
    global_channels: Sequence[int] = ()
    masks: int
    points: int
    published_points: int
    task_heads: ClassVar[Mapping[str, TaskHead]] = {}
    domain_features: Callable[[Example], Floats] | None = None

    def sample_points(self, example: Example, rng: Generator) -> tuple[PointInputs, Ints]:
        """A randomly augmented cloud of the example, of any size N, and (N,) each point's true part or -1."""
        raise NotImplementedError

    def inputs(self, clouds: CloudBatch) -> Tensor:
        """(B, N, channels) for the backbone: the position, a normal or a flow, and then anything else."""
        raise NotImplementedError

    def augment(self, clouds: CloudBatch, augmentation: str, generator: torch.Generator) -> CloudBatch:
        """Each cloud under a random transform of a kind that `Preset` describes."""
        if augmentation == "none":
            return clouds
        count, device = len(clouds.points), clouds.points.device
        clouds = clouds.rotate(_SYMMETRIES[torch.randint(len(_SYMMETRIES), (count,), generator=generator)].to(device))
        if augmentation == "cube":
            return clouds
        quaternions, shifts, log_scales = torch.randn(count, 8, generator=generator).split([4, 3, 1], dim=1)
        if augmentation == "jitter":
            quaternions = torch.tensor([0, 0, 0, 1]) + _JITTER_ANGLE / 2 * quaternions
            points = clouds.points * (_JITTER_LOG_SCALE * log_scales[:, None]).exp().to(device)
            clouds = clouds._replace(points=points + _JITTER_SHIFT * shifts[:, None].to(device))
        return clouds.rotate(torch.from_numpy(Rotation.from_quat(quaternions.numpy()).as_matrix()).to(clouds.points))

    def sample_view(self, example: Example, points: int, rng: Generator) -> CloudBatch:
        """One view of the example, as up to CLOUDS_PER_VIEW clouds of so many points."""
        inputs, part = self.sample_points(example, rng)
        chunks = chunk_indices(len(part), points, rng)[:CLOUDS_PER_VIEW]
        return CloudBatch.from_inputs(inputs, renumber_by_size(part), chunks)

    def sample_neighbourhoods(self, clouds: CloudBatch, count: int, generator: torch.Generator) -> PartNeighbourhoods:
        """For `count` random anchors of each cloud, random points of the anchor's part that are near it, or itself."""
        batch, size = clouds.part.shape
        anchors = torch.randint(size, (batch, count), generator=generator).to(clouds.part.device)
        quantiles = torch.rand(batch, count, NEIGHBOURHOOD_SIZE, generator=generator).to(anchors.device)
        masks = (  # One cloud at a time, as the tables are large.
            (torch.cdist(points[index], points) < NEIGHBOURHOOD_RADIUS) & (part[index, None] == part)
            for points, part, index in zip(clouds.points, clouds.part, anchors, strict=True)
        )
        neighbours = torch.stack(list(map(sample_from_mask, masks, quantiles)))
        operands = (gather_rows(rows, neighbours).flatten(0, 1) for rows in (clouds.points, clouds.vectors[:, :, 0]))
        return PartNeighbourhoods(anchors, clouds.part.gather(1, anchors).flatten() >= 0, *operands)


def chunk_indices(count: int, size: int, rng: Generator) -> Ints:
    """(B, size) all of `count` points, shuffled into clouds of the network's size. The last is padded with repeats."""
    return np.resize(rng.permutation(count), (-(-count // size), size))


def marked_parts(parts: Parts, elements: Ints) -> Ints:
    """(N,) the part of each of these faces or points, or -1 where that is not marked, and so is no ground truth."""
    return remap_indices(np.where(parts.is_marked[parts.part_of], parts.part_of, -1), elements)


def renumber_by_size(part: Ints) -> Ints:
    """(N,) parts numbered from the largest, with -1 for those that are too small or too many."""
    sizes = np.bincount(part[part >= 0])
    largest = np.argsort(-sizes, kind="stable")[: min(MAX_PARTS, int((sizes > MIN_PART_FRACTION * len(part)).sum()))]
    number = np.full(len(sizes), -1)
    number[largest] = np.arange(len(largest))
    return remap_indices(number, part)


def outer_products(directions: Tensor) -> Tensor:
    """(..., 6) the upper triangle of each (..., 3) direction's outer product, which does not depend on its sign."""
    rows, columns = torch.triu_indices(3, 3)
    return directions[..., rows] * directions[..., columns]


def box_proximity(points: Tensor) -> Tensor:
    """(B, N, 6) for each side of a cloud's bounding box: 1 on it, and decaying with the distance."""
    distances = torch.cat([points - points.amin(1, keepdim=True), points.amax(1, keepdim=True) - points], dim=2)
    return torch.exp(-20 * distances)
