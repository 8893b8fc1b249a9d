from collections import Counter

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import partwise
from partwise.fitting.preprocessing import prepare_cloud
from partwise.geometry.measures import part_fractions
from partwise.geometry.sampling import sample_surface
from partwise.shape import Shape
from partwise.synth.machined import make_machined
from partwise.synth.scans import simulate_scan

PLATE = {("plane", None): 6, ("cylinder", "hole"): 4}


def surfaces(parts):
    return [part.primitive for part in parts.parts if part.primitive and part.primitive.is_surface]


def kinds(parts):
    return Counter((face.type, face.side) for face in surfaces(parts))


def noisy(shape, std, count=8192, seed=0):
    rng = np.random.default_rng(seed)
    points, normals, _ = sample_surface(shape, count, rng)
    return points + normals * rng.normal(0, std, (count, 1)), normals


@pytest.mark.parametrize("std", [0, 0.03, 0.15])
@pytest.mark.parametrize("normals", ["none", "outward", "either way"])
def test_a_plate_has_its_holes_with_or_without_noise_and_normals(plate, std, normals):
    points, outward = noisy(plate, std)
    signs = np.random.default_rng(0).choice([-1, 1], (len(points), 1)) if normals == "either way" else 1
    rotation = Rotation.random(random_state=1)
    parts = partwise.fit(
        Shape.from_points(rotation.apply(points), None if normals == "none" else rotation.apply(outward * signs))
    )
    assert kinds(parts) == PLATE
    holes, top = [face for face in surfaces(parts) if face.radius], surfaces(parts)[0]
    assert [face.radius for face in holes] == pytest.approx([3] * 4, abs=0.05)
    assert [face.extent[1][1] for face in holes] == pytest.approx([12] * 4, abs=0.05)
    assert all(abs(np.dot(face.axis, top.axis)) == pytest.approx(1, abs=1e-12) for face in holes)
    assert top.rms == pytest.approx(std, rel=0.1, abs=1e-6)
    assert np.subtract(top.point, rotation.apply([30, 20, 6])) @ top.axis == pytest.approx(6, abs=0.05)


@pytest.mark.parametrize("std", [0.02, 0.1, 0.2])
def test_noise_and_sharp_normals_are_estimated(plate, std):
    points, normals = noisy(plate, std)
    cloud, kept, normalisation = prepare_cloud(Shape.from_points(points))
    assert cloud.noise * normalisation.scale == pytest.approx(std, rel=0.25)
    at_edge = (np.abs(points[kept, 2] - 6) > 4.5) & (np.abs(points[kept, 1] - 20) > 18.5)
    assert np.mean(np.abs(np.sum(cloud.normals * normals[kept], axis=1))[at_edge] > 0.95) > 0.7


@pytest.mark.parametrize(("noise", "min_iou"), [(0, 0.93), (0.003, 0.75)])
def test_generated_parts_are_found(noise, min_iou, matched):
    scores = []
    for seed in range(8):
        example = make_machined(seed)
        points, _, face = sample_surface(example.shape, 8192, np.random.default_rng(seed), noise)
        cloud = Shape.from_points(points)
        scores.append(
            np.mean([iou for *_, iou in matched(example.parts.part_of[face], cloud, partwise.fit(cloud), 0.02)])
        )
    assert np.mean(scores) > min_iou


def test_a_one_sided_scan_keeps_its_outliers_out_of_the_faces(plate):
    points, _, source = simulate_scan(plate, np.random.default_rng(3), 1, 200, 0.002, outliers=0.02)
    parts = partwise.fit(points)
    assert parts.parts[-1].name == "leftover" and np.mean(parts.part_of[source < 0] == len(parts.parts) - 1) > 0.9
    planes = [face for face in surfaces(parts) if face.type == "plane" and face.extent[0][1] > 10]
    assert len(planes) == 3 and all(face.extent[0][1] < 31 for face in planes)


def test_rounded_coordinates_make_no_terraces(plate):
    points = Rotation.from_euler("x", 1, degrees=True).apply(noisy(plate, 0.01)[0])
    assert kinds(partwise.fit(points.round(1))) == PLATE


def test_normals_that_all_face_one_viewpoint_are_not_taken_for_outward(plate):
    points, normals = noisy(plate, 0.02)
    towards = np.sign(np.sum(normals * ([10, 10, 200] - points), axis=1, keepdims=True))
    assert kinds(partwise.fit(Shape.from_points(points, normals * towards))) == PLATE


