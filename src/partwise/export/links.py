"""The links of an asset, as URDF and MJCF both need them."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from partwise.errors import PartwiseError
from partwise.export.colours import Colour, part_colours
from partwise.export.frames import metres_per_unit, oriented_box_extents, rotation_to_z_up
from partwise.export.link_geometry import (
    MIN_THICKNESS,
    WALL_THICKNESS,
    RigidBody,
    build_rigid_body,
    link_surfaces,
    trim_colliders,
)
from partwise.geometry.convex import Hull
from partwise.geometry.inertia import MassProperties
from partwise.geometry.outliers import find_outliers, retract_outliers
from partwise.geometry.transforms import make_transform, transform_points
from partwise.geometry.vectors import as_vector, norm
from partwise.parts import INVALID_PART, PRISMATIC, Joint, Parts, topological_order
from partwise.physics import DEFAULT_DENSITY, LimitOverride, Physics
from partwise.shape import Floats, Ints, Shape

_GRAVITY = 9.81
_DAMPING_TIME = 0.25
"""Seconds in which a joint that is let go loses most of its speed."""


class Link(NamedTuple):
    """In metres and kilograms, with Z up. All positions are the world's in the first pose.

    Attributes:
        joint: None for the base, which is link 0. Its parent is an earlier link, and its axis has unit length.
        centre_of_mass: (3,) of mass.
        inertia: (3, 3) about that.
    """

    name: str
    joint: Joint | None
    mass: float
    centre_of_mass: Floats
    inertia: Floats
    visual: Shape | None
    colliders: list[Hull]
    colour: Colour

    @property
    def origin(self) -> Floats:
        """(3,) of the link's own frame, whose axes are the world's."""
        return np.array(self.joint.origin if self.joint else (0.0, 0.0, 0.0))

    @property
    def rgba(self) -> list[float]:
        return [round(channel / 255, 3) for channel in (*self.colour, 255)]


class JointDynamics(NamedTuple):
    """In N and m, or N·m and radians. `effort` is what a motor would need to move the joint briskly."""

    damping: float
    friction: float
    effort: float


def joint_dynamics(links: Sequence[Link], index: int) -> JointDynamics:
    """Enough friction in a link's joint to hold up all that it carries, so that the asset stays as it is put."""
    joint, carried = links[index].joint, [index]
    assert joint
    for later, link in enumerate(links):
        if link.joint and link.joint.parent in carried:
            carried.append(later)
    axis, masses = np.array(joint.axis), np.array([links[own].mass for own in carried])
    if joint.type == PRISMATIC:
        inertia = load = masses.sum()
        slope = abs(axis[2])
    else:
        levers = norm(np.cross([links[own].centre_of_mass - joint.origin for own in carried], axis))
        inertia = masses @ levers**2 + sum(axis @ links[own].inertia @ axis for own in carried)
        load, slope = np.sqrt(inertia * masses.sum()), np.hypot(*axis[:2])
    # A joint on a link that moves may come to lie any way.
    slope = 1 if joint.parent else slope + 0.02
    return JointDynamics(
        float(inertia / _DAMPING_TIME), float(1.2 * slope * load * _GRAVITY), float(10 * load * _GRAVITY)
    )


# MERGED: From the poses of an object and its parts to the links of an asset, saying what was used.

_MAX_ORIGIN_DISTANCE = 10
"""An object this many of its sizes from the origin is brought there, as simulators draw in 32-bit numbers."""
_SIZE_RANGE = 1e-3, 1e4
_EMPTY_LINK_MASS_FRACTION = 0.01
"""A link with no surface weighs this share of the heaviest that it carries. With less, a solver loses its footing."""


