import numpy as np
import pytest
import trimesh

from partwise.geometry.reconstruction import surface_nets
from partwise.synth.assemblies import make_assembly


def test_a_ball_comes_out_closed_and_of_the_right_volume():
    vertices, faces = surface_nets(
        lambda points: np.linalg.norm(points, axis=1) - 1, np.full(3, -2), np.full(3, 2), 0.1
    )
    ball = trimesh.Trimesh(vertices, faces, process=False)
    assert ball.is_watertight
    assert ball.volume == pytest.approx(4 / 3 * np.pi, rel=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_an_assembly_has_several_parts_and_repeats_with_its_seed(seed):
    (shape, part), (again, _) = make_assembly(seed, 40), make_assembly(seed, 40)
    assert len(part) == shape.face_count
    assert len(set(part)) == part.max() + 1 > 1
    assert (shape.vertices == again.vertices).all()
