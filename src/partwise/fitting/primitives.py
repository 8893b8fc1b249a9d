"""The five analytic surfaces: their parameter vectors, their signed distances, and their extents on a fitted face."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.spatial import ConvexHull

from partwise.geometry.jit import axpy3, dot3, get_row3, jit_cached, jit_inline, scale3, set_row3, sub3
from partwise.geometry.normalisation import Normalisation
from partwise.geometry.sampling import subsample
from partwise.geometry.vectors import norm, unit
from partwise.parts import BOSS, FREEFORM, HOLE, PRIMITIVE_PARAMETERS, PRIMITIVE_TYPES, Interval, Primitive
from partwise.shape import Floats, Ints, Vector

KIND, POINT, AXIS, RADIUS, BEND, PARAM_COUNT = 0, slice(1, 4), slice(4, 7), 7, 8, 9
PLANE, CYLINDER, CONE, SPHERE, TORUS = range(5)  # The values of KIND, in the order of `PRIMITIVE_TYPES`.
DEGREES_OF_FREEDOM = np.array([3, 5, 6, 4, 7])
_MAX_EXTENT_POINTS, _MAX_HULL_EDGES = 20_000, 200
_END_PLANE_COSINE = 0.9998
_POLE_MARGIN = math.radians(6)
_MIN_EXTENT = 1e-8

SurfaceParams: TypeAlias = Floats
"""(PARAM_COUNT,) in the columns above, so that compiled code can read it. Several surfaces are (S, PARAM_COUNT).

A cone's POINT is not its apex but any point of its axis, and its RADIUS is the one there, so that a cylinder is no
singularity. BEND is a cone's signed half angle, or a torus's minor radius.
"""
UnpackedSurface: TypeAlias = tuple[int, Vector, Vector, float, float, float]
"""Kind, point, axis, radius, and then the sine and cosine of a cone's half angle, or else BEND twice."""


class FittedFace(NamedTuple):
    """A connected face of a mesh or a cloud, in normalised coordinates."""

    surface: SurfaceParams | None  # None if it is freeform.
    points: Floats  # (N, 3) a cloud's points, or a mesh's vertices.
    std: float = 0.0  # The expected standard deviation of their residuals.
    outward: int = 1  # 1 if the surface's normal points out of the material, and else -1.
    edge_midpoints: Floats | None = None  # (M, 3) for a mesh.
    exact_vertices: Floats | None = None  # Those of a mesh's that are on the surface. A cut leaves others on facets.


class FitResult(NamedTuple):
    """All of a shape's faces."""

    faces: list[FittedFace]
    face_of: Ints  # (elements,) the face of each of the file's polygons or points, or -1 for a point on none.
    normalisation: Normalisation
    boundary_margin: float = 0.0  # How far short of its true edge a face's points may stop. For a mesh it is 0.


@jit_inline
def pack_surface(kind: int, point: Vector, axis: Vector, radius: float, bend: float) -> SurfaceParams:
    return np.array((float(kind), point[0], point[1], point[2], axis[0], axis[1], axis[2], radius, bend))


@jit_inline
def unpack_surface(surface: SurfaceParams) -> UnpackedSurface:
    kind, bend = int(surface[KIND]), surface[BEND]
    sine, cosine = (math.sin(bend), math.cos(bend)) if kind == CONE else (bend, bend)
    point, axis = (surface[1], surface[2], surface[3]), (surface[4], surface[5], surface[6])
    return kind, point, axis, surface[RADIUS], sine, cosine


@jit_inline
def signed_distance(surface: UnpackedSurface, point: Vector) -> tuple[float, Vector]:
    """The signed distance of a point, and its gradient: the unit normal that points away from the axis or centre."""
    kind, origin, axis, radius, sine, cosine = surface
    offset = sub3(point, origin)
    height = dot3(offset, axis)
    if kind == PLANE:
        return height, axis
    radial = offset if kind == SPHERE else axpy3(offset, axis, -height)
    length = math.sqrt(dot3(radial, radial)) + 1e-100
    excess, radial = length - radius, scale3(radial, 1 / length)
    if kind == CONE:
        return excess * cosine - height * sine, axpy3(scale3(radial, cosine), axis, -sine)
    if kind == TORUS:
        from_spine, minor_radius = math.sqrt(excess * excess + height * height) + 1e-100, sine
        return from_spine - minor_radius, axpy3(scale3(radial, excess / from_spine), axis, height / from_spine)
    return excess, radial


