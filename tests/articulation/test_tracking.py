"""Poses whose vertices correspond."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import partwise
from partwise.articulation.tracking import segment_tracks, track_bodies
from partwise.geometry.transforms import (
    axis_angle_matrix,
    forward_kinematics,
    joint_values_at,
    make_transform,
    rotation_about_line,
    transform_points,
)
from partwise.shape import Shape
from partwise.synth.mechanisms import make_arm, make_cabinet, make_carton


def assert_reproduces(parts, shapes, slack=1e-6):
    for number, (pose, shape) in enumerate(zip(parts.later_poses, shapes[1:], strict=True), 1):
        motions = pose.placement @ forward_kinematics(parts.joints, joint_values_at(parts.joints, number))
        posed = transform_points(
            motions[parts.part_of.repeat(shapes[0].face_sizes)], shapes[0].vertices[shapes[0].corners]
        )
        assert np.abs(posed - shape.vertices[shape.corners]).max() < slack * np.ptp(shape.vertices)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sampled_from([make_cabinet, make_carton, make_arm]), st.integers(0, 99), st.integers(2, 4))
def test_every_mechanism_is_recovered_exactly(toy, make, seed, poses):
    mechanism, rng = toy(make(seed)), np.random.default_rng(seed)
    limits = [joint.limits[1] for joint in mechanism.example.parts.joints[1:]]
    values = np.vstack([np.zeros(len(limits)), limits * rng.uniform(0.2, 1, (poses - 1, len(limits)))])
    parts = partwise.articulate(*(shapes := [mechanism.mesh(*row) for row in values]))
    mechanism.check(parts, mechanism.example.parts.part_of, values)
    assert_reproduces(parts, shapes)


def test_a_pose_may_be_elsewhere_and_in_other_units(cabinet):
    whole = make_transform(25.4 * axis_angle_matrix([3, 1, 2], 2.8), [500, 0, -70])
    parts = partwise.articulate(*(shapes := [cabinet.mesh(), cabinet.mesh(1, 0.1, 0.2, whole=whole)]))
    cabinet.check(parts, cabinet.example.parts.part_of, [[0, 0, 0], [1, 0.1, 0.2]])
    assert parts.later_poses[0].placement == pytest.approx(whole)
    assert_reproduces(parts, shapes)


@pytest.mark.parametrize("spoil", [lambda v, rng: v.round(3), lambda v, rng: v + rng.normal(0, 0.001, v.shape)])
def test_rounded_and_noisy_vertices(cabinet, spoil):
    rng = np.random.default_rng(0)
    shapes = [replace(pose, vertices=spoil(pose.vertices, rng)) for pose in (cabinet.mesh(), cabinet.mesh(1, 0.1, 0.2))]
    cabinet.check(partwise.articulate(*shapes), cabinet.example.parts.part_of, [[0] * 3, [1, 0.1, 0.2]], 0.95, 0.01)


def test_a_tiny_rotation_and_one_past_180_degrees(carton):
    parts = partwise.articulate(carton.mesh(), carton.mesh(0.005, 2), carton.mesh(0.01, 4))
    carton.check(parts, carton.example.parts.part_of, [[0, 0], [0.005, 2], [0.01, 4]])


def test_the_base_is_what_stayed_however_small(boxes):
    shut = boxes([((0, 0, 0), (0.1, 1, 0.1)), ((0.1, 0, 0), (2, 1, 0.1))])
    opened = np.vstack(
        [shut.vertices[:8], transform_points(rotation_about_line([0.1, 0, 0], [0, 1, 0], 0.4), shut.vertices[8:])]
    )
    assert partwise.articulate(shut, replace(shut, vertices=opened)).part_of.tolist() == [0] * 6 + [1] * 6


@pytest.mark.parametrize(("poses", "types"), [(2, "pr"), (3, "ppprrr")])
def test_a_screw_or_a_free_body_gets_joints_in_series(boxes, poses, types):
    first = boxes([((0, 0, 0), (1, 1, 1)), ((0.2, 1, 0.3), (0.8, 1.2, 0.7))])
    moves = make_transform(axis_angle_matrix([[0, 1, 0], [1, 1, 1]], 0.7), [[0.1, 0.3, 0], [0.1, 0.3, 1]])
    lids = [np.vstack([first.vertices[:8], transform_points(move, first.vertices[8:])]) for move in moves[: poses - 1]]
    parts = partwise.articulate(*(shapes := [first, *(replace(first, vertices=lid) for lid in lids)]))
    assert "".join(joint.type[0] for joint in parts.joints[1:]) == types
    assert set(parts.part_of) == {0, len(types)}
    assert_reproduces(parts, shapes)


def test_points_in_one_order_are_tracked_and_those_with_no_position_kept(carton):
    first, link = carton.cloud(seed=0, noise=0)
    second = transform_points(forward_kinematics(carton.example.parts.joints, [0, 1, 0.5])[link], first)
    first[:3] = second[:3] = np.nan
    parts = partwise.articulate(first, second)
    assert parts.made_by.model is None and parts.name_of(parts.part_of[0]) == "invalid"
    carton.check(
        replace(parts, parts=parts.parts[:3], part_of=parts.part_of[3:], later_poses=()), link[3:], [[0, 0], [1, 0.5]]
    )


def test_nothing_moved(cabinet, elsewhere):
    parts = partwise.articulate(cabinet.mesh(), cabinet.mesh(whole=elsewhere))
    assert parts.parts == (partwise.Part("base"),) and parts.later_poses[0].placement == pytest.approx(elsewhere)


def test_vertices_in_another_order_are_not_taken_to_correspond(cabinet):
    first, rng = cabinet.mesh(), np.random.default_rng(0)
    order = rng.permutation(len(first.vertices))
    assert segment_tracks([first, Shape(first.vertices[order], np.argsort(order), first.face_starts)], rng) is None
    assert segment_tracks([Shape.from_points(cabinet.cloud(seed=seed)[0]) for seed in range(2)], rng) is None


def test_drawers_that_are_out_by_one_length_are_a_link_each(cabinet):
    parts = partwise.articulate(cabinet.mesh(), cabinet.mesh(1, 0.2, 0.2))
    cabinet.check(parts, cabinet.example.parts.part_of, [[0, 0, 0], [1, 0.2, 0.2]])


@pytest.mark.parametrize("values", [(0, 0.1, 0), (0.02, 0.004, 0.008)])
def test_small_moves_of_points_with_repeats_and_a_gap(cabinet, values):
    first, link = (np.repeat(rows, 2, axis=0) for rows in cabinet.cloud(seed=0, count=2000, noise=0))
    second = transform_points(forward_kinematics(cabinet.example.parts.joints, [0, *values])[link], first)
    second[5] = np.nan
    found = [joint.values[1] for joint in partwise.articulate(first, second).joints if joint]
    assert sorted(found) == pytest.approx(sorted(filter(None, values)), abs=1e-5)


def test_poses_need_not_be_in_order(carton):
    parts = partwise.articulate(carton.mesh(), carton.mesh(1.6), carton.mesh(-1.7))
    assert np.abs(parts.joints[1].values) == pytest.approx([0, 1.6, 1.7])


def test_a_slight_change_of_scale_is_no_joint(cabinet):
    parts = partwise.articulate(cabinet.mesh(), cabinet.mesh(1, 0.1, 0.2, whole=np.diag([1.02, 1.02, 1.02, 1])))
    cabinet.check(parts, cabinet.example.parts.part_of, [[0, 0, 0], [1, 0.1, 0.2]])


def test_a_mirror_image_is_refused(cabinet):
    with pytest.raises(partwise.PartwiseError, match="is a mirror image"):
        partwise.articulate(cabinet.mesh(), cabinet.mesh(1, whole=np.diag([1.0, 1, -1, 1])))


def test_equal_groups_in_another_order_have_not_swapped_places(boxes):
    first = boxes(corners := [((0, 0, 0), (1, 1, 1)), ((2, 0, 0), (3, 1, 1))])
    second = boxes(corners[::-1])
    second = replace(second, groups=replace(second.groups, items=first.groups.items[::-1]))
    assert track_bodies([first, second], np.random.default_rng(0)) is None


@pytest.mark.parametrize(("gap", "links"), [(0.01, 3), (0.5, 2)])
def test_two_doors_on_one_hinge_line_are_two_but_two_handles_are_one(boxes, gap, links):
    shut = boxes([((-1, 0, -1), (0, 3, 0)), ((0, 0, 0), (1, 1, 0.1)), ((0, 1 + gap, 0), (1, 2 + gap, 0.1))])
    opened = np.vstack(
        [shut.vertices[:8], transform_points(rotation_about_line([0, 0, 0], [0, 1, 0], 0.4), shut.vertices[8:])]
    )
    assert len(partwise.articulate(shut, replace(shut, vertices=opened)).parts) == links
