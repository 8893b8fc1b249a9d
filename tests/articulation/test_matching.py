"""Poses that do not correspond."""

import numpy as np
import pytest

import partwise
from partwise.articulation import matching
from partwise.articulation.icp import PRISMATIC_MOTION, REVOLUTE_MOTION, IcpOptions, JointConstraint, icp
from partwise.articulation.matching import PairMatch
from partwise.articulation.surfels import Surfels
from partwise.geometry.transforms import (
    axis_angle_matrix,
    make_transform,
    rotation_about_line,
    screw_decomposition,
    transform_points,
)
from partwise.shape import Shape
from partwise.synth.mechanisms import make_arm, make_cabinet
from partwise.synth.scans import simulate_scan

OPEN = 0.9, 0.12, 0.25


def test_a_door_and_two_drawers(cabinet, elsewhere):
    first, truth = cabinet.cloud(seed=0, count=8000)
    second, later = cabinet.cloud(*OPEN, seed=1, whole=elsewhere, count=8000)
    parts = partwise.articulate(first, second)
    cabinet.check(parts, truth, [[0, 0, 0], OPEN], 0.7, 0.05)
    assert parts.later_poses[0].placement == pytest.approx(elsewhere, abs=0.01)
    links = np.array([np.bincount(parts.part_of[truth == link]).argmax() for link in range(4)])
    assert np.mean(parts.later_poses[0].part_of == links[later]) > 0.93


def test_double_doors_are_two_links(toy):
    doors = toy(make_cabinet(4, ("left", "right")))
    first, truth = doors.cloud(seed=0)
    doors.check(partwise.articulate(first, doors.cloud(0.7, 1, seed=1)[0]), truth, [[0, 0], [0.7, 1]], 0.85, 0.03)


def test_a_flap_on_a_flap_upside_down_and_in_millimetres(carton):
    first, truth = carton.cloud(0.3, 0.2, seed=0)  # Shut, it would look the same upside down.
    whole = make_transform(1000 * axis_angle_matrix([1, 0, 2], 2.6), [9, 9, 9])
    second, _ = carton.cloud(1.1, 0.8, seed=1, whole=whole)
    parts = partwise.articulate(first, second)
    assert [joint and joint.parent for joint in parts.joints] == [None, 0, 1]
    assert np.mean(parts.part_of == truth) > 0.95
    assert np.linalg.det(parts.later_poses[0].placement) == pytest.approx(1000**3)


def test_a_chain_whose_axes_are_not_parallel(toy):
    arm = toy(make_arm(3))
    values = [0.6] * (len(arm.example.parts.parts) - 1)
    first, truth = arm.cloud(seed=6)
    arm.check(
        partwise.articulate(first, arm.cloud(*values, seed=7)[0]), truth, [0 * np.array(values), values], 0.8, 0.06
    )


def test_each_pose_may_move_other_joints(cabinet):
    values = [[0, 0, 0], [0.9, 0, 0.1], [0, 0.2, 0.3]]
    clouds = [cabinet.cloud(*row, seed=seed, count=8000) for seed, row in enumerate(values)]
    parts = partwise.articulate(*(points for points, _ in clouds))
    cabinet.check(parts, clouds[0][1], values, 0.7, 0.05)
    links = np.array([np.bincount(parts.part_of[clouds[0][1] == link]).argmax() for link in range(4)])
    assert all(
        np.mean(pose.part_of == links[truth]) > 0.9
        for pose, (_, truth) in zip(parts.later_poses, clouds[1:], strict=True)
    )


def test_a_mesh_beside_a_cloud_keeps_its_components_whole(cabinet):
    parts = partwise.articulate(cabinet.example.shape, cabinet.cloud(*OPEN, seed=1, count=8000)[0])
    cabinet.check(parts, cabinet.example.parts.part_of, [[0, 0, 0], OPEN], 0.95, 0.05)


def test_the_inside_of_a_drawer_that_one_scan_shows_joins_it(cabinet):
    rng, link_of = np.random.default_rng(0), cabinet.example.parts.part_of
    shut, opened = (simulate_scan(cabinet.mesh(0, 0, value), rng, 10, 110, 0.002) for value in (0, 0.3))
    parts = partwise.articulate(shut.points, opened.points)
    assert [joint and joint.type for joint in parts.joints] == [None, "prismatic"]
    hidden = (link_of[opened.face] == 3) & (opened.face >= 0) & ~np.isin(opened.face, shut.face)
    assert hidden.sum() > 200 and parts.later_poses[0].part_of[hidden].mean() > 0.85


