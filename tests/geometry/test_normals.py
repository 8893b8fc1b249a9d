import numpy as np
import pytest

from partwise.geometry.normals import local_pca

NEIGHBOURS = np.random.default_rng(0).normal(size=(5, 12, 3)) * [3, 2, 0.01]


def test_local_pca_finds_the_variances_and_the_normal():
    variances, axes = local_pca(NEIGHBOURS + 7)
    assert variances[0] == pytest.approx(np.linalg.eigvalsh(np.cov(NEIGHBOURS[0].T, bias=True)))
    assert np.abs(axes[:, 2, 0]) == pytest.approx(1, abs=1e-3)


def test_a_neighbour_without_weight_does_not_count():
    variances, axes = local_pca(NEIGHBOURS, np.tile(np.arange(12) < 8, (5, 1)).astype(float))
    expected_variances, expected_axes = local_pca(NEIGHBOURS[:, :8])
    assert variances == pytest.approx(expected_variances)
    assert np.abs(axes) == pytest.approx(np.abs(expected_axes))
