import numpy as np
import pytest

from partwise.export.png import primitive_residuals
from partwise.geometry.triangles import area_vectors
from partwise.parts import PRIMITIVE_TYPES
from partwise.synth.machined import make_machined


@pytest.mark.parametrize("seed", range(20))
def test_every_vertex_is_on_its_surface_and_the_solid_is_closed(seed):
    example = make_machined(seed)
    assert np.nanmax(primitive_residuals(example.shape, example.parts)) < 1e-7
    corners = example.shape.vertices[example.shape.corners].reshape(-1, 3, 3)
    vectors = area_vectors(corners)
    assert np.abs(vectors.sum(axis=0)).max() < 1e-6 * np.abs(vectors).sum() and np.sum(vectors * corners[:, 0]) > 0


def test_all_five_types_are_made_and_a_seed_repeats():
    assert {part.primitive.type for seed in range(20) for part in make_machined(seed).parts.parts} >= set(
        PRIMITIVE_TYPES[:5]
    )
    assert np.array_equal(make_machined(3).shape.vertices, make_machined(3).shape.vertices)