def test_scan_lines_that_are_far_apart_are_one_face():
    along, across = np.meshgrid(np.linspace(0, 2, 600), np.linspace(0, 1.5, 15))
    points = np.column_stack([np.cos(along.ravel()), np.sin(along.ravel()), across.ravel()])
    (cylinder,) = surfaces(partwise.fit(points + np.random.default_rng(0).normal(0, 0.001, points.shape)))
    assert cylinder.type == "cylinder" and cylinder.radius == pytest.approx(1, abs=0.002)
    assert cylinder.sweep == pytest.approx(2, abs=0.02)


def test_a_large_cloud_labels_every_point_and_keeps_the_places_of_bad_ones(plate):
    points, _ = noisy(plate, 0.1, 60_000)
    points[[5, 9]], points[7] = np.nan, 1e9
    parts = partwise.fit(np.concatenate([points, points[:100]]))
    assert kinds(parts) == PLATE
    assert [parts.name_of(part) for part in parts.part_of[[5, 7, 9]]] == ["invalid", "leftover", "invalid"]
    assert np.mean(parts.part_of[:100] == parts.part_of[-100:]) > 0.97


def test_two_faces_on_one_plane_are_two_parts_and_a_thin_wall_has_two_sides(boxes):
    points, _ = noisy(boxes([((0, 0, 0), (10, 10, 0.25)), ((13, 0, 0), (23, 10, 0.25))]), 0.02)
    parts = partwise.fit(points)
    assert part_fractions(Shape.from_points(points), parts)[:4] == pytest.approx([0.238] * 4, abs=0.02)
    assert sorted(round(face.axis[2]) for face in surfaces(parts)[:4]) == [-1, -1, 1, 1]


def test_a_blob_is_freeform():
    ball = trimesh.creation.icosphere(5)
    blob = ball.vertices * (1 + 0.2 * np.sin(3 * ball.vertices[:, [1]]) * np.cos(2 * ball.vertices[:, [0]]))
    cloud = Shape.from_points(noisy(Shape.from_arrays(blob * [1, 1.4, 0.8], ball.faces), 0.001)[0])
    parts = partwise.fit(cloud)
    assert parts.parts[0].primitive.type == "freeform" and part_fractions(cloud, parts)[0] > 0.95


def test_the_tolerance_decides_whether_a_small_step_is_a_face():
    x, y = np.random.default_rng(0).uniform(0, 100, (2, 4000))
    points = np.column_stack([x, y, 0.4 * (np.abs(x - 50) < 15)])
    assert kinds(partwise.fit(points)) == {("plane", None): 3}
    assert kinds(partwise.fit(points, tolerance=1)) == {("plane", None): 1}


def test_without_snapping_each_face_has_its_own_best_fit(plate):
    points, _ = noisy(plate, 0.1)
    free, snapped = partwise.fit(points, snap=False), partwise.fit(points)
    assert np.array_equal(free.part_of, snapped.part_of)
    assert len({face.radius for face in surfaces(free) if face.radius}) == 4
    assert {face.axis for face in surfaces(snapped) if face.radius} == {(0, 0, 1)}


def test_the_order_of_the_points_does_not_matter(plate):
    points, order = noisy(plate, 0.1, 3000)[0], np.random.default_rng(0).permutation(3000)
    first, second = partwise.fit(points), partwise.fit(points[order])
    assert np.array_equal(first.part_of[order], second.part_of)


@pytest.mark.parametrize("seed", range(6))
def test_any_few_points_get_an_answer(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(12 * 3 ** (seed % 3), 3)) * [1, 1, seed // 3]
    parts = partwise.fit(points)
    assert len(parts.part_of) == len(points)
    assert seed >= 3 or kinds(parts) == {("plane", None): 1}


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (np.random.default_rng(0).random((11, 3)), "only 11 distinct points"),
        (np.tile(np.eye(3), (50, 1)), "only 3 distinct points"),
        (np.ones((50, 3)), "at one place"),
        (np.linspace([0, 0, 0], [1, 2, 3], 500).astype(np.float32), "on a line"),
        (np.linspace([0, 0, 0], [1, 2, 3], 500) + np.random.default_rng(0).normal(0, 0.002, (500, 3)), "on a line"),
    ],
)
def test_too_little_to_fit_is_an_error(points, message):
    with pytest.raises(partwise.PartwiseError, match=message):
        partwise.fit(points)
