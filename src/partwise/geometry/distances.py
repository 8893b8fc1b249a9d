"""How far points are from a primitive."""

import numpy as np

from partwise.geometry.vectors import norm, unit
from partwise.primitives import Primitive
from partwise.shape import Floats


def distances_from(primitive: Primitive, points: Floats) -> Floats:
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
