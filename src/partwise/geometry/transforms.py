"""Rotations, rigid transforms, forward kinematics and skinning. Matrices act on column vectors."""

from collections.abc import Sequence
from itertools import permutations, product
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from partwise.geometry.vectors import norm, unit
from partwise.parts import PRISMATIC, Joint, topological_order
from partwise.shape import Floats, Ints, MorphDisplacements, RigBinding, handedness, normal_matrices, remove_scale

_AXIS_ORDERS, _AXIS_SIGNS = list(permutations(range(3))), list(product((1, -1), repeat=3))
CUBE_SYMMETRIES = np.array([np.diag(signs)[list(order)] for order in _AXIS_ORDERS for signs in _AXIS_SIGNS])
"""(48, 3, 3) signed permutations, in an order that seeded results depend on. A Manhattan frame is fixed up to these."""
MorphTarget: TypeAlias = dict[str, MorphDisplacements]


class SkinnedVertices(NamedTuple):
    """V vertices in the world: their attributes by glTF's names, and their (V, 3, 3) matrices from bind space."""

    attributes: dict[str, Floats]
    matrices: Floats


def transform_points(transform: Floats, points: Floats) -> Floats:
    """(N, 3) points under one (4, 4) transform, or under (N, 4, 4), one each."""
    if transform.ndim == 2:
        return points @ transform[:3, :3].T + transform[:3, 3]
    return transform_vectors(transform[:, :3, :3], points) + transform[:, :3, 3]


def transform_vectors(matrices: Floats, vectors: Floats) -> Floats:
    """(N, 3) vectors under (N, 3, 3) matrices, one each, or all under one of (1, 3, 3)."""
    return np.einsum("...ij,...j->...i", matrices, vectors)


def make_transform(rotation: ArrayLike, translation: ArrayLike) -> Floats:
    """(..., 4, 4) transforms from (..., 3, 3) and (..., 3)."""
    transform = np.zeros((*np.broadcast_shapes(np.shape(rotation)[:-2], np.shape(translation)[:-1]), 4, 4))
    transform[..., :3, :3], transform[..., :3, 3], transform[..., 3, 3] = rotation, translation, 1
    return transform


def axis_angle_matrix(axis: ArrayLike, angle: ArrayLike) -> Floats:
    """(..., 3, 3) rotations about (..., 3) directions by (...) radians, by Rodrigues' formula."""
    skew = np.cross(np.eye(3), unit(np.asarray(axis, np.float64))[..., None, :])
    angles = np.asarray(angle)[..., None, None]
    return np.eye(3) + np.sin(angles) * skew + (1 - np.cos(angles)) * skew @ skew


def quaternion_to_matrix(quaternions: Floats) -> Floats:
    """(N, 3, 3) rotations from (N, 4) quaternions of any length, with w last. Zero gives the identity."""
    lengths = np.linalg.norm(quaternions, axis=1)
    x, y, z, w = quaternions.T / np.where(lengths > 0, lengths, 1)
    skew = np.stack([0 * w, -z, y, z, 0 * w, -x, -y, x, 0 * w], axis=1).reshape(-1, 3, 3)
    return np.eye(3) + 2 * w[:, None, None] * skew + 2 * skew @ skew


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


def rotation_about_line(origin: ArrayLike, axis: ArrayLike, angle: ArrayLike) -> Floats:
    """(..., 4, 4) rotations about the lines through (..., 3) points."""
    rotation, point = axis_angle_matrix(axis, angle), np.asarray(origin, np.float64)
    return make_transform(rotation, point - (rotation @ point[..., None])[..., 0])


def rotation_angle(transform: Floats) -> Floats:
    """The (...) rotation angles of (..., 4, 4) transforms, from 0 to pi."""
    return np.arccos(((np.trace(transform[..., :3, :3], axis1=-2, axis2=-1) - 1) / 2).clip(-1, 1))


def transform_distances(transforms: Floats, reference: Floats, points: Floats) -> Floats:
    """(H,) the mean distance between (n, 3) points under each of (H, 4, 4) transforms and under the reference."""
    differences = transforms - reference
    return norm(points @ differences[:, :3, :3].mT + differences[:, None, :3, 3]).sum(axis=1) / len(points)


def screw_decomposition(transform: Floats, is_rotation: bool = True) -> tuple[Floats, Floats, float, float]:
    """Chasles' screw: its axis's point nearest the origin, its direction, the angle, and the translation along it.

    If the transform is not taken for a rotation, the axis is the direction of its translation.
    """
    rotation, translation = transform[:3, :3], transform[:3, 3]
    if not is_rotation:
        return np.zeros(3), unit(translation), 0.0, float(np.linalg.norm(translation))
    axis = np.linalg.svd(rotation - np.eye(3))[2][2]
    sine = (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]] @ axis / 2
    axis, angle = axis * np.copysign(1, sine), np.arctan2(abs(sine), (np.trace(rotation) - 1) / 2)
    across = translation - axis * (along := float(translation @ axis))
    return (across + np.cross(axis, across) / np.tan(max(angle, 1e-9) / 2)) / 2, axis, float(angle), along


