"""Contrastive training of an `OrientationNet`: pick the category and the true orientation from among wrong ones."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from scipy.special import log_softmax, logsumexp
from torch import Tensor

from partwise.axes import AxisHints
from partwise.labelling import orientation
from partwise.labelling.dataset import TrainingSet
from partwise.labelling.orientation import (
    CUBE_ROTATIONS,
    KEYPOINTS,
    OrientationNet,
    Recogniser,
    ShapeDescriptor,
    bundled_recogniser,
)
from partwise.nn.training import TrainableWeights, train
from partwise.parallel.workers import ProgressCallback, WorkerPool
from partwise.shape import Bools, Floats

_BATCH_SIZE, _LEARNING_RATE, _LABEL_SMOOTHING = 32, 4e-3, 0.02
_LOG_SCALE_STD, _JITTER_STD, _JITTER_PROBABILITY = 0.13, np.radians(2), 0.15
_MIN_OBLIQUE_ANGLE, _OBLIQUE_PROBABILITY = 0.2, 0.3
_LEARNT_NETS, _LEARNT_STEPS, _IDENTITY_LOG_ODDS, _MIN_CONFIDENCE_RATIO = 4, 100, 2.5, 0.97
"""Of the recogniser that `learn` makes."""
_FRAME_EXAMPLES, _OUTPUT_SCALE = 10, 0.1
_HEAD_KEY, _OUTPUT_KEY = "to_kinds", "to_kinds.2.2"


class OrientationDataset(NamedTuple):
    """M descriptors in their true orientation.

    Attributes:
        categories: (M, outputs) those that are right for each.
        weights: (M,) how often each is drawn.
        is_upright: (M,) False for a shape for which any orientation is right.
        mirrors: whether a shape is still in its true orientation when it is mirrored along X.
        frame: as in `Recogniser`.
    """

    descriptors: Sequence[ShapeDescriptor]
    categories: Bools
    weights: Floats
    is_upright: Bools
    mirrors: bool
    frame: int = 0


def train_recogniser(
    training: TrainingSet,
    name: str,
    axes: AxisHints,
    effort: float,
    workers: WorkerPool,
    rng: Generator,
    report: ProgressCallback,
) -> Recogniser | None:
    """The bundled networks with new heads, for the examples' one category.

    None if the examples have no descriptors, as for bundled models.
    """
    if not training.descriptors:
        return None
    every, frame = np.ones(len(training.descriptors), bool), _upright_frame(training.descriptors, axes)
    data = OrientationDataset(training.descriptors, every[:, None], every * 1.0, every, mirrors=False, frame=frame)
    steps, starts = max(10, round(effort * _LEARNT_STEPS)), bundled_recogniser().nets[:_LEARNT_NETS]
    jobs = [partial(train_orientation_net, data, start.width, steps, start=start) for start in starts]
    nets = workers.run(jobs, rng, report)
    return Recogniser([name], nets, axes.up, axes.front, _IDENTITY_LOG_ODDS, (), frame, _MIN_CONFIDENCE_RATIO)


def _upright_frame(descriptors: Sequence[ShapeDescriptor], axes: AxisHints) -> int:
    """The cube rotation under which the bundled recogniser, whose features suit upright shapes, likes these best."""
    bundled = bundled_recogniser()
    logits = np.array([bundled.logits(descriptor, CUBE_ROTATIONS) for descriptor in descriptors[:_FRAME_EXAMPLES]])
    evidence = log_softmax(logsumexp(logits, axis=2), axis=1).mean(axis=0)
    return int(np.argmax(evidence + bundled.log_priors(CUBE_ROTATIONS, axes, None)[:, 0]))


def train_orientation_net(
    data: OrientationDataset,
    width: int,
    steps: int,
    rng: Generator,
    report: ProgressCallback,
    start: OrientationNet | None = None,
) -> OrientationNet:
    """A new network, or `start` with its head fine-tuned for these outputs."""

    def loss(batch: tuple[Any, ...]) -> Tensor:
        features, zones, is_right = batch
        log_probs = net(features, zones).flatten(1).log_softmax(dim=1)
        right = log_probs.masked_fill(~is_right.flatten(1), -1e4).logsumexp(dim=1)
        return -((1 - _LABEL_SMOOTHING) * right + _LABEL_SMOOTHING * log_probs.mean(dim=1)).mean()

    net = OrientationNet(weights := TrainableWeights(), data.categories.shape[1], width)
    if start:
        fresh = weights.to_float16()
        outputs = {key: _OUTPUT_SCALE * fresh[key] for key in fresh if key.startswith(_OUTPUT_KEY)}
        weights.load(start.weights.to_float16() | outputs)
        weights.freeze_except(_HEAD_KEY)
    train(weights.module, loss, partial(_sample_batch, data, rng), steps, rng, report, _LEARNING_RATE)
    return OrientationNet(weights.frozen(), net.outputs, width)


def _sample_batch(data: OrientationDataset, rng: Generator) -> tuple[Any, ...]:
    """The network's inputs from half the keypoints of stretched shapes, and (B, P, outputs) the right answers."""
    chosen = rng.choice(len(data.weights), _BATCH_SIZE, p=data.weights / data.weights.sum())
    *by_keypoint, extremes = map(np.stack, zip(*(data.descriptors[index] for index in chosen), strict=True))
    kept = rng.permutation(KEYPOINTS)[: KEYPOINTS // 2]
    batch = ShapeDescriptor._make([*(array[:, kept] for array in by_keypoint), extremes])

    stretch = np.exp(rng.normal(0, _LOG_SCALE_STD, (_BATCH_SIZE, 3)))
    stretch[:, 0] *= rng.choice([-1, 1], _BATCH_SIZE) if data.mirrors else 1
    jitter = rng.normal(0, _JITTER_STD, (_BATCH_SIZE, 3)) * (rng.random((_BATCH_SIZE, 1)) < _JITTER_PROBABILITY)
    transforms = _sample_rotations(rng) @ (Rotation.from_rotvec(jitter).as_matrix() * stretch[:, None])[:, None]
    transforms = transforms @ CUBE_ROTATIONS[data.frame]
    is_true = (np.arange(transforms.shape[1]) == 0) | ~data.is_upright[chosen, None]
    return *orientation.keypoint_features(batch, transforms), is_true[..., None] & data.categories[chosen, None]


def _sample_rotations(rng: Generator) -> Floats:
    """(B, 4, 3, 3): the identity; one that keeps the shape upright; one that does not; and any, perhaps oblique."""
    identity, others = CUBE_ROTATIONS[:1], CUBE_ROTATIONS[1:]
    pools = identity, others[others[:, 1, 1] == 1], others[others[:, 1, 1] != 1], others
    picks = [pool[rng.integers(len(pool), size=_BATCH_SIZE)] for pool in pools]
    axes = np.eye(3)[rng.integers(3, size=_BATCH_SIZE)]
    angles = rng.uniform(_MIN_OBLIQUE_ANGLE, np.pi / 2 - _MIN_OBLIQUE_ANGLE, (_BATCH_SIZE, 1))
    oblique = Rotation.from_rotvec(axes * angles * rng.choice([-1, 1], (_BATCH_SIZE, 1))).as_matrix()
    picks[-1] = np.where(rng.random((_BATCH_SIZE, 1, 1)) < _OBLIQUE_PROBABILITY, oblique, picks[-1])
    return np.stack(picks, axis=1)
