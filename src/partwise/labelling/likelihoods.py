"""NGSP's geometry, layout and region group likelihoods, and the score that chooses among the guide's proposals.

Labellings are broken into label groups, so that a group which thousands of them have in common is scored once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.special import log_expit, log_softmax

from partwise.grammar import Grammar
from partwise.labelling.features import PAIRWISE_FEATURES, UNARY_FEATURES, RegionFeatures
from partwise.labelling.guide import ensemble_log_probs
from partwise.labelling.proposals import propose_labellings
from partwise.nn import ops
from partwise.nn.layers import MLP, FiLM, GatedGraphConv, Linear, PreNorm, Standardise, Weights
from partwise.nn.ops import Array
from partwise.shape import Bools, Floats, Ints

SCORE_TERMS = "guide", "geometry", "layout", "group label", "group area", "occurrence"
DEFAULT_TERM_WEIGHTS = np.array([1.0, 1.0, 1.0, 0.5, 0.5, 0.3])
_INITIAL_PROPOSALS = 300
_GROUP_FEATURES, _GRAPH_NEIGHBOURS, _SOFT_MAX_SHARPNESS = 17, 6, 40.0
_HIDDEN_WIDTH, _EMBEDDING_WIDTH, _GRAPH_LAYERS, _FEATURE_DROPOUT = 48, 32, 2, 0.55


class LabelGroups(NamedTuple):
    """The N distinct groups and M distinct layouts of K labellings.

    A group is a label with exactly the regions under it. A layout is a group's partition among its label's children.

    Attributes:
        label: (N,) an index into the grammar's labels.
        members: (N, R).
        parent: (M,) the group that each layout partitions.
        children: (M, widest rule) the groups that it is partitioned into, and -1 for a child with no regions.
        incidence: (K, N) sparse, 1 where the labelling has the group. `layout_incidence` is (K, M) likewise.
    """

    label: Ints
    members: Bools
    parent: Ints
    children: Ints
    incidence: coo_array
    layout_incidence: coo_array


class LikelihoodBatch(NamedTuple):
    """The input of a `LikelihoodNet`: fields of `RegionFeatures` and `LabelGroups`, and these.

    Attributes:
        sources: (R, _GRAPH_NEIGHBOURS) each region's neighbours: itself, its mirror images and the nearest.
        edges: (R, _GRAPH_NEIGHBOURS, PAIRWISE_FEATURES).
        outsiders: (N, R) the regions of the same shape that are not members.
        group_features: (N, _GROUP_FEATURES).
    """

    unary: Array
    area_fractions: Array
    sources: Array
    edges: Array
    outsiders: Array
    group_features: Array
    label: Array
    members: Array
    parent: Array
    children: Array


class LikelihoodLogits(NamedTuple):
    """Of N groups, of which n are on terminals (the paper's region groups), and M layouts.

    Attributes:
        geometry: (N,) that the regions look like their label.
        layout: (M,) that they are partitioned rightly among its children.
        group_label: (n, T) which terminal holds most of the group.
        group_area: (n,) the group's IoU by area with its terminal's true regions.
        region_label: (R, T) each region's terminal, which the area head reads.
    """

    geometry: Array
    layout: Array
    group_label: Array
    group_area: Array
    region_label: Array


class LikelihoodNet:
    """All four likelihoods, as heads that are conditioned on the label, over pooled region embeddings."""

    def __init__(self, weights: Weights, grammar: Grammar) -> None:
        labels, width, hidden = len(grammar.labels), _EMBEDDING_WIDTH, _HIDDEN_WIDTH
        self.weights, pooled = weights, 2 * width + _GROUP_FEATURES
        self.standardise = Standardise(weights / "standardise", UNARY_FEATURES)
        self.embed_region = MLP(weights / "from_features", UNARY_FEATURES, 96, width)

        self.embed_group = FiLM(weights / "claim", pooled, hidden, labels)
        self.geometry_head = MLP(weights / "geometry", hidden, hidden // 2, 1)
        self.as_parent = Linear(weights / "as_whole", hidden, hidden)
        self.as_child = Linear(weights / "as_child", hidden, hidden)
        self.layout_head = MLP(weights / "layout.1", hidden, hidden // 2, 1)

        self.embed_edge = Linear(weights / "from_relations", PAIRWISE_FEATURES, width)
        self.graph = [GatedGraphConv(weights / "graph" / depth, width) for depth in range(_GRAPH_LAYERS)]
        self.region_head = PreNorm(weights / "region_label", width, labels)
        self.label_head = MLP(weights / "group_label", pooled, hidden, labels)
        self.embed_overlap = FiLM(weights / "group", pooled + 2, hidden, labels)
        self.area_head = MLP(weights / "group_area", hidden, hidden // 2, 1)

        terminal_of = np.full(labels, -1)
        terminal_of[grammar.terminal_rows] = np.arange(len(grammar.terminals))
        self.terminal_of, self.covers = map(weights.constant, (terminal_of, grammar.covers.astype(np.float32)))

    def __call__(self, batch: LikelihoodBatch) -> LikelihoodLogits:
        mask = ops.dropout(ops.namespace(batch.unary).ones_like(batch.unary[0]), _FEATURE_DROPOUT)
        regions = self.embed_region(self.standardise(batch.unary) * mask)
        return LikelihoodLogits(*self._semantic_logits(batch, regions), *self._region_group_logits(batch, regions))

    def _semantic_logits(self, batch: LikelihoodBatch, regions: Array) -> tuple[Array, Array]:
        """Geometry and layout, which see only a group's members."""
        pooled = _pool_groups(regions, batch.area_fractions, ops.as_float32(batch.members), batch.group_features)
        groups = self.embed_group(pooled, batch.label)
        layout, slot = ops.namespace(regions).where(batch.children >= 0)
        children = ops.take_rows(self.as_child(groups), batch.children[layout, slot])
        layouts = ops.take_rows(self.as_parent(groups), batch.parent)
        layouts = layouts + ops.segment_sum(children, layout, len(layouts))
        return self.geometry_head(groups)[:, 0], self.layout_head(ops.relu(layouts))[:, 0]

    def _region_group_logits(self, batch: LikelihoodBatch, regions: Array) -> tuple[Array, Array, Array]:
        """Group label, group area and region label, after message passing over the whole shape."""
        xp, areas, edges = ops.namespace(regions), batch.area_fractions, self.embed_edge(batch.edges)
        for layer in self.graph:
            regions, edges = layer(regions, edges, batch.sources)
        region_label = self.region_head(regions) @ self.covers

        on_terminal = self.terminal_of[batch.label] >= 0
        label, members = batch.label[on_terminal], ops.as_float32(batch.members[on_terminal])
        pooled = _pool_groups(regions, areas, members, batch.group_features[on_terminal])
        expected = ops.take_rows(ops.softmax(region_label).T, self.terminal_of[label])
        area, held = members @ areas, (expected * members) @ areas
        missed = (expected * batch.outsiders[on_terminal]) @ areas
        overlap = xp.stack([held / area, area / (area + missed)], axis=1)
        groups = self.embed_overlap(xp.concatenate([pooled, 4 * overlap - 2], axis=1), label)
        return self.label_head(pooled) @ self.covers, self.area_head(groups)[:, 0], region_label


class ScoredProposals(NamedTuple):
    """One shape's (K, R) proposals, and their (K, len(SCORE_TERMS)) log likelihoods."""

    labellings: Ints
    terms: Floats

    def best(self, weights: Floats) -> Ints:
        """The labelling with the highest weighted sum. A tie goes to the guide's earlier one."""
        return self.labellings[(self.terms @ weights).argmax()]


@dataclass(frozen=True, eq=False)
class ProposalScorer:
    """`occurrence` is (labels,): the log odds that a shape has each terminal."""

    grammar: Grammar
    nets: Sequence[LikelihoodNet]
    occurrence: Floats

    def rank(self, features: RegionFeatures, log_probs: Floats, k: int) -> ScoredProposals:
        """The top k labellings by the guide's (members, R, T) `log_probs`, each scored under every term."""
        log_probs = ensemble_log_probs(log_probs)
        labellings = propose_labellings(log_probs, features.area_fractions, self.grammar, k)
        groups = find_label_groups(labellings, self.grammar)
        guide = log_probs[np.arange(len(log_probs)), labellings].sum(axis=1)
        likelihoods = score_labellings(self.nets, features, groups, self.grammar)
        occurrence = groups.incidence @ self.occurrence[groups.label]
        return ScoredProposals(labellings, np.column_stack([guide, likelihoods, occurrence]))

    def best(self, features: RegionFeatures, weights: Floats, log_probs: Floats, k: int) -> Ints:
        """`rank(...).best(weights)`, stopped early: no log likelihood is above 0, so the guide's term is a bound."""
        max_occurrence, count = weights[-1] * self.occurrence.clip(min=0).sum(), min(k, _INITIAL_PROPOSALS)
        while True:
            scored = self.rank(features, log_probs, count)
            bound = weights[0] * scored.terms[-1, 0] + max_occurrence
            if count == k or len(scored.terms) < count or bound < (scored.terms @ weights).max():
                return scored.best(weights)
            count = min(k, 10 * count)


def score_labellings(
    nets: Sequence[LikelihoodNet], features: RegionFeatures, groups: LabelGroups, grammar: Grammar
) -> Floats:
    """(K, 4) under each likelihood, the mean log likelihood of each labelling's groups or layouts."""
    batch, terminal = make_likelihood_batch(features, groups), nets[0].terminal_of[groups.label]
    on_terminal, layout = terminal >= 0, np.zeros(len(groups.parent))
    geometry, label, area = np.zeros((3, len(terminal)))
    for logits in (net(batch) for net in nets):
        geometry += log_expit(logits.geometry)
        layout += log_expit(logits.layout)
        label[on_terminal] += log_softmax(logits.group_label, axis=1)[range(on_terminal.sum()), terminal[on_terminal]]
        area[on_terminal] += log_expit(logits.group_area)

    has_geometry = ~grammar.covers[groups.label].all(axis=1)  # A label above every terminal holds the whole shape.
    terms = [
        (groups.incidence, geometry * has_geometry, has_geometry),
        (groups.layout_incidence, layout, np.ones(len(layout))),
        (groups.incidence, label, on_terminal),
        (groups.incidence, area, on_terminal),
    ]
    return np.column_stack([has @ logs / np.maximum(has @ counts, 1) for has, logs, counts in terms]) / len(nets)


def find_label_groups(labellings: Ints, grammar: Grammar) -> LabelGroups:
    """Deduplicate the groups of (K, R) labellings by Zobrist hashing. A terminal of -1 is under no label."""
    count, regions = labellings.shape
    labels, children = len(grammar.labels), grammar.child_table
    keys = np.random.default_rng(0).integers(1 << 63, size=regions + labels, dtype=np.uint64) * 2 + 1
    region_keys, label_keys = keys[:regions], keys[regions:, None]

    # A set's hash is the sum of its regions' keys, which wraps round. The spare last row takes what has no label.
    sets = np.zeros((labels + 1, count), np.uint64)
    rows, columns = np.append(grammar.terminal_rows, labels), np.arange(count)
    for key, terminals in zip(region_keys, labellings.T, strict=True):
        sets.ravel()[(count * rows)[terminals] + columns] += key
    sets, layouts = sets[:-1], np.zeros((labels, count), np.uint64)
    for child in range(labels - 1, 0, -1):
        sets[grammar.parents[child]] += sets[child]
        layouts[grammar.parents[child]] += sets[child] * label_keys[child]

    label, labelling, incidence, group_at = _unique_hashes(sets * label_keys)
    members = np.pad(grammar.covers, ((0, 0), (0, 1)))[label[:, None], labellings[labelling]]
    layouts[(children >= 0).sum(axis=1) < 2] = 0  # A label with one child has only one layout.
    parent, labelling, layout_incidence, _ = _unique_hashes(layouts)
    child_groups = np.where(children[parent] >= 0, group_at[children[parent], labelling[:, None]], -1)
    return LabelGroups(label, members, group_at[parent, labelling], child_groups, incidence, layout_incidence)


def make_likelihood_batch(features: RegionFeatures, groups: LabelGroups) -> LikelihoodBatch:
    nearness = features.symmetry - features.distance + features.area_fractions
    sources = np.argsort(-nearness, axis=1, kind="stable")[:, np.arange(_GRAPH_NEIGHBOURS) % len(nearness)]
    edges = np.take_along_axis(features.pairwise, sources[..., None], axis=1).astype(np.float32)
    of_groups = ~groups.members, _group_features(groups.members.astype(np.float32), features), *groups[:4]
    return LikelihoodBatch(features.unary, features.area_fractions, sources, edges, *of_groups)


def _group_features(members: Floats, features: RegionFeatures) -> Floats:
    """Each group's box, area and size, and how many contacts, mirror images and repeats it holds and leaves out."""
    # A soft maximum is a matrix product, and far quicker than a masked one.
    corners = np.column_stack([-features.boxes[:, 0], features.boxes[:, 1]])
    box = np.log(members @ np.exp(_SOFT_MAX_SHARPNESS * corners)) / _SOFT_MAX_SHARPNESS
    log_sides, weights = np.log(box[:, :3] + box[:, 3:] + 0.01), members * features.area_fractions
    area, count = weights.sum(axis=1, keepdims=True), members.sum(axis=1, keepdims=True)
    links = np.stack([features.contact, features.symmetry, features.size_similarity])
    links *= 1 - np.eye(len(corners))
    inner, total = np.vecdot(members @ links, weights).T, weights @ links.sum(axis=2).T
    linked = np.log1p(inner / area), np.log1p((total - inner).clip(0) / area)
    return np.column_stack([2 * box, log_sides / 2, np.log(area) / 3 + 1, np.log(count), *linked])


def _pool_groups(regions: Array, areas: Array, members: Array, group_features: Array) -> Array:
    """Each group's mean embedding by area, its soft maximum, and its features, side by side."""
    xp, mean = ops.namespace(regions), members @ (regions * areas[:, None]) / (members @ areas)[:, None]
    soft_max = xp.log(members @ xp.exp((2 * regions).clip(-30, 30))) / 2
    return xp.concatenate([mean, soft_max, group_features], axis=1)


def _unique_hashes(hashes: Ints) -> tuple[Ints, Ints, coo_array, Ints]:
    """Of a (labels, K) table with 0 for none: each distinct hash's row and column, their incidence, and their ids."""
    row, column = np.divmod(cells := np.flatnonzero(hashes != 0), hashes.shape[1])
    representative = _hash_representatives(hashes.ravel()[cells])
    is_distinct = representative == np.arange(len(cells))
    table = np.full(hashes.shape, -1, np.int32)
    table.ravel()[cells] = ids = np.cumsum(is_distinct)[representative] - 1
    incidence = coo_array((np.ones(len(cells)), (column, ids)), shape=(hashes.shape[1], is_distinct.sum()))
    return row[is_distinct], column[is_distinct], incidence, table


def _hash_representatives(hashes: Ints) -> Ints:
    """For each random 64-bit hash, the index of one that stands for all its equals. A hash table beats sorting here."""
    slots, slot = np.empty(1 << 16, np.int64), (hashes >> np.uint64(48)).astype(np.intp)
    slots[slot] = np.arange(len(hashes))
    representative = slots[slot]
    if (collided := np.flatnonzero(hashes[representative] != hashes)).size:  # These try again with other bits.
        representative[collided] = collided[_hash_representatives(hashes[collided] * np.uint64(0x9E3779B97F4A7C15))]
    return representative