@jit_cached
def signed_distances(surface: SurfaceParams, points: Floats) -> tuple[Floats, Floats]:
    """`signed_distance` for (N, 3) points: (N,) distances and (N, 3) normals."""
    distances, normals, unpacked = np.empty(len(points)), np.empty((len(points), 3)), unpack_surface(surface)
    for i in range(len(points)):
        distances[i], normal = signed_distance(unpacked, get_row3(points, i))
        set_row3(normals, i, normal)
    return distances, normals


def abs_distances(surface: SurfaceParams, points: Floats) -> Floats:
    return np.abs(signed_distances(surface, points)[0])


@jit_cached
def assigned_distances(surfaces: Floats, labels: Ints, points: Floats) -> tuple[Floats, Floats]:
    """As `signed_distances`, from the surface that each of (N,) labels picks. A label of -1 gives zeros."""
    distances, normals = np.zeros(len(points)), np.zeros((len(points), 3))
    for i in range(len(points)):
        if labels[i] >= 0:
            distances[i], normal = signed_distance(unpack_surface(surfaces[labels[i]]), get_row3(points, i))
            set_row3(normals, i, normal)
    return distances, normals


def to_primitives(result: FitResult) -> list[Primitive]:
    """Each face's parameters and extent as CAD states them, in the file's frame and units."""
    planes = [face.surface for face in result.faces if face.surface is not None and face.surface[KIND] == PLANE]
    end_planes = np.reshape(planes if result.boundary_margin else [], (-1, PARAM_COUNT))
    return [_to_primitive(face, result, end_planes) for face in result.faces]


def _to_primitive(face: FittedFace, result: FitResult, end_planes: Floats) -> Primitive:
    if (surface := face.surface) is None:
        return Primitive(FREEFORM)
    kind, scale, margin = int(surface[KIND]), result.normalisation.scale, result.boundary_margin
    distances, normals = signed_distances(surface, face.points)
    if face.edge_midpoints is None:
        points = subsample(face.points - normals * distances[:, None], _MAX_EXTENT_POINTS)
    else:
        points = np.vstack([face.points, face.edge_midpoints])
    origin, axis = _origin_and_axis(surface, face.outward, points)
    x_axis = _min_area_rectangle_axis(axis, points) if kind == PLANE else _perpendicular(axis)
    y_axis = np.cross(axis, x_axis)
    x, y, heights = np.array([x_axis, y_axis, axis]) @ (points - origin).T
    radii, is_cloud = np.hypot(x, y), face.edge_midpoints is None

    if kind == PLANE:
        origin = origin + x_axis * ((x.min() + x.max()) / 2) + y_axis * ((y.min() + y.max()) / 2)
        u, v = ((-scale * length / 2, scale * length / 2) for length in (np.ptp(x), np.ptp(y)))
    else:
        start, sweep = _angular_extent(np.arctan2(y, x)[radii > 1e-3 * radii.max()], is_cloud)
        x_axis, u = x_axis * math.cos(start) + y_axis * math.sin(start), (0.0, sweep)
        if kind in (CYLINDER, CONE):
            low, high = _axial_extent(heights, origin, axis, end_planes, margin)
            if kind == CYLINDER:
                origin, low, high = origin + axis * low, 0.0, high - low
            v = scale * (low if low > margin + 1e-5 else 0.0), scale * high
        elif kind == SPHERE:
            v = _latitude_extent(np.arctan2(heights, radii), (2 * margin + 1e-6) / surface[RADIUS])
        else:
            start, sweep = _angular_extent(np.arctan2(heights, radii - surface[RADIUS]), is_cloud)
            v = start, start + sweep

    if min(np.ptp(u) / (scale if kind == PLANE else 1), np.ptp(v) / (scale if kind <= CONE else 1)) < _MIN_EXTENT:
        return Primitive(FREEFORM)  # Points on a curve are on many surfaces.
    type_name, bend = PRIMITIVE_TYPES[kind], surface[BEND]
    sizes = {"radius": scale * surface[RADIUS], "minor_radius": scale * bend, "half_angle": abs(bend)}
    return Primitive(
        type_name,
        _python_floats(result.normalisation.centre + scale * origin),
        _python_floats(axis),
        rms=scale * math.sqrt(np.mean(distances**2)),
        side=None if kind == PLANE else BOSS if face.outward > 0 else HOLE,
        across=_python_floats(x_axis),
        extent=(_python_floats(u), _python_floats(v)),
        **{name: _python_floats(size) for name, size in sizes.items() if name in PRIMITIVE_PARAMETERS[type_name]},
    )


