"""Rigid motions as (4, 4) matrices that act on column vectors, and those that joints make."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from partwise.geometry.vectors import norm, unit
from partwise.parts import PRISMATIC, Joint, topological_order
from partwise.shape import Floats, Ints, MorphDisplacements, RigBinding, normal_matrices


def transform_points(motion: Floats, points: Floats) -> Floats:
    """(N, 3) points after one (4, 4) motion, or after (N, 4, 4), one each."""
    if motion.ndim == 2:
        return points @ motion[:3, :3].T + motion[:3, 3]
    return np.einsum("nij,nj->ni", motion[:, :3, :3], points) + motion[:, :3, 3]


def make_transform(rotation: ArrayLike, shift: ArrayLike) -> Floats:
    """(..., 3, 3) and (..., 3) to (..., 4, 4)."""
    motion = np.zeros((*np.broadcast_shapes(np.shape(rotation)[:-2], np.shape(shift)[:-1]), 4, 4))
    motion[..., :3, :3], motion[..., :3, 3], motion[..., 3, 3] = rotation, shift, 1
    return motion


def axis_angle_matrix(axis: ArrayLike, angle: ArrayLike) -> Floats:
    """(..., 3) directions and (...) radians to (..., 3, 3), by Rodrigues' formula."""
    crossing = np.cross(np.eye(3), unit(np.asarray(axis, np.float64))[..., None, :])
    angles = np.asarray(angle)[..., None, None]
    return np.eye(3) + np.sin(angles) * crossing + (1 - np.cos(angles)) * crossing @ crossing


def rotation_about_line(origin: ArrayLike, axis: ArrayLike, angle: ArrayLike) -> Floats:
    """(..., 4, 4) turns about the lines through (..., 3) points."""
    rotation, point = axis_angle_matrix(axis, angle), np.asarray(origin, np.float64)
    return make_transform(rotation, point - (rotation @ point[..., None])[..., 0])


def rotation_angle(motion: Floats) -> Floats:
    """(...) how far (..., 4, 4) motions turn, from 0 to pi."""
    return np.arccos(((np.trace(motion[..., :3, :3], axis1=-2, axis2=-1) - 1) / 2).clip(-1, 1))


def transform_distances(motions: Floats, motion: Floats, points: Floats) -> Floats:
    """(H,) how far each of (H, 4, 4) motions carries (n, 3) points from where the one does, in the mean."""
    differences = motions - motion
    return norm(points @ differences[:, :3, :3].mT + differences[:, None, :3, 3]).sum(axis=1) / len(points)


def screw_decomposition(motion: Floats, is_turn: bool = True) -> tuple[Floats, Floats, float, float]:
    """The point of its axis nearest to the origin, its direction, the angle about it, and the shift along it.

    If it is not taken for a turn, the axis is the shift's own direction.
    """
    rotation, shift = motion[:3, :3], motion[:3, 3]
    if not is_turn:
        return np.zeros(3), unit(shift), 0.0, float(np.linalg.norm(shift))
    axis = np.linalg.svd(rotation - np.eye(3))[2][2]
    sine = (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]] @ axis / 2
    axis, angle = axis * np.copysign(1, sine), np.arctan2(abs(sine), (np.trace(rotation) - 1) / 2)
    across = shift - axis * (shift @ axis)
    return (across + np.cross(axis, across) / np.tan(max(angle, 1e-9) / 2)) / 2, axis, float(angle), float(shift @ axis)


def kabsch(before: Floats, after: Floats) -> Floats:
    """(..., N, 3) points that correspond to the (..., 4, 4) motions of least squared error, by Kabsch's method."""
    start, end = before.mean(axis=-2, keepdims=True), after.mean(axis=-2, keepdims=True)
    left, _, right = np.linalg.svd((after - end).mT @ (before - start))
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    rotation = left @ right
    return make_transform(rotation, (end - start @ rotation.mT)[..., 0, :])


def joint_transform(joint: Joint, value: float) -> Floats:
    if joint.type == PRISMATIC:
        return make_transform(np.eye(3), value * unit(np.array(joint.axis, np.float64)))
    return rotation_about_line(joint.origin, joint.axis, value)


def forward_kinematics(joints: Sequence[Joint | None], values: Sequence[float]) -> Floats:
    """(parts, 4, 4) from the first pose to the one with these values, one a part. A part with no joint stays."""
    motions = np.tile(np.eye(4), (len(joints), 1, 1))
    for index in topological_order(joints):
        if joint := joints[index]:
            motions[index] = motions[joint.parent] @ joint_transform(joint, values[index])
    return motions


