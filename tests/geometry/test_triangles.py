import numpy as np
import pytest

from partwise.geometry.triangles import area_vectors, face_areas, triangulate
from partwise.shape import Shape

ELL = np.array([[2, 1, 0], [1, 1, 0], [1, 2, 0], [0, 2, 0], [0, 0, 0], [2, 0, 0]])


@pytest.mark.parametrize("start", range(6))
@pytest.mark.parametrize("winding", [1, -1])
def test_a_concave_polygon_keeps_its_area_and_winding(start, winding):
    shape = Shape.from_arrays(ELL, [np.roll(np.arange(6), start)[::winding]])
    assert face_areas(shape) == pytest.approx([3])
    assert (winding * area_vectors(shape.vertices[shape.corners[triangulate(shape).corners]])[:, 2] >= 0).all()
