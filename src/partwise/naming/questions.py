"""A shape and the claims about it, as the tensors that the likelihoods read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from partwise.naming.claims import Claims
from partwise.naming.features import Description

NEIGHBOURS = 6
SET_MEASURES = 17
_SHARPNESS = 40.0


class Question(NamedTuple):
    """N claims and M layouts over R regions. `label`, `members`, `whole` and `children` are as in `Claims`.

    Attributes:
        sources: (R, NEIGHBOURS) the regions that each hears from in the graph: itself, its twins and the nearest.
        edges: (R, NEIGHBOURS, RELATIONS).
        outsiders: (N, R) the regions of the same shape that are not members.
        measures: (N, SET_MEASURES) of each claim's regions taken together.
    """

    features: Tensor
    shares: Tensor
    sources: Tensor
    edges: Tensor
    label: Tensor
    members: Tensor
    outsiders: Tensor
    measures: Tensor
    whole: Tensor
    children: Tensor


def ask(description: Description, claims: Claims) -> Question:
    nearness = description.twin - description.gap + description.shares
    sources = np.argsort(-nearness, axis=1, kind="stable")[:, np.arange(NEIGHBOURS) % len(nearness)]
    members = torch.from_numpy(claims.members)
    return Question(
        features=torch.from_numpy(description.features),
        shares=torch.from_numpy(description.shares),
        sources=torch.from_numpy(sources),
        edges=torch.from_numpy(np.take_along_axis(description.relations, sources[..., None], axis=1)).float(),
        label=torch.from_numpy(claims.label),
        members=members,
        outsiders=~members,
        measures=_measure_sets(members.float(), description),
        whole=torch.from_numpy(claims.whole),
        children=torch.from_numpy(claims.children),
    )


def join(questions: Sequence[Question]) -> Question:
    """Ask about several shapes at once, as one shape whose pieces know nothing of each other."""
    shifted, regions, claims = [], 0, 0
    for question in questions:
        children = torch.where(question.children < 0, -1, question.children + claims)
        shifted.append(
            question._replace(sources=question.sources + regions, whole=question.whole + claims, children=children)
        )
        regions, claims = regions + len(question.shares), claims + len(question.label)
    return Question._make(
        torch.block_diag(*tensors) if name in ("members", "outsiders") else torch.cat(tensors)
        for name, *tensors in zip(Question._fields, *shifted, strict=True)
    )


def _measure_sets(members: Tensor, description: Description) -> Tensor:
    """Each set's box, area and count, and how many of its contacts, twins and repeats it holds and leaves out."""
    shares, boxes = torch.from_numpy(description.shares), torch.from_numpy(description.boxes)
    # A soft maximum is a matrix product, and far quicker than a masked one.
    reach = (members @ (_SHARPNESS * torch.cat([-boxes[:, 0], boxes[:, 1]], dim=1)).exp()).log() / _SHARPNESS
    size = (reach[:, :3] + reach[:, 3:] + 0.01).log()
    weights = members * shares
    area, count = weights.sum(dim=1, keepdim=True), members.sum(dim=1, keepdim=True)
    ties = torch.from_numpy(np.stack([description.touch, description.twin, description.alike]))
    ties = ties * (1 - torch.eye(len(shares)))
    held, in_all = (members @ ties * weights).sum(dim=2).T, weights @ ties.sum(dim=2).T
    tied = (held / area).log1p(), ((in_all - held).relu() / area).log1p()
    return torch.cat([2 * reach, size / 2, area.log() / 3 + 1, count.log(), *tied], dim=1)
