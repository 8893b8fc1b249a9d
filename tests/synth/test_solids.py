import numpy as np
import pytest
import trimesh

from partwise.synth.solids import bar, box, chaikin, extrude, revolve, rounded_box, shaft, tube

CIRCLE = np.array([(np.cos(angle), 0, np.sin(angle)) for angle in np.arange(32) * np.pi / 16])


@pytest.mark.parametrize(
    ("solid", "extents", "volume"),
    [
        (bar((0, 0, 0), (0, 0, 3), (2, 1)), (2, 1, 3), 6),
        (bar((3, 0, 0), (0, 0, 0), (2, 1)), (3, 2, 1), 6),
        (bar((0, 0, 0), (0, 3, 0), (2, 1), axis=(0, 0, 1)), (1, 3, 2), 6),
        (shaft((0, 0, 0), (0, 3, 0), (2, 2)), (2, 3, 2), 3 * np.pi),
        (rounded_box((0, 0, 0), (0, 0, 3), (2, 1), 0.1), (2, 1, 3), 6),
        (box((2, 0, 3), (0, 1, 0)), (2, 1, 3), 6),
        (extrude([(0, 0), (0, 2), (1, 2), (1, 1), (3, 1), (3, 0)], "z", 0, 1), (3, 2, 1), 4),
        (extrude([(0, 0), (3, 0), (0, 2)], "y", 1, 0), (3, 1, 2), 3),
        (revolve([(1, 0), (1, 3)], 4), (2, 3, 2), 12),
        (revolve([(1, 0), (2, 0), (2, 1), (1, 1)], ring=True), (4, 1, 4), 3 * np.pi),
        (tube([(0, 0, 0), (0, 0, 3)], (2, 1), rounding=0, sides=4), (2, 1, 3), 6),
        (tube(CIRCLE, 0.2, ring=True, sides=16), (2.2, 0.2, 2.2), 0.02 * np.pi**2),
    ],
)
def test_solids_are_closed_and_as_big_as_asked(solid, extents, volume):
    mesh = trimesh.Trimesh(*solid, process=False)
    assert mesh.is_volume
    assert mesh.extents == pytest.approx(extents)
    assert mesh.volume == pytest.approx(volume, rel=0.03)


def test_a_mirrored_solid_still_faces_outwards():
    solid = box((1, 0, 0), (2, 1, 1)).scaled((-1, 2, 1)).turned("y", 90).moved((0, 1, 0))
    mesh = trimesh.Trimesh(*solid, process=False)
    assert mesh.volume == pytest.approx(2)
    np.testing.assert_allclose(mesh.bounds, [[0, 1, 1], [1, 3, 2]], atol=1e-9)


def test_a_chaikin_curve_keeps_its_ends_and_cuts_its_corner():
    curve = chaikin([(0, 0), (1, 0), (1, 1)])
    np.testing.assert_array_equal(curve[[0, -1]], [(0, 0), (1, 1)])
    assert np.linalg.norm(curve - (1, 0), axis=1).min() > 0.1
