"""From a shape's own frame to the Y-up one of glTF and of the pictures."""

import numpy as np

from partwise.shape import Floats, Shape

# Z-up models face -Y, as in Blender; X-up ones face +Z, as in COLLADA. Both come to face +Z.
_ROTATIONS = {
    "x": [[0, -1, 0], [1, 0, 0], [0, 0, 1]],
    "y": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "z": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
}


def rotation_to_y_up(shape: Shape) -> Floats:
    """(3, 3), acting on column vectors. A shape that declares no up axis is taken to be Y-up already."""
    return np.array(_ROTATIONS[shape.up or "y"], np.float64)
