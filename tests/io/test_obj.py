import json
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from partwise.errors import PartwiseError
from partwise.io import obj
from partwise.io.loading import read_shape
from partwise.shape import Material, SceneNode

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
    assert shape.nodes.items == (SceneNode("chair"), SceneNode("table"))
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


def test_normals_and_colours_and_faulty_ones(write):
    points = "v 0 0 0 1 0 0\nv 1 0 0 0 0.5 1\nv 0 1 0\n"
    normals = "vn 0 0 1\nvn -1.#IND00 -1.#IND00 -1.#IND00\nvn none 0 0\nvn 1e0 0 0\n"
    shape = read_shape(write("a.obj", f"{points}{normals}f 3//1 2//-1 1//4\nf 1//2 2//3 3//9\n"))
    assert shape.corner_normals[:3].tolist() == [[0, 0, 1], [1, 0, 0], [1, 0, 0]]
    assert np.isnan(shape.corner_normals[3:, 0]).all()
    assert shape.colours[:3].tolist() == [[255] * 4, [0, 128, 255, 255], [255, 0, 0, 255]]
    assert read_shape(write("a.obj", points)).colours[1].tolist() == [0, 128, 255, 255]


def test_blocks_may_end_anywhere(write, monkeypatch):
    block = f"o a\n{TRIANGLE}vt 0 1\n  g b\nvn 0 0 1\nf -3/-1/-1 \\\n-2 -1\ng c\n\t{F}"
    whole = read_shape(path := write("a.obj", block * 3))
    monkeypatch.setattr(obj, "_BLOCK_CHARACTERS", 3)
    shape = read_shape(path)
    assert shape.corners.tolist() == whole.corners.tolist() == [0, 1, 2] * 2 + [3, 4, 5, 0, 1, 2, 6, 7, 8, 0, 1, 2]
    assert (shape.groups.of_face.tolist(), shape.nodes.of_face.tolist()) == ([0, 1] * 3, [0, 0, 1, 1, 2, 2])
    np.testing.assert_array_equal(shape.uvs, whole.uvs)


@pytest.fixture
def material(write):
    """The material with the given statements. Beside its library is a picture."""

    def material(statements):
        write("looks/a.mtl", f"newmtl m\n{statements}\n")
        return read_shape(write("a.obj", f"mtllib Looks\\A.MTL\n{TRIANGLE}usemtl m\n{F}")).materials.items[0]

    Image.new("RGB", (2, 2)).save(file := BytesIO(), "BMP")
    write("looks/maps/2 oak_normal.bmp", file.getvalue())
    return material


def test_textures_with_options_and_odd_names(material):
    oak = material("Kd 0 0 0\nTr 1\nmap_Kd -s 2 3 1 -o 0.5 -clamp on Maps\\2 OAK_normal.bmp")
    assert oak.colour is None and oak.texture.startswith(b"BM") and "33071" in oak.maps[0].sampler
    transform = json.loads(oak.gltf)["pbrMetallicRoughness"]["baseColorTexture"]["extensions"]["KHR_texture_transform"]
    assert transform == {"offset": [0.5, -2], "scale": [2, 3]}
    assert material("Kd 1\nmap_Kd gone.png") == material("Kd 1\nmap_Kd a.mtl") == Material("m", (1, 1, 1, 1))


def test_shine_glow_and_normal_maps(material):
    definition = json.loads(material("Ks 1\nNs 250\nPm 1\nKe 0 2 0\nmap_Bump -bm 0.5 maps/2 oak_normal.bmp").gltf)
    assert definition["pbrMetallicRoughness"] == {"metallicFactor": 1, "roughnessFactor": 0.5}
    assert (definition["emissiveFactor"], definition["normalTexture"]) == ([0, 1, 0], {"index": 0, "scale": 0.5})


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("v 1,5,2 0 0\n" + F, "'1,5,2' where a number"),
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


def test_names_in_another_encoding_stay_apart(write):
    text = "v 0 0 0\nv 1 0 0\nv 0 1 0\ng стол\nf 1 2 3\ng ноги\nf 1 2 3\n"
    assert read_shape(write("a.obj", text.encode("cp1251"))).groups.of_face.tolist() == [0, 1]


def test_what_is_no_face_is_noted(write):
    notes = read_shape(write("a.obj", f"{TRIANGLE}l 1 2\n{F}surf 0 1 0 1 1 2 3\nl 2 3\n")).notes
    assert notes == ("left out its free-form surfaces", "left out its lines")
