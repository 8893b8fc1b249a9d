"""The bundled model on point clouds."""

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.spatial.transform import Rotation

import partwise
from partwise.geometry.points import MAX_CLEAN_POINTS, clean_cloud
from partwise.geometry.sampling import sample_surface
from partwise.geometry.vectors import unit
from partwise.metrics import score_splits
from partwise.shape import Shape
from partwise.synth.scans import simulate_scan


@pytest.fixture(scope="module")
def stool(boxes):
    legs = [((x, 0, z), (x + 0.1, 0.8, z + 0.1)) for x in (0.05, 0.85) for z in (0.05, 0.85)]
    return boxes([((0, 0.8, 0), (1, 0.9, 1)), *legs])


FORMS = {
    "points": lambda shape, rng: sample_surface(shape, 4000, rng),
    "normals": lambda shape, rng: sample_surface(shape, 4000, rng),
    "noisy": lambda shape, rng: sample_surface(shape, 4000, rng, noise=0.005),
    "dense": lambda shape, rng: sample_surface(shape, 6 * MAX_CLEAN_POINTS, rng),
    "scan": lambda shape, rng: simulate_scan(shape, rng),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_stool_has_a_top_and_four_legs_in_any_pose(stool, form):
    rng = np.random.default_rng(0)
    points, normals, face = FORMS[form](stool, rng)
    turn = Rotation.random(random_state=rng)
    cloud = np.hstack([1000 * turn.apply(points) + 5e6, turn.apply(normals)])[:, : 6 if form == "normals" else 3]
    part_of = partwise.split(cloud).part_of
    real = face >= 0
    result = score_splits([coo_array((np.ones(real.sum()), (face[real] // 6, part_of[real]))).toarray()])
    assert result.parts <= 10
    assert result.miou > 0.8


def test_the_order_of_points_and_repeats_change_nothing(stool):
    rng = np.random.default_rng(0)
    points = sample_surface(stool, 1500, rng).points
    order = np.concatenate([rng.permutation(1500), rng.integers(1500, size=300)])
    assert (partwise.split(points[order]).part_of == partwise.split(points).part_of[order]).all()


def test_rotating_a_dense_cloud_keeps_its_parts(stool):
    points = sample_surface(stool, 3 * MAX_CLEAN_POINTS, np.random.default_rng(0), noise=0.002).points
    parts, rotated = (partwise.split(cloud).part_of for cloud in (points, Rotation.random(rng=1).apply(points)))
    score = score_splits([coo_array((np.ones(len(points)), (parts, rotated))).toarray()])
    assert score.parts == score.true_parts == 5 and score.miou > 0.9  # The boundaries move by a patch.


def test_scan_lines_far_apart_are_not_parts():
    angle, height = np.meshgrid(np.linspace(0, 2 * np.pi, 700, endpoint=False), np.linspace(0, 2, 12))
    rings = np.column_stack([np.cos(angle.ravel()), height.ravel(), np.sin(angle.ravel())])
    assert len(partwise.split(np.random.default_rng(0).normal(rings, 0.001)).parts) == 1


def test_outliers_and_a_far_clump_go_and_a_sparse_surface_stays():
    rng = np.random.default_rng(0)
    dense, sparse = (unit(rng.normal(size=(count, 3))) for count in (9000, 300))
    strays = np.vstack(
        [rng.uniform(-3, 3, (90, 3)) + np.array([0, 0, 4]), 1000 + rng.random((12, 3)) / 50, [1e300] * 3]
    )
    cloud = clean_cloud(Shape.from_points(np.vstack([dense, sparse + np.array([2.5, 0, 0]), strays])))
    kept = np.bincount(np.searchsorted([9000, 9300, 9390], cloud.kept, "right"), minlength=4)
    assert (kept[:2] > [8990, 280]).all() and (kept[2:] < [15, 1]).all()
    assert ((cloud.point_of >= 0) & (cloud.point_of < len(cloud.points))).all()


def test_a_few_bad_normals_do_not_spoil_the_rest(stool):
    points, normals, _ = sample_surface(stool, 500, np.random.default_rng(0))
    normals[:2] = [[0], [np.nan]]
    cloud = clean_cloud(Shape.from_points(points, normals))
    assert np.allclose(cloud.normals, normals[cloud.kept])


@pytest.mark.parametrize("count", [2, 3, 9, 40])
@pytest.mark.parametrize("span", [(1, 0, 0), (1, 1, 0), (1, 1, 1)])
def test_a_few_points_on_a_line_or_a_plane_still_get_parts(count, span):
    parts = partwise.split(np.random.default_rng(count).random((count, 3)) * span, 2)
    assert sorted(set(parts.part_of)) == [0, 1]


def test_points_at_one_place_are_refused():
    with pytest.raises(partwise.PartwiseError, match="at one place"):
        partwise.split(np.ones((10, 3)))
