import numpy as np
import pytest

from partwise.errors import PartwiseError
from partwise.files.meshes import read_shape
from partwise.shape import Material, Node

TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"
F = "f 1 2 3\n"


def test_negative_indices_count_back_from_the_face(write):
    shape = read_shape(write("a.obj", f"{TRIANGLE}f -3 -2 -1\n{TRIANGLE}f -1 -2 1\n"))
    assert shape.corners.tolist() == [0, 1, 2, 5, 4, 0]


def test_a_loose_edge_written_as_a_face_keeps_its_place_unless_the_file_ends_within_it(write):
    shape = read_shape(write("a.obj", f"{TRIANGLE}vt 0 0\nf 1/1 2/1\n{F}f 2 3\n"))
    assert shape.corners.reshape(-1, 3).tolist() == [[0, 1, 1], [0, 1, 2], [1, 2, 2]]
    assert len(shape.uvs) == 9
    with pytest.raises(PartwiseError, match="fewer than three corners"):
        read_shape(write("a.obj", f"{TRIANGLE}{F}f 2 3"))


def test_every_form_of_corner(write):
    faces = "f 1/2 2/1/1 3/-1/1\nf 1//1 2//1 3\nf 1/9 2/ 3//\n"
    shape = read_shape(write("a.obj", f"{TRIANGLE}vt 0.25\nvt 0.5 1 0\nvn 0 0 1\n{faces}"))
    assert shape.corners.tolist() == [0, 1, 2] * 3
    assert shape.uvs[:3].tolist() == [[0.5, 1], [0.25, 0], [0.5, 1]]
    assert np.isnan(shape.uvs[3:]).all()


def test_comments_continuations_colours_and_lines(write):
    text = "# in C:\\models\\\nv 0 0 0 1 1 1\nv 1 0 0 # tip\nv 0 \\\n1 0\nl 1 2\np 1\nf 1 \\\n2 \\\n3 # caf\xe9"
    shape = read_shape(write("a.obj", text.encode("latin-1")))
    assert shape.vertices.tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
    assert shape.corners.tolist() == [0, 1, 2]


def test_groups_and_objects(write):
    text = f"g unused\ng\n{TRIANGLE}{F}o chair\ng leg 1\n{F}g seat # flat\n{F}g leg 1\n{F}o empty\no table\n{F}"
    shape = read_shape(write("a.obj", text))
    assert shape.groups.items == ("leg 1", "seat")
    assert shape.groups.of_face.tolist() == [-1, 0, 1, 0, -1]
    assert shape.nodes.items == (Node("chair"), Node("table"))
    assert shape.nodes.of_face.tolist() == [-1, 0, 0, 0, 1]
    assert (shape.up, shape.metres_per_unit, shape.uvs, shape.materials) == (None, None, None, None)


def test_alternating_materials_keep_the_face_order(write):
    write("my wood.mtl", "newmtl Material #2\nKd 1 0.5 0\nd 0.25\nnewmtl glass\nKd spectral glass.rfl\n")
    uses = f"usemtl Material #2\n{F}usemtl glass\n{F}usemtl Material #2\n{F}"
    shape = read_shape(write("a.obj", f"mtllib missing.mtl\nmtllib my wood.mtl\n{TRIANGLE}{uses}"))
    assert shape.materials.items == (Material("Material #2", (1, 0.5, 0, 0.25)), Material("glass"))
    assert shape.materials.of_face.tolist() == [0, 1, 0]


def test_only_nearby_material_files_are_read(write):
    def colour(library):
        shape = read_shape(write("set/meshes/a.obj", f"mtllib {library}\n{TRIANGLE}usemtl m\n{F}"))
        return shape.materials.items[0].colour

    near, far = write("set/near.mtl", "newmtl m\nKd 1\n"), write("far.mtl", "newmtl m\nKd 1\n")
    (near.parent / "link.mtl").symlink_to(far)
    assert colour("..\\near.mtl") == (1, 1, 1, 1)
    assert [colour(name) for name in ("../../far.mtl", "../link.mtl", near, near.as_uri())] == [None] * 4


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("v 1,5 0 0\n" + F, "'1,5' where a number"),
        ("v 1 0\n" + F, "vertex 4 has fewer than 3"),
        ("v \n" + F, "'v' where a number"),
        ("f 1 2 3.5\n", "'3.5' where a whole number"),
        (F + "f ", "'f' where a whole number"),
        (F + "\0" * 8 + F, "zero bytes"),
        ("f 1 2 /3\n", "no vertex"),
        ("f 1 2 99999999999999999999999\n", "does not exist"),
        ("f 1 2 -4\n", "does not exist"),
    ],
)
def test_bad_statements(write, refusal, ending, cause):
    assert cause in refusal(write("a.obj", TRIANGLE + ending))
