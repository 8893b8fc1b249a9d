import numpy as np
import pytest

from partwise.geometry.normalisation import Normalisation
from partwise.geometry.vectors import bounding_ball

POINTS = np.array([[1.0, 0, 0], [7, 0, 0], [1, 8, 0], [2, 1, 0]])


def test_rms_normalisation_centres_and_scales():
    points = Normalisation.from_rms(POINTS).apply(POINTS)
    assert points.mean(axis=0) == pytest.approx(0)
    assert np.square(points).sum(axis=1).mean() == pytest.approx(0.25)


def test_bounding_balls_are_about_the_box_centres():
    centres, radii = bounding_ball(np.stack([POINTS, 2 * POINTS]))
    assert centres.tolist() == [[4, 4, 0], [8, 8, 0]] and radii.tolist() == [5, 10]
