import numpy as np
import pytest

from partwise.geometry.normals import local_pca, weighted_local_pca

NEIGHBOURS = np.random.default_rng(0).normal(size=(5, 12, 3)) * [3, 2, 0.01]


def test_local_pca_finds_the_variances_and_the_normal():
    variances, axes = local_pca(NEIGHBOURS + 7)
    assert variances[0] == pytest.approx(np.linalg.eigvalsh(np.cov(NEIGHBOURS[0].T, bias=True)))
    assert np.abs(axes[:, 2, 0]) == pytest.approx(1, abs=1e-3)


def test_weighted_local_pca_counts_the_point_itself_and_no_neighbour_without_weight():
    variances, normals = weighted_local_pca(NEIGHBOURS, np.tile(np.arange(12) < 8, (5, 1)).astype(float))
    expected, axes = local_pca(np.pad(NEIGHBOURS[:, :8], [(0, 0), (0, 1), (0, 0)]))
    assert variances == pytest.approx(expected)
    assert np.abs(normals) == pytest.approx(np.abs(axes[..., 0]))