def test_nothing_moved(cabinet, elsewhere):
    parts = partwise.articulate(cabinet.cloud(seed=0)[0], cabinet.cloud(seed=1, whole=elsewhere)[0])
    assert parts.parts == (partwise.Part("base"),)


def test_two_different_objects_are_refused(cabinet, carton):
    with pytest.raises(partwise.PartwiseError, match="pose 1 and pose 2 are not two poses of one object"):
        partwise.articulate(cabinet.cloud(seed=0)[0], carton.cloud(seed=0)[0])


def test_the_answer_does_not_depend_on_the_order_of_the_points(carton):
    first, second = carton.cloud(seed=0, count=2000)[0], carton.cloud(1, seed=1, count=2000)[0]
    parts, again = partwise.articulate(first, second), partwise.articulate(first[::-1], second[::-1])
    assert parts.parts == again.parts and np.array_equal(parts.part_of, again.part_of[::-1])


@pytest.mark.parametrize("kind", [REVOLUTE_MOTION, PRISMATIC_MOTION])
@pytest.mark.parametrize("is_fixed", [False, True])
def test_icp_stays_on_its_joint_and_finds_the_motion(carton, elsewhere, kind, is_fixed):
    axis = np.array([0.6, 0, 0.8])

    def joint(value, origin):
        if kind == REVOLUTE_MOTION:
            return rotation_about_line(origin, axis, value) @ elsewhere
        return make_transform(np.eye(3), value * axis) @ elsewhere

    first, second = (carton.cloud(seed=seed, count=3000)[0] - 0.4 for seed in range(2))
    pair = Surfels.from_points(first), Surfels.from_points(transform_points(truth := joint(0.4, [0.2, 0, 0]), second))
    constraint, indices = JointConstraint(kind, elsewhere, axis * is_fixed), np.arange(600)
    found = icp(pair, joint(0.43, [0.22, 0.02, 0]), constraint, (indices, indices), IcpOptions(0.08, 10))
    assert found == pytest.approx(truth, abs=0.004)
    _, _, angle, translation = screw_decomposition(found @ np.linalg.inv(elsewhere))
    assert abs(translation if kind == REVOLUTE_MOTION else angle) < 1e-4


def test_the_two_faces_of_a_panel_are_separate_patches():
    rng = np.random.default_rng(0)
    points = np.column_stack([rng.uniform(-1, 1, (2000, 2)), rng.choice([0, 0.03], 2000) + rng.normal(0, 0.002, 2000)])
    surfels = Surfels.from_points(points)
    assert surfels.spacing > 0.03 > 2 * surfels.inlier_band and np.mean(np.abs(surfels.normals[:, 2]) > 0.999) > 0.95
    assert surfels.affinity[np.abs(points[surfels.neighbours, 2] - points[:, 2:]) > 0.02].mean() < 0.02


@pytest.mark.parametrize("points", [np.eye(3), np.ones((500, 3))])
def test_too_few_points_are_refused(carton, points):
    with pytest.raises(partwise.PartwiseError, match=r"^few\.ply: (has only 3 usable|all its points)"):
        partwise.articulate(carton.cloud(seed=0)[0], Shape.from_points(points, name="few.ply"))


@pytest.mark.parametrize(
    ("matched", "unexplained", "is_same"), [(0.95, 0.1, True), (0.75, 0.001, True), (0.75, 0.1, False), (0.4, 0, False)]
)
def test_poses_are_of_one_object_if_their_labels_match_or_motions_explain_them(matched, unexplained, is_same):
    assert PairMatch([None, None], np.ones((1, 2)), (matched, matched), unexplained).is_same_object == is_same


@pytest.mark.parametrize(("matched", "searches"), [(0.75, 3), (0.3, 1)])
def test_poses_that_nearly_match_are_searched_again_before_they_are_refused(cabinet, monkeypatch, matched, searches):
    results = []

    def failing(*arguments):
        results.append(matching.PairMatch([None] * 9, None, (matched, matched), 0.5))
        return results[-1]

    monkeypatch.setattr(matching, "match_pair", failing)
    with pytest.raises(partwise.PartwiseError):
        partwise.articulate(cabinet.cloud(seed=0)[0], cabinet.cloud(*OPEN, seed=1)[0])
    assert len(results) == searches
