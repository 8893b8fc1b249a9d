import numpy as np
import pytest

from partwise.synth.scans import scatter, simulate_scan


def test_a_scan_lies_on_the_faces_that_it_names_and_misses_what_is_hidden(boxes):
    shape, rng = boxes([((-1, -1, -1), (1, 1, 1)), ((-0.5, -0.5, -0.5), (0.5, 0.5, 0.5))]), np.random.default_rng(0)
    points, normals, face = simulate_scan(shape, rng, noise=0)
    assert np.abs((points * normals).sum(axis=1))[face >= 0] == pytest.approx(1, abs=1e-3)
    assert (face < 0).mean() == pytest.approx(0.01, abs=0.001)
    assert (scatter(shape, 5000, rng).face >= 6).mean() == pytest.approx(0.2, abs=0.02)