def joint_values_at(joints: Sequence[Joint | None], pose: int) -> list[float]:
    """For `link_motions`: each part's value in one of the poses that the joints were found from, counted from 0."""
    return [joint.values[pose] if joint and joint.values else 0.0 for joint in joints]


# MERGED: Morph targets and linear blend skinning, as glTF defines them.


class SkinnedVertices(NamedTuple):
    """V vertices in the world: their attributes by glTF's names, and their (V, 3, 3) matrices from bind space."""

    attributes: dict[str, Floats]
    matrices: Floats


def skin_rest_pose(binding: RigBinding, rows: Ints) -> SkinnedVertices:
    """The positions, and any normals and tangents, of (V,) of its vertices: morphed, and then skinned."""
    given = {name: values.take(rows, axis=0) for name, values in binding.attributes.items()}
    for number in np.flatnonzero(binding.weights):
        for name in binding.targets[number].keys() & given:
            changes = select_displacements(binding.targets[number][name], rows)
            given[name][changes.rows, :3] += binding.weights[number] * changes.values

    matrices = binding.matrices[:1, :3]
    if "JOINTS" in given:
        influences = zip(given["JOINTS"].T, given["WEIGHTS"].T, strict=True)
        matrices = np.asarray(sum(weight[:, None, None] * binding.matrices[joint, :3] for joint, weight in influences))
    linear = matrices[:, :, :3]
    attributes: dict[str, Floats] = {"POSITION": transform_vectors(linear, given["POSITION"]) + matrices[:, :, 3]}
    if "NORMAL" in given:
        attributes["NORMAL"] = _transform_directions(normal_matrices(linear), given["NORMAL"])
    if "TANGENT" in given:
        sides = given["TANGENT"][:, 3:] * np.where(np.linalg.det(linear) < 0, -1, 1)[:, None]
        attributes["TANGENT"] = np.hstack([_transform_directions(linear, given["TANGENT"][:, :3]), sides])
    return SkinnedVertices(attributes, np.broadcast_to(linear, (len(rows), 3, 3)))


def select_displacements(changes: MorphDisplacements, rows: Ints) -> MorphDisplacements:
    """Those of (V,) vertices, numbered by their places in `rows`."""
    if not len(changes.rows):
        return changes
    places = np.searchsorted(changes.rows, rows).clip(max=len(changes.rows) - 1)
    found = np.flatnonzero(changes.rows[places] == rows)
    return MorphDisplacements(found, changes.values[places[found]])


def transform_vectors(matrices: Floats, vectors: Floats) -> Floats:
    """(V, 3) vectors, each under its own of (V, 3, 3) matrices, or all under one of (1, 3, 3)."""
    return np.einsum("...ij,...j->...i", matrices, vectors)


def _transform_directions(matrices: Floats, vectors: Floats) -> Floats:
    """Of unit length, or NaN."""
    with np.errstate(all="ignore"):
        vectors = transform_vectors(matrices, vectors)
        return vectors / norm(vectors)[:, None]


def quaternion_to_matrix(quaternions: Floats) -> Floats:
    """(N, 3, 3) rotations from (N, 4) quaternions of any length, with w last. Zero gives the identity."""
    lengths = np.linalg.norm(quaternions, axis=1)
    x, y, z, w = quaternions.T / np.where(lengths > 0, lengths, 1)
    cross = np.stack([0 * w, -z, y, z, 0 * w, -x, -y, x, 0 * w], axis=1).reshape(-1, 3, 3)
    return np.eye(3) + 2 * w[:, None, None] * cross + 2 * cross @ cross


def matrix_to_quaternion(rotation: Floats) -> Floats:
    """The (4,) unit quaternion, with w last, of a (3, 3) rotation."""
    from scipy.spatial.transform import Rotation  # here, so that a plain GLB does not wait for SciPy

    return Rotation.from_matrix(rotation).as_quat().clip(-1, 1)


def nearest_rotation(transform: Floats) -> Floats:
    """The (3, 3) rotation nearest to a (4, 4) transform, by SVD. A mirror is undone along the axis it reverses most."""
    linear = transform[:3, :3].copy()
    if np.linalg.det(linear) < 0:
        linear[:, linear.diagonal().argmin()] *= -1
    left, _, right = np.linalg.svd(linear)
    return left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