def _python_floats(numbers: Any) -> Any:
    """A float or a tuple of floats, with no negative zero."""
    listed = (np.asarray(numbers, np.float64) + 0.0).tolist()
    return tuple(listed) if isinstance(listed, list) else listed


def _origin_and_axis(surface: SurfaceParams, outward: int, points: Floats) -> tuple[Floats, Floats]:
    """A plane's axis points outwards, and a cone's from its apex. Any other's largest component is positive."""
    origin, axis = surface[POINT], surface[AXIS]
    if surface[KIND] == PLANE:
        return origin, axis * outward
    if surface[KIND] == CONE:
        return origin - axis * surface[RADIUS] / math.tan(surface[BEND]), axis * np.sign(surface[BEND])
    if surface[KIND] == SPHERE:  # The axis of a cap or a belt is the principal axis whose moment is the odd one out.
        moments, directions = np.linalg.eigh((points - origin).T @ (points - origin))
        axis = directions[:, 0 if moments[1] - moments[0] > moments[2] - moments[1] else 2]
        pole = unit((points - origin).mean(axis=0))
        is_cap = np.min(unit(points - origin) @ pole) > -0.2
        axis = pole if is_cap and abs(axis @ pole) < 0.98 else axis
    return origin, axis * np.sign(axis[np.abs(axis).argmax()])


def _perpendicular(axis: Floats) -> Floats:
    coordinate_axis = np.eye(3)[np.abs(axis).argmin()]
    return unit(coordinate_axis - axis * (axis @ coordinate_axis))


def _min_area_rectangle_axis(normal: Floats, points: Floats) -> Floats:
    """The long side of the minimum-area rectangle around coplanar points. It has a side along their convex hull."""
    basis = np.array([_perpendicular(normal), np.cross(normal, _perpendicular(normal))])
    planar = (points - points[0]) @ basis.T
    if len(planar) > 12:
        planar = planar[ConvexHull(planar, qhull_options="QJ").vertices]
        edges = planar - np.roll(planar, 1, axis=0)
        edges = edges[np.argsort(-norm(edges), kind="stable")[:_MAX_HULL_EDGES]]
    else:
        edges = (planar[:, None] - planar).reshape(-1, 2)
    along = unit(np.vstack([[1.0, 0.0], edges[norm(edges) > 0]]))
    across = along[:, ::-1] * [-1, 1]
    lengths, widths = np.ptp(planar @ along.T, axis=0), np.ptp(planar @ across.T, axis=0)
    best = np.argmax(lengths * widths <= 1.0001 * np.min(lengths * widths))
    return (along if lengths[best] >= widths[best] else across)[best] @ basis


def _angular_extent(angles: Floats, is_random: bool) -> Interval:
    """The start and sweep of the shortest arc that holds the angles. A gap that their sampling explains is closed."""
    ordered = np.sort(angles)
    gaps = np.diff(ordered, append=ordered[0] + math.tau)
    second_widest, widest = np.sort(np.append(gaps, 0))[-2:]
    max_random_gap = math.tau * (math.log(len(gaps)) + 5) / len(gaps) + 0.1 if is_random else 0
    if widest < min(max(1.5 * second_widest, max_random_gap), math.pi / 2):
        return 0.0, math.tau
    return float(ordered[(gaps.argmax() + 1) % len(gaps)]), math.tau - float(widest)


def _axial_extent(heights: Floats, origin: Floats, axis: Floats, planes: Floats, margin: float) -> Interval:
    """The range of the heights. A cloud's ends are inexact, so each moves to a perpendicular plane within `margin`."""
    planes = planes[np.abs(planes[:, AXIS] @ axis) > _END_PLANE_COSINE]
    levels = np.sum((planes[:, POINT] - origin) * planes[:, AXIS], axis=1) / (planes[:, AXIS] @ axis)
    low, high = (
        min(levels[np.abs(levels - end) < margin], key=lambda level: abs(level - end), default=end)
        for end in (heights.min(), heights.max())
    )
    return (low, high) if low < high else (heights.min(), heights.max())


def _latitude_extent(latitudes: Floats, margin: float) -> Interval:
    """The range of the latitudes, extended to a pole that is within `margin`."""
    low, high, margin = float(latitudes.min()), float(latitudes.max()), max(margin, _POLE_MARGIN)
    return -math.pi / 2 if low < margin - math.pi / 2 else low, math.pi / 2 if high > math.pi / 2 - margin else high
