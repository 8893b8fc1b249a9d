"""What counts as a far outlier, what does not, and where each is moved to."""

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation
from trimesh.creation import box, cone, cylinder, icosphere

from partwise.geometry import outliers
from partwise.geometry.outliers import find_outliers, retract_outliers
from partwise.geometry.triangles import face_areas
from partwise.shape import Shape

DISTANCES = pytest.mark.parametrize("distance", [10, 100, 1e6, 3e38])
ASLANT = np.array([0.48, -0.6, 0.64])
ON_A_MAP = np.array([4e5, 5e6, 30])


def joined(*meshes):
    whole = trimesh.util.concatenate(meshes)
    return Shape.from_arrays(whole.vertices, whole.faces)


def as_soup(shape):
    return Shape.from_arrays(shape.vertices[shape.corners], np.arange(len(shape.corners)).reshape(-1, 3))


def at(mesh, *offset):
    return mesh.apply_translation(offset)


def ball():
    return icosphere(3, 0.5)


def table():
    legs = [at(box([0.1, 0.1, 0.6]), x, y, -0.35) for x in (-0.4, 0.4) for y in (-0.3, 0.3)]
    return trimesh.util.concatenate([box([1, 0.8, 0.1]), *legs])


def sheet(width, height):
    corners = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * width / 2 + [0, 0, height]
    return trimesh.Trimesh(corners, [[0, 1, 2], [0, 2, 3]])


def plate_with_a_fine_hole():
    ring = trimesh.creation.annulus(0.5, 1, 0.2, sections=64)
    is_outer = np.linalg.norm(ring.vertices[:, :2], axis=1) > 0.9
    ring.vertices[is_outer, :2] = np.where(ring.vertices[is_outer, :2] < 0, -30, 30)
    return ring


@DISTANCES
@pytest.mark.parametrize("form", [as_soup, lambda shape: shape])
@pytest.mark.parametrize("tips", [[5], [2, 13, 30]])
@pytest.mark.parametrize("direction", [ASLANT, np.eye(3)[2]])
def test_the_spiked_corners_of_boxes_go_back_exactly(distance, form, tips, direction):
    spiked = table()
    spiked.vertices[tips] += distance * direction
    clean, spiked = form(joined(table())), form(joined(spiked))
    assert (find_outliers(spiked) == (spiked.vertices != clean.vertices).any(axis=1)).all()
    assert retract_outliers(spiked).vertices == pytest.approx(clean.vertices)


@pytest.mark.parametrize("seed", range(10))
def test_spikes_of_any_lengths_go_back_onto_a_curved_surface_in_any_pose(seed):
    rng = np.random.default_rng(seed)
    vertices, tips = ball().vertices.copy(), rng.choice(642, 6, replace=False)
    vertices[tips] += Rotation.random(6, rng).apply(ASLANT) * 10 ** rng.uniform(1, 6, (6, 1))
    shape = Shape.from_arrays(Rotation.random(None, rng).apply(vertices) * 3 + 5e6, ball().faces)
    assert set(np.flatnonzero(find_outliers(shape))) == set(tips)
    assert np.linalg.norm(retract_outliers(shape).vertices - 5e6, axis=1) == pytest.approx(1.5, rel=0.03)


@pytest.mark.parametrize("distance", [10, 100, 1e6])
@pytest.mark.parametrize(
    "island",
    [lambda: trimesh.Trimesh(np.eye(3) * 2, [[0, 1, 2]]), lambda: box([0.05] * 3), lambda: icosphere(3, 0.03)],
    ids=["triangle", "box", "island with most of the vertices"],
)
def test_a_distant_component_is_left_with_no_area(distance, island):
    shape = joined(table(), at(island(), *distance * ASLANT))
    assert (find_outliers(shape) == (np.arange(len(shape.vertices)) >= 40)).all()
    assert face_areas(retract_outliers(shape)) == pytest.approx(np.r_[table().area_faces, 0 * island().area_faces])


def test_a_corrupt_block_of_joined_vertices():
    vertices = table().vertices.copy()
    vertices[:5] = np.random.default_rng(0).normal(0, 100, (5, 3))
    assert np.flatnonzero(find_outliers(Shape.from_arrays(vertices, table().faces))).tolist() == [0, 1, 2, 3, 4]


