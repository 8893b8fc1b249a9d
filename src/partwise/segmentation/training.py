"""Teach the merge network on the clusters that merging really meets, its own mistakes among them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from partwise.geometry.grouping import sum_by
from partwise.geometry.points import clean_cloud
from partwise.geometry.vectors import dot, norm
from partwise.nn.training import train
from partwise.segmentation.features import CLUSTER_FEATURES, PAIR_FEATURES, ClusterGraph
from partwise.segmentation.merging import agglomerate
from partwise.segmentation.neighbourhoods import NeighbourNet, neighbourhood_features
from partwise.segmentation.networks import MergeNet
from partwise.segmentation.patches import PatchStatistics
from partwise.shape import Floats, Ints, Shape

BATCH_PAIRS = 2000
SMALL_GRAPH = 150
"""Graphs with more pairs than this are costly and much alike, so only some are kept."""
MIN_PART_AREA = 0.001
"""Getting a part right counts the same whatever its size, down to this share of the area."""


class GroundTruth(NamedTuple):
    """`overlap` is (clusters, K): the share of the shape in each of K true parts. `annotator` is (K,): who drew each."""

    overlap: Floats
    annotator: Ints

    @classmethod
    def of(cls, truths: Ints, patch_of: Ints, weights: Floats, patches: int) -> Self:
        """From (S, n) S people's parts for n faces or points, with -1 for none; and each one's patch and weight."""
        tables = []
        for truth in truths:
            known, parts = truth >= 0, truth.max() + 1
            table = np.bincount((patch_of * parts + truth)[known], weights[known], patches * parts)
            tables.append(table.reshape(patches, parts) / table.sum())
        person = np.repeat(np.arange(len(tables)), [table.shape[1] for table in tables])
        return cls(np.column_stack(tables).astype(np.float32), person)

    def merge(self, number: Ints) -> Self:
        return type(self)(sum_by(number, self.overlap, number.max() + 1), self.annotator)

    def targets(self, ends: Ints) -> tuple[Floats, Floats]:
        """(B,) how far the people agree that each pair is of one part, and (B,) how much hangs on it."""
        by_person = np.eye(self.annotator.max() + 1, dtype=np.float32)[self.annotator]
        areas, parts = self.overlap.sum(axis=1) / by_person.shape[1] + 1e-12, self.overlap.sum(axis=0)
        mix = self.overlap / areas[:, None]
        mix /= (np.sqrt(np.square(mix) @ by_person) + 1e-6)[:, self.annotator]
        same = ((mix[ends[0]] * mix[ends[1]]) @ by_person).mean(axis=1)
        of_own_part = (np.square(self.overlap) / areas[:, None] / np.maximum(parts, MIN_PART_AREA)).sum(axis=1)
        stakes = (
            of_own_part[ends].max(axis=0) ** 0.3 * of_own_part[ends].min(axis=0) ** 0.7 / (parts > MIN_PART_AREA).sum()
        )
        return same.clip(0, 1), np.sqrt(stakes + areas[ends[0]])


class MergeSample(NamedTuple):
    """A `ClusterGraph` at half precision, with `Truth.verdicts`."""

    clusters: Floats
    pairs: Floats
    ends: Ints
    shares: Floats
    same: Floats
    weights: Floats


def draw_merge_samples(
    patches: PatchStatistics, truth: GroundTruth, net: MergeNet | None, rng: Generator
) -> list[MergeSample]:
    """Merge as `net` would, a little at random; or with no network, as the truth would, with much more chance."""

    def judge(graph: ClusterGraph) -> Floats:
        chances = net.probabilities(graph) if net else 0.1 + 0.8 * truth.targets(graph.ends)[0]
        odds = chances / (1.001 - chances) * np.exp(rng.normal(0, 0.4 if net else 1.2, len(chances)))
        return odds / (1 + odds)

    lessons = []
    for graph, *_, number in agglomerate(patches, judge):
        same, weights = truth.targets(graph.ends)
        kept = min(1, SMALL_GRAPH / len(same))
        if rng.random() < kept:
            clusters, pairs, shares = (
                own.astype(np.float16) for own in (graph.clusters, graph.pairs, graph.boundary_fractions)
            )
            lessons.append(MergeSample(clusters, pairs, graph.ends, shares, same, weights / np.float32(kept**0.5)))
        truth = truth.merge(number)
    return lessons


def train_merge_net(
    lessons: Sequence[MergeSample], steps: int, rng: Generator, report: Callable[[float], None]
) -> MergeNet:
    net, some = MergeNet(), [lessons[index] for index in rng.permutation(len(lessons))[:2000]]
    net.standardise_clusters.fit(torch.from_numpy(np.concatenate([own.clusters for own in some])).float())
    net.standardise_pairs.fit(torch.from_numpy(np.concatenate([own.pairs for own in some])).float())

    def loss_of(chosen: Tensor) -> Tensor:
        *graph, same, weights = (own.to(chosen.device) for own in _collate([lessons[i] for i in chosen.tolist()]))
        losses = nn.functional.binary_cross_entropy_with_logits(net(*graph).float(), same, weights, reduction="sum")
        return losses / (0.1 * BATCH_PAIRS)

    sizes = np.array([len(lesson.same) for lesson in lessons])
    batches: list[Tensor] = []
    while len(batches) < steps:
        order = rng.permutation(len(lessons))
        batch = np.cumsum(sizes[order]) // BATCH_PAIRS
        batches += map(torch.from_numpy, np.split(order, np.flatnonzero(np.diff(batch)) + 1))
    train(net, loss_of, batches[:steps], steps, rng, report, bfloat16=True, decay=0.15)
    return net


def _collate(lessons: Sequence[MergeSample]) -> list[Tensor]:
    """Several graphs as one, padded to a round size: oneDNN compiles a product anew for each size that it meets."""
    rows, links = (-sum(len(own[field]) for own in lessons) % 256 for field in (0, 1))
    sizes = (rows, CLUSTER_FEATURES), (links, PAIR_FEATURES), (2, links), (2, links), links, links
    padding = MergeSample._make(np.zeros(size, own.dtype) for size, own in zip(sizes, lessons[0], strict=True))
    clusters, pairs, ends, shares, same, weights = zip(padding, *lessons, strict=True)
    firsts = np.cumsum([0, *map(len, clusters[:-1])])
    floats = [np.concatenate(clusters), np.concatenate(pairs), np.hstack(shares), np.hstack(same), np.hstack(weights)]
    tensors = [torch.from_numpy(own).float() for own in floats]
    tensors.insert(2, torch.from_numpy(np.hstack([own + first for own, first in zip(ends, firsts, strict=True)])))
    return tensors


# MERGED: Teach the neighbour network on small crops of clouds whose true parts and normals are known.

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
    around = neighbourhood_features(clean)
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
    train(net, loss_of, batches, steps, rng, report, rate=6e-3, bfloat16=True)
    return net
