"""Break labellings into the claims that they make, so that a claim shared by thousands of them is scored once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import coo_array
from torch import Tensor, nn

from partwise.grammar import Grammar
from partwise.labelling.features import PAIRWISE_FEATURES, UNARY_FEATURES, RegionFeatures
from partwise.labelling.guide import ensemble_log_probs
from partwise.labelling.proposals import propose_labellings
from partwise.nn.torch_layers import Conditioned, GatedGraphConv, Standardise, mlp
from partwise.shape import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class LabelGroups:
    """What K labellings say about R regions.

    Each of N claims says that exactly these regions lie under this label. Each of M layouts says how the regions of
    one claim are shared among its label's children.

    Attributes:
        label: (N,) an index into the grammar's labels.
        members: (N, R).
        parent: (M,) the claim that each layout shares out.
        children: (M, widest rule) the claims that it is shared among, and -1 for a child with no regions.
        incidence: (K, N) sparse, 1 where the labelling makes the claim.
        layout_incidence: (K, M) likewise.
    """

    label: Ints
    members: Bools
    parent: Ints
    children: Ints
    incidence: coo_array
    layout_incidence: coo_array


def find_label_groups(labellings: Ints, grammar: Grammar) -> LabelGroups:
    """`labellings` is (K, R) terminals, with -1 for a region that is under no label."""
    count, regions = labellings.shape
    labels, children = len(grammar.labels), grammar.child_table
    codes = np.random.default_rng(0).integers(1 << 63, size=regions + labels, dtype=np.uint64) * 2 + 1
    region_codes, label_codes = codes[:regions], codes[regions:, None]

    # A set of regions is known by the sum of their random codes. The spare last row takes what has no label.
    sets = np.zeros((labels + 1, count), np.uint64)
    rows, columns = np.append(grammar.terminal_rows, labels), np.arange(count)
    for code, terminals in zip(region_codes, labellings.T, strict=True):
        sets.ravel()[(count * rows)[terminals] + columns] += code
    sets, layouts = sets[:-1], np.zeros((labels, count), np.uint64)
    for child in range(labels - 1, 0, -1):
        sets[grammar.parents[child]] += sets[child]
        layouts[grammar.parents[child]] += sets[child] * label_codes[child]

    label, labelling, made, claim_at = _unique_keys(sets * label_codes)
    members = np.pad(grammar.covers, ((0, 0), (0, 1)))[label[:, None], labellings[labelling]]
    # A label with one child has only one way to share out its regions.
    layouts[(children >= 0).sum(axis=1) < 2] = 0
    parent, labelling, layouts_made, _ = _unique_keys(layouts)
    shared_among = np.where(children[parent] >= 0, claim_at[children[parent], labelling[:, None]], -1)
    return LabelGroups(label, members, claim_at[parent, labelling], shared_among, made, layouts_made)


def _unique_keys(keys: Ints) -> tuple[Ints, Ints, coo_array, Ints]:
    """Number the distinct keys of a (labels, K) table, in which 0 is no key.

    Returns a row and a column that hold each, which columns hold which, and the table of numbers.
    """
    row, column = np.divmod(places := np.flatnonzero(keys != 0), keys.shape[1])
    delegate = _hash_representatives(keys.ravel()[places])
    held_at = np.flatnonzero(delegate == np.arange(len(places)))
    numbers = np.empty(len(places), np.int64)
    numbers[held_at] = np.arange(len(held_at))
    table = np.full(keys.shape, -1, np.int32)
    table.ravel()[places] = numbers = numbers[delegate]
    held_by = coo_array((np.ones(len(places)), (column, numbers)), shape=(keys.shape[1], len(held_at)))
    return row[held_at], column[held_at], held_by, table


def _hash_representatives(keys: Ints) -> Ints:
    """For each random 64-bit key, the index of one key that stands for all its equals. Quicker than sorting them."""
    slots = np.empty(1 << 16, np.int64)
    slot = (keys >> np.uint64(48)).astype(np.intp)
    slots[slot] = np.arange(len(keys))
    delegate = slots[slot]
    # Keys that lost their slot to another key try again with new bits.
    if (lost := np.flatnonzero(keys[delegate] != keys)).size:
        delegate[lost] = lost[_hash_representatives(keys[lost] * np.uint64(0x9E3779B97F4A7C15))]
    return delegate


# MERGED: A shape and the claims about it, as the tensors that the likelihoods read.

_GRAPH_NEIGHBOURS = 6
_GROUP_FEATURES = 17
_SOFT_MAX_SHARPNESS = 40.0


class LikelihoodBatch(NamedTuple):
    """N claims and M layouts over R regions. `label`, `members`, `parent` and `children` are as in `LabelGroups`.

    Attributes:
        sources: (R, NEIGHBOURS) the regions that each hears from in the graph: itself, its twins and the nearest.
        edges: (R, NEIGHBOURS, RELATIONS).
        outsiders: (N, R) the regions of the same shape that are not members.
        group_features: (N, SET_MEASURES) of each claim's regions taken together.
    """

    unary: Tensor
    area_fractions: Tensor
    sources: Tensor
    edges: Tensor
    label: Tensor
    members: Tensor
    outsiders: Tensor
    group_features: Tensor
    parent: Tensor
    children: Tensor


def make_likelihood_batch(description: RegionFeatures, claims: LabelGroups) -> LikelihoodBatch:
    nearness = description.symmetry - description.distance + description.area_fractions
    sources = np.argsort(-nearness, axis=1, kind="stable")[:, np.arange(_GRAPH_NEIGHBOURS) % len(nearness)]
    members = torch.from_numpy(claims.members)
    batch = LikelihoodBatch(
        unary=torch.from_numpy(description.unary),
        area_fractions=torch.from_numpy(description.area_fractions),
        sources=torch.from_numpy(sources),
        edges=torch.from_numpy(np.take_along_axis(description.pairwise, sources[..., None], axis=1)).float(),
        label=torch.from_numpy(claims.label),
        members=members,
        outsiders=~members,
        group_features=_group_features(members.float(), description),
        parent=torch.from_numpy(claims.parent),
        children=torch.from_numpy(claims.children),
    )
    return LikelihoodBatch._make(tensor.numpy() for tensor in batch)


def _group_features(members: Tensor, description: RegionFeatures) -> Tensor:
    """Each set's box, area and count, and how many of its contacts, twins and repeats it holds and leaves out."""
    shares, boxes = torch.from_numpy(description.area_fractions), torch.from_numpy(description.boxes)
    # A soft maximum is a matrix product, and far quicker than a masked one.
    reach = (
        members @ (_SOFT_MAX_SHARPNESS * torch.cat([-boxes[:, 0], boxes[:, 1]], dim=1)).exp()
    ).log() / _SOFT_MAX_SHARPNESS
    size = (reach[:, :3] + reach[:, 3:] + 0.01).log()
    weights = members * shares
    area, count = weights.sum(dim=1, keepdim=True), members.sum(dim=1, keepdim=True)
    ties = torch.from_numpy(np.stack([description.contact, description.symmetry, description.size_similarity]))
    ties = ties * (1 - torch.eye(len(shares)))
    held, in_all = (members @ ties * weights).sum(dim=2).T, weights @ ties.sum(dim=2).T
    tied = (held / area).log1p(), ((in_all - held).relu() / area).log1p()
    return torch.cat([2 * reach, size / 2, area.log() / 3 + 1, count.log(), *tied], dim=1)


