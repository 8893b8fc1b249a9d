"""From rigid bodies to links: which stands still, which holds which, and by what joints."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from partwise.articulation.bodies import Bodies
from partwise.articulation.joint_fit import Linkage, fit_linkage
from partwise.geometry.rigid import carried
from partwise.geometry.vectors import as_vector, norm
from partwise.joints import PRISMATIC, REVOLUTE, Joint
from partwise.parts import INVALID, MadeBy, Part, Parts, Pose, Source
from partwise.shape import Floats, Shape

_FOR_BASE = 0.06
"""Two drawers also slide on each other. Another parent than the base has to be this much nearer."""
_RIVALS = 4


def linked_parts(shapes: Sequence[Shape], bodies: Bodies, made_by: MadeBy) -> Parts:
    """The base is part 0, and parents come before their children."""
    base, outward = bodies.base, np.linalg.inv(bodies.inward)
    parts, part_of_body = [Part("base")], np.zeros(len(bodies.points), np.int64)
    for body, parent, linkage in _tree(bodies, base):
        holder = int(part_of_body[parent])
        for joint in linkage.joints:
            parts.append(Part(f"link_{len(parts)}", joint=replace(_in_file(joint, outward[0]), parent=holder)))
            holder = len(parts) - 1
        part_of_body[body] = holder
    first, *later = (np.append(part_of_body, len(parts))[own] for own in bodies.body_of)
    parts += [Part(INVALID)] * any(own.min() < 0 for own in bodies.body_of)
    placements = outward @ bodies.motions[base] @ bodies.inward[0]
    poses = tuple(map(Pose, map(Source.of, shapes[1:]), placements[1:], later))
    return Parts(tuple(parts), first, Source.of(shapes[0]), made_by, later_poses=poses)


def _tree(bodies: Bodies, base: int) -> list[tuple[int, int, Linkage]]:
    """Each body with its parent and its joints, parents first. The tree grows by the likeliest joint each time."""
    samples = [own[:: len(own) // 200 + 1] for own in bodies.points]
    trees = [KDTree(own) for own in bodies.points]
    middles, count = np.array([own.mean(axis=0) for own in samples]), len(samples)
    offers: dict[int, tuple[float, int, Linkage]] = {}
    joined, newest = [], base
    left = set(range(count)) - {base}
    while left:
        nearest_first = sorted(left, key=lambda body: norm(middles[body] - middles[newest]))
        for body in nearest_first if newest == base else nearest_first[: 2 * _RIVALS]:
            relative = np.linalg.inv(bodies.motions[newest]) @ bodies.motions[body]
            linkage = fit_linkage(relative, bodies.points[body], bodies.tolerance, bodies.is_tracked)
            gap = trees[newest].query(samples[body])[0].min()
            cost = gap + _oddness(linkage, bodies.points[body], bodies.points[newest]) + _FOR_BASE * (newest != base)
            if body not in offers or cost < offers[body][0]:
                offers[body] = cost, newest, linkage
        newest = min(sorted(left), key=lambda body: offers[body][0])
        left.remove(newest)
        joined.append((newest, *offers[newest][1:]))
    depth = {base: 0}
    for body, parent, _ in joined:
        depth[body] = depth[parent] + 1
    # By place, as equal drawers would be in no steady order by size.
    return sorted(joined, key=lambda joint: (depth[joint[0]], middles[joint[0]] @ [1, -0.6, -0.35]))


def _oddness(linkage: Linkage, child: Floats, parent: Floats) -> float:
    """A length. Two doors turn about some axis on each other too, but that one lies out in the air."""
    cost = 3 * linkage.miss + 0.5 * (len(linkage.joints) - 1)
    if linkage.joints and (joint := linkage.joints[-1]).type == REVOLUTE:
        cost += sum(norm(np.cross(own - joint.origin, joint.axis)).min() for own in (child, parent))
    return cost


def _in_file(joint: Joint, outward: Floats) -> Joint:
    """`outward` only scales and shifts."""
    factor = float(outward[0, 0]) if joint.type == PRISMATIC else 1.0
    values = tuple(factor * value for value in joint.values or ())
    origin = as_vector(carried(outward, np.array([joint.origin]))[0])
    return replace(joint, origin=origin, values=values, limits=(min(values), max(values)))
