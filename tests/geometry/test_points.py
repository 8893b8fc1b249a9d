import numpy as np
import pytest
from scipy.spatial import KDTree

from partwise.geometry.grouping import row_ids, unique_row_indices
from partwise.geometry.points import knn_query, point_spacing, sample_cloud
from partwise.shape import Shape


@pytest.mark.parametrize("seed", range(12))
def test_row_ids_follow_the_sorted_order_of_the_rows(seed):
    rng = np.random.default_rng(seed)
    values = [rng.normal(size=300), rng.integers(-(1 << 40), 1 << 40, 9), np.arange(-2, 3), np.array([0.0, -0.0, 1])]
    rows = rng.choice(values[seed % 4], (rng.choice([1, 10, 200]), rng.integers(1, 5)))
    _, first, ids = np.unique(rows + 0, axis=0, return_index=True, return_inverse=True)
    assert np.array_equal(row_ids(rows), ids) and np.array_equal(unique_row_indices(rows), first)


@pytest.mark.parametrize("count", [1, 4])
def test_nearest_answers_in_the_order_asked(count):
    rng = np.random.default_rng(0)
    points, queries = rng.normal(size=(200, 3)), rng.normal(size=(500, 3)) * 5
    for found, expected in zip(knn_query(points, queries, count), KDTree(points).query(queries, count), strict=True):
        assert np.array_equal(found, expected)


def test_a_sampled_cloud_has_no_repeats_or_outliers():
    grid = np.indices((20, 20, 1)).reshape(3, -1).T
    cloud = Shape.from_points(np.vstack([grid, grid, [[10, 10, 15], [1e6, 0, 0]]]))
    assert sample_cloud(cloud, np.random.default_rng(0)).tolist() == list(range(400))


def test_point_spacing_is_the_side_of_the_area_for_each_point():
    points = np.random.default_rng(0).random((2500, 2))
    assert point_spacing(KDTree(points).query(points, 17)[0][:, -1], 16) == pytest.approx(1 / 50, rel=0.05)
