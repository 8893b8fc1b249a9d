"""From rigid bodies and their motions to a kinematic tree: the base, each body's parent, and the joints between."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from partwise.geometry import transforms
from partwise.geometry.sampling import subsample
from partwise.geometry.transforms import transform_points
from partwise.geometry.vectors import as_vector, norm, unit
from partwise.parts import PRISMATIC, REVOLUTE, Joint
from partwise.shape import Floats, Ints

_NON_BASE_PARENT_COST = 0.06  # Two drawers also slide on each other, so the base is preferred by this length.
_CHILD_CANDIDATES = 8  # The nearest bodies that are tried as children of one that is not the base.
_RELATIVE_TOLERANCE = 0.005  # A joint's residual may exceed the tolerance by this fraction of the displacement.
_MAX_UNWRAP_STEP = 2.1  # Poses that rotate by less from each to the next are a sequence, and may pass 180 degrees.


class RigidBodies(NamedTuple):
    """L bodies in P poses. Each pose has a normalised frame, in which the object's radius is about 1.

    Attributes:
        normalisations: (P, 4, 4) from each pose's file to its normalised frame.
        motions: (L, P, 4, 4) rigid, from the first pose's normalised frame to each one's.
        points: for each body, (n, 3) a uniform sample of it in the first pose. A larger body has more.
        body_of: for each pose, (elements,) the body of each face or point, or -1 for a point with no position.
        tolerance: the error that a motion may have at a point.
        unexplained: the fraction of the surface that follows none of the motions.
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


class JointChain(NamedTuple):
    """Joints in series from a parent to a body, with `parent` not set, and the mean error at the body's points."""

    joints: list[Joint]
    residual: float


def stationary_motions(normalisations: Floats) -> Floats:
    """(P, 4, 4) the motions of a body that has the same coordinates in all the files, whatever their units."""
    return transforms.make_transform(np.eye(3), normalisations[:, :3, 3] - normalisations[0, :3, 3])


def select_base(normalisations: Floats, motions: Floats, points: Sequence[Floats], tolerance: float) -> int:
    """The stationary body. If the whole object moved, the one that has the largest box and rotated least."""
    stationary, scores = stationary_motions(normalisations), []
    for body_motions, body_points in zip(motions, points, strict=True):
        sample = subsample(body_points, 500)
        drift = _max_mean_distance(_trajectory(body_motions, sample), _trajectory(stationary, sample))
        aligned = sample @ np.linalg.eigh(np.cov(sample.T, bias=True))[1]
        a, b, c = np.ptp(np.quantile(aligned, [0.02, 0.98], axis=0), axis=0)
        size = np.log(a * b + b * c + a * c + 1e-9) + 0.2 * np.log(len(body_points))
        scores.append(size - transforms.rotation_angle(body_motions).mean() + 100 * (drift < tolerance / 2))
    return int(np.argmax(scores))


def kinematic_tree(bodies: RigidBodies, base: int) -> list[tuple[int, int, JointChain]]:
    """A minimum spanning tree from the base, by Prim's algorithm: (body, parent, joints), parents first."""
    samples, trees = [subsample(points, 200) for points in bodies.points], list(map(KDTree, bodies.points))
    centres = np.array([sample.mean(axis=0) for sample in samples])
    cheapest: dict[int, tuple[float, int, JointChain]] = {}
    edges, depth, newest, remaining = [], {base: 0}, base, set(range(len(samples))) - {base}
    while remaining:
        nearest_first = sorted(remaining, key=lambda body: norm(centres[body] - centres[newest]))
        for body in nearest_first if newest == base else nearest_first[:_CHILD_CANDIDATES]:
            relative = np.linalg.inv(bodies.motions[newest]) @ bodies.motions[body]
            chain = _fit_joint_chain(relative, bodies.points[body], bodies.tolerance, bodies.is_tracked)
            cost = trees[newest].query(samples[body])[0].min()
            cost += _joint_cost(chain, bodies.points[body], bodies.points[newest])
            cost += _NON_BASE_PARENT_COST * (newest != base)
            if body not in cheapest or cost < cheapest[body][0]:
                cheapest[body] = cost, newest, chain
        newest = min(sorted(remaining), key=lambda body: cheapest[body][0])
        remaining.remove(newest)
        _, parent, chain = cheapest[newest]
        edges.append((newest, parent, chain))
        depth[newest] = depth[parent] + 1
    # By position, because equal drawers have no stable order by size.
    return sorted(edges, key=lambda edge: (depth[edge[0]], centres[edge[0]] @ [1, -0.6, -0.35]))


def denormalise_joint(joint: Joint, to_file: Floats) -> Joint:
    """The joint under a (4, 4) transform that only scales and translates."""
    scale = float(to_file[0, 0]) if joint.type == PRISMATIC else 1.0
    values = tuple(scale * value for value in joint.values or ())
    origin = as_vector(transform_points(to_file, np.array([joint.origin]))[0])
    return replace(joint, origin=origin, values=values, limits=(min(values), max(values)))


