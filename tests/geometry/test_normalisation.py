import numpy as np
import pytest

from partwise.geometry.normalisation import Normalisation
from partwise.geometry.transforms import transform_points
from partwise.geometry.vectors import bounding_ball

POINTS = np.array([[1.0, 0, 0], [7, 0, 0], [1, 8, 0], [2, 1, 0]])


def test_rms_normalisation_centres_and_scales():
    points = Normalisation.from_rms(POINTS).apply(POINTS)
    assert points.mean(axis=0) == pytest.approx(0)
    assert np.square(points).sum(axis=1).mean() == pytest.approx(0.25)


def test_a_meshs_rms_is_over_its_surface():
    square = np.array([[0.0, 0, 0], [6, 0, 0], [6, 6, 0], [0, 6, 0], [99, 99, 99]])
    centre, scale = Normalisation.from_mesh_rms(square, np.array([[0, 1, 2], [0, 2, 3]]))
    assert centre == pytest.approx([3, 3, 0]) and scale == pytest.approx(2 * np.sqrt(6))


def test_a_box_and_a_ball_get_a_radius_of_1():
    for centre, scale in Normalisation.from_bounds(POINTS[1], POINTS[2]), Normalisation.from_bounding_ball(POINTS):
        assert centre.tolist() == [4, 4, 0] and scale == 5


def test_a_single_point_is_only_centred():
    for normalisation in Normalisation.from_bounds(POINTS[1], POINTS[1]), Normalisation.from_bounding_ball(POINTS[1:2]):
        assert normalisation.apply(POINTS[1]).tolist() == [0, 0, 0]


def test_the_matrix_does_what_apply_does():
    normalisation = Normalisation.from_rms(POINTS)
    assert transform_points(normalisation.matrix, POINTS) == pytest.approx(normalisation.apply(POINTS))


def test_bounding_balls_are_about_the_box_centres():
    centres, radii = bounding_ball(np.stack([POINTS, 2 * POINTS]))
    assert centres.tolist() == [[4, 4, 0], [8, 8, 0]] and radii.tolist() == [5, 10]
