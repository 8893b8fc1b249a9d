import numpy as np
import pytest
import trimesh

from partwise.synth.solids import bar, cushion, shaft


@pytest.mark.parametrize(
    ("solid", "extents", "volume"),
    [
        (bar((0, 0, 0), (0, 0, 3), (2, 1)), (2, 1, 3), 6),
        (bar((3, 0, 0), (0, 0, 0), (2, 1)), (3, 2, 1), 6),
        (bar((0, 0, 0), (0, 3, 0), (2, 1), across=(0, 0, 1)), (1, 3, 2), 6),
        (shaft((0, 0, 0), (0, 3, 0), (2, 2)), (2, 3, 2), 3 * np.pi),
        (cushion((0, 0, 0), (0, 0, 3), (2, 1), 0.1), (2, 1, 3), 6),
    ],
)
def test_solids_are_closed_and_as_big_as_asked(solid, extents, volume):
    mesh = trimesh.Trimesh(*solid, process=False)
    assert mesh.is_volume
    assert mesh.extents == pytest.approx(extents)
    assert mesh.volume == pytest.approx(volume, rel=0.03)
