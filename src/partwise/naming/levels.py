"""A labelling at a coarser level of its grammar."""

import numpy as np

from partwise.geometry.pieces import components
from partwise.grammar import Grammar
from partwise.shape import Floats, Ints

_TOUCHING = 0.3


def coarser_instances(touch: Floats, terminals: Ints, instance_of: Ints, labels: Ints, grammar: Grammar) -> Ints:
    """(R,) each region's instance of its label, which is its terminal or one above it. `touch` is (R, R).

    An inner label is one part, unless the grammar allows several. Then touching parts with different terminals belong
    together: a drawer's front goes with its sides, and not with the front above it.
    """
    is_one = (labels != grammar.terminal_rows[terminals]) & ~np.isin(grammar.labels, grammar.repeats)[labels]
    together = (labels[:, None] == labels) & (is_one[:, None] | (touch > _TOUCHING) & (terminals[:, None] != terminals))
    first, second = instance_of[np.array(np.nonzero(together))]
    return components(instance_of.max() + 1, first, second)[instance_of]
