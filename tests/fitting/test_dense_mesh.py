from collections import Counter

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import partwise
from partwise.export.dimensions import group_cad_features, primitive_dimensions
from partwise.fitting.mesh import has_cad_patches
from partwise.geometry.triangles import face_areas
from partwise.parts import Primitive
from partwise.shape import Shape


def as_saved(mesh):
    """Randomly rotated, and in single precision."""
    return Shape.from_arrays(Rotation.random(random_state=1).apply(mesh.vertices).astype(np.float32), mesh.faces)


def types(parts):
    return Counter(part.primitive.type for part in parts.parts)


def copies(mesh, offsets):
    faces = mesh.faces + len(mesh.vertices) * np.arange(len(offsets))[:, None, None]
    return trimesh.Trimesh((mesh.vertices + offsets[:, None]).reshape(-1, 3), faces.reshape(-1, 3), process=False)


def grid(*counts):
    return np.indices(counts).reshape(3, -1).T.astype(float)


def blob(subdivisions):
    ball = trimesh.creation.icosphere(subdivisions)
    bumps = 1 + 0.2 * np.sin(3 * ball.vertices[:, [1]]) * np.cos(2 * ball.vertices[:, [0]])
    return trimesh.Trimesh(ball.vertices * bumps * [1, 1.4, 0.8], ball.faces, process=False)


def test_a_very_dense_cad_mesh_gets_the_exact_fit():
    pins = copies(trimesh.creation.cylinder(3, 40, sections=128), 10 * grid(15, 15, 1))
    parts = partwise.fit(as_saved(pins))
    assert types(parts) == {"cylinder": 225, "plane": 450}
    cylinders = [part.primitive for part in parts.parts[:225]]
    assert len({face.radius for face in cylinders}) == 1 and cylinders[0].radius == pytest.approx(3, abs=1e-5)


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (lambda: trimesh.creation.torus(3, 1, 600, 50), "torus"),
        (lambda: trimesh.creation.uv_sphere(count=[200, 40]), "sphere"),
    ],
)
def test_facets_too_fine_to_tell_from_flat_are_one_surface(make, kind):
    (part,) = partwise.fit(as_saved(make())).parts
    assert part.primitive.type == kind and part.primitive.rms < 1e-6


def test_subdividing_keeps_the_holes(plate):
    mesh = trimesh.Trimesh(plate.vertices, plate.corners.reshape(-1, 3)).subdivide(iterations=4)
    assert types(partwise.fit(as_saved(mesh))) == {"plane": 6, "cylinder": 4}


def test_a_dense_spline_beside_exact_faces_stays_freeform():
    mesh = blob(5) + trimesh.creation.cylinder(0.3, 2, sections=64).apply_translation([3, 0, 0])
    assert types(partwise.fit(as_saved(mesh))) == {"freeform": 1, "cylinder": 1, "plane": 2}


def voxel_ball():
    is_inside, quads = np.linalg.norm(np.indices((40, 40, 40)) - 19.5, axis=0) < 18, []
    for axis in range(3):
        normal, u, v = np.roll(np.eye(3), -axis, axis=0)
        quads.append((np.argwhere(np.diff(is_inside, axis=axis)) + normal)[:, None] + [0 * u, u, u + v, v])
    corners = np.concatenate(quads).reshape(-1, 3)
    return Shape.from_arrays(corners, np.arange(len(corners)).reshape(-1, 4))


def noisy_ball():
    ball = trimesh.creation.icosphere(5)
    return Shape.from_arrays(ball.vertices + np.random.default_rng(0).normal(0, 1e-4, ball.vertices.shape), ball.faces)


def stacked_cubes():
    mesh = copies(trimesh.creation.box(), 1.5 * grid(8, 8, 8))
    return Shape.from_arrays(mesh.vertices, mesh.faces)


@pytest.mark.parametrize(
    ("make", "expected"),
    [(lambda: as_saved(blob(5)), False), (noisy_ball, False), (voxel_ball, False), (stacked_cubes, True)],
)
def test_patches_tell_cad_from_scans_and_voxels(make, expected):
    shape = make()
    assert has_cad_patches(shape, face_areas(shape)) == expected


def test_many_faces_are_snapped_coplanar_and_coaxial():
    mesh = copies(trimesh.creation.cylinder(0.3, 0.5), grid(4, 4, 3))
    primitives = [part.primitive for part in partwise.fit(as_saved(mesh)).parts]
    axis = np.array(primitives[0].axis)
    levels = np.array([face.point for face in primitives if face.type == "plane"]) @ axis
    axis_positions = np.cross([face.point for face in primitives if face.type == "cylinder"], axis)
    assert np.sum(np.diff(np.sort(levels)) > 1e-11) + 1 == 6
    assert np.sum(np.diff(np.sort(axis_positions[:, 0])) > 1e-11) + 1 == 16


def test_each_of_many_voids_is_a_hole():
    void = trimesh.creation.icosphere(2, 0.3)
    void.invert()
    mesh = copies(trimesh.creation.box() + void, 2 * grid(3, 3, 1))
    for faces in mesh.faces, mesh.faces[:, ::-1]:
        sides = Counter(part.primitive.side for part in partwise.fit((mesh.vertices, faces)).parts)
        assert sides == {None: 54, "hole": 9}


def test_each_face_joins_the_first_group_within_the_margins():
    sizes = np.random.default_rng(0).uniform(1, 2, (300, 2))
    planes = [Primitive("plane", (0, 0, 0), (0, 0, 1), extent=((0, u), (0, v))) for u, v in sizes]
    expected = []
    for index, size in enumerate(sizes):
        group = next((group for group in expected if np.abs(sizes[group[0]] - size).max() <= 0.06), None)
        expected.append([index]) if group is None else group.append(index)
    features = group_cad_features(planes, 0.01, 0.05)
    assert [feature.members for feature in features] == expected
    assert list(features[0].dimensions) == list(primitive_dimensions(planes[0])[1])
    assert list(features[0].dimensions.values()) == pytest.approx(np.median(sizes[expected[0]], axis=0))
