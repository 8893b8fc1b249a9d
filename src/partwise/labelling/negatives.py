"""Negative sampling for the likelihoods: NGSP's six kinds of wrong labelling.

The five kinds that concern a single label give -1 to the regions outside it.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from partwise.grammar import Grammar
from partwise.shape import Bools, Ints

MAX_NEGATIVE_OVERLAP = 0.95
"""Regions that agree with the truth on more of their area than this are no negative."""
# How many regions a perturbed labelling changes: the paper's eleven levels, each a count or a fraction.
_CHANGED_COUNTS = np.array([1, 2, 3, 4, 5, 0, 0, 0, 0, 0, 0])
_CHANGED_FRACTIONS = np.array([0, 0, 0, 0, 0, 0.1, 0.2, 0.3, 0.4, 0.5, 1])


class PositiveExample(NamedTuple):
    """One label on one shape: the true labelling, the (R,) regions under the label, and the terminals under it."""

    truth: Ints
    inside: Bools
    terminals: Ints


def perturb_labelling(truth: Ints, count: int, grammar: Grammar, rng: Generator) -> Ints:
    """(count, R) labellings with from one region to all of them changed, most often to a terminal near in the tree."""
    nearness = grammar.distances.max() + 1 - grammar.distances
    np.fill_diagonal(nearness, 0)
    changed = (np.log(nearness[truth] + 1e-9) + rng.gumbel(size=(count, len(truth), len(nearness)))).argmax(axis=2)
    level = rng.integers(len(_CHANGED_COUNTS), size=count)
    changes = np.maximum(_CHANGED_COUNTS[level] + np.floor(_CHANGED_FRACTIONS[level] * len(truth)), 1)
    return np.where(rng.random(changed.shape).argsort(axis=1) < changes[:, None], changed, truth)


def add_regions(positive: PositiveExample, rng: Generator) -> Ints:
    return np.where(positive.inside, positive.truth, pick_outside_regions(positive, rng))


def remove_regions(positive: PositiveExample, rng: Generator) -> Ints:
    return np.where(positive.inside & ~_random_subset(positive.inside, rng, spare=1), positive.truth, -1)


def pick_outside_regions(positive: PositiveExample, rng: Generator) -> Ints:
    return np.where(_random_subset(~positive.inside, rng), rng.choice(positive.terminals, len(positive.truth)), -1)


def resample_children(positive: PositiveExample, rng: Generator) -> Ints:
    redrawn = rng.choice(positive.terminals, len(positive.truth))
    return np.where(positive.inside, np.where(rng.random(len(redrawn)) < 0.5, redrawn, positive.truth), -1)


LABEL_NEGATIVES = add_regions, remove_regions, pick_outside_regions, pick_outside_regions, resample_children
"""The fourth is for a shape that lacks the label."""
KIND_PROBABILITIES = np.array([[0.5, 0.15, 0.15, 0.15, 0.05, 0], [0.5, 0.075, 0.075, 0.075, 0.025, 0.25]])
"""The paper's, for geometry and for layout: of a perturbed labelling, and then of each of LABEL_NEGATIVES."""


def sample_negatives(truth: Ints, count: int, grammar: Grammar, rng: Generator) -> Ints:
    """(count, R) negatives of all six kinds for the complete labelling `truth`. Half are perturbed labellings."""
    inside = grammar.covers[:, truth]
    regions, terminals = inside.sum(axis=1), grammar.covers.sum(axis=1)
    is_partial = (regions > 0) & (regions < len(truth))
    applies = np.array([is_partial, regions > 1, is_partial, regions == 0, (regions > 0) & (terminals > 1)])
    weights = KIND_PROBABILITIES[:, 1:].mean(axis=0) * applies.any(axis=1)
    negatives = list(perturb_labelling(truth, count - count // 2, grammar, rng))
    for kind in rng.choice(len(weights), count // 2, p=weights / weights.sum()):
        label = rng.choice(np.flatnonzero(applies[kind]))
        positive = PositiveExample(truth, inside[label], np.flatnonzero(grammar.covers[label]))
        negatives.append(LABEL_NEGATIVES[kind](positive, rng))
    return np.array(negatives)


def _random_subset(among: Bools, rng: Generator, spare: int = 0) -> Bools:
    """A subset of uniform size that leaves at least `spare` out. It is empty only if it has to be."""
    chosen = np.zeros_like(among)
    if (max_size := among.sum() - spare) > 0:
        chosen[rng.permutation(np.flatnonzero(among))[: rng.integers(1, max_size + 1)]] = True
    return chosen
