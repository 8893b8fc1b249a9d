"""The links and joints of a simulator asset, as URDF and MJCF both need them: scale, mass, limits and dynamics."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from partwise.defaults import DEFAULT_DENSITY
from partwise.errors import OnNote, PartwiseError
from partwise.export import link_geometry
from partwise.export.colours import part_colours
from partwise.export.frames import metres_per_unit, oriented_box_extents, rotation_to_z_up
from partwise.export.link_geometry import MIN_THICKNESS, WALL_THICKNESS, RigidBody
from partwise.export.names import safe_link_names
from partwise.geometry.convex import Hull
from partwise.geometry.inertia import MassProperties
from partwise.geometry.outliers import find_outliers, retract_outliers
from partwise.geometry.transforms import make_transform, transform_points
from partwise.geometry.vectors import as_vector, norm
from partwise.parts import INVALID_PART, PRISMATIC, Joint, Parts, topological_order
from partwise.physics import LimitOverride, Physics, parse_limit_override
from partwise.shape import Floats, Ints, Shape

_GRAVITY = 9.81
_DAMPING_TIME = 0.25  # The time constant of a free joint's speed, in seconds.
_FRICTION_FACTOR, _EFFORT_FACTOR, _TILT_MARGIN = 1.2, 10, 0.02  # The factors are of the load from gravity.
_MIN_SIZE, _MAX_SIZE = 1e-3, 1e4  # metres
_MAX_ORIGIN_DISTANCE = 10  # In sizes. An object that is farther is recentred, as simulators draw in float32.
_MAX_PRISMATIC_LIMIT = 10  # in sizes
_MIN_JOINT_RANGE = 1e-4  # Simulators refuse an empty range, or take it for no limit.
_EMPTY_LINK_MASS_FRACTION = 0.01  # Of the heaviest link that it supports. With less, a solver becomes unstable.


class AssetLink(NamedTuple):
    """In metres and kilograms, with Z up. All positions are the world's in the first pose."""

    name: str
    joint: Joint | None  # None for the base, link 0. Its parent is an earlier link, and its axis a unit vector.
    mass: float
    centre_of_mass: Floats  # (3,)
    inertia: Floats  # (3, 3) about the centre of mass
    visual: Shape | None
    colliders: list[Hull]
    rgba: list[float]

    @property
    def origin(self) -> Floats:
        """(3,) of the link's frame, whose axes are the world's."""
        return np.array(self.joint.origin if self.joint else (0.0, 0.0, 0.0))


def build_links(shapes: Sequence[Shape], parts: Parts, physics: Physics, on_note: OnNote) -> list[AssetLink]:
    """The base and then the moving links, each after its parent. `shapes` are the poses, or the first few."""
    shapes = [_drop_outliers(shape, parts.in_pose(pose).part_of) for pose, shape in enumerate(shapes)]
    to_metres, size = _asset_transform(shapes[0], physics, on_note)
    moving = [index for index in topological_order(parts.joints) if parts.joints[index]]
    fixed = [index for index, joint in enumerate(parts.joints) if not joint]
    members = [min(fixed, key=lambda index: parts.name_of(index) == INVALID_PART), *moving]
    link_of = np.zeros(len(parts.parts), np.int64)
    link_of[moving] = np.arange(1, len(members))
    names = safe_link_names(map(parts.name_of, members))
    observed = [_joint_in_metres(parts.parts[index].joint, link_of, to_metres) for index in members]
    joints = _apply_joint_limits(observed, names, list(map(parse_limit_override, physics.limits)), size)

    surfaces = link_geometry.link_surfaces(shapes, parts, link_of, to_metres, size, on_note)
    if not any(bodies := [link_geometry.build_rigid_body(surface, size) for surface in surfaces]):
        raise PartwiseError(f"{shapes[0].name} has too few faces or points to make a surface of")
    colliders = [body.colliders if body else [] for body in bodies]
    colliders, trimmed = link_geometry.trim_colliders(colliders, observed, size, MIN_THICKNESS * size / 2)
    solids = _link_mass_properties(bodies, joints, size)
    volume = sum(solid.volume for solid in solids)
    density = physics.mass / volume if physics.mass else physics.density or DEFAULT_DENSITY
    links, colours = [], part_colours(parts)
    for part, name, joint, solid, body, hulls in zip(members, names, joints, solids, bodies, colliders, strict=True):
        mass, rgba = density * solid.volume, [round(channel / 255, 3) for channel in (*colours[part], 255)]
        inertia, visual = solid.inertia(density), body and body.visual
        links.append(AssetLink(name, joint, mass, solid.centre, inertia, visual, hulls, rgba))

    why = "from --mass" if physics.mass else "from --density" if physics.density else "--density or --mass changes that"
    on_note(f"mass: {density * volume:.4g} kg at {density:.4g} kg/m³ ({why})")
    wall, minimum = f"{1000 * WALL_THICKNESS * size:.3g} mm", f"{1000 * MIN_THICKNESS * size:.2g} mm"
    if shell_volume := sum(body.shell_volume for body in bodies if body):
        on_note(f"walls: open surfaces weigh as if {wall} thick, which is {shell_volume / volume:.0%} of it")
    if flat := [name for name, body in zip(names, bodies, strict=True) if body and body.was_flat]:
        on_note(f"thickened: {', '.join(flat)}, from flat to {minimum}")
    trimming = f"; {trimmed} trimmed or dropped where links touch" if trimmed else ""
    on_note(f"colliders: {sum(map(len, colliders))} convex, with flat ones made {minimum} thick{trimming}")
    for link in links:
        on_note(", ".join(_link_summary(link)))
    return links


