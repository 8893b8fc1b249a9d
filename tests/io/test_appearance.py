"""The normals, colours and textures of PLY, OFF and text clouds."""

import pytest

from partwise.io.loading import read_shape

RED, BLUE, WHITE = [255, 0, 0, 255], [0, 51, 255, 255], [255] * 4
POSITIONS = "0 0 0", "1 0 0", "0 1 0"


def vertices(*extras):
    return "".join(f"{position} {extra}\n" for position, extra in zip(POSITIONS, extras, strict=True))


def ply(of_vertex, of_face, body, comments=""):
    vertex, face = ("".join(f"property float {name}\n" for name in names.split()) for names in (of_vertex, of_face))
    return (
        f"ply\nformat ascii 1.0\n{comments}element vertex 3\nproperty float x\nproperty float y\nproperty float z\n"
        f"{vertex}element face 2\nproperty list uchar int vertex_indices\n{face}end_header\n{body}"
    )


FACES = "3 2 1 0\n3 0 1 2\n"
NORMALS_FIRST = vertices("0 0 -1 255 0 0", "0 0 1 255 0 0", "0 1 0 0 51 255")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.ply", ply("nx ny nz red green blue", "", NORMALS_FIRST + FACES)),
        ("a.off", "CNOFF\n3 2 0\n" + NORMALS_FIRST + FACES),
        ("a.off", "NCOFF\n3 2 0\n" + vertices("1 0 0 1 0 0 -1", "1 0 0 1 0 0 1", "0 .2 1 1 0 1 0") + FACES),
    ],
)
def test_normals_and_colours_of_vertices(write, name, text):
    shape = read_shape(write(name, text))
    assert shape.colours[:3].tolist() == [BLUE, RED, RED]
    assert shape.corner_normals[:3].tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, -1]]


def test_colours_of_faces(write):
    body = vertices("", "", "") + "3 2 1 0 255 0 0\n3 0 1 2"
    assert read_shape(write("a.off", "OFF 3 2 0\n" + body)).colours.tolist() == [RED] * 3 + [WHITE] * 3
    assert read_shape(write("a.ply", ply("", "r g b", body + " 0 51 255\n"))).colours.tolist() == [RED] * 3 + [BLUE] * 3


def test_plain_files_hold_no_more_than_their_faces(write):
    body = vertices("", "", "") + FACES
    for path in write("a.off", "OFF 3 2 0\n" + body), write("a.ply", ply("", "", body)):
        assert read_shape(path).attributes == {}


def test_ply_textures(write, png):
    write("oak wood.png", png)
    comments = "comment TextureFile lost.png\ncomment TextureFile oak wood.png\n"
    body = vertices("0 0", "1 0", "0 1") + "3 2 1 0 1\n3 0 1 2 0\n"
    materials = read_shape(write("a.ply", ply("s t", "texnumber", body, comments))).materials
    assert ([material.texture for material in materials.items], materials.of_face.tolist()) == ([None, png], [1, 0])


@pytest.mark.parametrize(
    ("name", "header", "red", "blue"),
    [
        ("a.xyz", "", "255 0 0", "0 51 255"),
        ("a.xyz", "", "255.0 0.0 0.0 255.0", "0.0 51.0 255.0 255.0"),
        ("a.xyz", "", "255 0 0 0 0 -1", "0 51 255 0 1 0"),
        ("a.xyz", "", "-900 255 0 0", "12 0 51 255"),
        ("a.pts", "3\n", "90 255 0 0", "12 0 51 255"),
        ("a.csv", "X Y Z class B G R\n", "7 0 0 1", "8 1 0.2 0"),
    ],
)
def test_clear_colour_columns(write, name, header, red, blue):
    assert read_shape(write(name, header + vertices(red, red, blue))).colours.tolist() == [RED, RED, BLUE]


@pytest.mark.parametrize(
    ("header", "extra"), [("x y z class return line\n", "2 1 7"), ("", "9 8 7 6"), ("", "0.5 3 4"), ("", "0 0 1")]
)
def test_unclear_columns_are_no_colour(write, header, extra):
    assert read_shape(write("a.xyz", header + vertices(extra, extra, extra))).colours is None
