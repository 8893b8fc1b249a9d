"""Merge clusters, likeliest first, until one is left. Everything is measured again after each round."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from partwise.geometry.grouping import after_joins, cheapest_joins
from partwise.geometry.vectors import norm
from partwise.shape import Floats, Ints
from partwise.splitting.clusters import Clusters
from partwise.splitting.features import Graph, describe
from partwise.splitting.levels import THRESHOLD
from partwise.splitting.patchwork import NORMAL, OUTLINE, Patchwork

Judge: TypeAlias = Callable[[Graph], Floats]
"""Gives (B,) the chance that each pair is of one part."""

MESH_SPECK, CLOUD_SPECK, FLAKE = 1e-4, 6e-4, 2e-3
"""Shares of the area, below which nothing is a part, and nothing flat is. A knob on a wardrobe has about 3e-4."""
PACE = 0.3
"""The share of the clusters that may join another in one round."""


class Round(NamedTuple):
    """`smaller` and `larger` are the clusters of `graph` that were joined, and `number` is each cluster's next one."""

    graph: Graph
    smaller: Ints
    larger: Ints
    chances: Floats
    number: Ints


def merge_rounds(patches: Patchwork, judge: Judge) -> Iterator[Round]:
    """No round has chances on both sides of THRESHOLD, so the first below it marks where nothing more is sure."""
    clusters = Clusters.of(patches)
    while len(clusters) > 1:
        graph = describe(clusters)
        chances = _overruled(judge(graph), clusters, graph.ends[0])
        most = max(1, int(PACE * len(clusters)))
        pairs, smaller, larger = cheapest_joins(graph.ends[0], graph.ends[1], -chances, clusters.areas, most)
        # What is much less sure than the best can wait for fresh evidence.
        best = chances[pairs[0]]
        sure = chances[pairs] >= max(best - 0.25, THRESHOLD if best >= THRESHOLD else 0)
        number = after_joins(smaller[sure], larger[sure], len(clusters))
        yield Round(graph, smaller[sure], larger[sure], chances[pairs[sure]], number)
        clusters = clusters.joined(number)


def _overruled(chances: Floats, clusters: Clusters, smaller: Ints) -> Floats:
    """Things that do not touch are joined last, unless they are plainly one. A speck is never left as a part."""
    apart = (clusters.borders[:, OUTLINE.start] == 0) & (chances < 0.9)
    flat = norm(clusters.sums[:, NORMAL]) > 0.7 * clusters.areas
    least = np.where(flat, FLAKE, CLOUD_SPECK if clusters.is_cloud else MESH_SPECK) * clusters.areas.sum()
    speck = (clusters.areas < least)[smaller]
    return np.where(speck, np.maximum(chances, THRESHOLD + chances / 100), np.where(apart, chances / 100, chances))


def linkage(rounds: Iterator[Round], leaves: int) -> tuple[Ints, Floats]:
    """The (leaves - 1, 2) merges and their chances, numbered as in `MergeTree`."""
    node, merges, chances = np.arange(leaves), [], []
    for _, smaller, larger, own_chances, _ in rounds:
        for small, large in zip(smaller, larger, strict=True):
            merges.append((node[small], node[large]))
            node[large] = leaves + len(merges) - 1
        chances += own_chances.tolist()
        node = np.delete(node, smaller)
    return np.array(merges, np.int64).reshape(-1, 2), np.array(chances)
