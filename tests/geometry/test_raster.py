import numpy as np
import pytest

from partwise.geometry import raster
from partwise.geometry.raster import rasterise


@pytest.mark.parametrize("seed", range(5))
def test_it_agrees_with_testing_every_pixel_against_every_triangle(seed, monkeypatch):
    monkeypatch.setattr(raster, "_BATCH", 7)
    corners = np.random.default_rng(seed).uniform(-10, 40, (12, 3, 3))
    triangle, depth = rasterise(corners.reshape(-1, 3), np.arange(36).reshape(-1, 3), 30, 20)

    y, x = np.mgrid[:20, :30].reshape(2, -1) + 0.5
    flat = np.concatenate([corners[:, :, :2], np.ones((12, 3, 1))], axis=2)
    weights = np.stack([x, y, np.ones_like(x)], axis=1) @ np.linalg.inv(flat)
    depths = np.where((weights >= 0).all(axis=2), np.einsum("tpc,tc->tp", weights, corners[:, :, 2]), np.inf)
    nearest = depths.min(axis=0)
    np.testing.assert_array_equal(triangle.ravel(), np.where(np.isinf(nearest), -1, depths.argmin(axis=0)))
    np.testing.assert_allclose(depth.ravel(), nearest, atol=1e-4)


@pytest.mark.parametrize("cell", [0.25, 1, 8])
def test_no_crack_opens_where_edges_cross_pixel_centres(cell):
    side = int(16 / cell) + 1
    points = np.pad(np.mgrid[:side, :side].reshape(2, -1).T * cell - 0.5, ((0, 0), (0, 1)))
    first = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1, 1)
    triangles = (first + np.array([[0, 1, side], [1, side + 1, side]])).reshape(-1, 3)
    assert (rasterise(points, triangles, 15, 15)[0] >= 0).all()
