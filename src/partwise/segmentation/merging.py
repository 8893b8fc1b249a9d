"""Agglomerative clustering of patches by learnt merge probabilities, and the levels of the resulting tree."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from partwise.geometry.grouping import contraction_map, select_contractions
from partwise.geometry.vectors import norm
from partwise.parts import MadeBy, MergeTree, Parts, Source
from partwise.segmentation.features import ClusterGraph, Clusters, cluster_features
from partwise.segmentation.patches import BOUNDARY, NORMAL, PatchStatistics
from partwise.shape import Floats, Ints, Shape, remap_indices
from partwise.version import __version__

THRESHOLD = 0.55
"""The default level is the one before the first merge that is less probable than this."""
MERGE_FRACTION = 0.3
"""The fraction of the clusters that may join another in one round."""
ROUND_MARGIN = 0.25
"""A merge that is this much less probable than a round's best waits for the next round's features."""
MIN_MESH_PART, MIN_CLOUD_PART, MIN_FLAT_PART = 1e-4, 6e-4, 2e-3
"""The smallest parts, as fractions of the area. A knob on a wardrobe has about 3e-4."""
FLAT_NORMAL = 0.7
"""A cluster is flat if its mean normal is longer than this."""
MIN_DISJOINT_PROBABILITY = 0.9
"""Clusters that do not touch are merged last, unless it is this probable that they are one part."""

MergeScorer: TypeAlias = Callable[[ClusterGraph], Floats]
"""Gives (B,) the probability that each pair belongs to one part."""


class MergeRound(NamedTuple):
    """`smaller` and `larger` are the clusters of `graph` that were merged, and `number` is each cluster's next one."""

    graph: ClusterGraph
    smaller: Ints
    larger: Ints
    probabilities: Floats
    number: Ints


def agglomerate(patches: PatchStatistics, scorer: MergeScorer) -> Iterator[MergeRound]:
    """Merge the most probable pairs until one cluster is left, computing all features again after each round.

    No round has probabilities on both sides of THRESHOLD, so the default level lies between two rounds.
    """
    clusters = Clusters.from_patches(patches)
    while len(clusters) > 1:
        graph = cluster_features(clusters)
        first, second = graph.ends
        probabilities = _apply_priors(scorer(graph), clusters, first)
        limit = max(1, int(MERGE_FRACTION * len(clusters)))
        pairs, smaller, larger = select_contractions(first, second, -probabilities, clusters.areas, limit)
        best = probabilities[pairs[0]]
        taken = probabilities[pairs] >= max(best - ROUND_MARGIN, THRESHOLD if best >= THRESHOLD else 0)
        number = contraction_map(smaller[taken], larger[taken], len(clusters))
        yield MergeRound(graph, smaller[taken], larger[taken], probabilities[pairs[taken]], number)
        clusters = clusters.merge(number)


def _apply_priors(probabilities: Floats, clusters: Clusters, smaller: Ints) -> Floats:
    """Lower the probabilities of pairs that do not touch, and lift those of tiny clusters above THRESHOLD."""
    is_disjoint = (clusters.boundaries[:, BOUNDARY.start] == 0) & (probabilities < MIN_DISJOINT_PROBABILITY)
    is_flat = norm(clusters.sums[:, NORMAL]) > FLAT_NORMAL * clusters.areas
    min_fraction = np.where(is_flat, MIN_FLAT_PART, MIN_CLOUD_PART if clusters.is_cloud else MIN_MESH_PART)
    is_tiny = (clusters.areas < min_fraction * clusters.areas.sum())[smaller]
    scaled = probabilities / 100  # This keeps their order.
    lowered = np.where(is_disjoint, scaled, probabilities)
    return np.where(is_tiny, np.maximum(probabilities, THRESHOLD + scaled), lowered)


def linkage(rounds: Iterator[MergeRound], leaves: int) -> tuple[Ints, Floats]:
    """The (leaves - 1, 2) merges and their probabilities, numbered as in `MergeTree`."""
    node, merges, probabilities = np.arange(leaves), [], []
    for merged in rounds:
        for smaller, larger in zip(merged.smaller, merged.larger, strict=True):
            merges.append((node[smaller], node[larger]))
            node[larger] = leaves + len(merges) - 1
        probabilities += merged.probabilities.tolist()
        node = np.delete(node, merged.smaller)
    return np.array(merges, np.int64).reshape(-1, 2), np.array(probabilities)


def default_part_count(tree: MergeTree) -> int:
    return tree.leaf_count - int(np.argmax(np.append(tree.chances, 0) < THRESHOLD))


def fine_part_count(default: int) -> int:
    """The finest level whose boundaries are refined."""
    return 2 * default + 10


def sort_parts_by_area(tree: MergeTree, leaf_of: Ints, areas: Floats) -> MergeTree:
    """The tree over elements with these (E,) leaves and areas, renumbered so that the default level's parts descend.

    A tree numbers its parts by their lowest leaves, so it is the leaves that are sorted.
    """
    part = tree.cut(default_part_count(tree))
    part_areas = np.bincount(part[leaf_of], areas, len(part))
    return _drop_empty_leaves(tree, leaf_of, np.argsort(-part_areas[part], kind="stable"))


def tree_to_parts(shape: Shape, tree: MergeTree, element_of: Ints, count: int | None, model: str) -> Parts:
    """One level of the tree, on the file's faces or points. `element_of` has each one's element in the tree, or -1."""
    tree = _drop_empty_leaves(tree, remap_indices(tree.leaf_of, element_of), np.arange(tree.leaf_count))
    made_by = MadeBy("split", model, __version__)
    return Parts.from_tree(tree, count or default_part_count(tree), Source.from_shape(shape), made_by)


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
