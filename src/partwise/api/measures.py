"""How much of a shape each face, point or part is."""

import numpy as np

from partwise.geometry.triangles import face_areas
from partwise.parts import Parts
from partwise.shape import Floats, Shape


def element_weights(shape: Shape) -> Floats:
    """(elements,) each face's area, or 1 for each point that has a position."""
    return shape.is_finite.astype(np.float64) if shape.is_cloud else face_areas(shape)


def part_shares(shape: Shape, parts: Parts) -> Floats:
    """(parts,) from 0 to 1, of the area or of the points that have a position."""
    totals = np.bincount(parts.part_of, element_weights(shape), len(parts.parts))
    return totals / (totals.sum() or 1)
