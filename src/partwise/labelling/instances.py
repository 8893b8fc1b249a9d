"""Group regions of one terminal into instances: a door is one part with its handle, but not with the door beside it."""

import numpy as np

from partwise.geometry.grouping import component_labels
from partwise.grammar import Grammar
from partwise.labelling.features import PAIRWISE_FEATURES, RegionFeatures
from partwise.nn.forest import Forest
from partwise.shape import Floats, Ints

_SIZE_FEATURES = 9
"""A region's first features are the sides of its boxes."""


def pair_feature_count(grammar: Grammar) -> int:
    return PAIRWISE_FEATURES + 2 * _SIZE_FEATURES + len(grammar.labels)


def find_instances(joiner: Forest, description: RegionFeatures, terminals: Ints, grammar: Grammar) -> Ints:
    """(R,) the instance of each region, counted from 0."""
    larger, smaller, pairs = adjacent_pair_features(description, terminals, grammar)
    sureness = joiner.predict_proba(pairs, 2)[:, 1]
    # A region joins only its surest larger neighbour, so a hinge between two doors cannot make them one.
    ranked = np.argsort(-sureness, kind="stable")
    surest = ranked[np.unique(smaller[ranked], return_index=True)[1]]
    surest = surest[sureness[surest] > 0.5]
    return component_labels(len(terminals), larger[surest], smaller[surest])


def adjacent_pair_features(description: RegionFeatures, terminals: Ints, grammar: Grammar) -> tuple[Ints, Ints, Floats]:
    """The larger and the smaller region of each touching pair of one terminal, and (pairs, pair_width) features."""
    rank = np.argsort(np.argsort(-description.area_fractions, kind="stable"))
    alike = (terminals[:, None] == terminals) & (terminals >= 0)
    larger, smaller = np.nonzero(alike & (description.contact > 0.1) & (rank[:, None] < rank))
    sizes = description.unary[:, :_SIZE_FEATURES]
    columns = description.pairwise[larger, smaller], sizes[larger], sizes[smaller], grammar.covers.T[terminals[larger]]
    return larger, smaller, np.column_stack(columns).astype(np.float32)


# MERGED: A labelling at a coarser level of its grammar.

_MIN_CONTACT = 0.3


def coarsen_instances(touch: Floats, terminals: Ints, instance_of: Ints, labels: Ints, grammar: Grammar) -> Ints:
    """(R,) each region's instance of its label, which is its terminal or one above it. `touch` is (R, R).

    An inner label is one part, unless the grammar allows several. Then touching parts with different terminals belong
    together: a drawer's front goes with its sides, and not with the front above it.
    """
    is_one = (labels != grammar.terminal_rows[terminals]) & ~np.isin(grammar.labels, grammar.repeats)[labels]
    together = (labels[:, None] == labels) & (
        is_one[:, None] | (touch > _MIN_CONTACT) & (terminals[:, None] != terminals)
    )
    first, second = instance_of[np.array(np.nonzero(together))]
    return component_labels(instance_of.max() + 1, first, second)[instance_of]
