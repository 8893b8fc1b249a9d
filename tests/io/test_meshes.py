"""What holds for every format: the file's own faces come back, and damage gets one line."""

import hashlib
import struct
import subprocess
import sys

import numpy as np
import pytest
import trimesh

from partwise.errors import PartwiseError
from partwise.io.loading import SHAPE_SUFFIXES, read_shape


def numbers(rows, prefix=""):
    return "".join(prefix + " ".join(map(str, row)) + "\n" for row in rows)


def as_obj(vertices, faces):
    return (numbers(vertices, "v ") + numbers(([i + 1 for i in face] for face in faces), "f ")).encode()


def counted(vertices, faces):
    return numbers(vertices) + numbers([len(face), *face] for face in faces)


def as_off(vertices, faces):
    return f"OFF\n{len(vertices)} {len(faces)} 0\n{counted(vertices, faces)}".encode()


def ply_header(encoding, vertices, faces):
    return (
        f"ply\nformat {encoding} 1.0\ncomment a test\nelement vertex {len(vertices)}\n"
        "property double x\nproperty double y\nproperty double z\n"
        f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    ).encode()


def as_text_ply(vertices, faces):
    return ply_header("ascii", vertices, faces) + counted(vertices, faces).encode()


def as_binary_ply(vertices, faces, order="<"):
    header = ply_header("binary_little_endian" if order == "<" else "binary_big_endian", vertices, faces)
    polygons = b"".join(struct.pack(f"{order}B{len(face)}i", len(face), *face) for face in faces)
    return header + np.array(vertices, f"{order}f8").tobytes() + polygons


def as_stl(vertices, faces):
    facets = b"".join(struct.pack("<12x9f2x", *np.array(vertices)[face[:3]].ravel()) for face in faces)
    return b"solid, though binary".ljust(80) + struct.pack("<I", len(faces)) + facets


def as_text_stl(vertices, faces, name="thing"):
    loops = (numbers([vertices[i] for i in face[:3]], "   vertex ") for face in faces)
    facets = "".join(f" facet normal 0 0 1\n  outer loop\n{loop}  endloop\n endfacet\n" for loop in loops)
    return f"solid {name}\n{facets}endsolid {name}\n".encode()


def as_glb(vertices, faces):
    return trimesh.Trimesh(vertices, [face[:3] for face in faces], process=False).export(file_type="glb")


TEXT = {"a.obj": as_obj, "a.off": as_off, "text.ply": as_text_ply}
POLYGONAL = TEXT | {"little.ply": as_binary_ply, "big.ply": lambda v, f: as_binary_ply(v, f, ">")}
ALL = POLYGONAL | {"binary.stl": as_stl, "text.stl": as_text_stl, "a.glb": as_glb}
VERTICES = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1.5]]
FACES = [[0, 1, 4], [3, 2, 1, 0], [1, 2, 4]]


def faces_of(shape):
    return [face.tolist() for face in np.split(shape.corners, shape.face_starts[1:-1])]


@pytest.mark.parametrize("name", POLYGONAL)
def test_polygons_keep_their_order_and_vertices_their_precision(write, name):
    rng = np.random.default_rng(0)
    for largest in [3, 4, 4, 5, 5, 5, 40]:
        vertices = (rng.normal(size=(12, 3)) + 5.6e6).tolist()
        faces = [rng.integers(12, size=size).tolist() for size in rng.integers(3, largest + 1, size=9)]
        shape = read_shape(write(name, POLYGONAL[name](vertices, faces)))
        assert shape.vertices.tolist() == vertices
        assert faces_of(shape) == faces


@pytest.mark.parametrize("name", POLYGONAL)
def test_vertices_alone_are_a_cloud_that_keeps_its_invalid_points(write, name):
    points = [[np.nan, 0, 0], *VERTICES, [0, np.inf, 0]]
    cloud = read_shape(write(name, POLYGONAL[name](points, [])))
    assert cloud.is_cloud and cloud.normals is None
    np.testing.assert_array_equal(cloud.vertices, points)


def test_mixed_polygons_that_average_the_size_of_the_first(write):
    faces = [[0, 1, 2, 3], [0, 1, 2], [0, 1, 2, 3, 4]]
    assert faces_of(read_shape(write("a.ply", as_binary_ply(VERTICES, faces)))) == faces


@pytest.mark.parametrize("name", ALL)
def test_shape_knows_its_file(write, name):
    data = ALL[name](VERTICES, FACES)
    shape = read_shape(write(name.upper(), data))
    assert (shape.name, shape.sha256) == (name.upper(), hashlib.sha256(data).hexdigest())
    assert shape.vertices.dtype == np.float64
    assert shape.vertices[shape.corners[-3:]].tolist() == [VERTICES[i] for i in FACES[-1]]
    assert not shape.predicted


@pytest.mark.parametrize("name", [*TEXT, "text.stl"])
@pytest.mark.parametrize(
    "respell",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data.replace(b"\n", b" \n\n  "),
        lambda data: data.replace(b" ", b"\t"),
        lambda data: data.replace(b" ", b"  ").rstrip(),
        lambda data: data.replace(b"1.5", b"+1.5E+00"),
    ],
)
def test_respelt_text_reads_the_same(write, name, respell):
    data = ALL[name](VERTICES, FACES)
    plain, respelt = read_shape(write(name, data)), read_shape(write(name, respell(data)))
    assert faces_of(respelt) == faces_of(plain)
    assert respelt.vertices.tolist() == plain.vertices.tolist()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ALL)
