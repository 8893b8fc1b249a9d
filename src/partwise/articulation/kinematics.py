"""An object's rigid bodies and their motions, before anything is known of its joints."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from partwise.geometry.transforms import (
    joint_transform,
    make_transform,
    rotation_angle,
    screw_decomposition,
    transform_points,
)
from partwise.geometry.vectors import as_vector, norm, unit
from partwise.parts import INVALID_PART, PRISMATIC, REVOLUTE, Joint, MadeBy, Part, Parts, Pose, Source
from partwise.shape import Floats, Ints, Shape


class RigidBodies(NamedTuple):
    """L bodies in P poses. Each pose has a working frame, in which the object's radius is about 1.

    Attributes:
        normalisations: (P, 4, 4) from each pose's file to its working frame.
        motions: (L, P, 4, 4) rigid, from the first pose's working frame to each one's.
        points: for each body, (n, 3) an even sample of it in the first pose. A larger body has more.
        body_of: for each pose, (elements,) the body of each face or point, or -1 for a point with no position.
        tolerance: how far off a motion may carry a point.
        unexplained: the share of the surface that no motion carries from one pose to the others.
        is_tracked: whether the poses' vertices correspond, so that a body may have any motion at all.
    """

    normalisations: Floats
    motions: Floats
    points: list[Floats]
    body_of: list[Ints]
    tolerance: float
    unexplained: float
    is_tracked: bool

    @property
    def base(self) -> int:
        return select_base(self.normalisations, self.motions, self.points, self.tolerance)


def stationary_motions(inward: Floats) -> Floats:
    """(P, 4, 4) the motions of what is at one place in all the files, whatever their units."""
    return make_transform(np.eye(3), inward[:, :3, 3] - inward[0, :3, 3])


def select_base(inward: Floats, motions: Floats, points: Sequence[Floats], tolerance: float) -> int:
    """The body that stayed where it was. If the whole was moved, the one that spans most and turned least."""
    unmoved, merits = stationary_motions(inward), []
    for own, every in zip(motions, points, strict=True):
        some = every[:: len(every) // 500 + 1]
        drift = max(
            norm(transform_points(one, some) - transform_points(rest, some)).mean()
            for one, rest in zip(own, unmoved, strict=True)
        )
        a, b, c = np.ptp(np.quantile(some @ np.linalg.eigh(np.cov(some.T, bias=True))[1], [0.02, 0.98], axis=0), axis=0)
        span = np.log(a * b + b * c + a * c + 1e-9) + 0.2 * np.log(len(every))
        merits.append(span - rotation_angle(own).mean() + 100 * (drift < tolerance / 2))
    return int(np.argmax(merits))


# MERGED: The simplest joints that carry a body through its poses on a parent.

_MAX_UNWRAP_STEP = 2.1
"""Poses that turn by less from each to the next are a sequence, and may go past half a turn."""


class JointChain(NamedTuple):
    """Joints in series, from the parent to the body, and how far they miss its points. Their `parent` is not set."""

    joints: list[Joint]
    residual: float


def fit_joint_chain(motions: Floats, points: Floats, tolerance: float, may_be_free: bool) -> JointChain:
    """From (P, 4, 4) motions relative to the parent, and (n, 3) points of the body.

    That is a slide or a hinge. If neither fits and it `may_be_free`, it is a screw, or else up to three of each.
    """
    middle, some = points.mean(axis=0), points[:: len(points) // 50 + 1]
    shifts = motions[:, :3, :3] @ middle + motions[:, :3, 3] - middle
    landed = np.array([transform_points(motion, some) for motion in motions])
    move = norm(landed - some).mean(axis=1).max()

    def linkage(*joints: Joint) -> JointChain:
        reached = np.tile(np.eye(4), (len(motions), 1, 1))
        for joint in joints:
            reached = reached @ [joint_transform(joint, value) for value in joint.values or ()]
        return JointChain(
            list(joints),
            float(norm(np.array([transform_points(own, some) for own in reached]) - landed).mean(axis=1).max()),
        )

    along = np.linalg.svd(shifts)[2][0]
    slide, hinge = (
        linkage(_make_joint(PRISMATIC, middle, along, shifts @ along)),
        linkage(_fit_revolute(motions, middle, shifts)),
    )
    if slide.residual <= min(tolerance, 0.1 * move):
        return slide
    if min(slide.residual, hinge.residual) <= tolerance + 0.005 * move or not may_be_free:
        return min(slide, hinge, key=lambda own: own.residual)
    axis = np.array(hinge.joints[0].axis)
    screw = linkage(_make_joint(PRISMATIC, middle, axis, shifts @ axis), *hinge.joints)
    if screw.residual <= tolerance + 0.005 * move:
        return screw
    every = [_make_joint(PRISMATIC, middle, axis, shifts @ axis) for axis in np.eye(3)]
    every += [
        _make_joint(REVOLUTE, middle, axis, own) for axis, own in zip(np.eye(3), _euler_angles(motions), strict=True)
    ]
    return linkage(*(joint for joint in every if np.ptp(joint.limits or 0) > tolerance / 10))


def _fit_revolute(motions: Floats, middle: Floats, shifts: Floats) -> Joint:
    """Its axis is the commonest of the turns', and lies where it carries the body's middle best."""
    turns = np.array([axis * angle for _, axis, angle, _ in map(screw_decomposition, motions)])
    axis = np.linalg.svd(turns)[2][0]
    angles = norm(turns) * np.sign(turns @ axis)
    if np.abs(np.diff(np.unwrap(angles))).max() < _MAX_UNWRAP_STEP:
        angles = np.unwrap(angles)
    # A turn about a point p moves the middle by (1 - cos) (p - middle) - sin axis x (p - middle).
    inward, aside = 1 - np.cos(angles), np.sin(angles)
    offset = (inward @ shifts + np.cross(axis, aside @ shifts)) / (inward @ inward + aside @ aside + 1e-18)
    return _make_joint(REVOLUTE, middle + offset - axis * (offset @ axis), axis, angles)


def _make_joint(kind: str, origin: Floats, axis: Floats, values: Floats) -> Joint:
    """The axis points so that the farthest value is positive."""
    sign = np.copysign(1, values[np.abs(values - values[0]).argmax()] - values[0])
    values = sign * (values - values[0]) + 0.0
    limits = float(values.min()), float(values.max())
    return Joint(kind, 0, as_vector(origin), as_vector(sign * unit(axis) + 0.0), limits, tuple(values.tolist()))


def _euler_angles(motions: Floats) -> Floats:
    """(3, P) about x, then about y as that leaves it, and then about z."""
    with warnings.catch_warnings(action="ignore"):  # In gimbal lock the angles are not unique, but are right.
        return Rotation.from_matrix(motions[:, :3, :3]).as_euler("XYZ").T


# MERGED: From rigid bodies to links: which stands still, which holds which, and by what joints.

_NON_BASE_PARENT_COST = 0.06
"""Two drawers also slide on each other. Another parent than the base has to be this much nearer."""
_CHILD_CANDIDATES = 4


def build_links(shapes: Sequence[Shape], bodies: RigidBodies, made_by: MadeBy) -> Parts:
    """The base is part 0, and parents come before their children."""
    base, outward = bodies.base, np.linalg.inv(bodies.normalisations)
    parts, part_of_body = [Part("base")], np.zeros(len(bodies.points), np.int64)
    for body, parent, linkage in _kinematic_tree(bodies, base):
        holder = int(part_of_body[parent])
        for joint in linkage.joints:
            parts.append(
                Part(f"link_{len(parts)}", joint=replace(_denormalise_joint(joint, outward[0]), parent=holder))
            )
            holder = len(parts) - 1
        part_of_body[body] = holder
    first, *later = (np.append(part_of_body, len(parts))[own] for own in bodies.body_of)
    parts += [Part(INVALID_PART)] * any(own.min() < 0 for own in bodies.body_of)
    placements = outward @ bodies.motions[base] @ bodies.normalisations[0]
    poses = tuple(map(Pose, map(Source.from_shape, shapes[1:]), placements[1:], later))
    return Parts(tuple(parts), first, Source.from_shape(shapes[0]), made_by, later_poses=poses)


def _kinematic_tree(bodies: RigidBodies, base: int) -> list[tuple[int, int, JointChain]]:
    """Each body with its parent and its joints, parents first. The tree grows by the likeliest joint each time."""
    samples = [own[:: len(own) // 200 + 1] for own in bodies.points]
    trees = [KDTree(own) for own in bodies.points]
    middles, count = np.array([own.mean(axis=0) for own in samples]), len(samples)
    offers: dict[int, tuple[float, int, JointChain]] = {}
    joined, newest = [], base
    left = set(range(count)) - {base}
    while left:
        nearest_first = sorted(left, key=lambda body: norm(middles[body] - middles[newest]))
        for body in nearest_first if newest == base else nearest_first[: 2 * _CHILD_CANDIDATES]:
            relative = np.linalg.inv(bodies.motions[newest]) @ bodies.motions[body]
            linkage = fit_joint_chain(relative, bodies.points[body], bodies.tolerance, bodies.is_tracked)
            gap = trees[newest].query(samples[body])[0].min()
            cost = (
                gap
                + _joint_cost(linkage, bodies.points[body], bodies.points[newest])
                + _NON_BASE_PARENT_COST * (newest != base)
            )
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


def _joint_cost(linkage: JointChain, child: Floats, parent: Floats) -> float:
    """A length. Two doors turn about some axis on each other too, but that one lies out in the air."""
    cost = 3 * linkage.residual + 0.5 * (len(linkage.joints) - 1)
    if linkage.joints and (joint := linkage.joints[-1]).type == REVOLUTE:
        cost += sum(norm(np.cross(own - joint.origin, joint.axis)).min() for own in (child, parent))
    return cost


def _denormalise_joint(joint: Joint, outward: Floats) -> Joint:
    """`outward` only scales and shifts."""
    factor = float(outward[0, 0]) if joint.type == PRISMATIC else 1.0
    values = tuple(factor * value for value in joint.values or ())
    origin = as_vector(transform_points(outward, np.array([joint.origin]))[0])
    return replace(joint, origin=origin, values=values, limits=(min(values), max(values)))