# MERGED: The geometry, layout and region-group likelihoods: label-conditioned heads over pooled region codes.

_LIKELIHOOD_TERMS = ("geometry", "layout", "group label", "group area")
_HIDDEN_WIDTH, _EMBEDDING_WIDTH, _GRAPH_LAYERS = 48, 32, 2
_FEATURE_DROPOUT = 0.55


class LikelihoodLogits(NamedTuple):
    """Of N claims, of which n are on terminals (the paper's region groups), M layouts and R regions.

    Attributes:
        geometry: (N,) that the regions look like their label.
        layout: (M,) that they are shared out rightly among its children.
        group_label: (n, T) which terminal holds most of the group.
        group_area: (n,) the group's area IoU with its terminal's true regions.
        region_label: (R, T) each region's own terminal, which the area head reads.
    """

    geometry: Tensor
    layout: Tensor
    group_label: Tensor
    group_area: Tensor
    region_label: Tensor


class LikelihoodNet(nn.Module):
    covers: Tensor
    terminal_of: Tensor

    def __init__(self, grammar: Grammar) -> None:
        super().__init__()
        labels, pooled = len(grammar.labels), 2 * _EMBEDDING_WIDTH + _GROUP_FEATURES
        self.standardise = Standardise(UNARY_FEATURES)
        self.from_features = mlp(UNARY_FEATURES, 96, _EMBEDDING_WIDTH)

        self.claim = Conditioned(pooled, _HIDDEN_WIDTH, labels)
        self.geometry = mlp(_HIDDEN_WIDTH, _HIDDEN_WIDTH // 2, 1)
        self.as_whole, self.as_child = nn.Linear(_HIDDEN_WIDTH, _HIDDEN_WIDTH), nn.Linear(_HIDDEN_WIDTH, _HIDDEN_WIDTH)
        self.layout = nn.Sequential(nn.ReLU(), mlp(_HIDDEN_WIDTH, _HIDDEN_WIDTH // 2, 1))

        self.from_relations = nn.Linear(PAIRWISE_FEATURES, _EMBEDDING_WIDTH)
        self.graph = nn.ModuleList(GatedGraphConv(_EMBEDDING_WIDTH) for _ in range(_GRAPH_LAYERS))
        self.region_label = nn.Sequential(nn.LayerNorm(_EMBEDDING_WIDTH), nn.Linear(_EMBEDDING_WIDTH, labels))
        self.group_label = mlp(pooled, _HIDDEN_WIDTH, labels)
        self.group = Conditioned(pooled + 2, _HIDDEN_WIDTH, labels)
        self.group_area = mlp(_HIDDEN_WIDTH, _HIDDEN_WIDTH // 2, 1)

        terminal_of = torch.full((labels,), -1)
        terminal_of[grammar.terminal_rows] = torch.arange(len(grammar.terminals))
        self.register_buffer("terminal_of", terminal_of, persistent=False)
        self.register_buffer("covers", torch.from_numpy(grammar.covers).float(), persistent=False)

    def forward(self, question: LikelihoodBatch) -> LikelihoodLogits:
        kept = nn.functional.dropout(question.unary.new_ones(UNARY_FEATURES), _FEATURE_DROPOUT, self.training)
        codes = self.from_features(self.standardise(question.unary) * kept)
        return LikelihoodLogits(
            *self._semantic_label_logits(question, codes), *self._region_group_logits(question, codes)
        )

    def _semantic_label_logits(self, question: LikelihoodBatch, codes: Tensor) -> tuple[Tensor, Tensor]:
        """Geometry and layout see only the codes of a claim's own regions."""
        pooled = _pool_groups(codes, question.members.float(), question.area_fractions)
        claims = self.claim(torch.cat([pooled, question.group_features], dim=1), question.label)
        as_child = nn.functional.pad(self.as_child(claims), (0, 0, 1, 0))
        children = nn.functional.embedding_bag(question.children + 1, as_child, mode="sum", padding_idx=0)
        layouts = nn.functional.embedding(question.parent, self.as_whole(claims)) + children
        return self.geometry(claims)[:, 0], self.layout(layouts)[:, 0]

    def _region_group_logits(self, question: LikelihoodBatch, codes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Region groups are judged after the graph has told every region about the rest of the shape."""
        edges = self.from_relations(question.edges)
        for layer in self.graph:
            codes, edges = layer(codes, edges, question.sources)
        region_label = self.region_label(codes) @ self.covers

        is_group = self.terminal_of[question.label] >= 0
        label, members = question.label[is_group], question.members[is_group].float()
        pooled = torch.cat(
            [_pool_groups(codes, members, question.area_fractions), question.group_features[is_group]], dim=1
        )
        likely = nn.functional.embedding(self.terminal_of[label], region_label.softmax(dim=1).T)
        area, held = members @ question.area_fractions, (likely * members) @ question.area_fractions
        missed = (likely * question.outsiders[is_group]) @ question.area_fractions
        overlap = torch.stack([held / area, area / (area + missed)], dim=1)
        groups = self.group(torch.cat([pooled, 4 * overlap - 2], dim=1), label)
        return self.group_label(pooled) @ self.covers, self.group_area(groups)[:, 0], region_label


def _pool_groups(codes: Tensor, members: Tensor, shares: Tensor) -> Tensor:
    """(N, 2 * CODE_WIDTH): each set's mean by area, and its soft maximum."""
    mean = members @ (codes * shares[:, None]) / (members @ shares)[:, None]
    return torch.cat([mean, (members @ (2 * codes).clamp(-30, 30).exp()).log() / 2], dim=1)


@torch.inference_mode()
def score_labellings(
    nets: Sequence[LikelihoodNet], description: RegionFeatures, claims: LabelGroups, grammar: Grammar
) -> Floats:
    """(K, len(LIKELIHOOD_TERMS)): under each term, the mean log likelihood of each labelling's claims."""
    question = LikelihoodBatch._make(map(torch.as_tensor, make_likelihood_batch(description, claims)))
    terminal = nets[0].terminal_of[question.label]
    is_group = (terminal >= 0).numpy()
    geometry, label, area = np.zeros((3, len(claims.label)))
    layout = np.zeros(len(claims.parent))
    for logits in (net(question) for net in nets):
        geometry += nn.functional.logsigmoid(logits.geometry).numpy()
        layout += nn.functional.logsigmoid(logits.layout).numpy()
        label[is_group] += logits.group_label.log_softmax(dim=1).gather(1, terminal[is_group, None])[:, 0].numpy()
        area[is_group] += nn.functional.logsigmoid(logits.group_area).numpy()

    # A label above every terminal always holds the whole shape, and has no geometry to judge.
    has_geometry = ~grammar.covers[claims.label].all(axis=1)
    by_claim = np.column_stack([geometry * has_geometry, label, area, has_geometry, is_group])
    geometry, label, area, geometries, groups = (claims.incidence @ by_claim).T
    layout, layouts = (claims.layout_incidence @ np.column_stack([layout, np.ones(len(layout))])).T
    counts = np.column_stack([geometries, layouts, groups, groups])
    return np.column_stack([geometry, layout, label, area]) / np.maximum(counts, 1) / len(nets)


# MERGED: Score proposals under every term, weigh the terms against each other, and turn opinions into confidences.
# MERGED: Weights are fitted on shapes that the networks had not seen. Ten examples say little about them, so each fit
# MERGED: starts from values that suit many categories, and moves as far as the number of examples warrants.

SCORE_TERMS = ("guide", *_LIKELIHOOD_TERMS, "occurrence")
DEFAULT_TERM_WEIGHTS = np.array([1.0, 1.0, 1.0, 0.5, 0.5, 0.3])
_INITIAL_PROPOSALS = 300


class ScoredProposals(NamedTuple):
    """One shape's K proposals: `labellings` (K, R), and `terms` (K, len(TERMS)), their log likelihoods."""

    labellings: Ints
    terms: Floats

    def best(self, weights: Floats) -> Ints:
        """(R,) the labelling with the highest weighted sum. A tie goes to the guide's earlier one."""
        return self.labellings[(self.terms @ weights).argmax()]


@dataclass(frozen=True, eq=False)
class ProposalScorer:
    """`occurrence` is (labels,), from `occurrence_odds`."""

    grammar: Grammar
    nets: Sequence[LikelihoodNet]
    occurrence: Floats

    def rank(self, description: RegionFeatures, opinions: Floats, k: int) -> ScoredProposals:
        """The k best labellings by the guide's `opinions`, each scored under every term."""
        log_probs = ensemble_log_probs(opinions)
        labellings = propose_labellings(log_probs, description.area_fractions, self.grammar, k)
        claims = find_label_groups(labellings, self.grammar)
        terms = [
            log_probs[np.arange(len(log_probs)), labellings].sum(axis=1),
            score_labellings(self.nets, description, claims, self.grammar),
            claims.incidence @ self.occurrence[claims.label],
        ]
        return ScoredProposals(labellings, np.column_stack(terms))

    def best(self, description: RegionFeatures, weights: Floats, opinions: Floats, k: int) -> Ints:
        """`rank(...).best(weights)`, without scoring proposals that cannot win.

        No likelihood is above 0, so the guide's term bounds the score of every later proposal.
        """
        most_for_occurrence = weights[-1] * self.occurrence.clip(min=0).sum()
        count = min(k, _INITIAL_PROPOSALS)
        while True:
            ranking = self.rank(description, opinions, count)
            bound = weights[0] * ranking.terms[-1, 0] + most_for_occurrence
            if count == k or len(ranking.terms) < count or bound < (ranking.terms @ weights).max():
                return ranking.best(weights)
            count = min(k, 10 * count)
