"""Coordinate frames and units of the outputs: Y up for glTF and pictures, Z up for simulators, and a fit's datum."""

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
_ANGLE_TOLERANCE_SINE = np.sin(np.radians(2))
_MIN_ROUND_SWEEP = 3.5  # radians
_MAX_CORNER_COSINE = 0.8  # between the normals of two side planes that make a corner
_MIN_AXIS_OFFSET = 0.01  # of the size, for a second axis to set the direction of x


def rotation_to_y_up(shape: Shape, up: str | None = None) -> Floats:
    """(3, 3), acting on column vectors. A shape whose up axis is neither given nor declared is taken to be Y-up."""
    return np.array(_TO_Y_UP[up or shape.up or "y"], np.float64)


def rotation_to_z_up(shape: Shape, up: str | None = None) -> Floats:
    return np.array(_TO_Y_UP["z"]).T @ rotation_to_y_up(shape, up)


def rotation_to_view(shape: Shape, recognition: Recognition | None) -> Floats:
    """(3, 3) to Y up and the front towards +Z, as far as `label` found them or the file declares them."""
    declared = rotation_to_y_up(shape)
    if not recognition or not recognition.up:
        return declared
    from scipy.spatial.transform import Rotation  # here, so that a plain GLB does not wait for SciPy

    axes = [recognition.up, recognition.front or declared[2]]
    return Rotation.align_vectors(np.eye(3)[1:], axes, weights=[np.inf, 1])[0].as_matrix()


def metres_per_unit(shape: Shape, physics: Physics) -> float | None:
    """The scale that `physics` gives, or else the one that the shape's file declares."""
    if physics.size:
        return physics.size / float(oriented_box_extents(shape).max())
    return METRES_PER_UNIT[physics.units] if physics.units else shape.metres_per_unit


def oriented_box_extents(shape: Shape) -> Floats:
    """(3,) sides of the oriented bounding box, in the shape's units. Outliers do not count."""
    from partwise.geometry.convex import bounding_box_extents  # here, so that a plain GLB does not wait for SciPy
    from partwise.geometry.outliers import retract_outliers
    from partwise.geometry.reconstruction import statistical_inliers

    shape = retract_outliers(shape)
    used = statistical_inliers(shape) if shape.is_cloud else np.flatnonzero(np.bincount(shape.corners))
    if not (sides := bounding_box_extents(shape.vertices[used])).any():
        raise PartwiseError(f"{shape.name} has no size: all of it is at one place")
    return sides


def align_to_datum(parts: Parts, fractions: Floats) -> Parts:
    """Transform the primitives into the datum frame of a drawing. `fractions` is (parts,), of the area.

    The largest plane is z = 0, with the material above it. The origin is on the axis of the largest round face that
    is perpendicular to that plane, or else in the corner of the two largest side planes. The largest lies along x.
    """
    ranked = [parts.parts[index].primitive for index in np.argsort(-np.round(fractions, 6), kind="stable")]
    if not (surfaces := [surface for surface in ranked if surface and surface.is_bounded]):
        return parts
    origin, rotation = _datum_frame(surfaces)

    def transform(surface: Primitive | None) -> Primitive | None:
        if surface is None or not surface.is_bounded:
            return surface
        point, axis, across = np.array([np.array(surface.point) - origin, surface.axis, surface.across]) @ rotation.T
        if surface.type == "cylinder" and surface.extent and axis[np.abs(axis).argmax()] < 0:  # Start at its other end.
            across = across * np.cos(surface.sweep) + np.cross(axis, across) * np.sin(surface.sweep)
            point, axis = point + axis * sum(surface.extent[1]), -axis
        point, axis, across = (as_vector(vector + 0.0) for vector in (point, axis, across))  # with no -0
        return replace(surface, point=point, axis=axis, across=across)

    return replace(parts, parts=tuple(replace(part, primitive=transform(part.primitive)) for part in parts.parts))


def _datum_frame(surfaces: list[Primitive]) -> tuple[Floats, Floats]:
    """The origin, and (3, 3) the new axes as rows, from surfaces in descending order of area."""
    fields = [(surface.point, surface.axis, surface.type, surface.sweep) for surface in surfaces]
    points, axes, kinds, sweeps = map(np.array, zip(*fields, strict=True))
    is_plane, is_round = kinds == "plane", sweeps > _MIN_ROUND_SWEEP
    main = is_plane.argmax()
    z, origin = -axes[main] if is_plane[main] else axes[main], points[main]
    upright = ~is_plane & (kinds != "sphere") & (norm(np.cross(axes, z)) < _ANGLE_TOLERANCE_SINE)
    feet = points[upright] + axes[upright] * ((origin - points[upright]) @ z / (axes[upright] @ z))[:, None]
    sides = np.flatnonzero(is_plane & (np.abs(axes @ z) < _ANGLE_TOLERANCE_SINE))
    if is_round[upright].any():
        origin = feet[is_round[upright].argmax()]
    elif len(sides) and len(crossing := sides[np.abs(axes[sides] @ axes[sides[0]]) < _MAX_CORNER_COSINE]):
        corner = [main, sides[0], crossing[0]]
        origin = np.linalg.solve(axes[corner], dot(axes[corner], points[corner]))

    offsets = (feet - origin)[norm(feet - origin) > _MIN_AXIS_OFFSET * np.ptp(points, axis=0).max()]
    x = np.cross(z, axes[sides[0]]) if len(sides) else offsets[0] if len(offsets) else np.array(surfaces[main].across)
    x = unit(x - z * (x @ z))
    return origin, np.array([x, np.cross(z, x), z])
