import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from partwise.geometry import rigid
from partwise.joints import Joint

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
points = st.tuples(*[st.floats(-10, 10)] * 3)
axes = points.filter(lambda axis: np.linalg.norm(axis) > 1e-3)
angles = st.floats(-7, 7)
motions = st.builds(
    lambda axis, angle, shift: rigid.motion_of(rigid.rotation_about(axis, angle), shift), axes, angles, points
)
CLOUD = np.random.default_rng(0).normal(size=(9, 3))


@quick
@given(axes, angles)
def test_a_rotation_is_right_handed_and_tells_its_angle(axis, angle):
    expected = Rotation.from_rotvec(angle * np.array(axis) / np.linalg.norm(axis))
    assert np.allclose(rigid.rotation_about(axis, angle), expected.as_matrix())
    assert rigid.angle_of(rigid.turn_about((1, 2, 3), axis, angle)) == pytest.approx(expected.magnitude(), abs=1e-6)


@quick
@given(points, axes, angles, angles)
def test_turns_keep_their_line_and_add_up(origin, axis, first, second):
    turn, line = rigid.turn_about(origin, axis, first), origin + np.outer([0, 2], axis)
    assert np.allclose(rigid.carried(turn, line), line)
    assert np.allclose(rigid.turn_about(origin, axis, second) @ turn, rigid.turn_about(origin, axis, first + second))


@quick
@given(motions, motions)
def test_carrying_composes_and_takes_a_motion_a_point(first, second):
    assert np.allclose(rigid.carried(second @ first, CLOUD), rigid.carried(second, rigid.carried(first, CLOUD)))
    each = [rigid.carried(first, CLOUD)[0], rigid.carried(second, CLOUD)[1]]
    assert np.allclose(rigid.carried(np.stack([first, second]), CLOUD[:2]), each)


@quick
@given(motions, st.integers(0, 3), st.integers(1, 9))
def test_the_best_motion_is_exact_even_for_a_plane_a_line_or_a_point(motion, dimensions, count):
    before = CLOUD[:count] * (np.arange(3) < dimensions)
    after = rigid.carried(motion, before)
    best = rigid.best_motion(before, after)
    assert np.allclose(rigid.carried(best, before), after)
    assert np.linalg.det(best) == pytest.approx(1)


@quick
@given(motions, st.sampled_from([1, -1]))
def test_the_best_motion_has_the_least_error_and_never_mirrors(motion, hand):
    after = rigid.carried(motion, hand * CLOUD + 0.3 * CLOUD[::-1])
    expected, _ = Rotation.align_vectors(after - after.mean(axis=0), CLOUD - CLOUD.mean(axis=0))
    best = rigid.best_motion(CLOUD, after)
    assert np.allclose(best[:3, :3], expected.as_matrix())
    assert np.allclose(rigid.carried(best, CLOUD).mean(axis=0), after.mean(axis=0))


@pytest.mark.parametrize("count", [1, 3, 4])
def test_batches_agree_with_one_at_a_time(count):
    origins, directions, turns = CLOUD[:count], CLOUD[-count:], np.linspace(0.5, 3, count)
    batch = rigid.turn_about(origins, directions, turns)
    assert np.allclose(batch, [rigid.turn_about(*own) for own in zip(origins, directions, turns, strict=True)])
    assert np.allclose(rigid.turn_about(origins[0], directions[0], turns)[0], batch[0])
    assert np.allclose(rigid.angle_of(batch), turns)
    assert np.allclose(rigid.best_motion(CLOUD, np.stack([rigid.carried(own, CLOUD) for own in batch])), batch)


@quick
@given(points, axes, axes, angles, angles)
def test_a_child_moves_in_the_first_pose_and_is_then_carried_by_its_parent(origin, hinge, rail, angle, length):
    joints = [
        Joint("prismatic", 2, origin, rail, values=(0, length)),
        None,
        Joint("revolute", 1, origin, hinge, values=(0, angle)),
    ]
    assert np.allclose(rigid.link_motions(joints, rigid.values_in(joints, 0)), np.eye(4))
    slider, base, door = rigid.link_motions(joints, rigid.values_in(joints, 1))
    assert np.array_equal(base, np.eye(4)) and np.allclose(door, rigid.turn_about(origin, hinge, angle))
    slid = CLOUD + length * np.array(rail) / np.linalg.norm(rail)
    assert np.allclose(rigid.carried(slider, CLOUD), rigid.carried(door, slid))
