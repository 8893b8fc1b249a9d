"""Teach the merge network on the clusters that merging really meets, its own mistakes among them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from partwise.geometry.grouping import sum_by
from partwise.nets.training import train
from partwise.shape import Floats, Ints
from partwise.splitting.features import CLUSTER_FEATURES, PAIR_FEATURES, Graph
from partwise.splitting.merge_net import MergeNet
from partwise.splitting.merging import merge_rounds
from partwise.splitting.patchwork import Patchwork

BATCH_PAIRS = 2000
SMALL_GRAPH = 150
"""Graphs with more pairs than this are costly and much alike, so only some are kept."""
LEAST_PART = 0.001
"""Getting a part right counts the same whatever its size, down to this share of the area."""


class Truth(NamedTuple):
    """`overlap` is (clusters, K): the share of the shape in each of K true parts. `person` is (K,): who drew each."""

    overlap: Floats
    person: Ints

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

    def joined(self, number: Ints) -> Self:
        return type(self)(sum_by(number, self.overlap, number.max() + 1), self.person)

    def verdicts(self, ends: Ints) -> tuple[Floats, Floats]:
        """(B,) how far the people agree that each pair is of one part, and (B,) how much hangs on it."""
        by_person = np.eye(self.person.max() + 1, dtype=np.float32)[self.person]
        areas, parts = self.overlap.sum(axis=1) / by_person.shape[1] + 1e-12, self.overlap.sum(axis=0)
        mix = self.overlap / areas[:, None]
        mix /= (np.sqrt(np.square(mix) @ by_person) + 1e-6)[:, self.person]
        same = ((mix[ends[0]] * mix[ends[1]]) @ by_person).mean(axis=1)
        of_own_part = (np.square(self.overlap) / areas[:, None] / np.maximum(parts, LEAST_PART)).sum(axis=1)
        stakes = (
            of_own_part[ends].max(axis=0) ** 0.3 * of_own_part[ends].min(axis=0) ** 0.7 / (parts > LEAST_PART).sum()
        )
        return same.clip(0, 1), np.sqrt(stakes + areas[ends[0]])


class Lesson(NamedTuple):
    """A `Graph` at half precision, with `Truth.verdicts`."""

    clusters: Floats
    pairs: Floats
    ends: Ints
    shares: Floats
    same: Floats
    weights: Floats


def draw_lessons(patches: Patchwork, truth: Truth, net: MergeNet | None, rng: Generator) -> list[Lesson]:
    """Merge as `net` would, a little at random; or with no network, as the truth would, with much more chance."""

    def judge(graph: Graph) -> Floats:
        chances = net.chances(graph) if net else 0.1 + 0.8 * truth.verdicts(graph.ends)[0]
        odds = chances / (1.001 - chances) * np.exp(rng.normal(0, 0.4 if net else 1.2, len(chances)))
        return odds / (1 + odds)

    lessons = []
    for graph, *_, number in merge_rounds(patches, judge):
        same, weights = truth.verdicts(graph.ends)
        kept = min(1, SMALL_GRAPH / len(same))
        if rng.random() < kept:
            clusters, pairs, shares = (own.astype(np.float16) for own in (graph.clusters, graph.pairs, graph.shares))
            lessons.append(Lesson(clusters, pairs, graph.ends, shares, same, weights / np.float32(kept**0.5)))
        truth = truth.joined(number)
    return lessons


def train_merge_net(lessons: Sequence[Lesson], steps: int, rng: Generator, report: Callable[[float], None]) -> MergeNet:
    net, some = MergeNet(), [lessons[index] for index in rng.permutation(len(lessons))[:2000]]
    net.standardise_clusters.fit(torch.from_numpy(np.concatenate([own.clusters for own in some])).float())
    net.standardise_pairs.fit(torch.from_numpy(np.concatenate([own.pairs for own in some])).float())

    def loss_of(chosen: Tensor) -> Tensor:
        *graph, same, weights = (own.to(chosen.device) for own in _joined([lessons[i] for i in chosen.tolist()]))
        losses = nn.functional.binary_cross_entropy_with_logits(net(*graph).float(), same, weights, reduction="sum")
        return losses / (0.1 * BATCH_PAIRS)

    sizes = np.array([len(lesson.same) for lesson in lessons])
    batches: list[Tensor] = []
    while len(batches) < steps:
        order = rng.permutation(len(lessons))
        batch = np.cumsum(sizes[order]) // BATCH_PAIRS
        batches += map(torch.from_numpy, np.split(order, np.flatnonzero(np.diff(batch)) + 1))
    train(net, loss_of, batches[:steps], steps, rng, report, quick=True, decay=0.15)
    return net


def _joined(lessons: Sequence[Lesson]) -> list[Tensor]:
    """Several graphs as one, padded to a round size: oneDNN compiles a product anew for each size that it meets."""
    rows, links = (-sum(len(own[field]) for own in lessons) % 256 for field in (0, 1))
    sizes = (rows, CLUSTER_FEATURES), (links, PAIR_FEATURES), (2, links), (2, links), links, links
    padding = Lesson._make(np.zeros(size, own.dtype) for size, own in zip(sizes, lessons[0], strict=True))
    clusters, pairs, ends, shares, same, weights = zip(padding, *lessons, strict=True)
    firsts = np.cumsum([0, *map(len, clusters[:-1])])
    floats = [np.concatenate(clusters), np.concatenate(pairs), np.hstack(shares), np.hstack(same), np.hstack(weights)]
    tensors = [torch.from_numpy(own).float() for own in floats]
    tensors.insert(2, torch.from_numpy(np.hstack([own + first for own, first in zip(ends, firsts, strict=True)])))
    return tensors
