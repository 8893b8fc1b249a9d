"""How much of a shape each part is."""

import numpy as np

from partwise.geometry.triangles import element_weights
from partwise.parts import Parts
from partwise.shape import Floats, Shape


def part_shares(shape: Shape, parts: Parts) -> Floats:
    """(parts,) from 0 to 1, of the area or of the points that have a position. Spikes add no area."""
    from partwise.geometry.outliers import without_outliers  # here, so that a plain GLB does not wait for SciPy

    totals = np.bincount(parts.part_of, element_weights(without_outliers(shape)), len(parts.parts))
    return totals / (totals.sum() or 1)
