"""Train the likelihoods against the paper's negatives, and against the mistakes that the guide really makes."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from partwise.grammar import Grammar
from partwise.naming.claims import find_claims
from partwise.naming.guide import region_loss
from partwise.naming.likelihoods import LikelihoodNet
from partwise.naming.negatives import draw_negatives
from partwise.naming.proposals import propose
from partwise.naming.questions import Question, ask, join
from partwise.naming.samples import Sample, in_batches
from partwise.nets.training import train
from partwise.shape import Floats

NEGATIVES, MISTAKES = 8, 16
"""Wrong labellings drawn for each sample. Each makes many claims."""
BATCH_REGIONS = 96
ALIKE = 0.95
"""A claim that shares more than this of its area with the truth is no negative."""


class Answers(NamedTuple):
    """The truth about a `Question`.

    Attributes:
        terminals: (R,), and -1 for context.
        claim_iou: (N,) by area, with the label's true regions.
        layout_iou: (M,) the same, where a region is shared only if it is under the right child too.
        main_terminal: (N,) the true terminal that holds over half of the claim's area, or -1.
    """

    terminals: Tensor
    claim_iou: Tensor
    layout_iou: Tensor
    main_terminal: Tensor


def train_likelihoods(
    samples: Sequence[Sample],
    guesses: Sequence[Floats],
    grammar: Grammar,
    steps: int,
    rng: Generator,
    report: Callable[[float], None],
) -> LikelihoodNet:
    """`guesses` has (R, T) log probabilities for each sample, from a guide that had not seen it."""
    order = rng.permutation(len(samples))
    lessons = (_lesson(samples[index], guesses[index], grammar, rng) for index in order)
    batches = []
    for batch in in_batches([samples[index] for index in order], BATCH_REGIONS):
        questions, answers = zip(*(next(lessons) for _ in batch), strict=True)
        batches.append((join(questions), Answers._make(map(torch.cat, zip(*answers, strict=True)))))

    net = LikelihoodNet(grammar)
    net.standardise.fit(torch.cat([question.features for question, _ in batches]))
    train(net, partial(_loss, net), batches, steps, rng, report, rate=5e-3)
    return net


def _lesson(sample: Sample, guess: Floats, grammar: Grammar, rng: Generator) -> tuple[Question, Answers]:
    proposals = propose(guess, sample.description.shares, grammar, 8 * MISTAKES)
    mistakes = proposals[np.unique(np.geomspace(1, len(proposals), MISTAKES).astype(int)) - 1]
    # When labelling, every region gets a terminal. So context takes the guide's here, and has no weight.
    known = sample.terminals >= 0
    truth = np.where(known, sample.terminals, proposals[0])
    areas = sample.description.shares * known + 1e-9
    claims = find_claims(np.vstack([truth, mistakes, draw_negatives(truth, NEGATIVES, grammar, rng)]), grammar)

    true_members = grammar.covers[:, truth][claims.label]
    shared, union = (claims.members & true_members) @ areas, (claims.members | true_members) @ areas
    by_terminal = (claims.members * areas) @ np.eye(len(grammar.terminals))[truth]
    has_main = 2 * by_terminal.max(axis=1) > by_terminal.sum(axis=1)
    return ask(sample.description, claims), Answers(
        terminals=torch.from_numpy(sample.terminals),
        claim_iou=torch.from_numpy(shared / union).float(),
        layout_iou=torch.from_numpy(np.append(shared, 0)[claims.children].sum(axis=1) / union[claims.whole]).float(),
        main_terminal=torch.from_numpy(np.where(has_main, by_terminal.argmax(axis=1), -1)),
    )


def _loss(net: LikelihoodNet, batch: tuple[Question, Answers]) -> Tensor:
    question, answers = batch
    logits = net(question)
    is_group = net.terminal_of[question.label] >= 0
    main = answers.main_terminal[is_group]
    return (
        _balanced_loss(logits.geometry, answers.claim_iou)
        + _balanced_loss(logits.layout, answers.layout_iou)
        + region_loss(logits.group_label, main, torch.ones_like(logits.group_area))
        + 2 * nn.functional.binary_cross_entropy_with_logits(logits.group_area, answers.claim_iou[is_group])
        + region_loss(logits.region_label, answers.terminals, question.shares)
    )


def _balanced_loss(logits: Tensor, iou: Tensor) -> Tensor:
    """The mean cross entropy of the true claims, plus that of the wrong ones."""
    right, wrong = iou > 0.9999, iou <= ALIKE
    on_right, on_wrong = nn.functional.softplus(-logits) * right, nn.functional.softplus(logits) * wrong
    return on_right.sum() / right.sum().clamp(min=1) + on_wrong.sum() / wrong.sum().clamp(min=1)
