import numpy as np
import pytest

from partwise.geometry import sampling


def test_stratified_indices_follow_the_weights():
    assert np.bincount(sampling.stratified_indices(np.array([1.0, 0, 3, 4]), 16)).tolist() == [2, 0, 6, 8]


def test_subsample_keeps_at_most_the_count():
    assert sampling.subsample(np.arange(10), 4).tolist() == [0, 3, 6, 9]
    assert sampling.subsample(np.arange(3), 4).tolist() == [0, 1, 2]


def test_sampled_points_lie_on_the_triangles_that_they_name():
    triangles = np.array([[[0, 0, z], [1, 0, z], [0, 1, z]] for z in range(3)], float)
    points, chosen = sampling.sample_triangles(triangles, np.array([1.0, 0, 3]), 2000, np.random.default_rng(0), True)
    assert points[:, 2] == pytest.approx(chosen) and (np.diff(chosen) >= 0).all()
    assert (points >= 0).all() and (points[:, :2].sum(axis=1) <= 1).all()
    assert np.bincount(chosen) / 2000 == pytest.approx([0.25, 0, 0.75], abs=0.03)


@pytest.mark.parametrize("has_ties", [False, True])
def test_farthest_points_are_those_that_the_backbones_choose(has_ties):
    torch = pytest.importorskip("torch")
    from partwise.autogpart.backbones import farthest_point_sampling

    points = np.random.default_rng(0).normal(size=(2048, 3)).astype(np.float32)
    points = points.round(1) if has_ties else points
    expected = farthest_point_sampling(torch.from_numpy(points)[None], 256)[0]
    assert sampling.farthest_point_sampling(points, 256).tolist() == expected.tolist()


@pytest.mark.parametrize("count", [5, 40_000])
def test_extreme_indices_are_farthest_along_each_direction(count):
    points, directions = (
        np.random.default_rng(0).normal(size=(count, 3)),
        sampling.fibonacci_lattice(np.linspace(-1, 1, 20))[0],
    )
    assert np.array_equal(sampling.extreme_indices(points, directions), (points @ directions.T).argmax(axis=0))
