import numpy as np
import pytest
import trimesh

from partwise import PartwiseError, Physics, Shape
from partwise.axes import AXES
from partwise.export.frames import metres_per_unit, rotation_to_z_up
from partwise.geometry.convex import Hull
from partwise.geometry.inertia import MassProperties, mesh_moments
from partwise.geometry.mesh import clean_mesh
from partwise.geometry.transforms import axis_angle_matrix
from partwise.geometry.triangles import split_by_plane, triangle_areas, triangle_soup


def matter_of(vertices, faces):
    shape = Shape.from_arrays(vertices, faces)
    return MassProperties.from_moments(
        mesh_moments(triangle_soup(shape), clean_mesh(shape, in_place=True), wall=0.01)[0], min_width=0.002
    )


def test_units_as_people_type_them():
    typed = ["Metres", "meter", " MM", "centimeters", "inches", "inch", '"', "feet", "foot"]
    assert [Physics(units=text).units for text in typed] == ["m", "m", "mm", "cm", "in", "in", "in", "ft", "ft"]


@pytest.mark.parametrize(
    "options",
    [{"units": "ms"}, {"size": 0}, {"size": float("nan")}, {"mass": "3"}, {"density": float("inf")}, {"up": "w"}]
    + [{"limits": [text]} for text in ("0:90", "a=", "a=1:2:3", "a=nan", "0.5x", "a=1:2x", "free")]
    + [{"units": "m", "size": 1}, {"density": 1, "mass": 1}],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(PartwiseError, match=f"--{next(iter(options))}"):
        Physics(**options)


@pytest.mark.parametrize("up", AXES)
def test_the_up_axis_becomes_z_without_a_mirror(up, boxes):
    rotation = rotation_to_z_up(boxes([None])[0], up)
    assert rotation[2, "xyz".index(up[-1])] == (-1 if "-" in up else 1) and np.linalg.det(rotation) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(4))
def test_size_is_the_longest_side_however_the_object_is_turned(seed):
    rng, box = np.random.default_rng(seed), trimesh.creation.box([1, 4, 2])
    box.vertices = box.vertices @ axis_angle_matrix(rng.normal(size=3), rng.uniform(0.5, 1))
    assert metres_per_unit(Shape.from_arrays(box.vertices, box.faces), Physics(size=2)) == pytest.approx(0.5, rel=1e-3)
    points = np.vstack([trimesh.sample.sample_surface(box, 4000, seed=seed)[0], rng.normal(0, 9, (10, 3))])
    assert metres_per_unit(Shape.from_points(points), Physics(size=2)) == pytest.approx(0.5, rel=0.02)


@pytest.mark.parametrize("fault", ["none", "inside out", "doubled", "flipped", "soup"])
def test_a_closed_solid_weighs_the_same_however_it_is_wound(fault):
    ring = trimesh.creation.annulus(0.2, 0.5, 0.3).apply_translation([1, 2, 3])
    vertices, faces = ring.vertices, ring.faces
    faces = {
        "inside out": faces[:, ::-1],
        "doubled": np.vstack([faces, faces[:, ::-1]]),
        "flipped": np.random.default_rng(0).permuted(faces, axis=1),
    }.get(fault, faces)
    if fault == "soup":
        vertices, faces = vertices[faces.ravel()], np.arange(faces.size).reshape(-1, 3)
    matter = matter_of(vertices, faces)
    assert matter.volume == pytest.approx(ring.volume) and matter.centre == pytest.approx([1, 2, 3])
    assert matter.inertia(1) == pytest.approx(ring.moment_inertia, abs=1e-9)


def test_hollow_and_open_boxes_are_not_blocks():
    box = trimesh.creation.box()
    hollow = matter_of(np.vstack([box.vertices, 0.9 * box.vertices]), np.vstack([box.faces, box.faces[:, ::-1] + 8]))
    assert hollow.volume == pytest.approx(1 - 0.9**3)
    assert matter_of(box.vertices, box.faces[box.face_normals[:, 1] < 0.5]).volume == pytest.approx(5 * 0.01)


@pytest.mark.parametrize("seed", range(20))
def test_any_soup_has_a_valid_inertia_a_solid_hull_and_loses_nothing_to_a_cut(seed):
    rng = np.random.default_rng(seed)
    vertices = rng.normal(size=(30, 3)) * rng.choice([[1, 1, 1], [1, 1, 0], [1, 1e-3, 0]])
    vertices, faces = (
        vertices @ axis_angle_matrix(rng.normal(size=3), 1),
        rng.permutation(30).reshape(-1, 3)[: 1 + seed],
    )
    least, middle, most = np.linalg.eigvalsh(matter_of(vertices, faces).inertia(1))
    assert least > 0 and least + middle > most
    hull = Hull.from_points(vertices, 0.01)
    assert hull.contains(vertices, -1e-9).all() and np.ptp(hull.vertices @ hull.normals.T, axis=0).min() > 0.005
    below, above = split_by_plane(vertices[faces], normal := rng.normal(size=3), 0.1)
    assert (below @ normal < 0.1 + 1e-9).all() and (above @ normal > 0.1 - 1e-9).all()
    assert triangle_areas(below).sum() + triangle_areas(above).sum() == pytest.approx(
        triangle_areas(vertices[faces]).sum()
    )
