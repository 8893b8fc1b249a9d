"""The floor under a scanned object is found, and no plane of the object itself is taken for one."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import partwise
from partwise.geometry.floor import separate_floor
from partwise.geometry.sampling import sample_surface
from partwise.shape import Shape
from partwise.synth.categories import GENERATORS


@pytest.fixture(scope="module")
def chair():
    return sample_surface(GENERATORS["chair"](0).shape, 6000, np.random.default_rng(0)).points


def on_floor(points, count, noise, rng):
    floor = rng.uniform(-1.5, 1.5, (count, 3))
    floor[:, 1] = rng.normal(0, noise, count)
    return np.vstack([points, floor])


@pytest.mark.parametrize(("count", "noise"), [(6000, 0), (60_000, 0.001), (20_000, 0.004)])
def test_a_floor_is_found_in_any_orientation(chair, count, noise):
    rng = np.random.default_rng(0)
    points = 1000 * Rotation.random(rng=rng).apply(on_floor(chair, count, noise, rng))
    standing, is_floor = separate_floor(Shape.from_points(points))
    assert is_floor[len(chair) :].mean() > 0.999 and is_floor[: len(chair)].mean() < 0.02
    assert np.array_equal(standing.vertices, points[~is_floor])


def test_a_far_wall_does_not_hide_the_floor(chair):
    rng = np.random.default_rng(0)
    wall = rng.uniform([-3, -2, 6], [3, 2, 6.01], (5000, 3))
    is_floor = separate_floor(Shape.from_points(np.vstack([on_floor(chair, 20_000, 0.001, rng), wall])))[1]
    assert is_floor[len(chair) : -len(wall)].mean() > 0.999 and is_floor[-len(wall) :].mean() < 0.01


def test_a_scanners_zeros_neither_hide_a_floor_nor_stand_on_one(chair):
    scene, zeros = on_floor(chair, 20_000, 0.001, np.random.default_rng(0)) - [0, 2, 4], np.zeros((9000, 3))
    assert separate_floor(Shape.from_points(np.vstack([scene, zeros])))[1][len(chair) : len(scene)].mean() > 0.999
    assert not separate_floor(Shape.from_points(np.vstack([scene[len(chair) :], zeros[:400]])))[1].any()


def test_a_thin_top_on_a_pedestal_is_labelled_as_a_table(boxes):
    base = boxes([((-0.04, 0.03, -0.04), (0.04, 0.7, 0.04)), ((-0.22, 0, -0.22), (0.22, 0.03, 0.22))], grouped=False)
    top = [[-0.5, 0.7, -0.5], [0.5, 0.7, -0.5], [0.5, 0.7, 0.5], [-0.5, 0.7, 0.5]]
    table = Shape.from_arrays(np.vstack([base.vertices, top]), [*base.corners.reshape(-1, 4), [16, 17, 18, 19]])
    assert separate_floor(table)[1].any() and not separate_floor(replace(table, up="y"))[1].any()
    parts = partwise.label(table)
    assert "tabletop" in parts.parts[parts.part_of[-1]].label


def test_the_soles_of_a_mesh_stay_with_it(boxes):
    cube = boxes([((0, 0, 0), (1, 1, 1))], grouped=False)
    ground = [[-3, 0, -3], [4, 0, -3], [4, 0, 4], [-3, 0, 4]]
    shape = Shape.from_arrays(np.vstack([cube.vertices, ground]), [*cube.corners.reshape(-1, 4), [8, 9, 10, 11]])
    assert separate_floor(shape)[1].tolist() == [False] * 6 + [True]


OBJECTS = {
    "pedestal table": [((-1, 0.7, -1), (1, 0.72, 1)), ((-0.1, 0, -0.1), (0.1, 0.7, 0.1))],
    "laptop": [((0, 0, 0), (1, 1e-5, 1)), ((0, 0, 0), (1, 0.7, 0.01))],
    "plate with a boss": [((-1, 0, -1), (1, 0.1, 1)), ((-0.2, 0.1, -0.2), (0.2, 0.5, 0.2))],
}


@pytest.mark.parametrize("name", OBJECTS)
def test_an_objects_own_plane_is_no_floor(boxes, name):
    mesh = boxes(OBJECTS[name])
    for shape in mesh, Shape.from_points(sample_surface(mesh, 8192, np.random.default_rng(0)).points):
        assert not separate_floor(shape)[1].any()


def test_split_and_label_give_the_floor_its_own_part_and_the_object_its_full_detail(chair):
    points = np.vstack([on_floor(chair, 60_000, 0.001, np.random.default_rng(0)), [np.nan] * 3])
    for task in partwise.split, partwise.label:
        alone, scene = task(chair), task(points)
        assert [part.name for part in scene.parts[-2:]] == ["floor", "invalid"]
        assert np.mean(scene.part_of[len(chair) : -1] == len(scene.parts) - 2) > 0.999
        assert len(scene.parts) - 2 >= 0.7 * len(alone.parts)
    assert scene.recognition.category == "chair" and scene.parts[-2].label is None
