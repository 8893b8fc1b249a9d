import numpy as np
import pytest
from scipy.spatial import KDTree

from partwise.geometry.grouping import first_indices, row_ids
from partwise.geometry.points import knn_query


@pytest.mark.parametrize("seed", range(12))
def test_row_ids_follow_the_sorted_order_of_the_rows(seed):
    rng = np.random.default_rng(seed)
    values = [rng.normal(size=300), rng.integers(-(1 << 40), 1 << 40, 9), np.arange(-2, 3), np.array([0.0, -0.0, 1])]
    rows = rng.choice(values[seed % 4], (rng.choice([1, 10, 200]), rng.integers(1, 5)))
    _, first, ids = np.unique(rows + 0, axis=0, return_index=True, return_inverse=True)
    assert np.array_equal(row_ids(rows), ids) and np.array_equal(first_indices(ids), first)


@pytest.mark.parametrize("count", [1, 4])
def test_nearest_answers_in_the_order_asked(count):
    rng = np.random.default_rng(0)
    points, queries = rng.normal(size=(200, 3)), rng.normal(size=(500, 3)) * 5
    for found, expected in zip(knn_query(points, queries, count), KDTree(points).query(queries, count), strict=True):
        assert np.array_equal(found, expected)
