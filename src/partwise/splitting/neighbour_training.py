"""Teach the neighbour network on small crops of clouds whose true parts and normals are known."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from partwise.geometry.clouds import clean_cloud
from partwise.geometry.vectors import dot, norm
from partwise.nets.training import train
from partwise.shape import Floats, Ints, Shape
from partwise.splitting.neighbourhoods import NeighbourNet, measure_neighbourhoods

CROP_POINTS, CROPS_PER_STEP = 256, 4


class Crop(NamedTuple):
    """`targets` is (n, K, 2), as the network's output. `weights` is (n, K), and 0 for links that leave the crop."""

    point_features: Tensor
    link_features: Tensor
    neighbours: Tensor
    targets: Tensor
    weights: Tensor


def draw_crops(cloud: Shape, true_normals: Floats, truths: Ints, count: int, rng: Generator) -> list[Crop]:
    """Crops that mostly lie across borders. `truths` is (S, V): S people's part for each point, or -1."""
    clean = clean_cloud(cloud)
    around = measure_neighbourhoods(clean)
    if len(clean.points) < CROP_POINTS:
        return []
    normals, parts = true_normals[clean.kept], truths[:, clean.kept]
    steps = clean.points[around.neighbours] - clean.points[:, None]
    one_part = (parts[:, around.neighbours] == parts[..., None]).mean(axis=0)
    parallel = np.abs(dot(normals[around.neighbours], normals[:, None])) > 0.9
    one_face = parallel & (np.abs(dot(steps, normals[:, None])) < 0.7 * around.spacing)
    targets = np.stack([one_part, one_face], axis=2)

    interest = 1.05 - one_part.mean(axis=1)
    crops = []
    for centre in rng.choice(len(interest), count, p=interest / interest.sum()):
        chosen = np.argsort(norm(clean.points - clean.points[centre]))[:CROP_POINTS]
        number = np.full(len(interest), -1)
        number[chosen] = np.arange(CROP_POINTS)
        neighbours = number[around.neighbours[chosen]]
        arrays = around.point_features[chosen], around.link_features[chosen], targets[chosen], neighbours >= 0
        point_features, link_features, own_targets, weights = (torch.from_numpy(a).half() for a in arrays)
        neighbours = np.where(neighbours < 0, np.arange(CROP_POINTS)[:, None], neighbours).astype(np.int16)
        crops.append(Crop(point_features, link_features, torch.from_numpy(neighbours), own_targets, weights))
    return crops


def train_neighbour_net(
    crops: Sequence[Crop], steps: int, rng: Generator, report: Callable[[float], None]
) -> NeighbourNet:
    net = NeighbourNet()
    net.standardise.fit(torch.cat([crop.point_features[::16] for crop in crops]).float())

    def loss_of(batch: Sequence[Crop]) -> Tensor:
        points, links, _, targets, weights = (torch.cat([x.float() for x in own]) for own in zip(*batch, strict=True))
        neighbours = torch.cat([crop.neighbours.long() + i * CROP_POINTS for i, crop in enumerate(batch)])
        logits = net(points, links, neighbours).float()
        losses = nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        return ((losses[..., 0] + 0.5 * losses[..., 1]) * weights).mean()

    batches = [[crops[i] for i in chosen] for chosen in rng.integers(len(crops), size=(steps, CROPS_PER_STEP))]
    train(net, loss_of, batches, steps, rng, report, rate=6e-3, quick=True)
    return net
