"""From a shape's own frame to the Y-up one of glTF and of the pictures, and to a simulator's Z-up metres."""

from dataclasses import replace

import numpy as np

from partwise.errors import PartwiseError
from partwise.geometry.vectors import as_vector, dot, norm, unit
from partwise.parts import Parts, Primitive, Recognition
from partwise.physics import METRES_PER_UNIT, Physics
from partwise.shape import Floats, Shape

# Z-up models face -Y, as in Blender; X-up ones face +Z, as in COLLADA. Both come to face +Z.
_TO_Y_UP = {
    "x": [[0, -1, 0], [1, 0, 0], [0, 0, 1]],
    "y": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "z": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
    "-x": [[0, 1, 0], [-1, 0, 0], [0, 0, 1]],
    "-y": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
    "-z": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
}


def rotation_to_y_up(shape: Shape, up: str | None = None) -> Floats:
    """(3, 3), acting on column vectors. A shape whose up axis is neither given nor declared is taken to be Y-up."""
    return np.array(_TO_Y_UP[up or shape.up or "y"], np.float64)


def rotation_to_view(shape: Shape, found: Recognition | None) -> Floats:
    """To Y up and the front towards +Z, as far as `label` found them or the file declares them."""
    from scipy.spatial.transform import Rotation  # here, so that a plain GLB does not wait for SciPy

    turn = rotation_to_y_up(shape)
    if not found or not found.up:
        return turn
    return Rotation.align_vectors(np.eye(3)[1:], [found.up, found.front or turn[2]], weights=[np.inf, 1])[0].as_matrix()


def rotation_to_z_up(shape: Shape, up: str | None = None) -> Floats:
    return np.array(_TO_Y_UP["z"]).T @ rotation_to_y_up(shape, up)


def metres_per_unit(shape: Shape, physics: Physics) -> float | None:
    """As `physics` gives it, or else as the shape's file declares."""
    if physics.size:
        return physics.size / float(oriented_box_extents(shape).max())
    return METRES_PER_UNIT[physics.units] if physics.units else shape.metres_per_unit


def oriented_box_extents(shape: Shape) -> Floats:
    """(3,) of the box that fits the shape however it is turned, in its own units. Outliers do not count."""
    from partwise.geometry.convex import bounding_box_extents  # here, so that a plain GLB does not wait for SciPy
    from partwise.geometry.outliers import retract_outliers
    from partwise.geometry.reconstruction import statistical_inliers

    shape = retract_outliers(shape)
    sides = bounding_box_extents(
        shape.vertices[statistical_inliers(shape) if shape.is_cloud else np.flatnonzero(np.bincount(shape.corners))]
    )
    if not sides.any():
        raise PartwiseError(f"{shape.name} has no size: all of it is at one place")
    return sides


# MERGED: A fit in the frame that a drawing would use: that of its main plane and axis.

_ANGLE_TOLERANCE_SINE = np.sin(np.radians(2))


def align_to_datum(parts: Parts, shares: Floats) -> Parts:
    """The same parts, with their primitives in the datum frame. `shares` is (parts,): how large each is.

    The largest plane is z = 0, with the material above it. The origin is on the largest round face that stands on
    that plane, or else in the corner of the two largest walls. The largest wall lies along x.
    """
    ranked = [parts.parts[index].primitive for index in np.argsort(-np.round(shares, 6), kind="stable")]
    surfaces = [own for own in ranked if own and own.is_bounded]
    if not surfaces:
        return parts
    origin, turn = _datum_frame(surfaces)

    def moved(own: Primitive | None) -> Primitive | None:
        if own is None or not own.is_bounded:
            return own
        point, axis, across = np.array([np.array(own.point) - origin, own.axis, own.across]) @ turn.T
        if own.type == "cylinder" and own.extent and axis[np.abs(axis).argmax()] < 0:  # Start it from its other end.
            across = across * np.cos(own.sweep) + np.cross(axis, across) * np.sin(own.sweep)
            point, axis = point + axis * sum(own.extent[1]), -axis
        # Adding zero turns -0 into 0.
        return replace(own, point=as_vector(point + 0.0), axis=as_vector(axis + 0.0), across=as_vector(across + 0.0))

    return replace(parts, parts=tuple(replace(part, primitive=moved(part.primitive)) for part in parts.parts))


def _datum_frame(surfaces: list[Primitive]) -> tuple[Floats, Floats]:
    """The origin, and (3, 3) the new axes as rows."""
    points, axes = np.array([own.point for own in surfaces]), np.array([own.axis for own in surfaces])
    kinds, is_round = np.array([own.type for own in surfaces]), np.array([own.sweep > 3.5 for own in surfaces])
    is_plane = kinds == "plane"
    main = is_plane.argmax()
    z, origin = -axes[main] if is_plane[main] else axes[main], points[main]
    is_post = ~is_plane & (kinds != "sphere") & (norm(np.cross(axes, z)) < _ANGLE_TOLERANCE_SINE)
    feet = points[is_post] + axes[is_post] * ((origin - points[is_post]) @ z / (axes[is_post] @ z))[:, None]
    walls = np.flatnonzero(is_plane & (np.abs(axes @ z) < _ANGLE_TOLERANCE_SINE))
    if is_round[is_post].any():
        origin = feet[is_round[is_post].argmax()]
    elif len(walls) and len(others := walls[np.abs(axes[walls] @ axes[walls[0]]) < 0.8]):
        corner = [main, walls[0], others[0]]
        origin = np.linalg.solve(axes[corner], dot(axes[corner], points[corner]))

    spokes = (feet - origin)[norm(feet - origin) > 0.01 * np.ptp(points, axis=0).max()]
    x = np.cross(z, axes[walls[0]]) if len(walls) else spokes[0] if len(spokes) else np.array(surfaces[main].across)
    x = unit(x - z * (x @ z))
    return origin, np.array([x, np.cross(z, x), z])
