import numpy as np
import pytest
import trimesh

import partwise
from partwise.geometry.sampling import sample_surface

DISTANCES = pytest.mark.parametrize("distance", [6e3, 6e7])


def assert_same_but_for_leftover(parts, clean, is_left):
    assert parts.parts[:-1] == clean.parts and parts.parts[-1].name == "leftover"
    assert np.array_equal(parts.part_of == len(clean.parts), is_left)
    assert np.array_equal(parts.part_of[~is_left], clean.part_of[~is_left[: len(clean.part_of)]])


@DISTANCES
def test_a_spike_leaves_the_surfaces_as_they_were(plate, distance):
    vertices, faces = plate.vertices.copy(), plate.corners.reshape(-1, 3)
    vertices[10] += distance
    parts, clean, is_spike = partwise.fit((vertices, faces)), partwise.fit(plate), (faces == 10).any(axis=1)
    assert [part.name for part in parts.parts] == [*(part.name for part in clean.parts), "leftover"]
    assert np.array_equal(parts.part_of, np.where(is_spike, 10, clean.part_of))
    for part, expected in zip(parts.parts, clean.parts, strict=False):
        assert np.allclose(part.primitive.point, expected.primitive.point, atol=1e-4)
        assert np.allclose(part.primitive.extent, expected.primitive.extent, atol=1e-4)


@DISTANCES
def test_a_far_triangle_is_left_over_and_an_unused_vertex_is_ignored(plate, distance):
    vertices, faces = np.vstack([plate.vertices, distance + 50 * np.eye(3)]), plate.corners.reshape(-1, 3)
    clean = partwise.fit(plate)
    assert partwise.fit((vertices, faces)).parts == clean.parts
    parts = partwise.fit((vertices, np.vstack([faces, len(plate.vertices) + np.arange(3)])))
    assert_same_but_for_leftover(parts, clean, np.arange(len(faces) + 1) == len(faces))


@DISTANCES
def test_far_points_are_left_over(plate, distance):
    rng = np.random.default_rng(0)
    points = sample_surface(plate, 3000, rng).points
    clean, parts = partwise.fit(points), partwise.fit(np.vstack([points, distance * rng.normal(2, 1, (40, 3))]))
    surfaces = [part for part in clean.parts if part.name != "leftover"]
    assert list(parts.parts[:-1]) == surfaces
    assert np.array_equal(parts.part_of, np.append(clean.part_of, [len(surfaces)] * 40))


def test_a_small_far_object_is_still_fitted(plate):
    ball = trimesh.creation.icosphere(2, 2).apply_translation([6e3, 0, 0])
    parts = partwise.fit(trimesh.Trimesh(plate.vertices, plate.corners.reshape(-1, 3), process=False) + ball).parts
    assert parts[:-1] == partwise.fit(plate).parts
    assert parts[-1].primitive.radius == pytest.approx(2) and np.allclose(parts[-1].primitive.point, [6e3, 0, 0])

    rng = np.random.default_rng(0)
    on_ball = 2 * trimesh.util.unitize(rng.normal(size=(130, 3))) + [6e3, 0, 0]
    parts = partwise.fit(np.vstack([sample_surface(plate, 3000, rng).points, on_ball])).parts
    assert [part.primitive.radius for part in parts if part.name == "sphere_1"] == pytest.approx([2], abs=1e-3)
