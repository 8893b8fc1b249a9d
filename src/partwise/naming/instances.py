"""Group regions of one terminal into instances: a door is one part with its handle, but not with the door beside it."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from partwise.geometry.pieces import components
from partwise.grammar import Grammar
from partwise.naming.features import RELATIONS, Description
from partwise.naming.samples import Sample
from partwise.nets.forest import Forest
from partwise.shape import Floats, Ints

TREES, LEAVES, MOST_PAIRS = 16, 300, 12_000
_SIZE_FEATURES = 9
"""A region's first features are the sides of its boxes."""


def pair_width(grammar: Grammar) -> int:
    return RELATIONS + 2 * _SIZE_FEATURES + len(grammar.labels)


def train_joiner(samples: Sequence[Sample], grammar: Grammar, rng: Generator) -> Forest:
    """A forest that tells whether two touching regions of one terminal are one instance."""
    # One pair that stays apart, so that there is a forest even if no two such regions ever touch.
    rows, joined = [np.zeros((1, pair_width(grammar)), np.float32)], [np.zeros(1, bool)]
    for sample in samples:
        larger, smaller, pairs = _touching_pairs(sample.description, sample.terminals, grammar)
        rows.append(pairs)
        joined.append(sample.parts[larger] == sample.parts[smaller])
    classes = np.concatenate(joined).astype(np.int64)
    chosen = rng.permutation(len(classes))[:MOST_PAIRS]
    seed = int(rng.integers(1 << 31))
    return Forest.grow(np.concatenate(rows)[chosen], classes[chosen], np.ones(len(chosen)), TREES, LEAVES, seed)


def find_instances(joiner: Forest, description: Description, terminals: Ints, grammar: Grammar) -> Ints:
    """(R,) the instance of each region, counted from 0."""
    larger, smaller, pairs = _touching_pairs(description, terminals, grammar)
    sureness = joiner.votes(pairs, 2)[:, 1]
    # A region joins only its surest larger neighbour, so a hinge between two doors cannot make them one.
    ranked = np.argsort(-sureness, kind="stable")
    surest = ranked[np.unique(smaller[ranked], return_index=True)[1]]
    surest = surest[sureness[surest] > 0.5]
    return components(len(terminals), larger[surest], smaller[surest])


def _touching_pairs(description: Description, terminals: Ints, grammar: Grammar) -> tuple[Ints, Ints, Floats]:
    """The larger and the smaller region of each touching pair of one terminal, and (pairs, pair_width) features."""
    rank = np.argsort(np.argsort(-description.shares, kind="stable"))
    alike = (terminals[:, None] == terminals) & (terminals >= 0)
    larger, smaller = np.nonzero(alike & (description.touch > 0.1) & (rank[:, None] < rank))
    sizes = description.features[:, :_SIZE_FEATURES]
    columns = description.relations[larger, smaller], sizes[larger], sizes[smaller], grammar.covers.T[terminals[larger]]
    return larger, smaller, np.column_stack(columns).astype(np.float32)