def _joint_cost(chain: JointChain, child: Floats, parent: Floats) -> float:
    """An edge's cost, as a length. Two doors rotate on each other too, but about an axis that is far from both."""
    cost = 3 * chain.residual + 0.5 * (len(chain.joints) - 1)
    if chain.joints and (joint := chain.joints[-1]).type == REVOLUTE:
        cost += sum(norm(np.cross(points - joint.origin, joint.axis)).min() for points in (child, parent))
    return cost


def _fit_joint_chain(motions: Floats, points: Floats, tolerance: float, may_be_free: bool) -> JointChain:
    """The simplest joints that give (n, 3) points their (P, 4, 4) motions relative to a parent.

    That is one prismatic or revolute joint. If neither fits and it `may_be_free`, a screw, or else up to three of each.
    """
    centre, sample = points.mean(axis=0), subsample(points, 50)
    offsets, target = motions[:, :3, :3] @ centre + motions[:, :3, 3] - centre, _trajectory(motions, sample)
    displacement = _max_mean_distance(target, sample)
    max_residual = tolerance + _RELATIVE_TOLERANCE * displacement

    def chain_of(*joints: Joint) -> JointChain:
        composed = np.tile(np.eye(4), (len(motions), 1, 1))
        for joint in joints:
            composed = composed @ [transforms.joint_transform(joint, value) for value in joint.values or ()]
        return JointChain(list(joints), _max_mean_distance(_trajectory(composed, sample), target))

    def prismatic_along(axis: Floats) -> Joint:
        return _make_joint(PRISMATIC, centre, axis, offsets @ axis)

    prismatic = chain_of(prismatic_along(np.linalg.svd(offsets)[2][0]))
    if prismatic.residual <= min(tolerance, 0.1 * displacement):
        return prismatic
    revolute = chain_of(_fit_revolute(motions, centre, offsets))
    best = min(prismatic, revolute, key=lambda chain: chain.residual)
    if best.residual <= max_residual or not may_be_free:
        return best
    screw = chain_of(prismatic_along(np.array(revolute.joints[0].axis)), *revolute.joints)
    if screw.residual <= max_residual:
        return screw
    with warnings.catch_warnings(action="ignore"):  # In gimbal lock the Euler angles are not unique, but are right.
        euler = Rotation.from_matrix(motions[:, :3, :3]).as_euler("XYZ").T
    free = [prismatic_along(axis) for axis in np.eye(3)]
    free += [_make_joint(REVOLUTE, centre, axis, angles) for axis, angles in zip(np.eye(3), euler, strict=True)]
    return chain_of(*(joint for joint in free if np.ptp(joint.limits or 0) > tolerance / 10))


def _fit_revolute(motions: Floats, centre: Floats, offsets: Floats) -> Joint:
    """The rotation vectors' principal direction, placed by least squares on the (P, 3) offsets of the body's centre."""
    rotations = np.array([axis * angle for _, axis, angle, _ in map(transforms.screw_decomposition, motions)])
    axis = np.linalg.svd(rotations)[2][0]
    angles = norm(rotations) * np.sign(rotations @ axis)
    if np.abs(np.diff(np.unwrap(angles))).max() < _MAX_UNWRAP_STEP:
        angles = np.unwrap(angles)
    # A rotation about a point p moves the centre by (1 - cos) (p - centre) - sin axis x (p - centre).
    versines, sines = 1 - np.cos(angles), np.sin(angles)
    to_axis = (versines @ offsets + np.cross(axis, sines @ offsets)) / (versines @ versines + sines @ sines + 1e-18)
    return _make_joint(REVOLUTE, centre + to_axis - axis * (to_axis @ axis), axis, angles)


def _make_joint(kind: str, origin: Floats, axis: Floats, values: Floats) -> Joint:
    """A joint whose first value is 0, and whose axis is signed so that the farthest value is positive."""
    sign = np.copysign(1, values[np.abs(values - values[0]).argmax()] - values[0])
    values = sign * (values - values[0]) + 0.0
    limits = float(values.min()), float(values.max())
    return Joint(kind, 0, as_vector(origin), as_vector(sign * unit(axis) + 0.0), limits, tuple(values.tolist()))


def _trajectory(motions: Floats, points: Floats) -> Floats:
    """(P, n, 3) the (n, 3) points under each of (P, 4, 4) motions."""
    return np.array([transform_points(motion, points) for motion in motions])


def _max_mean_distance(first: Floats, second: Floats) -> float:
    """The mean distance between two (P, n, 3) trajectories, in the pose where it is largest."""
    return float(norm(first - second).mean(axis=1).max())
