import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from partwise.geometry import transforms
from partwise.parts import Joint

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
points = st.tuples(*[st.floats(-10, 10)] * 3)
axes = points.filter(lambda axis: np.linalg.norm(axis) > 1e-3)
angles = st.floats(-7, 7)
motions = st.builds(
    lambda axis, angle, offset: transforms.make_transform(transforms.axis_angle_matrix(axis, angle), offset),
    axes,
    angles,
    points,
)
CLOUD = np.random.default_rng(0).normal(size=(9, 3))


@quick
@given(axes, angles)
def test_a_rotation_is_right_handed_and_has_its_angle(axis, angle):
    expected = Rotation.from_rotvec(angle * np.array(axis) / np.linalg.norm(axis))
    assert np.allclose(transforms.axis_angle_matrix(axis, angle), expected.as_matrix())
    assert transforms.rotation_angle(transforms.rotation_about_line((1, 2, 3), axis, angle)) == pytest.approx(
        expected.magnitude(), abs=1e-6
    )


@quick
@given(points, axes, angles, angles)
def test_rotations_keep_their_line_and_add_up(origin, axis, first, second):
    rotation, line = transforms.rotation_about_line(origin, axis, first), origin + np.outer([0, 2], axis)
    assert np.allclose(transforms.transform_points(rotation, line), line)
    assert np.allclose(
        transforms.rotation_about_line(origin, axis, second) @ rotation,
        transforms.rotation_about_line(origin, axis, first + second),
    )


@quick
@given(motions, motions)
def test_transforms_compose_and_may_be_one_a_point(first, second):
    assert np.allclose(
        transforms.transform_points(second @ first, CLOUD),
        transforms.transform_points(second, transforms.transform_points(first, CLOUD)),
    )
    expected = [transforms.transform_points(first, CLOUD)[0], transforms.transform_points(second, CLOUD)[1]]
    assert np.allclose(transforms.transform_points(np.stack([first, second]), CLOUD[:2]), expected)


@quick
@given(motions, st.integers(0, 3), st.integers(1, 9))
def test_kabsch_is_exact_even_for_a_plane_a_line_or_a_point(motion, dimensions, count):
    before = CLOUD[:count] * (np.arange(3) < dimensions)
    after = transforms.transform_points(motion, before)
    best = transforms.kabsch(before, after)
    assert np.allclose(transforms.transform_points(best, before), after)
    assert np.linalg.det(best) == pytest.approx(1)


@quick
@given(motions, st.sampled_from([1, -1]))
def test_kabsch_has_the_least_error_and_never_mirrors(motion, hand):
    after = transforms.transform_points(motion, hand * CLOUD + 0.3 * CLOUD[::-1])
    expected, _ = Rotation.align_vectors(after - after.mean(axis=0), CLOUD - CLOUD.mean(axis=0))
    best = transforms.kabsch(CLOUD, after)
    assert np.allclose(best[:3, :3], expected.as_matrix())
    assert np.allclose(transforms.transform_points(best, CLOUD).mean(axis=0), after.mean(axis=0))


@pytest.mark.parametrize("count", [1, 3, 4])
def test_batches_agree_with_one_at_a_time(count):
    origins, directions, radians = CLOUD[:count], CLOUD[-count:], np.linspace(0.5, 3, count)
    batch = transforms.rotation_about_line(origins, directions, radians)
    assert np.allclose(
        batch, [transforms.rotation_about_line(*line) for line in zip(origins, directions, radians, strict=True)]
    )
    assert np.allclose(transforms.rotation_about_line(origins[0], directions[0], radians)[0], batch[0])
    assert np.allclose(transforms.rotation_angle(batch), radians)
    assert np.allclose(
        transforms.kabsch(CLOUD, np.stack([transforms.transform_points(motion, CLOUD) for motion in batch])), batch
    )


@quick
@given(points, axes, axes, angles, angles)
def test_a_child_moves_in_the_first_pose_and_then_with_its_parent(origin, axis, rail, angle, length):
    joints = [
        Joint("prismatic", 2, origin, rail, values=(0, length)),
        None,
        Joint("revolute", 1, origin, axis, values=(0, angle)),
    ]
    assert np.allclose(transforms.forward_kinematics(joints, transforms.joint_values_at(joints, 0)), np.eye(4))
    slider, base, door = transforms.forward_kinematics(joints, transforms.joint_values_at(joints, 1))
    assert np.array_equal(base, np.eye(4)) and np.allclose(door, transforms.rotation_about_line(origin, axis, angle))
    slid = CLOUD + length * np.array(rail) / np.linalg.norm(rail)
    assert np.allclose(transforms.transform_points(slider, CLOUD), transforms.transform_points(door, slid))


def test_quaternions_and_matrices_convert_both_ways():
    rotation = transforms.axis_angle_matrix([1, 2, 3], 0.7)
    quaternions = np.stack([5 * transforms.matrix_to_quaternion(rotation), np.zeros(4)])
    assert transforms.quaternion_to_matrix(quaternions) == pytest.approx(np.stack([rotation, np.eye(3)]))


def test_the_nearest_rotation_has_no_scale_or_mirror():
    rotation = transforms.axis_angle_matrix([1, 2, 3], 0.3)
    assert transforms.nearest_rotation(transforms.make_transform(rotation * [2, -3, 4], 1)) == pytest.approx(rotation)
