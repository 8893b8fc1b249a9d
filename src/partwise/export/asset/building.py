"""From the poses of an object and its parts to the links of an asset, saying what was used."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from partwise.errors import PartwiseError
from partwise.export.asset.bodies import THINNEST, WALL, Body, body_of
from partwise.export.asset.clearance import cleared
from partwise.export.asset.limits import range_in_words, widened
from partwise.export.asset.links import Link
from partwise.export.asset.surfaces import link_surfaces
from partwise.export.colours import part_colours
from partwise.export.frame import metres_per_unit, rotation_to_z_up, sides_of
from partwise.geometry.inertia import Matter
from partwise.geometry.outliers import find_outliers, without_outliers
from partwise.geometry.rigid import carried, motion_of
from partwise.geometry.vectors import as_vector, norm
from partwise.joints import PRISMATIC, Joint, parents_first
from partwise.parts import INVALID, Parts
from partwise.physics import DENSITY, Physics
from partwise.shape import Floats, Ints, Shape

_FAR = 10
"""An object this many of its sizes from the origin is brought there, as simulators draw in 32-bit numbers."""
_SIZES = 1e-3, 1e4
_LEAST_VOLUME = 0.01
"""A link with no surface weighs this share of the heaviest that it carries. With less, a solver loses its footing."""


def build_links(shapes: Sequence[Shape], parts: Parts, physics: Physics, told: Callable[[str], None]) -> list[Link]:
    """The base and then the moving links, each after its parent. `shapes` are the poses, or the first few."""
    shapes = [_cleaned(shape, parts.in_pose(pose).part_of) for pose, shape in enumerate(shapes)]
    to_metres, size = _placing(shapes[0], physics, told)
    moving = [index for index in parents_first(parts.joints) if parts.joints[index]]
    still = [index for index, joint in enumerate(parts.joints) if not joint]
    base = min(still, key=lambda index: parts.name_of(index) == INVALID)
    members, link_of = [base, *moving], np.zeros(len(parts.parts), np.int64)
    link_of[moving] = np.arange(1, len(members))
    names = _distinct([parts.name_of(index) for index in members])
    seen = [joint and _in_metres(joint, link_of, to_metres) for joint in (parts.joints[index] for index in members)]
    joints = widened(seen, names, physics.widenings, size)

    bodies = [body_of(surface, size) for surface in link_surfaces(shapes, parts, link_of, to_metres, size, told)]
    if not any(bodies):
        raise PartwiseError(f"{shapes[0].name} has too few faces or points to make a surface of")
    colliders, trimmed = cleared([body.colliders if body else [] for body in bodies], seen, size, THINNEST * size / 2)
    matters = _matters(bodies, joints, size)
    volume = sum(matter.volume for matter in matters)
    density = physics.mass / volume if physics.mass else physics.density or DENSITY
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
        told(f"walls: open surfaces weigh as if {1000 * WALL * size:.3g} mm thick, which is {walls / volume:.0%} of it")
    if flat := [name for name, body in zip(names, bodies, strict=True) if body and body.was_flat]:
        told(f"thickened: {', '.join(flat)}, from flat to {1000 * THINNEST * size:.2g} mm")
    told(
        f"colliders: {sum(map(len, colliders))} convex, with flat ones made {1000 * THINNEST * size:.2g} mm thick"
        + f"; {trimmed} trimmed or dropped where links touch" * bool(trimmed)
    )
    for link in links:
        count = len(link.colliders)
        touch = f"{count or 'no'} collider{'s' * (count != 1)}" if link.visual else "no surface"
        told(f"{link.name}: {link.mass:.3g} kg, {touch}, {range_in_words(link.joint) if link.joint else 'fixed'}")
    return links


def _cleaned(shape: Shape, part_of: Ints) -> Shape:
    """The pose without far outliers, unless a whole part is among them, as a screw that was carried far off is."""
    is_outlier = find_outliers(shape)
    is_far = is_outlier if shape.is_cloud else is_outlier[shape.corners[shape.face_starts[:-1]]]
    return without_outliers(shape) if np.isin(part_of[is_far], part_of[~is_far]).all() else shape


def _placing(shape: Shape, physics: Physics, told: Callable[[str], None]) -> tuple[Floats, float]:
    """The (4, 4) matrix from the first pose's file to the asset, and the asset's longest side."""
    scale = metres_per_unit(shape, physics)
    assert scale
    sides, turn = scale * sides_of(shape), rotation_to_z_up(shape, physics.up)
    if not _SIZES[0] <= (size := float(sides.max())) <= _SIZES[1]:
        raise PartwiseError(
            f"{shape.name} would be {size:.3g} m long, which no simulator takes; see --units and --size"
        )
    why = f"--size {physics.size:g}" if physics.size else f"--units {physics.units}" if physics.units else shape.name
    told(f"scale: {scale:.6g} m a unit (from {why}), which makes it {' x '.join(f'{side:.3g}' for side in sides)} m")
    why = "from --up" if physics.up else f"from {shape.name}" if shape.up else "assumed; --up changes that"
    told(f"up: {(physics.up or shape.up or 'y').upper()} ({why}), which is the asset's Z")

    middle = np.median(shape.vertices[shape.is_finite if shape.is_cloud else shape.corners], axis=0)
    if scale * norm(middle) <= _FAR * size:
        return motion_of(scale * turn, np.zeros(3)), size
    middle = middle.round(-int(np.floor(np.log10(size / scale))))
    told(f"origin: the input's point ({', '.join(f'{value:.12g}' for value in middle)}), as its own is far away")
    return motion_of(scale * turn, -scale * turn @ middle), size


def _in_metres(joint: Joint, link_of: Ints, to_metres: Floats) -> Joint:
    axis, factor = to_metres[:3, :3] @ joint.axis, float(norm(to_metres[:3, 0])) if joint.type == PRISMATIC else 1
    return replace(
        joint,
        parent=int(link_of[joint.parent]),
        origin=as_vector(carried(to_metres, np.array(joint.origin))),
        axis=as_vector(axis / norm(axis)),
        limits=joint.limits and (factor * joint.limits[0], factor * joint.limits[1]),
        values=joint.values and tuple(factor * value for value in joint.values),
    )


def _matters(bodies: Sequence[Body | None], joints: Sequence[Joint | None], size: float) -> list[Matter]:
    """Simulators refuse a moving link with no mass, so one with no surface is a faint copy of what it carries."""
    speck = Matter((WALL * size) ** 3, np.zeros(3), np.eye(3) * (WALL * size) ** 2)
    heaviest = [body and body.matter for body in bodies]
    for index, joint in reversed(list(enumerate(joints))):
        if joint and not bodies[joint.parent] and (own := heaviest[index]):
            heaviest[joint.parent] = max(own, heaviest[joint.parent] or own, key=lambda matter: matter.volume)
    matters = []
    for body, own, joint in zip(bodies, heaviest, joints, strict=True):
        own = own or speck._replace(centre=np.array(joint.origin) if joint else speck.centre)
        matters.append(own if body else own._replace(volume=_LEAST_VOLUME * own.volume))
    return matters


def _distinct(names: Sequence[str]) -> list[str]:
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