def kabsch(source: Floats, target: Floats) -> Floats:
    """The (..., 4, 4) rigid transforms of least squared error between corresponding (..., N, 3) points, by Kabsch."""
    start, end = source.mean(axis=-2, keepdims=True), target.mean(axis=-2, keepdims=True)
    left, _, right = np.linalg.svd((target - end).mT @ (source - start))
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    rotation = left @ right
    return make_transform(rotation, (end - start @ rotation.mT)[..., 0, :])


def joint_transform(joint: Joint, value: float) -> Floats:
    if joint.type == PRISMATIC:
        return make_transform(np.eye(3), value * unit(np.array(joint.axis, np.float64)))
    return rotation_about_line(joint.origin, joint.axis, value)


def forward_kinematics(joints: Sequence[Joint | None], values: Sequence[float]) -> Floats:
    """(parts, 4, 4) from the first pose to the one with these values, one a part. A part with no joint stays."""
    transforms = np.tile(np.eye(4), (len(joints), 1, 1))
    for index in topological_order(joints):
        if joint := joints[index]:
            transforms[index] = transforms[joint.parent] @ joint_transform(joint, values[index])
    return transforms


def joint_values_at(joints: Sequence[Joint | None], pose: int) -> list[float]:
    """Each part's joint value in one of the poses that the joints were found from, counted from 0."""
    return [joint.values[pose] if joint and joint.values else 0.0 for joint in joints]


def skin_rest_pose(binding: RigBinding, rows: Ints) -> SkinnedVertices:
    """Morph targets and then linear blend skinning, as glTF defines them, for (V,) of a binding's vertices."""
    bound = {name: values.take(rows, axis=0) for name, values in binding.attributes.items()}
    for target in np.flatnonzero(binding.weights):
        for name in binding.targets[target].keys() & bound:
            changes = select_displacements(binding.targets[target][name], rows)
            bound[name][changes.rows, :3] += binding.weights[target] * changes.values

    matrices = binding.matrices[:1, :3]
    if "JOINTS" in bound:
        influences = zip(bound["JOINTS"].T, bound["WEIGHTS"].T, strict=True)
        matrices = np.asarray(sum(weight[:, None, None] * binding.matrices[joint, :3] for joint, weight in influences))
    linear = matrices[:, :, :3]
    attributes: dict[str, Floats] = {"POSITION": transform_vectors(linear, bound["POSITION"]) + matrices[:, :, 3]}
    if "NORMAL" in bound:
        attributes["NORMAL"] = _transform_directions(normal_matrices(linear), bound["NORMAL"])
    if "TANGENT" in bound:
        signs = bound["TANGENT"][:, 3:] * handedness(linear)[:, 0]
        attributes["TANGENT"] = np.hstack([_transform_directions(linear, bound["TANGENT"][:, :3]), signs])
    return SkinnedVertices(attributes, np.broadcast_to(linear, (len(rows), 3, 3)))


def select_displacements(changes: MorphDisplacements, rows: Ints) -> MorphDisplacements:
    """The displacements of (V,) vertices, numbered by their positions in `rows`."""
    if not len(changes.rows):
        return changes
    positions = np.searchsorted(changes.rows, rows).clip(max=len(changes.rows) - 1)
    found = np.flatnonzero(changes.rows[positions] == rows)
    return MorphDisplacements(found, changes.values[positions[found]])


def transform_morph_targets(targets: tuple[MorphTarget, ...], count: int, matrices: Floats) -> tuple[MorphTarget, ...]:
    """The targets of `count` vertices, for a copy of them under each of (N, 3, 3) matrices."""
    if not targets or np.array_equal(matrices, np.eye(3)[None]):
        return targets
    for_normals, for_tangents = remove_scale(normal_matrices(matrices)), remove_scale(matrices)
    by_name = {"POSITION": matrices, "NORMAL": for_normals, "TANGENT": for_tangents}
    starts = np.arange(len(matrices))[:, None] * count

    def transform(name: str, rows: Ints, values: Floats) -> MorphDisplacements:
        values = (values @ by_name[name].mT).reshape(-1, 3).astype(np.float32)
        return MorphDisplacements((starts + rows).ravel(), np.nan_to_num(values))

    return tuple({name: transform(name, *target[name]) for name in target} for target in targets)


def _transform_directions(matrices: Floats, vectors: Floats) -> Floats:
    """As `transform_vectors`, but of unit length, or NaN."""
    with np.errstate(all="ignore"):
        vectors = transform_vectors(matrices, vectors)
        return vectors / norm(vectors)[:, None]
