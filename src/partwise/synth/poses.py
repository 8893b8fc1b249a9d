"""Pairs of poses to train on: of shapes with joints, and of other shapes whose parts are given plausible joints."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from partwise.geometry.sampling import sample_surface
from partwise.geometry.transforms import forward_kinematics, joint_transform, transform_points
from partwise.geometry.vectors import as_vector, norm
from partwise.parts import PRISMATIC, REVOLUTE, Example, Joint, topological_order
from partwise.shape import Floats, Ints, Shape, remap_indices
from partwise.synth.scans import simulate_scan

_PROBE_COUNT = 6000
_MIN_LINK_FRACTION, _MIN_DISPLACEMENT = 0.012, 0.05
"""A joint may move if its link has this fraction of the surface, and a tenth of it moves away by this many radii."""
_MAX_ANGLE = 1.9  # radians
_AJAR_PROBABILITY, _FURTHER_JOINT_PROBABILITY, _CLOSING_PROBABILITY = 0.3, 0.85, 0.2
"""That joints start partly open, that each joint after the first also moves, and that the two poses are swapped."""


class PoseChange(NamedTuple):
    """Two poses of a shape with L links. A link whose joint does not move is one rigid body with its parent."""

    link_of: Ints  # (elements,) the link of each face or point
    link_transforms: Floats  # (2, L, 4, 4) from the shape as it stands to each pose
    body_of: Ints  # (L,) where body 0 is fixed
    joints: list[Joint | None]  # of each body, in the first pose, with its two values


class PoseCloud(NamedTuple):
    """A pose as (N, 3) points, with (N,) their bodies, or -1 for an outlier."""

    points: Floats
    body: Ints


def draw_pose_change(example: Example, rng: Generator, max_joints: int = 4) -> PoseChange:
    """Move up to `max_joints` joints, each by enough to show. If none can move, the result has one body."""
    points, element = _sample_probes(example.shape, rng)
    radius = float(norm(points - points.mean(axis=0)).max())
    joints, link_of = example.parts.joints, example.parts.part_of
    if not example.parts.is_jointed:
        joints = _draw_plausible_joints(points, link_of[element], len(joints), radius, rng)
    values, moved, is_ajar = np.zeros((2, len(joints))), 0, rng.random() < _AJAR_PROBABILITY
    for link in rng.permutation(len(joints)).tolist():
        link_points = points[link_of[element] == link]
        if (joint := joints[link]) and len(link_points) >= _MIN_LINK_FRACTION * len(points) and moved < max_joints:
            far_end = max(joint.limits or (rng.choice([-np.pi, np.pi]),), key=abs)
            far_end = np.clip(far_end, -_MAX_ANGLE, _MAX_ANGLE) if joint.type == REVOLUTE else far_end
            start, end = far_end * rng.uniform(0, 0.4) * is_ajar, far_end * rng.uniform(0.15, 0.85)
            distances = KDTree(link_points).query(transform_points(joint_transform(joint, end - start), link_points))[0]
            is_visible = np.quantile(distances, 0.9) > _MIN_DISPLACEMENT * radius
            if is_visible and (not moved or rng.random() < _FURTHER_JOINT_PROBABILITY):
                values[:, link], moved = (start, end), moved + 1
    return make_pose_change(joints, link_of, values[::-1] if rng.random() < _CLOSING_PROBABILITY else values)


def make_pose_change(joints: Sequence[Joint | None], link_of: Ints, values: Floats) -> PoseChange:
    """The change between (2, L) joint values, by forward kinematics."""
    transforms = np.array([forward_kinematics(joints, pose) for pose in values])
    body_of, moved = np.zeros(len(joints), np.int64), list[Joint | None]([None])
    for link in topological_order(joints):
        if joint := joints[link]:
            body_of[link], change = body_of[joint.parent], float(values[1, link] - values[0, link])
            if change:
                ends = np.array([joint.origin, np.add(joint.origin, joint.axis)])
                origin, tip = transform_points(transforms[0, link], ends)
                line = as_vector(origin), as_vector(tip - origin)
                moved.append(Joint(joint.type, int(body_of[link]), *line, values=(0.0, change)))
                body_of[link] = len(moved) - 1
    return PoseChange(link_of, transforms, body_of, moved)


def apply_pose(shape: Shape, link_of: Ints, transforms: Floats) -> Shape:
    """The same faces or points, each moved by its link's (4, 4) transform. No two faces share a vertex."""
    if shape.is_cloud:
        return Shape.from_points(transform_points(transforms[link_of], shape.vertices))
    corners = transform_points(transforms[np.repeat(link_of, shape.face_sizes)], shape.vertices[shape.corners])
    return Shape(corners, np.arange(len(corners)), shape.face_starts, name=shape.name)


