"""Agglomerative clustering of patches by learnt merge probabilities, and the levels of the resulting tree."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeAlias

import numpy as np

from partwise.geometry.grouping import contraction_map, select_contractions, sum_by
from partwise.geometry.vectors import norm
from partwise.parts import MergeTree
from partwise.segmentation.bodies import is_within_convex_solid, is_within_vessel
from partwise.segmentation.features import ClusterGraph, Clusters, cluster_features
from partwise.segmentation.patches import (
    BOUNDARY,
    CONCAVE_LENGTH,
    MANIFOLD,
    NORMAL,
    OPEN_LENGTH,
    PatchStatistics,
    smooth_fractions,
)
from partwise.segmentation.symmetry import agree_with_twins
from partwise.shape import Bools, Floats, Ints, remap_indices

THRESHOLD = 0.55
"""The default level is the one before the first merge that is less probable than this."""
MERGE_FRACTION = 0.3
"""The fraction of the clusters that may join another in one round."""
ROUND_MARGIN = 0.25
"""A merge that is this much less probable than a round's best waits for the next round's features."""
MIN_MESH_PART, MIN_CLOUD_PART, MIN_FLAT_PART = 1e-4, 6e-4, 2e-3
"""The smallest parts, as fractions of the area. A knob on a wardrobe has about 3e-4."""
MIN_UNCREASED_PART, MAX_CREASED = 4e-3, 0.4
"""The same for a cluster of a mesh with less than this fraction of its outline in creases, such as a printed spot."""
FLAT_NORMAL = 0.7
"""A cluster is flat if its mean normal is longer than this."""
MIN_DISJOINT_PROBABILITY = 0.9
"""Clusters that neither touch nor share a wall are merged last, unless it is this probable that they are one part."""
NEUTRAL_SIZE, SIZE_RANGE = 0.02, (0.005, 0.15)
"""As fractions of the area: the size at which `MergePriors.size_exponent` changes nothing, and its range."""
_CUT_AREA_EXPONENT = 0.7

MergeScorer: TypeAlias = Callable[[ClusterGraph], Floats]
"""Gives (B,) the probability that each pair belongs to one part."""


@dataclass(frozen=True)
class MergePriors:
    """Adjustments to the odds of each merge.

    Attributes:
        size_exponent: a wrong merge of a large cluster costs more, so the odds are divided by this power of its size.
        smooth_log_odds: added where a mesh's boundary has no crease. Artists' pieces often meet flush, but a cut there
            looks false.
        seam_log_odds, seam_size_exponent: added where separate sheets of a mesh meet, which are seldom one part unless
            one of them is small.
        joins_plain_bodies: whether a convex solid, or a vessel's inside and outside, is one part, whatever the odds.
    """

    KEYS: ClassVar[Mapping[str, str]] = {
        "size_exponent": "size",
        "smooth_log_odds": "smooth",
        "seam_log_odds": "seam",
        "seam_size_exponent": "seam_size",
        "joins_plain_bodies": "convex",
    }

    size_exponent: float = 0.2
    smooth_log_odds: float = 0.0
    seam_log_odds: float = 0.0
    seam_size_exponent: float = 0.0
    joins_plain_bodies: bool = False


class MergeRound(NamedTuple):
    """`smaller` and `larger` are the clusters of `graph` that were merged, and `number` is each cluster's next one."""

    graph: ClusterGraph
    smaller: Ints
    larger: Ints
    probabilities: Floats
    number: Ints


def agglomerate(patches: PatchStatistics, scorer: MergeScorer, priors: MergePriors) -> Iterator[MergeRound]:
    """Merge the most probable pairs until one cluster is left, computing all features again after each round.

    No round has probabilities on both sides of THRESHOLD, so the default level lies between two rounds.
    """
    clusters = Clusters.from_patches(patches)
    while len(clusters) > 1:
        graph = cluster_features(clusters)
        allowed = clusters.is_mergeable[*graph.ends]
        first, second = graph.ends[:, allowed]
        probabilities = agree_with_twins(scorer(graph), clusters, graph.ends)
        probabilities = _apply_priors(probabilities, clusters, graph.ends, priors)[allowed]
        if priors.joins_plain_bodies and probabilities.max() < THRESHOLD:
            is_one_body = is_within_convex_solid(clusters) | is_within_vessel(clusters)
            probabilities = np.where(is_one_body[allowed], _lifted(probabilities), probabilities)
        limit = max(1, int(MERGE_FRACTION * len(clusters)))
        pairs, smaller, larger = select_contractions(first, second, -probabilities, clusters.areas, limit)
        best = probabilities[pairs[0]]
        taken = probabilities[pairs] >= max(best - ROUND_MARGIN, THRESHOLD if best >= THRESHOLD else 0)
        number = contraction_map(smaller[taken], larger[taken], len(clusters))
        yield MergeRound(graph, smaller[taken], larger[taken], probabilities[pairs[taken]], number)
        clusters = clusters.merge(number)


