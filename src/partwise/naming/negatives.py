"""The paper's six kinds of wrong answer, which teach the likelihoods what a right one looks like.

Each is a labelling (R,). The five that concern a single label give -1 to the regions outside it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from partwise.grammar import Grammar
from partwise.shape import Bools, Floats, Ints

_CHANGED_COUNTS = np.array([1, 2, 3, 4, 5, 0, 0, 0, 0, 0, 0])
_CHANGED_SHARES = np.array([0, 0, 0, 0, 0, 0.1, 0.2, 0.3, 0.4, 0.5, 1])


class Target(NamedTuple):
    """One label on one shape: the true labelling (R,), the regions (R,) under the label, and the terminals under it."""

    truth: Ints
    inside: Bools
    terminals: Ints


def perturbed(truth: Ints, count: int, grammar: Grammar, rng: Generator) -> Ints:
    """(count, R) labellings with from one region to all of them moved, most often to a terminal nearby in the tree."""
    nearness = grammar.distances.max() + 1 - grammar.distances
    np.fill_diagonal(nearness, 0)
    noise = rng.gumbel(size=(count, len(truth), len(nearness)))
    moved = (np.log(nearness[truth] + 1e-9) + noise).argmax(axis=2)
    level = rng.integers(len(_CHANGED_COUNTS), size=count)
    changes = np.maximum(_CHANGED_COUNTS[level] + np.floor(_CHANGED_SHARES[level] * len(truth)), 1)
    return np.where(rng.random(moved.shape).argsort(axis=1) < changes[:, None], moved, truth)


def with_added_regions(target: Target, rng: Generator) -> Ints:
    return np.where(target.inside, target.truth, only_other_regions(target, rng))


def with_removed_regions(target: Target, rng: Generator) -> Ints:
    return np.where(target.inside & ~_some(target.inside, rng, spare=1), target.truth, -1)


def only_other_regions(target: Target, rng: Generator) -> Ints:
    return np.where(_some(~target.inside, rng), rng.choice(target.terminals, len(target.truth)), -1)


def with_redrawn_children(target: Target, rng: Generator) -> Ints:
    redrawn = rng.choice(target.terminals, len(target.truth))
    return np.where(target.inside, np.where(rng.random(len(redrawn)) < 0.5, redrawn, target.truth), -1)


class _Kind(NamedTuple):
    make: Callable[[Target, Generator], Ints]
    shape_has_label: bool
    chance: float


# Half of all negatives are perturbed labellings. These chances are the means of the paper's two columns.
_KINDS = (
    _Kind(with_added_regions, True, 0.1125),
    _Kind(with_removed_regions, True, 0.1125),
    _Kind(only_other_regions, True, 0.1125),
    _Kind(only_other_regions, False, 0.0375),
    _Kind(with_redrawn_children, True, 0.125),
)


def draw_negatives(truth: Ints, count: int, grammar: Grammar, rng: Generator) -> Ints:
    """Up to (count, R) negatives of all six kinds for the complete labelling `truth`."""
    inside = grammar.covers[:, truth]
    chances: Floats = np.array([kind.chance for kind in _KINDS])
    negatives = list(perturbed(truth, count // 2, grammar, rng))
    for kind in (_KINDS[index] for index in rng.choice(len(_KINDS), count // 2, p=chances / chances.sum())):
        if (labels := np.flatnonzero(inside.any(axis=1) == kind.shape_has_label)).size:
            label = labels[rng.integers(len(labels))]
            negatives.append(kind.make(Target(truth, inside[label], np.flatnonzero(grammar.covers[label])), rng))
    return np.array(negatives)


def _some(among: Bools, rng: Generator, spare: int = 0) -> Bools:
    """A subset of uniform size that leaves at least `spare` out. It is empty only if it has to be."""
    chosen = np.zeros_like(among)
    if (most := among.sum() - spare) > 0:
        chosen[rng.permutation(np.flatnonzero(among))[: rng.integers(1, most + 1)]] = True
    return chosen
