"""Poses with far outliers, and poses of many loose components."""

import numpy as np
import pytest
import trimesh

import partwise
from partwise.export.links import build_links
from partwise.geometry.mesh import weld_and_ungroup
from partwise.geometry.transforms import forward_kinematics, transform_points
from partwise.geometry.triangles import triangle_indices
from partwise.physics import Physics
from partwise.shape import Shape

VALUES = [[0, 0, 0], [1, 0.2, 0.2]]
ASLANT = np.array([0.48, -0.6, 0.64])


def spiked(vertices, faces, offset):
    return np.where((vertices == vertices[-5]).all(axis=1)[:, None], vertices + offset, vertices), faces


def with_an_outlying_triangle(vertices, faces, offset):
    return np.r_[vertices, np.eye(3) + offset], np.r_[faces, [len(vertices) + np.arange(3)]]


def with_an_unused_vertex(vertices, faces, offset):
    return np.r_[[offset], vertices], faces + 1


def cubes(count, lifts):
    """Two poses of unit cubes in a square, half a unit apart."""
    cube, index = trimesh.creation.box(), np.arange(count)
    centres = np.c_[1.5 * np.transpose(np.divmod(index, int(np.ceil(count**0.5)))), 0 * index]
    faces = (cube.faces + 8 * index[:, None, None]).reshape(-1, 3)
    poses = centres, centres + np.outer(lifts, [0, 0, 1])
    return [((cube.vertices + pose[:, None]).reshape(-1, 3), faces) for pose in poses]


@pytest.mark.parametrize("distance", [15, 1e6])
@pytest.mark.parametrize("spoilt", [[0], [1], [0, 1]])
@pytest.mark.parametrize("spoil", [spiked, with_an_outlying_triangle, with_an_unused_vertex])
def test_meshes_with_outliers_still_give_exact_joints(cabinet, spoil, spoilt, distance):
    poses = [(shape.vertices, triangle_indices(shape)) for shape in (cabinet.mesh(*row) for row in VALUES)]
    for pose in spoilt:
        poses[pose] = spoil(*poses[pose], distance * ASLANT)
    parts, truth = partwise.articulate(*poses), cabinet.example.parts.part_of
    assert [len(pose.part_of) for pose in (parts, *parts.later_poses)] == [len(faces) for _, faces in poses]
    cabinet.check(partwise.Parts(parts.parts, parts.part_of[: len(truth)], parts.source), truth, VALUES)


@pytest.mark.parametrize("spoilt", [0, 1])
def test_points_in_one_order_with_zeros_beside_map_coordinates(carton, spoilt):
    first, link = carton.cloud(seed=0, count=2000, noise=0)
    motions = forward_kinematics(carton.example.parts.joints, [0, 1, 0.5])
    poses = np.array([first, transform_points(motions[link], first)]) + np.array([4e5, 5e6, 30])
    poses[spoilt, ::5] = 0
    parts = partwise.articulate(*poses)
    assert [joint.values[1] for joint in parts.joints[1:]] == pytest.approx([1, 0.5])
    assert (parts.part_of == link)[np.arange(2000) % 5 > 0].all()


def test_a_spike_in_meshes_that_do_not_correspond(carton):
    first, second = carton.mesh(), weld_and_ungroup(carton.mesh(1))
    parts = partwise.articulate(spiked(first.vertices, triangle_indices(first), 100 * ASLANT), second)
    assert [(joint.type, joint.values[1]) for joint in parts.joints[1:]] == [("revolute", pytest.approx(1, abs=0.02))]


@pytest.mark.parametrize("spoil", [spiked, with_an_outlying_triangle])
@pytest.mark.parametrize("spoilt", [0, 1])
def test_an_outlier_adds_nothing_to_an_assets_masses(spoil, spoilt):
    poses = cubes(4, [0, 0, 0, 3])
    poses[spoilt] = spoil(*poses[spoilt], 1e6 * ASLANT)
    shapes = [Shape.from_arrays(*pose) for pose in poses]
    links = build_links(shapes, partwise.articulate(*shapes), Physics(units="m", density=1), lambda line: None)
    assert [link.mass for link in links] == pytest.approx([3, 1])


def test_a_small_component_that_moved_far_off_is_a_link():
    parts = partwise.articulate(*cubes(100, 500 * (np.arange(100) == 7)))
    assert parts.joints[1].values == pytest.approx((0, 500))
    assert (parts.part_of == (np.arange(1200) // 12 == 7)).all()


@pytest.mark.parametrize(("count", "lifted"), [(6, 2), (200, 30), (2000, 60), (2000, 666)])
def test_loose_components_that_move_together_are_one_link(count, lifted):
    parts = partwise.articulate(*cubes(count, 3 * (np.arange(count) < lifted)))
    _, joint = parts.joints
    assert (joint.type, joint.axis, joint.values) == ("prismatic", pytest.approx((0, 0, 1)), pytest.approx((0, 3)))
    assert (parts.part_of == (np.arange(12 * count) < 12 * lifted)).all()


def test_a_wall_of_drawers_that_are_out_by_one_length_are_a_link_each(boxes):
    shelves = [((0, y - 0.05, 0), (6, y + 0.05, 1)) for y in range(5)]
    drawers = [((x + 0.05, y + 0.06, 0), (x + 0.95, y + 0.94, 1)) for x in range(6) for y in range(4)]
    shut = boxes(shelves + drawers)
    opened = shut.vertices + np.outer(np.arange(len(shut.vertices)) >= 8 * len(shelves), [0, 0, 0.5])
    parts = partwise.articulate(shut, (opened, shut.corners.reshape(-1, 4)))
    assert np.bincount(parts.part_of).tolist() == [30] + [6] * 24


def test_more_links_than_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr("partwise.articulation.tracking._MAX_BODIES", 10)
    assert len(partwise.articulate(*cubes(10, np.arange(10))).parts) == 10
    with pytest.raises(partwise.PartwiseError, match="over 10 pieces that move differently"):
        partwise.articulate(*cubes(11, np.arange(11)))
