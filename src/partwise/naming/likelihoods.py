"""The geometry, layout and region-group likelihoods: label-conditioned heads over pooled region codes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from partwise.grammar import Grammar
from partwise.naming.claims import Claims
from partwise.naming.features import FEATURES, RELATIONS, Description
from partwise.naming.questions import SET_MEASURES, Question, ask
from partwise.nets.layers import Conditioned, GatedGraphConv, Standardise, mlp
from partwise.shape import Floats

LIKELIHOOD_TERMS = ("geometry", "layout", "group label", "group area")
WIDTH, CODE_WIDTH, GRAPH_LAYERS = 48, 32, 2
FEATURE_DROPOUT = 0.55


class Logits(NamedTuple):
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
        labels, pooled = len(grammar.labels), 2 * CODE_WIDTH + SET_MEASURES
        self.standardise = Standardise(FEATURES)
        self.from_features = mlp(FEATURES, 96, CODE_WIDTH)

        self.claim = Conditioned(pooled, WIDTH, labels)
        self.geometry = mlp(WIDTH, WIDTH // 2, 1)
        self.as_whole, self.as_child = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.layout = nn.Sequential(nn.ReLU(), mlp(WIDTH, WIDTH // 2, 1))

        self.from_relations = nn.Linear(RELATIONS, CODE_WIDTH)
        self.graph = nn.ModuleList(GatedGraphConv(CODE_WIDTH) for _ in range(GRAPH_LAYERS))
        self.region_label = nn.Sequential(nn.LayerNorm(CODE_WIDTH), nn.Linear(CODE_WIDTH, labels))
        self.group_label = mlp(pooled, WIDTH, labels)
        self.group = Conditioned(pooled + 2, WIDTH, labels)
        self.group_area = mlp(WIDTH, WIDTH // 2, 1)

        terminal_of = torch.full((labels,), -1)
        terminal_of[grammar.terminal_rows] = torch.arange(len(grammar.terminals))
        self.register_buffer("terminal_of", terminal_of, persistent=False)
        self.register_buffer("covers", torch.from_numpy(grammar.covers).float(), persistent=False)

    def forward(self, question: Question) -> Logits:
        kept = nn.functional.dropout(question.features.new_ones(FEATURES), FEATURE_DROPOUT, self.training)
        codes = self.from_features(self.standardise(question.features) * kept)
        return Logits(*self._judge_claims(question, codes), *self._judge_groups(question, codes))

    def _judge_claims(self, question: Question, codes: Tensor) -> tuple[Tensor, Tensor]:
        """Geometry and layout see only the codes of a claim's own regions."""
        pooled = _pool(codes, question.members.float(), question.shares)
        claims = self.claim(torch.cat([pooled, question.measures], dim=1), question.label)
        as_child = nn.functional.pad(self.as_child(claims), (0, 0, 1, 0))
        children = nn.functional.embedding_bag(question.children + 1, as_child, mode="sum", padding_idx=0)
        layouts = nn.functional.embedding(question.whole, self.as_whole(claims)) + children
        return self.geometry(claims)[:, 0], self.layout(layouts)[:, 0]

    def _judge_groups(self, question: Question, codes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Region groups are judged after the graph has told every region about the rest of the shape."""
        edges = self.from_relations(question.edges)
        for layer in self.graph:
            codes, edges = layer(codes, edges, question.sources)
        region_label = self.region_label(codes) @ self.covers

        is_group = self.terminal_of[question.label] >= 0
        label, members = question.label[is_group], question.members[is_group].float()
        pooled = torch.cat([_pool(codes, members, question.shares), question.measures[is_group]], dim=1)
        likely = nn.functional.embedding(self.terminal_of[label], region_label.softmax(dim=1).T)
        area, held = members @ question.shares, (likely * members) @ question.shares
        missed = (likely * question.outsiders[is_group]) @ question.shares
        overlap = torch.stack([held / area, area / (area + missed)], dim=1)
        groups = self.group(torch.cat([pooled, 4 * overlap - 2], dim=1), label)
        return self.group_label(pooled) @ self.covers, self.group_area(groups)[:, 0], region_label


def _pool(codes: Tensor, members: Tensor, shares: Tensor) -> Tensor:
    """(N, 2 * CODE_WIDTH): each set's mean by area, and its soft maximum."""
    mean = members @ (codes * shares[:, None]) / (members @ shares)[:, None]
    return torch.cat([mean, (members @ (2 * codes).clamp(-30, 30).exp()).log() / 2], dim=1)


@torch.inference_mode()
def score_labellings(
    nets: Sequence[LikelihoodNet], description: Description, claims: Claims, grammar: Grammar
) -> Floats:
    """(K, len(LIKELIHOOD_TERMS)): under each term, the mean log likelihood of each labelling's claims."""
    question = ask(description, claims)
    terminal = nets[0].terminal_of[question.label]
    is_group = (terminal >= 0).numpy()
    geometry, label, area = np.zeros((3, len(claims.label)))
    layout = np.zeros(len(claims.whole))
    for logits in (net(question) for net in nets):
        geometry += nn.functional.logsigmoid(logits.geometry).numpy()
        layout += nn.functional.logsigmoid(logits.layout).numpy()
        label[is_group] += logits.group_label.log_softmax(dim=1).gather(1, terminal[is_group, None])[:, 0].numpy()
        area[is_group] += nn.functional.logsigmoid(logits.group_area).numpy()

    # A label above every terminal always holds the whole shape, and has no geometry to judge.
    has_geometry = ~grammar.covers[claims.label].all(axis=1)
    by_claim = np.column_stack([geometry * has_geometry, label, area, has_geometry, is_group])
    geometry, label, area, geometries, groups = (claims.made @ by_claim).T
    layout, layouts = (claims.layouts_made @ np.column_stack([layout, np.ones(len(layout))])).T
    counts = np.column_stack([geometries, layouts, groups, groups])
    return np.column_stack([geometry, layout, label, area]) / np.maximum(counts, 1) / len(nets)
