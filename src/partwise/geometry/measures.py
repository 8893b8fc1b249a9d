"""Measures of a result: each part's fraction of the shape, and distances from a primitive."""

import numpy as np

from partwise.geometry.outliers import retract_outliers
from partwise.geometry.triangles import element_weights
from partwise.geometry.vectors import norm, unit
from partwise.parts import Parts, Primitive
from partwise.shape import Floats, Shape


def part_fractions(shape: Shape, parts: Parts) -> Floats:
    """(parts,) fractions of the area, or of the points that have a position. Spikes add no area."""
    totals = np.bincount(parts.part_of, element_weights(retract_outliers(shape)), len(parts.parts))
    return totals / (totals.sum() or 1)


def primitive_distances(primitive: Primitive, points: Floats) -> Floats:
    """(N,) unsigned distances of (N, 3) points from the whole of an exact surface, whatever its extent."""
    offsets, radius = points - np.array(primitive.point), primitive.radius or 0.0
    if primitive.type == "sphere":
        return np.abs(norm(offsets) - radius)
    axis = unit(np.array(primitive.axis))
    heights, radii = offsets @ axis, norm(np.cross(offsets, axis))
    if primitive.type == "plane":
        return np.abs(heights)
    if primitive.type == "torus":
        return np.abs(np.hypot(radii - radius, heights) - (primitive.minor_radius or 0.0))
    angle = primitive.half_angle or 0.0
    return np.abs((radii - radius) * np.cos(angle) - heights * np.sin(angle))