def build_links(shapes: Sequence[Shape], parts: Parts, physics: Physics, told: Callable[[str], None]) -> list[Link]:
    """The base and then the moving links, each after its parent. `shapes` are the poses, or the first few."""
    shapes = [_drop_stray_geometry(shape, parts.in_pose(pose).part_of) for pose, shape in enumerate(shapes)]
    to_metres, size = _asset_transform(shapes[0], physics, told)
    moving = [index for index in topological_order(parts.joints) if parts.joints[index]]
    still = [index for index, joint in enumerate(parts.joints) if not joint]
    base = min(still, key=lambda index: parts.name_of(index) == INVALID_PART)
    members, link_of = [base, *moving], np.zeros(len(parts.parts), np.int64)
    link_of[moving] = np.arange(1, len(members))
    names = _unique_link_names([parts.name_of(index) for index in members])
    seen = [
        joint and _joint_in_metres(joint, link_of, to_metres) for joint in (parts.joints[index] for index in members)
    ]
    joints = _apply_joint_limits(seen, names, physics.widenings, size)

    bodies = [
        build_rigid_body(surface, size) for surface in link_surfaces(shapes, parts, link_of, to_metres, size, told)
    ]
    if not any(bodies):
        raise PartwiseError(f"{shapes[0].name} has too few faces or points to make a surface of")
    colliders, trimmed = trim_colliders(
        [body.colliders if body else [] for body in bodies], seen, size, MIN_THICKNESS * size / 2
    )
    matters = _link_mass_properties(bodies, joints, size)
    volume = sum(matter.volume for matter in matters)
    density = physics.mass / volume if physics.mass else physics.density or DEFAULT_DENSITY
    colours = part_colours(parts)
    links = [
        Link(
            name, joint, density * own.volume, own.centre, own.inertia(density), body and body.visual, hulls, colours[i]
        )
        for i, name, joint, own, body, hulls in zip(members, names, joints, matters, bodies, colliders, strict=True)
    ]

    why = "from --mass" if physics.mass else "from --density" if physics.density else "--density or --mass changes that"
    told(f"mass: {density * volume:.4g} kg at {density:.4g} kg/m³ ({why})")
    if walls := sum(body.wall_volume for body in bodies if body):
        told(
            f"walls: open surfaces weigh as if {1000 * WALL_THICKNESS * size:.3g} mm thick, which is {walls / volume:.0%} of it"
        )
    if flat := [name for name, body in zip(names, bodies, strict=True) if body and body.was_flat]:
        told(f"thickened: {', '.join(flat)}, from flat to {1000 * MIN_THICKNESS * size:.2g} mm")
    told(
        f"colliders: {sum(map(len, colliders))} convex, with flat ones made {1000 * MIN_THICKNESS * size:.2g} mm thick"
        + f"; {trimmed} trimmed or dropped where links touch" * bool(trimmed)
    )
    for link in links:
        count = len(link.colliders)
        touch = f"{count or 'no'} collider{'s' * (count != 1)}" if link.visual else "no surface"
        told(f"{link.name}: {link.mass:.3g} kg, {touch}, {_format_joint_range(link.joint) if link.joint else 'fixed'}")
    return links


def _drop_stray_geometry(shape: Shape, part_of: Ints) -> Shape:
    """The pose without far outliers, unless a whole part is among them, as a screw that was carried far off is."""
    is_outlier = find_outliers(shape)
    is_far = is_outlier if shape.is_cloud else is_outlier[shape.corners[shape.face_starts[:-1]]]
    return retract_outliers(shape) if np.isin(part_of[is_far], part_of[~is_far]).all() else shape


def _asset_transform(shape: Shape, physics: Physics, told: Callable[[str], None]) -> tuple[Floats, float]:
    """The (4, 4) matrix from the first pose's file to the asset, and the asset's longest side."""
    scale = metres_per_unit(shape, physics)
    assert scale
    sides, turn = scale * oriented_box_extents(shape), rotation_to_z_up(shape, physics.up)
    if not _SIZE_RANGE[0] <= (size := float(sides.max())) <= _SIZE_RANGE[1]:
        raise PartwiseError(
            f"{shape.name} would be {size:.3g} m long, which no simulator takes; see --units and --size"
        )
    why = f"--size {physics.size:g}" if physics.size else f"--units {physics.units}" if physics.units else shape.name
    told(f"scale: {scale:.6g} m a unit (from {why}), which makes it {' x '.join(f'{side:.3g}' for side in sides)} m")
    why = "from --up" if physics.up else f"from {shape.name}" if shape.up else "assumed; --up changes that"
    told(f"up: {(physics.up or shape.up or 'y').upper()} ({why}), which is the asset's Z")

    middle = np.median(shape.vertices[shape.is_finite if shape.is_cloud else shape.corners], axis=0)
    if scale * norm(middle) <= _MAX_ORIGIN_DISTANCE * size:
        return make_transform(scale * turn, np.zeros(3)), size
    middle = middle.round(-int(np.floor(np.log10(size / scale))))
    told(f"origin: the input's point ({', '.join(f'{value:.12g}' for value in middle)}), as its own is far away")
    return make_transform(scale * turn, -scale * turn @ middle), size


