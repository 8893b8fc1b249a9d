"""The paper's six kinds of wrong answer, which teach the likelihoods what a right one looks like.

Each is a labelling (R,). The five that concern a single label give -1 to the regions outside it.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from partwise.grammar import Grammar
from partwise.shape import Bools, Ints

# How many regions a perturbed labelling changes: the paper's eleven levels, each a count or a share.
_CHANGED_COUNTS = np.array([1, 2, 3, 4, 5, 0, 0, 0, 0, 0, 0])
_CHANGED_FRACTIONS = np.array([0, 0, 0, 0, 0, 0.1, 0.2, 0.3, 0.4, 0.5, 1])


class PositiveExample(NamedTuple):
    """One label on one shape: the true labelling (R,), the regions (R,) under the label, and the terminals under it."""

    truth: Ints
    inside: Bools
    terminals: Ints


def perturb_labelling(truth: Ints, count: int, grammar: Grammar, rng: Generator) -> Ints:
    """(count, R) labellings with from one region to all of them moved, most often to a terminal nearby in the tree."""
    nearness = grammar.distances.max() + 1 - grammar.distances
    np.fill_diagonal(nearness, 0)
    noise = rng.gumbel(size=(count, len(truth), len(nearness)))
    moved = (np.log(nearness[truth] + 1e-9) + noise).argmax(axis=2)
    level = rng.integers(len(_CHANGED_COUNTS), size=count)
    changes = np.maximum(_CHANGED_COUNTS[level] + np.floor(_CHANGED_FRACTIONS[level] * len(truth)), 1)
    return np.where(rng.random(moved.shape).argsort(axis=1) < changes[:, None], moved, truth)


def add_regions(target: PositiveExample, rng: Generator) -> Ints:
    return np.where(target.inside, target.truth, pick_outside_regions(target, rng))


def remove_regions(target: PositiveExample, rng: Generator) -> Ints:
    return np.where(target.inside & ~_random_subset(target.inside, rng, spare=1), target.truth, -1)


def pick_outside_regions(target: PositiveExample, rng: Generator) -> Ints:
    return np.where(_random_subset(~target.inside, rng), rng.choice(target.terminals, len(target.truth)), -1)


def resample_children(target: PositiveExample, rng: Generator) -> Ints:
    redrawn = rng.choice(target.terminals, len(target.truth))
    return np.where(target.inside, np.where(rng.random(len(redrawn)) < 0.5, redrawn, target.truth), -1)


def sample_negatives(truth: Ints, count: int, grammar: Grammar, rng: Generator) -> Ints:
    """(count, R) negatives of all six kinds for the complete labelling `truth`. Half are perturbed labellings."""
    inside = grammar.covers[:, truth]
    regions, terminals = inside.sum(axis=1), grammar.covers.sum(axis=1)
    leaves_some_out = (regions > 0) & (regions < len(truth))
    # Each kind, the labels that it can change, and the mean of its chances for geometry and layout in the paper.
    kinds = [
        (add_regions, leaves_some_out, 0.1125),
        (remove_regions, regions > 1, 0.1125),
        (pick_outside_regions, leaves_some_out, 0.1125),
        (pick_outside_regions, regions == 0, 0.0375),  # Regions of a shape that lacks the label.
        (resample_children, (regions > 0) & (terminals > 1), 0.125),
    ]
    chances = np.array([chance * labels.any() for _, labels, chance in kinds])
    negatives = list(perturb_labelling(truth, count - count // 2, grammar, rng))
    for make, labels, _ in (kinds[index] for index in rng.choice(len(kinds), count // 2, p=chances / chances.sum())):
        label = rng.choice(np.flatnonzero(labels))
        negatives.append(make(PositiveExample(truth, inside[label], np.flatnonzero(grammar.covers[label])), rng))
    return np.array(negatives)


def _random_subset(among: Bools, rng: Generator, spare: int = 0) -> Bools:
    """A subset of uniform size that leaves at least `spare` out. It is empty only if it has to be."""
    chosen = np.zeros_like(among)
    if (most := among.sum() - spare) > 0:
        chosen[rng.permutation(np.flatnonzero(among))[: rng.integers(1, most + 1)]] = True
    return chosen
