"""From a shape's own frame to the Y-up one of glTF and of the pictures, and to a simulator's Z-up metres."""

import numpy as np

from partwise.errors import PartwiseError
from partwise.parts import Recognition
from partwise.physics import METRES, Physics
from partwise.shape import Floats, Shape

# Z-up models face -Y, as in Blender; X-up ones face +Z, as in COLLADA. Both come to face +Z.
_ROTATIONS = {
    "x": [[0, -1, 0], [1, 0, 0], [0, 0, 1]],
    "y": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "z": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
    "-x": [[0, 1, 0], [-1, 0, 0], [0, 0, 1]],
    "-y": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
    "-z": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
}


def rotation_to_y_up(shape: Shape, up: str | None = None) -> Floats:
    """(3, 3), acting on column vectors. A shape whose up axis is neither given nor declared is taken to be Y-up."""
    return np.array(_ROTATIONS[up or shape.up or "y"], np.float64)


def rotation_to_view(shape: Shape, found: Recognition | None) -> Floats:
    """To Y up and the front towards +Z, as far as `label` found them or the file declares them."""
    from scipy.spatial.transform import Rotation  # here, so that a plain GLB does not wait for SciPy

    turn = rotation_to_y_up(shape)
    if not found or not found.up:
        return turn
    return Rotation.align_vectors(np.eye(3)[1:], [found.up, found.front or turn[2]], weights=[np.inf, 1])[0].as_matrix()


def rotation_to_z_up(shape: Shape, up: str | None = None) -> Floats:
    return np.array(_ROTATIONS["z"]).T @ rotation_to_y_up(shape, up)


def metres_per_unit(shape: Shape, physics: Physics) -> float | None:
    """As `physics` gives it, or else as the shape's file declares."""
    if physics.size:
        return physics.size / float(sides_of(shape).max())
    return METRES[physics.units] if physics.units else shape.metres_per_unit


def sides_of(shape: Shape) -> Floats:
    """(3,) of the box that fits the shape however it is turned, in its own units. Outliers do not count."""
    from partwise.geometry.hulls import box_sides  # here, so that a plain GLB does not wait for SciPy
    from partwise.geometry.outliers import without_outliers
    from partwise.geometry.skins import surface_points

    shape = without_outliers(shape)
    sides = box_sides(
        shape.vertices[surface_points(shape) if shape.is_cloud else np.flatnonzero(np.bincount(shape.corners))]
    )
    if not sides.any():
        raise PartwiseError(f"{shape.name} has no size: all of it is at one place")
    return sides