def _joint_in_metres(joint: Joint, link_of: Ints, to_metres: Floats) -> Joint:
    axis, factor = to_metres[:3, :3] @ joint.axis, float(norm(to_metres[:3, 0])) if joint.type == PRISMATIC else 1
    return replace(
        joint,
        parent=int(link_of[joint.parent]),
        origin=as_vector(transform_points(to_metres, np.array(joint.origin))),
        axis=as_vector(axis / norm(axis)),
        limits=joint.limits and (factor * joint.limits[0], factor * joint.limits[1]),
        values=joint.values and tuple(factor * value for value in joint.values),
    )


def _link_mass_properties(
    bodies: Sequence[RigidBody | None], joints: Sequence[Joint | None], size: float
) -> list[MassProperties]:
    """Simulators refuse a moving link with no mass, so one with no surface is a faint copy of what it carries."""
    speck = MassProperties((WALL_THICKNESS * size) ** 3, np.zeros(3), np.eye(3) * (WALL_THICKNESS * size) ** 2)
    heaviest = [body and body.mass_properties for body in bodies]
    for index, joint in reversed(list(enumerate(joints))):
        if joint and not bodies[joint.parent] and (own := heaviest[index]):
            heaviest[joint.parent] = max(own, heaviest[joint.parent] or own, key=lambda matter: matter.volume)
    matters = []
    for body, own, joint in zip(bodies, heaviest, joints, strict=True):
        own = own or speck._replace(centre=np.array(joint.origin) if joint else speck.centre)
        matters.append(own if body else own._replace(volume=_EMPTY_LINK_MASS_FRACTION * own.volume))
    return matters


def _unique_link_names(names: Sequence[str]) -> list[str]:
    """Names that XML can hold, all different. MuJoCo keeps `world` for itself."""
    taken = ["world"]
    for name in names:
        word = unique = re.sub(r"\s+", " ", "".join(each if each.isprintable() else " " for each in name)).strip()
        number = 1
        while not unique or unique in taken:
            number += 1
            unique = f"{word or 'link'}_{number}"
        taken.append(unique)
    return taken[1:]


# MERGED: How far each joint of an asset may go: as far as it was seen to, or farther if asked.

_MIN_JOINT_RANGE = 1e-4
"""Simulators refuse a range of nothing, or take it for no limit."""


def _apply_joint_limits(
    joints: Sequence[Joint | None], names: Sequence[str], wishes: Sequence[LimitOverride], size: float
) -> list[Joint | None]:
    """The joints, in metres, with limits that hold the first pose and all others. `names` are their links'."""
    known = [name for name, joint in zip(names, joints, strict=True) if joint]
    for wish in wishes:
        if wish.joint and not any(_applies_to(wish, name) for name in known):
            listed = f"the joints are {', '.join(known)}" if known else "there are none"
            raise PartwiseError(f"--limits: no joint is named {wish.joint!r}; {listed}")
    return [
        joint
        and replace(joint, limits=_joint_limits(joint, [wish for wish in wishes if _applies_to(wish, name)], size))
        for name, joint in zip(names, joints, strict=True)
    ]


def _format_joint_range(joint: Joint) -> str:
    if joint.limits is None:
        return "turns freely"
    low, high = joint.limits
    if joint.type == PRISMATIC:
        return f"slides from {low:.3g} to {high:.3g} m"
    return f"turns from {math.degrees(low):.4g}° to {math.degrees(high):.4g}°"


def _applies_to(wish: LimitOverride, name: str) -> bool:
    return wish.joint in (None, name, f"{name}_joint")


def _joint_limits(joint: Joint, wishes: list[LimitOverride], size: float) -> tuple[float, float] | None:
    slides = joint.type == PRISMATIC
    if slides and (free := [wish for wish in wishes if wish.is_free]):
        raise PartwiseError(f"--limits: {free[0].joint} slides, so it cannot be free; give its range in metres")
    if slides and (far := [wish for wish in wishes if max(map(abs, wish.included_values), default=0) > 10 * size]):
        raise PartwiseError(
            f"--limits: {far[0].joint} slides, so its range is in metres, and it is {size:.3g} m across"
        )
    if not slides and (joint.limits is None or any(wish.is_free for wish in wishes)):
        return None
    # URDF has no slide without limits.
    seen = [0.0, *(joint.limits or (-size, size)), *(joint.values or ())]
    values = seen + [wish.factor * value for wish in wishes for value in seen]
    values += [value if slides else math.radians(value) for wish in wishes for value in wish.included_values]
    return min(values), max(*values, min(values) + _MIN_JOINT_RANGE)
