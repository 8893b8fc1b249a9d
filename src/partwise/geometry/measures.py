"""How much of a shape each part is."""

import numpy as np

from partwise.geometry.triangles import element_weights
from partwise.geometry.vectors import norm, unit
from partwise.parts import Parts, Primitive
from partwise.shape import Floats, Shape


def part_fractions(shape: Shape, parts: Parts) -> Floats:
    """(parts,) from 0 to 1, of the area or of the points that have a position. Spikes add no area."""
    from partwise.geometry.outliers import retract_outliers  # here, so that a plain GLB does not wait for SciPy

    totals = np.bincount(parts.part_of, element_weights(retract_outliers(shape)), len(parts.parts))
    return totals / (totals.sum() or 1)


# MERGED: How far points are from a primitive.


def primitive_distances(primitive: Primitive, points: Floats) -> Floats:
    """(N,) unsigned, from the whole of an exact surface, whatever its extent."""
    offsets, radius = points - np.array(primitive.point), primitive.radius or 0.0
    if primitive.type == "sphere":
        return np.abs(norm(offsets) - radius)
    axis = unit(np.array(primitive.axis))
    heights, reaches = offsets @ axis, norm(np.cross(offsets, axis))
    if primitive.type == "plane":
        return np.abs(heights)
    if primitive.type == "torus":
        return np.abs(np.hypot(reaches - radius, heights) - (primitive.minor_radius or 0.0))
    slope = primitive.half_angle or 0.0
    return np.abs((reaches - radius) * np.cos(slope) - heights * np.sin(slope))
