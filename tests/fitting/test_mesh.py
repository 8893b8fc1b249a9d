from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import partwise
from partwise.export.png import primitive_residuals
from partwise.geometry.measures import part_fractions
from partwise.shape import Shape
from partwise.synth.machined import make_machined


def kinds(parts):
    return Counter((part.primitive.type, part.primitive.side) for part in parts.parts)


def holes(parts):
    return [part.primitive for part in parts.parts if part.primitive.type == "cylinder"]


PLATE = {("plane", None): 6, ("cylinder", "hole"): 4}


def test_a_plate_has_its_numbers_and_outward_normals(plate):
    parts = partwise.fit(plate)
    assert kinds(parts) == PLATE
    assert {tuple(np.round(face.point, 6)) for face in holes(parts)} == {(x, y, 0) for x in (10, 50) for y in (10, 30)}
    for hole in holes(parts):
        assert hole.axis == (0, 0, 1) and hole.radius == pytest.approx(3) and hole.rms < 1e-6
        assert np.allclose(hole.extent, [[0, 2 * np.pi], [0, 12]])
    planes = [part.primitive for part in parts.parts if part.primitive.type == "plane"]
    assert all(np.subtract(face.point, [30, 20, 6]) @ face.axis > 0 for face in planes)
    assert np.allclose(planes[0].extent, [[-30, 30], [-20, 20]])


@pytest.mark.parametrize("seed", range(12))
def test_generated_parts_come_back_face_for_face_in_any_orientation_and_units(seed, matched):
    example, rng = make_machined(seed), np.random.default_rng(seed)
    scale = 10.0 ** rng.integers(-3, 4)
    vertices = (Rotation.random(random_state=rng).apply(example.shape.vertices) + rng.normal(0, 30, 3)) * scale
    shape = replace(example.shape, vertices=vertices.astype(np.float32).astype(float))
    parts = partwise.fit(shape)
    right = [
        iou > 0.99
        and found.type == true.type
        and (true.radius is None or abs(found.radius / scale / true.radius - 1) < 1e-3)
        for row, column, iou in matched(example.parts.part_of, shape, parts)
        if (true := example.parts.parts[row].primitive).is_surface
        for found in [parts.parts[min(column, len(parts.parts) - 1)].primitive]
    ]
    assert np.mean(right) > 0.85
    assert np.nanquantile(primitive_residuals(shape, parts), 0.99) < 1e-3 * scale


def soup(plate, rng):
    return plate.vertices[plate.corners], np.arange(len(plate.corners)).reshape(-1, 3)


def flipped(plate, rng):
    faces = plate.corners.reshape(-1, 3)
    return plate.vertices, np.where(rng.random((len(faces), 1)) < 0.5, faces, faces[:, ::-1])


def inside_out(plate, rng):
    return plate.vertices, plate.corners.reshape(-1, 3)[:, ::-1]


def doubled_and_flat(plate, rng):
    faces = plate.corners.reshape(-1, 3)
    return plate.vertices, np.concatenate([faces, faces[::3], faces[:5, [0, 0, 1]]])


def rounded(plate, rng):
    return Rotation.random(random_state=rng).apply(plate.vertices).round(3), plate.corners.reshape(-1, 3)


def compressed(plate, rng):
    return np.round(Rotation.random(random_state=rng).apply(plate.vertices) * 273) / 273, plate.corners.reshape(-1, 3)


def far_away(plate, rng):
    return plate.vertices + np.array([4e5, 5e6, 100]), plate.corners.reshape(-1, 3)


def subdivided(plate, rng):
    return trimesh.remesh.subdivide(plate.vertices, plate.corners.reshape(-1, 3))


@pytest.mark.parametrize(
    "fault", [soup, flipped, inside_out, doubled_and_flat, rounded, compressed, far_away, subdivided]
)
def test_a_mesh_as_tools_save_it_gives_the_same_faces(plate, fault):
    parts = partwise.fit(fault(plate, np.random.default_rng(0)))
    assert kinds(parts) == PLATE
    assert [face.radius for face in holes(parts)] == pytest.approx([3] * 4, abs=0.002)


@pytest.mark.parametrize(
    ("mesh", "expected"),
    [
        (trimesh.creation.icosphere(2), {"sphere": 1}),
        (trimesh.creation.uv_sphere(count=[12, 12]), {"sphere": 1}),
        (trimesh.creation.torus(3, 1, 24, 12), {"torus": 1}),
        (trimesh.creation.revolve([[0, 0], [2, 0], [1, 0.3], [0, 0.3]], sections=8), {"plane": 10}),
        (trimesh.creation.cone(1, 2), {"cone": 1, "plane": 1}),
        (trimesh.creation.cylinder(1, 2, sections=6), {"plane": 8}),
        (
            trimesh.creation.revolve([[0, 0], [1, 0], [1.1, 0.4], [1.1, 2], [1, 2.4], [0, 2.4]]),
            {"plane": 2, "cone": 2, "cylinder": 1},
        ),
        (trimesh.Trimesh(np.eye(3), [[0, 1, 2]]), {"plane": 1}),
    ],
)
def test_each_solid_gets_the_simplest_surfaces_that_are_true(mesh, expected):
    parts = partwise.fit(mesh)
    assert Counter(part.primitive.type for part in parts.parts) == expected
    assert all(part.primitive.side in (None, "boss") for part in parts.parts)