def test_damage_gives_a_shape_or_one_line(write, name):
    data = ALL[name](VERTICES, FACES)
    rng = np.random.default_rng(0)
    damaged = [data[:length] for length in range(len(data))]
    for place in rng.integers(len(data), size=300):
        damaged.append(data[:place] + bytes([rng.choice(list(b"\0\n\xff -/.9e#"))]) + data[place + 1 :])
    for content in damaged:
        path = write(name, content)
        try:
            assert read_shape(path).face_count > 0 or name == "a.obj"  # An OBJ's first lines are a cloud.
        except PartwiseError as error:
            assert str(error).startswith(f"{path}: ")
            assert "\n" not in str(error)


@pytest.mark.parametrize("name", sorted(ALL.keys() - {"a.obj"}))
def test_a_missing_end_is_noticed(write, refusal, name):
    assert "cut short" in refusal(write(name, ALL[name](VERTICES, FACES)[:-20]))


@pytest.mark.parametrize("name", POLYGONAL)
@pytest.mark.parametrize(
    ("vertices", "faces", "cause"),
    [
        (VERTICES, [[0, 1, 2], [0, 1, 5]], "face 2 uses a vertex that does not exist"),
        (VERTICES, [[0, 1, -1]], "face 1 uses a vertex that does not exist"),
        (VERTICES, [[0, 1]], "fewer than three corners"),
        ([[np.nan, 0, 0], *VERTICES], FACES, "not a finite number"),
    ],
)
def test_bad_meshes(write, refusal, name, vertices, faces, cause):
    assert cause in refusal(write(name, POLYGONAL[name](vertices, faces)))


@pytest.mark.parametrize("name", ["a.off", "text.ply", "little.ply"])
@pytest.mark.parametrize(("count", "cause"), [(b"99999999999999", "cut short"), (b"2", "false counts")])
def test_false_counts(write, refusal, name, count, cause):
    data = ALL[name](VERTICES, FACES).replace(b"face 3", b"face " + count).replace(b"5 3 0", b"5 " + count + b" 0")
    assert cause in refusal(write(name, data))


@pytest.mark.parametrize("suffix", SHAPE_SUFFIXES)
def test_files_that_are_no_mesh(write, refusal, tmp_path, suffix):
    assert "no such file" in refusal(tmp_path / f"missing{suffix}")
    assert refusal(write(f"a{suffix}", "")) == "is empty"
    assert "web page" in refusal(write(f"a{suffix}", "\n<!DOCTYPE html>\n<html></html>"))
    assert "LFS" in refusal(write(f"a{suffix}", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n"))
    assert refusal(write(f"a{suffix}", np.random.default_rng(0).bytes(500)))


def test_unknown_suffix_and_folder(write, refusal, tmp_path):
    assert ".obj, .glb" in refusal(write("a.max", "x"))
    assert "folder" in refusal(tmp_path)


def test_off_with_glued_header_comments_and_colours(write):
    text = "# made today\nCOFF3 1 0\n0 0 0 9 9 9 9\n1 0 0 9 9 9 9 # red\n0 1 0 9 9 9 9\n3 2 1 0 0.5 0.5 0.5\n"
    shape = read_shape(write("a.off", text))
    assert faces_of(shape) == [[2, 1, 0]]
    assert shape.vertices.tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize("name", ["a.off", "text.ply", "little.ply"])
def test_a_face_of_two_corners_keeps_its_place(write, name):
    shape = read_shape(write(name, ALL[name](VERTICES, [[0, 1], [1, 2, 4]])))
    assert faces_of(shape) == [[0, 1, 1], [1, 2, 4]]


def test_off_uvs(write):
    shape = read_shape(write("a.off", "STOFF\n3 1 0\n0 0 0 0 0\n1 0 0 .5 0\n0 1 0 0 .5\n3 2 1 0\n"))
    assert shape.uvs.tolist() == [[0, 0.5], [0.5, 0], [0, 0]]


def test_stl_solids_are_groups(write):
    shape = read_shape(write("a.stl", as_text_stl(VERTICES, FACES[:2], "seat") + as_text_stl(VERTICES, FACES, "leg 1")))
    assert shape.groups.items == ("seat", "leg 1")
    assert shape.groups.of_face.tolist() == [0, 0, 1, 1, 1]


def test_ply_uvs_of_vertices_and_of_corners(write):
    header = "ply\nformat ascii 1.0\nelement vertex 3\n" + numbers("xyzst", "property float ")
    header += "element face 2\nproperty list uchar int vertex_index\n"
    vertices = "end_header\n0 0 0 0 0\n1 0 0 .5 0\n0 1 0 0 .5\n"
    by_vertex = read_shape(write("a.ply", header + vertices + "3 2 1 0 9 9\n3 0 1 2\n"))  # With surplus numbers.
    assert by_vertex.uvs[:3].tolist() == [[0, 0.5], [0.5, 0], [0, 0]]

    header += "property list uchar float texcoord\n"
    by_corner = read_shape(write("a.ply", header + vertices + "3 2 1 0 0\n3 0 1 2 6 1 2 3 4 5 6\n"))
    assert np.isnan(by_corner.uvs[:3]).all()
    assert by_corner.uvs[3:].tolist() == [[1, 2], [3, 4], [5, 6]]


def test_reading_imports_nothing_heavy_and_no_other_reader(write):
    path = write("a.off", "OFF 3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n")
    code = "import sys, partwise.io.datasets as d; d.read_shape(sys.argv[1]); print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code, path], text=True).split())
    readers = "collada", "gltf", "las", "obj", "off", "pcd", "ply", "step", "stl", "three_mf", "urdf", "xyz"
    assert [name for name in readers if f"partwise.io.{name}" in modules] == ["off"]
    assert not modules & {"trimesh", "torch", "scipy", "DracoPy", "PIL", "chardet", "filelock"}
