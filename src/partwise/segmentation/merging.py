"""From a merge tree over a working copy, to the parts of the file's own faces or points."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from partwise.geometry.grouping import contraction_map, select_contractions
from partwise.geometry.vectors import norm
from partwise.parts import MadeBy, MergeTree, Parts, Source
from partwise.segmentation.features import ClusterGraph, Clusters, cluster_features
from partwise.segmentation.patches import NORMAL, OUTLINE, PatchStatistics
from partwise.shape import Floats, Ints, Shape, remap_indices
from partwise.version import __version__

THRESHOLD = 0.55
"""The parts that `split` picks are those left at the first pair that is less likely than this to be one part."""


def default_part_count(tree: MergeTree) -> int:
    return tree.leaf_count - int(np.argmax(np.append(tree.chances, 0) < THRESHOLD))


def fine_part_count(natural: int) -> int:
    """The level down to which borders are smoothed."""
    return 2 * natural + 10


def sort_parts_by_area(tree: MergeTree, leaf_of: Ints, areas: Floats) -> MergeTree:
    """The tree over elements with these (E,) leaves and areas, in which the first part of the natural level is largest.

    A tree numbers its parts by their lowest leaves, so it is the leaves that are put in order.
    """
    part = tree.cut(default_part_count(tree))
    return _drop_empty_leaves(
        tree, leaf_of, np.argsort(-np.bincount(part[leaf_of], areas, len(part))[part], kind="stable")
    )


def tree_to_parts(shape: Shape, tree: MergeTree, element_of: Ints, count: int | None, model: str) -> Parts:
    """`element_of` has, for each of the shape's faces or points, its element in the tree, or -1."""
    tree = _drop_empty_leaves(tree, remap_indices(tree.leaf_of, element_of), np.arange(tree.leaf_count))
    return Parts.from_tree(
        tree, count or default_part_count(tree), Source.from_shape(shape), MadeBy("split", model, __version__)
    )


def _drop_empty_leaves(tree: MergeTree, leaf_of: Ints, order: Ints) -> MergeTree:
    """The tree of the leaves that hold something, numbered in the order given."""
    leaves = tree.leaf_count
    filled = order[np.bincount(leaf_of[leaf_of >= 0], minlength=leaves)[order] > 0]
    node = np.full(2 * leaves, -1)
    node[filled] = np.arange(len(filled))
    kept: list[int] = []
    for index, pair in enumerate(tree.merges):
        if node[pair].min() < 0:
            node[leaves + index] = node[pair].max()
        else:
            node[leaves + index] = len(filled) + len(kept)
            kept.append(index)
    return MergeTree(node[leaf_of], node[tree.merges[kept]], tree.chances[kept])


# MERGED: Merge clusters, likeliest first, until one is left. Everything is measured again after each round.

MergeScorer: TypeAlias = Callable[[ClusterGraph], Floats]
"""Gives (B,) the chance that each pair is of one part."""

MIN_MESH_PART, MIN_CLOUD_PART, MIN_FLAT_PART = 1e-4, 6e-4, 2e-3
"""Shares of the area, below which nothing is a part, and nothing flat is. A knob on a wardrobe has about 3e-4."""
MERGE_FRACTION = 0.3
"""The share of the clusters that may join another in one round."""


class MergeRound(NamedTuple):
    """`smaller` and `larger` are the clusters of `graph` that were joined, and `number` is each cluster's next one."""

    graph: ClusterGraph
    smaller: Ints
    larger: Ints
    probabilities: Floats
    number: Ints


def agglomerate(patches: PatchStatistics, judge: MergeScorer) -> Iterator[MergeRound]:
    """No round has chances on both sides of THRESHOLD, so the first below it marks where nothing more is sure."""
    clusters = Clusters.of(patches)
    while len(clusters) > 1:
        graph = cluster_features(clusters)
        chances = _apply_priors(judge(graph), clusters, graph.ends[0])
        most = max(1, int(MERGE_FRACTION * len(clusters)))
        pairs, smaller, larger = select_contractions(graph.ends[0], graph.ends[1], -chances, clusters.areas, most)
        # What is much less sure than the best can wait for fresh evidence.
        best = chances[pairs[0]]
        sure = chances[pairs] >= max(best - 0.25, THRESHOLD if best >= THRESHOLD else 0)
        number = contraction_map(smaller[sure], larger[sure], len(clusters))
        yield MergeRound(graph, smaller[sure], larger[sure], chances[pairs[sure]], number)
        clusters = clusters.merge(number)


def _apply_priors(chances: Floats, clusters: Clusters, smaller: Ints) -> Floats:
    """Things that do not touch are joined last, unless they are plainly one. A speck is never left as a part."""
    apart = (clusters.boundaries[:, OUTLINE.start] == 0) & (chances < 0.9)
    flat = norm(clusters.sums[:, NORMAL]) > 0.7 * clusters.areas
    least = np.where(flat, MIN_FLAT_PART, MIN_CLOUD_PART if clusters.is_cloud else MIN_MESH_PART) * clusters.areas.sum()
    speck = (clusters.areas < least)[smaller]
    return np.where(speck, np.maximum(chances, THRESHOLD + chances / 100), np.where(apart, chances / 100, chances))


def linkage(rounds: Iterator[MergeRound], leaves: int) -> tuple[Ints, Floats]:
    """The (leaves - 1, 2) merges and their chances, numbered as in `MergeTree`."""
    node, merges, chances = np.arange(leaves), [], []
    for _, smaller, larger, own_chances, _ in rounds:
        for small, large in zip(smaller, larger, strict=True):
            merges.append((node[small], node[large]))
            node[large] = leaves + len(merges) - 1
        chances += own_chances.tolist()
        node = np.delete(node, smaller)
    return np.array(merges, np.int64).reshape(-1, 2), np.array(chances)