def prism(outline, height=20):
    """Of a convex outline, or one that its first corner sees whole."""
    fan = np.column_stack([np.zeros(len(outline) - 2, int), np.arange(1, len(outline) - 1), np.arange(2, len(outline))])
    return trimesh.creation.extrude_triangulation(np.array(outline, float), fan, height)


@pytest.mark.parametrize(
    "outline",
    [
        [(0, 0), (22, 0), (49, 6), (64, 18)],
        [(0, -30), (60, -30), (60, 0), (40, 6), (20, 6), (0, 0)],
        [(40, -90), (80, 0), (60, 4), (40, 0), (20, 4), (0, 0)],
    ],
)
def test_wide_flats_at_slight_angles_are_planes(outline):
    assert kinds(partwise.fit(prism(outline))) == {("plane", None): len(outline) + 2}


def test_the_flat_on_a_shaft_is_a_face():
    angles = np.linspace(0.65, 2 * np.pi - 0.65, 29)
    parts = partwise.fit(prism(2.5 * np.column_stack([np.cos(angles), np.sin(angles)])))
    assert kinds(parts) == {("plane", None): 3, ("cylinder", "boss"): 1}
    assert parts.parts[0].primitive.sweep == pytest.approx(2 * np.pi - 1.3)


def test_barbs_are_cones():
    profile = [[0, 0], [10, 0], [11, 5], [10, 10], [11, 15], [10, 20], [0, 20]]
    assert kinds(partwise.fit(trimesh.creation.revolve(profile, sections=48))) == {
        ("plane", None): 2,
        ("cone", "boss"): 4,
    }


def test_each_solid_is_oriented_separately(plate):
    faces = plate.corners.reshape(-1, 3)
    both = (
        np.concatenate([plate.vertices, plate.vertices + 100]),
        np.concatenate([faces, faces[:, ::-1] + len(plate.vertices)]),
    )
    assert kinds(partwise.fit(both)) == {kind: 2 * count for kind, count in PLATE.items()}


def test_a_wide_tolerance_keeps_what_is_exact(plate):
    assert kinds(partwise.fit(plate, tolerance=0.5)) == PLATE


def test_a_square_at_the_origin():
    assert kinds(partwise.fit(([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], [[0, 1, 2, 3]]))) == {("plane", None): 1}


def test_an_open_scan_faces_as_it_is_wound():
    ball = trimesh.creation.icosphere(5, 10)
    vertices = ball.vertices + np.random.default_rng(0).normal(0, 0.01, ball.vertices.shape)
    bowl = ball.faces[ball.triangles_center[:, 2] < 0]
    sides = [partwise.fit((vertices, faces)).parts[0].primitive.side for faces in (bowl, bowl[:, ::-1])]
    assert sides == ["boss", "hole"]


def test_a_closed_void_is_a_hole():
    void = trimesh.creation.icosphere(2)
    void.invert()
    assert kinds(partwise.fit(trimesh.creation.box([4, 4, 4]) + void))["sphere", "hole"] == 1


def test_free_forms_are_not_forced_into_surfaces():
    ball = trimesh.creation.icosphere(3)
    blob = ball.vertices * (1 + 0.2 * np.sin(3 * ball.vertices[:, [1]]) * np.cos(2 * ball.vertices[:, [0]]))
    assert kinds(partwise.fit((blob * [1, 1.4, 0.8], ball.faces))) == {("freeform", None): 1}
    heights = np.linspace(0, 3, 25)
    vase = trimesh.creation.revolve([[0, 0], *np.column_stack([1 + 0.3 * np.sin(2 * heights), heights]), [0, 3]])
    assert kinds(partwise.fit(vase)) == {("plane", None): 2, ("freeform", None): 1}


def test_a_scanned_mesh_is_fitted_through_its_noise(plate):
    vertices, faces = trimesh.remesh.subdivide_to_size(plate.vertices, plate.corners.reshape(-1, 3), 4)
    mesh = trimesh.Trimesh(vertices, faces)
    shape = Shape.from_arrays(mesh.vertices + np.random.default_rng(0).normal(0, 0.03, mesh.vertices.shape), mesh.faces)
    parts = partwise.fit(shape)
    large = [parts.parts[index].primitive for index in np.flatnonzero(part_fractions(shape, parts) > 0.005)]
    assert Counter((face.type, face.side) for face in large) == PLATE
    assert [face.radius for face in large if face.radius] == pytest.approx([3] * 4, abs=0.03)