def _apply_priors(probabilities: Floats, clusters: Clusters, ends: Ints, priors: MergePriors) -> Floats:
    """Apply the priors, put disjoint pairs last and walls late, and lift tiny clusters above THRESHOLD."""
    fractions = clusters.areas / clusters.areas.sum()
    log_sizes = np.log(fractions[ends[0]].clip(*SIZE_RANGE) / NEUTRAL_SIZE)
    log_odds, lengths = -priors.size_exponent * log_sizes, clusters.boundaries[:, BOUNDARY.start]
    if not clusters.is_cloud:
        seams = (1 - clusters.boundaries[:, MANIFOLD.start] / (lengths + np.float32(1e-9))).clip(0, 1)
        log_odds += seams * (priors.seam_log_odds - priors.seam_size_exponent * log_sizes)
        log_odds += priors.smooth_log_odds * smooth_fractions(clusters.boundaries) ** 2
    probabilities = probabilities / (probabilities + (1 - probabilities) * np.exp(-log_odds))
    # Walls come after all else that is probable, so that a dent can first join the surface around it.
    is_wall = (lengths == 0) & clusters.is_across_wall[*ends]
    probabilities = np.where(is_wall, np.minimum(probabilities, THRESHOLD + probabilities / 100), probabilities)
    is_disjoint = (lengths == 0) & (probabilities < MIN_DISJOINT_PROBABILITY) & ~is_wall
    is_tiny = (fractions < _min_fractions(clusters))[ends[0]]
    scaled = probabilities / 100  # This keeps their order.
    lowered = np.where(is_disjoint, scaled, probabilities)
    lifted = np.where(is_tiny, _lifted(probabilities), lowered)
    return np.where(clusters.node[ends[0]] == clusters.node[ends[1]], lifted, scaled)


def _min_fractions(clusters: Clusters) -> Floats:
    """(C,) the least fraction of the area at which each cluster could be a part."""
    is_flat = norm(clusters.sums[:, NORMAL]) > FLAT_NORMAL * clusters.areas
    if clusters.is_cloud:
        return np.where(is_flat, MIN_FLAT_PART, MIN_CLOUD_PART)
    lengths = clusters.boundaries[:, [BOUNDARY.start, MANIFOLD.start, CONCAVE_LENGTH]]
    ends = np.concatenate([clusters.first, clusters.second])
    outline, manifold, creased = sum_by(ends, np.vstack([lengths, lengths]), len(clusters)).T
    is_uncreased = manifold - creased > (1 - MAX_CREASED) * (outline + clusters.sums[:, OPEN_LENGTH])
    return np.select([is_uncreased, is_flat], [MIN_UNCREASED_PART, MIN_FLAT_PART], MIN_MESH_PART)


def _lifted(probabilities: Floats) -> Floats:
    """Just above THRESHOLD if they were below it, in the same order."""
    return np.maximum(probabilities, THRESHOLD + probabilities / 100)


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


def finer_cuts(tree: MergeTree, part: Ints, leaf_areas: Floats, counts: Sequence[int]) -> Ints:
    """(len(counts), L) ever finer partitions of the leaves, from the (L,) `part` of one of the tree's levels.

    The cluster divided next is the one that is largest and least certain, so a seat that runs into its back is cut
    before a small part's details are.
    """
    leaves, part, cuts = tree.leaf_count, part.copy(), []
    members, areas = [[leaf] for leaf in range(leaves)], leaf_areas.tolist()
    for left, right in tree.merges.tolist():
        members.append(members[left] + members[right])
        areas.append(areas[left] + areas[right])
    costs = np.r_[np.zeros(leaves), (tree.chances - 1.001) * np.power(areas[leaves:], _CUT_AREA_EXPONENT)]
    made = 2 * leaves - part.max() - 1
    heap = sorted((costs[node], node) for node in np.setdiff1d(np.arange(made), tree.merges[: made - leaves]))
    for count in counts:
        while len(heap) < count and heap[0][0] < 0:
            children = tree.merges[heapq.heappop(heap)[1] - leaves]
            for child in children:
                heapq.heappush(heap, (costs[child], child))
            part[members[children[0]]] = len(heap) - 1
        cuts.append(part.copy())
    return np.array(cuts)


def sort_parts_by_area(tree: MergeTree, leaf_of: Ints, areas: Floats) -> MergeTree:
    """The tree over elements with these (E,) leaves and areas, renumbered so that the default level's parts descend.

    A tree numbers its parts by their lowest leaves, so it is the leaves that are sorted.
    """
    part = tree.cut(default_part_count(tree))
    part_areas = np.bincount(part[leaf_of], areas, len(part))
    return _drop_empty_leaves(tree, leaf_of, np.argsort(-part_areas[part], kind="stable"))


def tree_over_file(tree: MergeTree, element_of: Ints) -> MergeTree:
    """The tree over the file's faces or points. `element_of` has each one's element in the tree, or -1."""
    return _drop_empty_leaves(tree, remap_indices(tree.leaf_of, element_of), np.arange(tree.leaf_count))


def add_named_leaf(tree: MergeTree, is_in_leaf: Bools, name: str) -> MergeTree:
    """The tree with one more leaf, which joins last. `tree` is over the elements that are not in that leaf."""
    leaf, root = tree.leaf_count, 2 * tree.leaf_count - 2
    leaf_of = np.full(len(is_in_leaf), leaf)
    leaf_of[~is_in_leaf] = tree.leaf_of
    merges = np.vstack([tree.merges + (tree.merges >= leaf), [leaf, root + (root >= leaf)]])
    return MergeTree(leaf_of, merges, np.append(tree.chances, 0), {**tree.names, name: np.array([leaf])})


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
    names = {name: np.sort(node[named][node[named] >= 0]) for name, named in tree.names.items()}
    return MergeTree(node[leaf_of], node[tree.merges[kept]], tree.chances[kept], names)
