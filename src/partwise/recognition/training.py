"""Teach a `PoseNet` to pick out the kind and the true pose from among a few wrong poses."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor

from partwise.nets.training import train
from partwise.recognition.network import PoseNet
from partwise.recognition.poses import QUARTER_TURNS
from partwise.recognition.sketch import SPOTS, Sketch
from partwise.shape import Bools, Floats

BATCH = 32
_STRETCH, _WOBBLE = 0.13, np.radians(2)
_SMOOTHING = 0.02
_ORIENTER_WIDTH, _ORIENTER_STEPS = 32, 300


class Lessons(NamedTuple):
    """M sketches in their true pose.

    Attributes:
        kinds: (M, kinds) those that each may be given.
        chances: (M,) how often each is drawn.
        has_pose: (M,) False for a shape that may be in any pose.
        mirrors: whether a shape is still in its true pose when it is mirrored along X.
    """

    sketches: Sequence[Sketch]
    kinds: Bools
    chances: Floats
    has_pose: Bools
    mirrors: bool


class _Batch(NamedTuple):
    """`poses` is (B, P, 3, 3), and `right` is (B, P, kinds)."""

    sketches: tuple[Tensor, ...]
    poses: Tensor
    right: Tensor


def train_pose_net(
    lessons: Lessons, width: int, steps: int, rng: Generator, report: Callable[[float], None]
) -> PoseNet:
    net = PoseNet(lessons.kinds.shape[1], width)
    train(net, partial(_loss, net), partial(_draw_batch, lessons, rng), steps, rng, report, rate=4e-3)
    return net


def train_orienter(
    sketches: Sequence[Sketch], effort: float, rng: Generator, report: Callable[[float], None]
) -> PoseNet:
    """A small network for one kind of object, from a few examples in one pose."""
    every = np.ones(len(sketches), bool)
    lessons = Lessons(sketches, every[:, None], every * 1.0, every, mirrors=False)
    return train_pose_net(lessons, _ORIENTER_WIDTH, max(10, round(effort * _ORIENTER_STEPS)), rng, report)


def _draw_batch(lessons: Lessons, rng: Generator) -> _Batch:
    chosen = rng.choice(len(lessons.chances), BATCH, p=lessons.chances / lessons.chances.sum())
    *around, rim = map(np.stack, zip(*(lessons.sketches[own] for own in chosen), strict=True))
    some = rng.permutation(SPOTS)[: SPOTS // 2]
    sketches = tuple(map(torch.from_numpy, (*(array[:, some] for array in around), rim)))

    stretch = np.exp(rng.normal(0, _STRETCH, (BATCH, 3)))
    stretch[:, 0] *= rng.choice([-1, 1], BATCH) if lessons.mirrors else 1
    wobble = Rotation.from_rotvec(rng.normal(0, _WOBBLE, (BATCH, 3)) * (rng.random((BATCH, 1)) < 0.15))
    poses = _true_and_wrong_poses(rng) @ (wobble.as_matrix() * stretch[:, None])[:, None]
    in_pose = (np.arange(poses.shape[1]) == 0) | ~lessons.has_pose[chosen, None]
    right = in_pose[..., None] & lessons.kinds[chosen, None]
    return _Batch(sketches, torch.from_numpy(poses).float(), torch.from_numpy(right))


def _true_and_wrong_poses(rng: Generator) -> Floats:
    """(BATCH, 4, 3, 3): no turn; one that keeps the shape upright; one that does not; and any, which may be askew."""
    turns = QUARTER_TURNS[1:]
    upright = turns[:, 1, 1] == 1
    picks = [
        own[rng.integers(len(own), size=BATCH)] for own in (QUARTER_TURNS[:1], turns[upright], turns[~upright], turns)
    ]
    tilts = np.eye(3)[rng.integers(3, size=BATCH)] * rng.uniform(0.2, np.pi / 2 - 0.2, (BATCH, 1))
    askew = Rotation.from_rotvec(tilts * rng.choice([-1, 1], (BATCH, 1))).as_matrix()
    picks[-1] = np.where(rng.random((BATCH, 1, 1)) < 0.3, askew, picks[-1])
    return np.stack(picks, axis=1)


def _loss(net: PoseNet, batch: _Batch) -> Tensor:
    log_chances = net(batch.sketches, batch.poses).flatten(1).log_softmax(dim=1)
    right = log_chances.masked_fill(~batch.right.flatten(1), -1e4).logsumexp(dim=1)
    return -((1 - _SMOOTHING) * right + _SMOOTHING * log_chances.mean(dim=1)).mean()
