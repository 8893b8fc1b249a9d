"""Teach a `OrientationNet` to pick out the kind and the true pose from among a few wrong poses."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor

from partwise.axes import AxisHints
from partwise.labelling.dataset import TrainingSet
from partwise.labelling.orientation import CUBE_ROTATIONS, KEYPOINTS, OrientationNet, Recogniser, ShapeDescriptor
from partwise.nn.training import train
from partwise.parallel.workers import ProgressCallback, WorkerPool
from partwise.shape import Bools, Floats

_BATCH_SIZE = 32
_LOG_SCALE_STD, _ROTATION_STD = 0.13, np.radians(2)
_LABEL_SMOOTHING = 0.02
_SINGLE_CATEGORY_WIDTH, _SINGLE_CATEGORY_STEPS = 32, 300


class OrientationDataset(NamedTuple):
    """M sketches in their true pose.

    Attributes:
        categories: (M, kinds) those that each may be given.
        weights: (M,) how often each is drawn.
        is_upright: (M,) False for a shape that may be in any pose.
        mirrors: whether a shape is still in its true pose when it is mirrored along X.
    """

    descriptors: Sequence[ShapeDescriptor]
    categories: Bools
    weights: Floats
    is_upright: Bools
    mirrors: bool


class _Batch(NamedTuple):
    """`transforms` is (B, P, 3, 3), and `targets` is (B, P, kinds)."""

    descriptors: tuple[Tensor, ...]
    transforms: Tensor
    targets: Tensor


def train_orientation_net(
    lessons: OrientationDataset, width: int, steps: int, rng: Generator, report: Callable[[float], None]
) -> OrientationNet:
    net = OrientationNet(lessons.categories.shape[1], width)
    train(net, partial(_loss, net), partial(_sample_batch, lessons, rng), steps, rng, report, rate=4e-3)
    return net


def _train_single_category_net(
    sketches: Sequence[ShapeDescriptor], effort: float, rng: Generator, report: Callable[[float], None]
) -> OrientationNet:
    """A small network for one kind of object, from a few examples in one pose."""
    every = np.ones(len(sketches), bool)
    lessons = OrientationDataset(sketches, every[:, None], every * 1.0, every, mirrors=False)
    return train_orientation_net(
        lessons, _SINGLE_CATEGORY_WIDTH, max(10, round(effort * _SINGLE_CATEGORY_STEPS)), rng, report
    )


def _sample_batch(lessons: OrientationDataset, rng: Generator) -> _Batch:
    chosen = rng.choice(len(lessons.weights), _BATCH_SIZE, p=lessons.weights / lessons.weights.sum())
    *around, rim = map(np.stack, zip(*(lessons.descriptors[own] for own in chosen), strict=True))
    some = rng.permutation(KEYPOINTS)[: KEYPOINTS // 2]
    sketches = tuple(map(torch.from_numpy, (*(array[:, some] for array in around), rim)))

    stretch = np.exp(rng.normal(0, _LOG_SCALE_STD, (_BATCH_SIZE, 3)))
    stretch[:, 0] *= rng.choice([-1, 1], _BATCH_SIZE) if lessons.mirrors else 1
    wobble = Rotation.from_rotvec(
        rng.normal(0, _ROTATION_STD, (_BATCH_SIZE, 3)) * (rng.random((_BATCH_SIZE, 1)) < 0.15)
    )
    poses = _sample_rotations(rng) @ (wobble.as_matrix() * stretch[:, None])[:, None]
    in_pose = (np.arange(poses.shape[1]) == 0) | ~lessons.is_upright[chosen, None]
    right = in_pose[..., None] & lessons.categories[chosen, None]
    return _Batch(sketches, torch.from_numpy(poses).float(), torch.from_numpy(right))


def _sample_rotations(rng: Generator) -> Floats:
    """(BATCH, 4, 3, 3): no turn; one that keeps the shape upright; one that does not; and any, which may be askew."""
    turns = CUBE_ROTATIONS[1:]
    upright = turns[:, 1, 1] == 1
    picks = [
        own[rng.integers(len(own), size=_BATCH_SIZE)]
        for own in (CUBE_ROTATIONS[:1], turns[upright], turns[~upright], turns)
    ]
    tilts = np.eye(3)[rng.integers(3, size=_BATCH_SIZE)] * rng.uniform(0.2, np.pi / 2 - 0.2, (_BATCH_SIZE, 1))
    askew = Rotation.from_rotvec(tilts * rng.choice([-1, 1], (_BATCH_SIZE, 1))).as_matrix()
    picks[-1] = np.where(rng.random((_BATCH_SIZE, 1, 1)) < 0.3, askew, picks[-1])
    return np.stack(picks, axis=1)


def _loss(net: OrientationNet, batch: _Batch) -> Tensor:
    log_chances = net(batch.descriptors, batch.transforms).flatten(1).log_softmax(dim=1)
    right = log_chances.masked_fill(~batch.targets.flatten(1), -1e4).logsumexp(dim=1)
    return -((1 - _LABEL_SMOOTHING) * right + _LABEL_SMOOTHING * log_chances.mean(dim=1)).mean()


# MERGED: Learn to turn a shape into the pose that the examples share.

_ENSEMBLE_SIZE = 2
_IDENTITY_LOG_ODDS = 2.5
"""The log odds that a shape is in the examples' pose, against any one other."""


def train_recogniser(
    training: TrainingSet,
    name: str,
    axes: AxisHints,
    effort: float,
    workers: WorkerPool,
    rng: Generator,
    report: ProgressCallback,
) -> Recogniser | None:
    """None for examples with no sketches, which are those of the bundled models."""
    if not training.descriptors:
        return None
    nets = workers.run(
        [partial(_train_single_category_net, training.descriptors, effort)] * _ENSEMBLE_SIZE, rng, report
    )
    return Recogniser([name], nets, axes.up, axes.front, _IDENTITY_LOG_ODDS)
