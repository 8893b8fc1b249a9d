import numpy as np
import pytest
from rivals.flow_clustering import j_linkage, segment_flow, spectral_clustering

from partwise.geometry.transforms import rotation_about_line, transform_points


@pytest.mark.parametrize(
    ("method", "settings"), [(j_linkage, {"tolerance": 1e-3}), (spectral_clustering, {"scale": 1e-3, "threshold": 0.5})]
)
def test_three_rigid_bodies_are_found_from_their_exact_flow(method, settings):
    body = np.repeat(np.arange(3), [150, 80, 40])
    points = np.random.default_rng(0).uniform(size=(len(body), 3)) + body[:, None]
    motions = rotation_about_line([0, 0, 0], np.eye(3), [0.2, 0.5, 0.9])
    segment = segment_flow(points, transform_points(motions[body], points) - points, method, 3, **settings)
    assert np.array_equal(segment[:, None] == segment, body[:, None] == body)
