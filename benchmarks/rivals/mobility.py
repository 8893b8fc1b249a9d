"""AutoGPart's mobility task as the paper sets it, and its networks, from narrow ones to the published.

A network sees 512 points and their flow, and nothing else. The flow includes a global rotation, so no part is simply
the one at rest. In `partwise train articulate` that rotation is removed, and little is left to learn.
"""

import numpy as np
import torch

from partwise.autogpart.backbones import DGCNN
from partwise.autogpart.data import NetworkTask
from partwise.autogpart.network import PartNetwork
from partwise.geometry.transforms import axis_angle_matrix
from partwise.metrics import score_splits
from partwise.nn.store import NetworkCard
from partwise.nn.training import best_device

POINTS, PUBLISHED = 512, "published"
GLOBAL_ANGLES = 0.05 * np.pi, 0.2 * np.pi


class MobilityTask(NetworkTask):
    """A stored cloud has no global rotation. Every augmentation, even "none", gives it a fresh one."""

    name, channels, masks = "articulate", 6, 11
    points = published_points = POINTS

    def inputs(self, clouds):
        return torch.cat([clouds.points, 3 * clouds.vectors[:, :, 0]], dim=2)

    def augment(self, clouds, augmentation, generator):
        rng, count = np.random.default_rng(int(torch.randint(1 << 62, (), generator=generator))), len(clouds.points)
        rotations = axis_angle_matrix(rng.normal(size=(count, 3)), rng.uniform(*GLOBAL_ANGLES, count))
        points = clouds.points @ torch.from_numpy(rotations).to(clouds.points)
        rotated = clouds._replace(points=points, vectors=clouds.vectors + (clouds.points - points)[:, :, None])
        return super().augment(rotated, augmentation, generator)


def untrained(width, seed, kind=PartNetwork, task=MobilityTask):
    """DGCNN with masks. Its edge convolutions have `width`, `width` and twice that; or it is the PUBLISHED one."""
    if width == PUBLISHED:
        return kind(task(), NetworkCard("", "dgcnn", PUBLISHED, "masks", []), None, seed)
    torch.manual_seed(seed)
    widths = {"widths": [width, width, 2 * width], "global_width": 2 * width, "mlp_widths": [2 * width, width]}
    module = DGCNN(MobilityTask.channels, 10, **widths, dilations=[1, 4, 16], global_dilation=4)
    return kind(task(), NetworkCard("", "dgcnn", "small", "masks", []), module, seed)


@torch.no_grad()
def mean_iou(network, pool):
    """In percent, of each point's likeliest mask."""
    overlaps, generator, device = [], torch.Generator().manual_seed(0), best_device()
    for index in torch.arange(len(pool.part), device=device).split(8):
        clouds = network.task.augment(pool.take(index), "none", generator)
        for part, mask in zip(clouds.part.cpu(), network.to(device)(clouds)[1].argmax(dim=2).cpu(), strict=True):
            overlaps.append(np.eye(part.max() + 1)[part].T @ np.eye(mask.max() + 1)[mask])
    return 100 * score_splits(overlaps).miou