def sample_pose_clouds(
    shape: Shape, change: PoseChange, forms: Mapping[str, float], rng: Generator
) -> tuple[PoseCloud, PoseCloud]:
    """Sample both poses independently. A mesh takes one of the `forms`, by their probabilities.

    They are "plain", "noisy", "rough" (sparse or very noisy), "scan", and "glimpse" (a scan from a few sides).
    """
    form, count = rng.choice(list(forms), p=list(forms.values())), int(rng.choice([5000, 8192, 8192, 10_000]))
    noise = 0.0 if form == "plain" else float(np.exp(rng.normal(np.log(0.003), 0.4)))
    if form == "rough":
        count, noise = int(rng.integers(2000, 9000)), rng.uniform(0.002, 0.018)
    clouds: list[PoseCloud] = []
    element: Ints
    for half, transforms in enumerate(change.link_transforms):
        if shape.is_cloud:
            element = np.flatnonzero(shape.is_finite)[half::2]
            points = transform_points(transforms[change.link_of[element]], shape.vertices[element])
        elif form in ("scan", "glimpse"):
            views, pixels = rng.integers(*(6, 11) if form == "scan" else (3, 6)), round(1.3 * count**0.5)
            posed = apply_pose(shape, change.link_of, transforms)
            points, _, element = simulate_scan(posed, rng, int(views), pixels, noise)
        else:
            points, _, element = sample_surface(shape, count, rng, noise)
            points = transform_points(transforms[change.link_of[element]], points)
        clouds.append(PoseCloud(points, remap_indices(change.body_of[change.link_of], element)))
    return clouds[0], clouds[1]


def stretch_example(example: Example, rng: Generator) -> Example:
    """Scale at random along each of the file's axes. A joint that lies along one of those still fits."""
    factors = np.exp(rng.normal(0, 0.15, 3))

    def stretch(joint: Joint) -> Joint:
        return replace(joint, origin=as_vector(factors * joint.origin), axis=as_vector(factors * joint.axis))

    parts = tuple(replace(part, joint=part.joint and stretch(part.joint)) for part in example.parts.parts)
    shape = replace(example.shape, vertices=example.shape.vertices * factors, normals=None)
    return replace(example, shape=shape, parts=replace(example.parts, parts=parts))


def _sample_probes(shape: Shape, rng: Generator) -> tuple[Floats, Ints]:
    """Points of the surface, and the face or point that each is from."""
    if shape.is_cloud:
        chosen = rng.permutation(np.flatnonzero(shape.is_finite))[:_PROBE_COUNT]
        return shape.vertices[chosen], chosen
    points, _, face = sample_surface(shape, _PROBE_COUNT, rng)
    return points, face


def _draw_plausible_joints(points: Floats, part: Ints, count: int, radius: float, rng: Generator) -> list[Joint | None]:
    """Any part but the largest may rotate about an edge of its contact with the rest, or slide away from the rest."""
    joints, sizes = list[Joint | None]([None] * count), np.bincount(part, minlength=count)
    base = int(sizes.argmax())
    movable = np.flatnonzero((sizes > _MIN_LINK_FRACTION * len(part)) & (sizes >= 10) & (np.arange(count) != base))
    for link in rng.permutation(movable)[: rng.integers(1, 5)]:
        link_points, rest = points[part == link], points[part != link]
        distances = KDTree(rest).query(link_points)[0]
        contact = link_points[distances <= max(np.quantile(distances, 0.05), distances.min() + 0.02 * radius)]
        axes = np.linalg.eigh(np.cov(link_points.T))[1].T
        outward = axes @ (link_points.mean(axis=0) - rest.mean(axis=0))
        if rng.random() < 0.3:
            along = int(np.abs(outward).argmax())
            line = as_vector(link_points.mean(axis=0)), as_vector(axes[along] * np.copysign(1, outward[along]))
            joints[link] = Joint(PRISMATIC, base, *line, (0.0, 0.6 * radius))
        else:
            along, across = rng.permutation(3)[:2]
            pivot = contact[(contact @ axes[across] * rng.choice([-1, 1])).argmax()]
            opens = np.cross(axes[along], link_points.mean(axis=0) - pivot) @ (outward @ axes)
            line = as_vector(pivot), as_vector(axes[along] * np.copysign(1, opens))
            joints[link] = Joint(REVOLUTE, base, *line, (0, 1.5))
    return joints