def joint_dynamics(links: Sequence[AssetLink], index: int) -> tuple[float, float, float]:
    """The damping, friction and effort limit of a link's joint, in N and m, or in N·m and radians.

    The friction holds the link's subtree against gravity, so that the asset stays as it is put. The effort is what a
    motor would need to move the joint briskly.
    """
    joint, subtree = links[index].joint, {index: links[index]}
    assert joint
    for later, link in enumerate(links):
        if link.joint and link.joint.parent in subtree:
            subtree[later] = link
    axis, masses = np.array(joint.axis), np.array([link.mass for link in subtree.values()])
    if joint.type == PRISMATIC:
        inertia, load, slope = masses.sum(), masses.sum(), abs(axis[2])
    else:
        levers = norm(np.cross([link.centre_of_mass - joint.origin for link in subtree.values()], axis))
        inertia = masses @ levers**2 + sum(axis @ link.inertia @ axis for link in subtree.values())
        load, slope = np.sqrt(inertia * masses.sum()), np.hypot(*axis[:2])
    slope = 1 if joint.parent else slope + _TILT_MARGIN  # A joint on a moving link may come to lie any way.
    return inertia / _DAMPING_TIME, _FRICTION_FACTOR * slope * load * _GRAVITY, _EFFORT_FACTOR * load * _GRAVITY


def _drop_outliers(shape: Shape, part_of: Ints) -> Shape:
    """Retract far outliers, unless a whole part is among them, as a screw that was taken far out is."""
    is_outlier = find_outliers(shape)
    is_outlier = is_outlier if shape.is_cloud else is_outlier[shape.corners[shape.face_starts[:-1]]]
    return retract_outliers(shape) if np.isin(part_of[is_outlier], part_of[~is_outlier]).all() else shape


def _asset_transform(shape: Shape, physics: Physics, on_note: OnNote) -> tuple[Floats, float]:
    """The (4, 4) similarity transform from the first pose's file to the asset, and the asset's longest side."""
    scale, name = metres_per_unit(shape, physics), shape.name
    assert scale
    sides, rotation = scale * oriented_box_extents(shape), rotation_to_z_up(shape, physics.up)
    if not _MIN_SIZE <= (size := float(sides.max())) <= _MAX_SIZE:
        raise PartwiseError(f"{name} would be {size:.3g} m long, which no simulator takes; see --units and --size")
    why = f"--size {physics.size:g}" if physics.size else f"--units {physics.units}" if physics.units else name
    on_note(f"scale: {scale:.6g} m a unit (from {why}), which makes it {' x '.join(f'{side:.3g}' for side in sides)} m")
    why = "from --up" if physics.up else f"from {name}" if shape.up else "assumed; --up changes that"
    on_note(f"up: {(physics.up or shape.up or 'y').upper()} ({why}), which is the asset's Z")

    centre = np.median(shape.vertices[shape.is_finite if shape.is_cloud else shape.corners], axis=0)
    if scale * norm(centre) <= _MAX_ORIGIN_DISTANCE * size:
        return make_transform(scale * rotation, np.zeros(3)), size
    centre = centre.round(-int(np.floor(np.log10(size / scale))))
    on_note(f"origin: the input's point ({', '.join(f'{value:.12g}' for value in centre)}), as its own is far away")
    return make_transform(scale * rotation, -scale * rotation @ centre), size