def test_a_hole_of_zeros_in_a_surveyed_mesh_adds_no_area():
    vertices = np.where(ball().vertices[:, :1] > 0.4, 0, ball().vertices + ON_A_MAP)
    areas = face_areas(retract_outliers(Shape.from_arrays(vertices, ball().faces)))
    assert areas.sum() == pytest.approx(ball().area, rel=0.05)


def test_an_unused_far_vertex_is_an_outlier_and_a_nan_is_not():
    shape = Shape.from_arrays(np.r_[table().vertices, [[1e300, 0, 0], [np.nan] * 3, [1, 0, 0]]], table().faces)
    assert np.flatnonzero(find_outliers(shape)).tolist() == [40]
    assert (retract_outliers(shape).vertices[:40] == table().vertices).all()


REAL = {
    "a cord": lambda: [ball(), at(cylinder(0.003, 20, sections=3), 0, 0, 10.4)],
    "a cord and its rose": lambda: [ball(), at(box([0.01, 0.01, 20]), 0, 0, 10.4), at(box([0.05] * 3), 0, 0, 20.4)],
    "a rod through it": lambda: [ball(), box([0.0003, 0.0003, 40])],
    "a floor": lambda: [ball(), sheet(1000, -0.5)],
    "a floor of one triangle": lambda: [
        ball(),
        trimesh.Trimesh([[-50, -50, -1], [50, -50, -1], [0, 70, -1]], [[0, 1, 2]]),
    ],
    "a table top": lambda: [ball(), at(box([30, 20, 1]), 3, 0, -1)],
    "a plate with a fine hole": lambda: [plate_with_a_fine_hole()],
    "a cone": lambda: [cone(1, 100)],
    "a sword": lambda: [ball(), cone(0.2, 10, sections=4).apply_scale([1, 0.1, 1])],
    "two objects": lambda: [ball(), at(table(), 1000, 0, 0)],
    "a second object a fifth the size": lambda: [ball(), at(icosphere(1, 0.1), 100, 0, 0)],
}


@pytest.mark.parametrize("form", [as_soup, lambda shape: shape])
@pytest.mark.parametrize("name", REAL)
def test_real_geometry_is_left_alone(name, form):
    shape = form(joined(*REAL[name]())).turned(Rotation.from_rotvec(ASLANT).as_matrix())
    assert retract_outliers(shape) is shape


def test_a_spike_is_found_beside_a_pole():
    lamp = trimesh.util.concatenate(REAL["a cord"]())
    lamp.vertices[7] += 200 * ASLANT
    assert np.flatnonzero(find_outliers(joined(lamp))).tolist() == [7]


@DISTANCES
@pytest.mark.parametrize("count", [1, 80])
def test_far_points_become_repeats_of_the_others(distance, count):
    rng = np.random.default_rng(0)
    points = np.r_[rng.normal(distance * ASLANT, 0.05, (count, 3)), rng.random((2000, 3)), [[np.nan] * 3]]
    cloud = Shape.from_points(points, points)
    assert np.flatnonzero(find_outliers(cloud)).tolist() == list(range(count))
    moved = retract_outliers(cloud)
    assert (np.unique(moved.vertices[:-1], axis=0) == np.unique(points[count:-1], axis=0)).all()
    assert (moved.normals[:-1] == moved.vertices[:-1]).all()


def test_zeros_beside_map_coordinates_are_outliers_even_if_they_are_most_of_the_points():
    rng = np.random.default_rng(0)
    is_missing = rng.random(5000) < 0.8
    points = (rng.random((5000, 3)) + ON_A_MAP) * ~is_missing[:, None]
    assert (find_outliers(Shape.from_points(points)) == is_missing).all()


def test_a_second_object_and_a_thinly_sampled_cord_stay_in_a_cloud():
    rng = np.random.default_rng(0)
    for distant in rng.random((300, 3)) + 100, np.linspace([0, 0, 1], [0, 0, 20], 40):
        assert not find_outliers(Shape.from_points(np.r_[rng.random((2000, 3)), distant])).any()


def test_a_shape_is_searched_once_unless_its_vertices_are_edited(monkeypatch):
    searches, find_core = [], outliers._find_core
    monkeypatch.setattr(outliers, "_find_core", lambda shape: searches.append(1) or find_core(shape))
    cloud = Shape.from_points(np.random.default_rng(0).random((200, 3)))
    find_outliers(cloud)[:] = True
    assert retract_outliers(cloud) is cloud and len(searches) == 1
    cloud.vertices[7] = 1000
    assert np.flatnonzero(find_outliers(cloud)).tolist() == [7]
