"""AutoGPart's mobility task as the paper sets it, and networks that are narrow enough to train by the dozen.

A network sees 512 points and their true flow, and nothing else. The flow includes a global rotation, so no part is
simply the one at rest. In `partwise train articulate` that rotation is removed, and little is left to learn.
"""

import itertools
from typing import ClassVar

import numpy as np
import torch

from partwise.autogpart.backbones import DGCNN, AbstractionLevel, PointNet2
from partwise.autogpart.data import CloudBatch, NetworkTask, PointInputs, renumber_by_size
from partwise.autogpart.heads import segment_embeddings
from partwise.autogpart.network import PartNetwork
from partwise.geometry.sampling import sample_surface
from partwise.geometry.transforms import axis_angle_matrix, transform_points
from partwise.metrics import score_splits
from partwise.nn.store import NetworkCard
from partwise.synth.poses import draw_pose_change, make_pose_change

POINTS, MIN_PART_POINTS = 512, 30
CLOUDS_PER_MOVE = 3


class MobilityTask(NetworkTask):
    name, channels, masks = "articulate", 6, 11
    points: ClassVar = {"small": POINTS}

    def sample_view(self, example, points, rng):
        """Only for an example that `can_move`."""
        return next(filter(None, (_draw_clouds(example, rng) for _ in itertools.count())))

    def inputs(self, clouds):
        return torch.cat([clouds.points, 3 * clouds.vectors[:, :, 0]], dim=2)


def can_move(example):
    return _draw_clouds(example, np.random.default_rng(0)) is not None


def _draw_clouds(example, rng):
    """Samples of one move, each with another global rotation. None if no part of MIN_PART_POINTS points moved."""
    move = draw_pose_change(example, rng)
    points, _, face = sample_surface(example.shape, CLOUDS_PER_MOVE * POINTS, rng)
    link = move.link_of[face]
    points, body = transform_points(move.link_transforms[0, link], points), move.body_of[link]
    is_large = np.bincount(body, minlength=len(move.joints)) >= CLOUDS_PER_MOVE * MIN_PART_POINTS
    values = np.array([joint.values if joint else (0, 0) for joint in move.joints]).T
    move = make_pose_change(move.joints, body, values * is_large)
    if len(move.joints) == 1:
        return None
    poses = np.array([points, transform_points(move.link_transforms[1, body], points)]) - points.mean(axis=0)
    before, after = poses.reshape(2, CLOUDS_PER_MOVE, POINTS, 3) / (2 * np.sqrt(points.var(axis=0).sum()))
    axes, angles = rng.normal(size=(CLOUDS_PER_MOVE, 3)), np.pi * rng.uniform(0.05, 0.2, CLOUDS_PER_MOVE)
    flow = after @ axis_angle_matrix(axes, angles) - before
    inputs = PointInputs(before.reshape(-1, 3), flow.reshape(-1, 1, 3), np.zeros((len(points), 1)))
    chunks = np.arange(len(points)).reshape(-1, POINTS)
    return CloudBatch.from_inputs(inputs, renumber_by_size(move.body_of[body]), chunks)


def untrained(backbone, head, seed, kind=PartNetwork, task=MobilityTask):
    """The two backbones take about the same time a step."""
    torch.manual_seed(seed)
    if backbone == "dgcnn":
        module = DGCNN(MobilityTask.channels, 10, [32, 32, 32], 32, [32, 32], dilations=[1, 4, 16])
    else:
        levels = [AbstractionLevel(128, 0.2, 8, [24, 32]), AbstractionLevel(32, 0.4, 12, [48, 64])]
        module = PointNet2(MobilityTask.channels, levels, [96], [[64], [48], [32, 32]])
    return kind(task(), NetworkCard("", backbone, "small", head, []), module, seed)


@torch.no_grad()
def mean_iou(network, pool):
    """In percent, of hard segments: each point's likeliest mask, or clusters of the embeddings."""
    overlaps = []
    for clouds in map(pool.take, torch.arange(len(pool.part)).split(8)):
        for points, part, embeddings in zip(clouds.points, clouds.part, network(clouds)[1].numpy(), strict=True):
            if network.card.head == "masks":
                segment = embeddings.argmax(axis=1)
            else:
                segment = segment_embeddings(points.numpy(), embeddings)
            overlaps.append(np.eye(part.max() + 1)[part].T @ np.eye(segment.max() + 1)[segment])
    return 100 * score_splits(overlaps).miou