def _joint_in_metres(joint: Joint | None, link_of: Ints, to_metres: Floats) -> Joint | None:
    if not joint:
        return None
    axis, factor = to_metres[:3, :3] @ joint.axis, float(norm(to_metres[:3, 0])) if joint.type == PRISMATIC else 1
    return replace(
        joint,
        parent=int(link_of[joint.parent]),
        origin=as_vector(transform_points(to_metres, np.array(joint.origin))),
        axis=as_vector(axis / norm(axis)),
        limits=joint.limits and (factor * joint.limits[0], factor * joint.limits[1]),
        values=joint.values and tuple(factor * value for value in joint.values),
    )


def _apply_joint_limits(
    joints: Sequence[Joint | None], names: Sequence[str], overrides: Sequence[LimitOverride], size: float
) -> list[Joint | None]:
    """Widen the limits of joints in metres, to hold every pose and the overrides. `names` are their links'."""
    known = [name for name, joint in zip(names, joints, strict=True) if joint]
    for override in overrides:
        if override.joint and not any(override.joint in (name, f"{name}_joint") for name in known):
            listed = f"the joints are {', '.join(known)}" if known else "there are none"
            raise PartwiseError(f"--limits: no joint is named {override.joint!r}; {listed}")
    widened = []
    for name, joint in zip(names, joints, strict=True):
        applicable = [override for override in overrides if override.joint in (None, name, f"{name}_joint")]
        widened.append(joint and replace(joint, limits=_joint_limits(joint, applicable, size)))
    return widened


def _joint_limits(joint: Joint, overrides: list[LimitOverride], size: float) -> tuple[float, float] | None:
    free, is_prismatic = [override for override in overrides if override.is_free], joint.type == PRISMATIC
    if not is_prismatic and (free or joint.limits is None):
        return None
    if free:
        raise PartwiseError(f"--limits: {free[0].joint} slides, so it cannot be free; give its range in metres")
    observed = [0.0, *(joint.limits or (-size, size)), *(joint.values or ())]  # URDF's prismatic joints need limits.
    values = observed + [override.factor * value for override in overrides for value in observed]
    for name, value in ((override.joint, value) for override in overrides for value in override.included_values):
        if is_prismatic and abs(value) > _MAX_PRISMATIC_LIMIT * size:
            raise PartwiseError(f"--limits: {name} slides, so its range is in metres, and it is {size:.3g} m across")
        values.append(value if is_prismatic else math.radians(value))
    return min(values), max(*values, min(values) + _MIN_JOINT_RANGE)


def _link_mass_properties(
    bodies: Sequence[RigidBody | None], joints: Sequence[Joint | None], size: float
) -> list[MassProperties]:
    """Simulators refuse a massless moving link, so one with no surface is a light copy of the heaviest below it."""
    volume, covariance = (WALL_THICKNESS * size) ** 3, np.eye(3) * (WALL_THICKNESS * size) ** 2
    heaviest = [body and body.mass_properties for body in bodies]
    for index, joint in reversed(list(enumerate(joints))):
        if joint and not bodies[joint.parent] and (child := heaviest[index]):
            heaviest[joint.parent] = max(child, heaviest[joint.parent] or child, key=lambda solid: solid.volume)
    solids = []
    for body, solid, joint in zip(bodies, heaviest, joints, strict=True):
        solid = solid or MassProperties(volume, np.array(joint.origin) if joint else np.zeros(3), covariance)
        solids.append(solid if body else solid._replace(volume=_EMPTY_LINK_MASS_FRACTION * solid.volume))
    return solids


def _link_summary(link: AssetLink) -> Iterator[str]:
    count, joint = len(link.colliders), link.joint
    yield f"{link.name}: {link.mass:.3g} kg"
    yield f"{count or 'no'} collider{'s' * (count != 1)}" if link.visual else "no surface"
    if not (joint and joint.limits):
        yield "turns freely" if joint else "fixed"
    elif joint.type == PRISMATIC:
        yield "slides from {:.3g} to {:.3g} m".format(*joint.limits)
    else:
        yield "turns from {:.4g}° to {:.4g}°".format(*map(math.degrees, joint.limits))
