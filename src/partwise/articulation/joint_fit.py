"""The simplest joints that carry a body through its poses on a parent."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from partwise.geometry.rigid import carried, joint_motion, screw_of
from partwise.geometry.vectors import as_vector, norm, unit
from partwise.joints import PRISMATIC, REVOLUTE, Joint
from partwise.shape import Floats

_WIDEST_STEP = 2.1
"""Poses that turn by less from each to the next are a sequence, and may go past half a turn."""


class Linkage(NamedTuple):
    """Joints in series, from the parent to the body, and how far they miss its points. Their `parent` is not set."""

    joints: list[Joint]
    miss: float


def fit_linkage(motions: Floats, points: Floats, tolerance: float, may_be_free: bool) -> Linkage:
    """From (P, 4, 4) motions relative to the parent, and (n, 3) points of the body.

    That is a slide or a hinge. If neither fits and it `may_be_free`, it is a screw, or else up to three of each.
    """
    middle, some = points.mean(axis=0), points[:: len(points) // 50 + 1]
    shifts = motions[:, :3, :3] @ middle + motions[:, :3, 3] - middle
    landed = np.array([carried(motion, some) for motion in motions])
    move = norm(landed - some).mean(axis=1).max()

    def linkage(*joints: Joint) -> Linkage:
        reached = np.tile(np.eye(4), (len(motions), 1, 1))
        for joint in joints:
            reached = reached @ [joint_motion(joint, value) for value in joint.values or ()]
        return Linkage(
            list(joints), float(norm(np.array([carried(own, some) for own in reached]) - landed).mean(axis=1).max())
        )

    along = np.linalg.svd(shifts)[2][0]
    slide, hinge = linkage(_joint(PRISMATIC, middle, along, shifts @ along)), linkage(_hinge(motions, middle, shifts))
    if slide.miss <= min(tolerance, 0.1 * move):
        return slide
    if min(slide.miss, hinge.miss) <= tolerance + 0.005 * move or not may_be_free:
        return min(slide, hinge, key=lambda own: own.miss)
    axis = np.array(hinge.joints[0].axis)
    screw = linkage(_joint(PRISMATIC, middle, axis, shifts @ axis), *hinge.joints)
    if screw.miss <= tolerance + 0.005 * move:
        return screw
    every = [_joint(PRISMATIC, middle, axis, shifts @ axis) for axis in np.eye(3)]
    every += [_joint(REVOLUTE, middle, axis, own) for axis, own in zip(np.eye(3), _euler_angles(motions), strict=True)]
    return linkage(*(joint for joint in every if np.ptp(joint.limits or 0) > tolerance / 10))


def _hinge(motions: Floats, middle: Floats, shifts: Floats) -> Joint:
    """Its axis is the commonest of the turns', and lies where it carries the body's middle best."""
    turns = np.array([axis * angle for _, axis, angle, _ in map(screw_of, motions)])
    axis = np.linalg.svd(turns)[2][0]
    angles = norm(turns) * np.sign(turns @ axis)
    if np.abs(np.diff(np.unwrap(angles))).max() < _WIDEST_STEP:
        angles = np.unwrap(angles)
    # A turn about a point p moves the middle by (1 - cos) (p - middle) - sin axis x (p - middle).
    inward, aside = 1 - np.cos(angles), np.sin(angles)
    offset = (inward @ shifts + np.cross(axis, aside @ shifts)) / (inward @ inward + aside @ aside + 1e-18)
    return _joint(REVOLUTE, middle + offset - axis * (offset @ axis), axis, angles)


def _joint(kind: str, origin: Floats, axis: Floats, values: Floats) -> Joint:
    """The axis points so that the farthest value is positive."""
    sign = np.copysign(1, values[np.abs(values - values[0]).argmax()] - values[0])
    values = sign * (values - values[0]) + 0.0
    limits = float(values.min()), float(values.max())
    return Joint(kind, 0, as_vector(origin), as_vector(sign * unit(axis) + 0.0), limits, tuple(values.tolist()))


def _euler_angles(motions: Floats) -> Floats:
    """(3, P) about x, then about y as that leaves it, and then about z."""
    with warnings.catch_warnings(action="ignore"):  # In gimbal lock the angles are not unique, but are right.
        return Rotation.from_matrix(motions[:, :3, :3]).as_euler("XYZ").T
