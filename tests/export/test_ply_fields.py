"""What a file says of its points is in the PLY that is written from it."""

import io
import struct

import numpy as np
import pytest

from partwise.errors import PartwiseError
from partwise.export.ply import encode_ply
from partwise.geometry.submesh import select_elements
from partwise.io.loading import read_shape
from partwise.shape import Shape

TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
TYPES |= {"double": "f8"}
PART_OF, PART_COLOURS = np.array([0, 1, 1, 0]), np.array([[1, 2, 3], [4, 5, 6]])
XYZ = {"x": np.float32([0, 1, 1, 0]), "y": np.float32([0, 0, 1, 1]), "z": np.float32([0.1, 0.2, 0.3, 0.4])}


def as_ply(fields, encoding="binary_little_endian", more="", tail=b""):
    names = {np.dtype(kind): name for name, kind in TYPES.items()}
    properties = "".join(f"property {names[values.dtype]} {name}\n" for name, values in fields.items())
    header = f"ply\nformat {encoding} 1.0\nelement vertex 4\n{properties}{more}end_header\n".encode()
    if encoding == "ascii":
        rows = zip(*fields.values(), strict=True)
        return header + "".join(" ".join(map(str, row)) + "\n" for row in rows).encode() + tail
    layout = [(name, values.dtype.newbyteorder(">" if "big" in encoding else "<")) for name, values in fields.items()]
    return header + np.rec.fromarrays(list(fields.values()), layout).tobytes() + tail


def vertices_of(ply):
    """The vertex element of a binary file, read with none of partwise's code."""
    header, body = ply.split(b"end_header\n", 1)
    count, *lines = header.decode("ascii").split("element vertex ")[1].split("element")[0].splitlines()
    return np.frombuffer(body, [(name, "<" + TYPES[kind]) for _, kind, name in map(str.split, lines)], int(count))


@pytest.fixture
def read(tmp_path):
    def read(name, data):
        (tmp_path / name).write_bytes(data)
        return read_shape(tmp_path / name)

    return read


def written(shape):
    return vertices_of(encode_ply(shape, PART_OF[: shape.element_count], PART_COLOURS))


def assert_holds(vertices, fields):
    for name, values in fields.items():
        assert (name, vertices[name].dtype, vertices[name].tolist()) == (name, values.dtype, values.tolist())


def splat():
    rest = [f"f_rest_{index}" for index in range(9)]
    names = ["nx", "ny", "nz", "f_dc_0", "f_dc_1", "f_dc_2", *rest, "opacity", "scale_0", "rot_0"]
    fields = XYZ | dict(zip(names, np.random.default_rng(0).normal(size=(len(names), 4)).astype("f4"), strict=True))
    harmonics = (np.array([[200, 40, 30]] * 3 + [[900, -50, 220]]) / 255 - 0.5) / 0.28209479177387814
    return fields | dict(zip(names[3:6], harmonics.T.astype("f4"), strict=True))


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian", "binary_big_endian"])
def test_a_ply_keeps_the_name_and_type_of_each_field(read, encoding):
    fields = {f"a_{name}": np.array([1.5, 20, 3, 100]).astype(kind) for name, kind in TYPES.items()}
    vertices = written(read("a.ply", as_ply(XYZ | fields, encoding)))
    assert_holds(vertices, fields)
    assert vertices.dtype.names == (*XYZ, *fields, "part", "red", "green", "blue")


def test_a_meshs_vertices_keep_their_fields_and_the_rest_is_named(read):
    more = "element face 2\nproperty list uchar int vertex_indices\nproperty list uchar float texcoord\n"
    more += "property int object_id\nelement edge 1\nproperty int vertex1\n"
    tail = b"3 0 1 2 6 0 0 1 0 1 1 7\n3 0 2 3 6 .5 .5 1 1 0 1 8\n0\n"
    mesh = read("a.ply", as_ply(XYZ | {"label": np.uint16([5, 6, 7, 8])}, "ascii", more, tail))
    assert_holds(written(mesh), {"label": np.uint16([5, 6, 7, 8, 5])})  # The first vertex is on a seam.
    assert mesh.notes == ("left out the edge element, the faces' object_id",)


def test_lists_of_one_length_become_fields(read):
    header = as_ply(XYZ, more="property list uchar short pair\nproperty list uchar uchar views\n").split(b"end_")[0]
    rows = (struct.pack(f"<3fB2hB{n}B", n, 0, 0, 2, n, -n, n, *range(n)) for n in range(4))
    cloud = read("a.ply", header + b"end_header\n" + b"".join(rows))
    assert_holds(written(cloud), {"pair_0": np.int16([0, 1, 2, 3]), "pair_1": np.int16([0, -1, -2, -3])})
    assert cloud.notes == ("left out the vertices' views",)


def test_a_field_called_part_survives_any_number_of_runs(read):
    shape = read("a.ply", as_ply(XYZ | {"part": np.uint8([9, 8, 7, 6])}))
    assert_holds(written(shape), {"input_part": np.uint8([9, 8, 7, 6]), "part": PART_OF.astype("i4")})
    again = written(read("b.ply", encode_ply(shape, 1 - PART_OF, PART_COLOURS)))
    assert [again[name].tolist() for name in again.dtype.names if "part" in name] == [
        [9, 8, 7, 6],
        [1, 0, 0, 1],
        [0, 1, 1, 0],
    ]


def test_a_second_run_replaces_part_colours_but_not_the_inputs(read):
    colours = {name: np.uint8([1, 20, 30, 200]) for name in ("red", "green", "blue")}
    for fields, predicted in (XYZ, True), (XYZ | colours, False):
        assert read("b.ply", encode_ply(read("a.ply", as_ply(fields)), PART_OF, PART_COLOURS)).predicted == predicted


def test_colours_that_bytes_cannot_hold_are_kept_as_well(read):
    channel = np.float32([0.2, 0.4, 1, 0])
    colours = dict.fromkeys(("red", "green", "blue"), channel)
    assert not read("a.ply", as_ply(XYZ | colours)).vertex_fields
    vertices = written(read("a.ply", as_ply(XYZ | colours | {"red": np.float32([0.2, 0.4, 7.5, 0])})))
    assert_holds(vertices, {"input_red": np.float32([0.2, 0.4, 7.5, 0]), "red": np.uint8([51, 102, 255, 0])})


def test_names_and_types_that_ply_lacks():
    big = np.uint64([2**63 + 5, 1, 2, 3])
    fields = {"Intensité (dB)": np.float16([1, 2, 3, 4]), "small": np.int64([-(2**40), 1, 2, 3]), "time": big}
    vertices = written(Shape.from_points(np.eye(4)[:, :3], vertex_fields=fields))
    assert_holds(vertices, {"Intensite_(dB)": np.float64([1, 2, 3, 4]), "small": np.float64([-(2**40), 1, 2, 3])})
    assert (vertices["time_high"].astype("u8") << 32 | vertices["time_low"]).tolist() == big.tolist()


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian"])
def test_a_splat_stays_one_and_each_part_has_exactly_its_layout(read, encoding):
    cloud = read("a.ply", as_ply(fields := splat(), encoding))
    assert cloud.colours[:, :3].tolist() == [[200, 40, 30]] * 3 + [[255, 0, 220]]
    assert_holds(whole := written(cloud), fields)
    assert whole.dtype.names == (*fields, "part", "red", "green", "blue")
    piece = vertices_of(
        encode_ply(select_elements(cloud, np.array([1, 2])), PART_OF[1:3], PART_COLOURS, is_one_part=True)
    )
    assert piece.dtype.names == tuple(fields)
    assert_holds(piece, {name: values[1:3] for name, values in fields.items()})


def test_a_compressed_splat_is_refused_by_name(read):
    with pytest.raises(PartwiseError, match="compressed Gaussian splat"):
        read("a.ply", as_ply({"packed_position": np.uint32([1, 2, 3, 4])}))


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_a_pcd_keeps_its_fields_but_not_its_padding(read, encoding):
    fields = {"ring": np.uint16([1, 2, 3, 4]), "h_0": np.float32([0.5, 1, 2, 3]), "h_1": np.float32([4, 5, 6, 7])}
    body = as_ply(XYZ | {"_": np.uint8([0] * 4)} | fields, encoding).split(b"end_header\n")[1]
    header = "FIELDS x y z _ ring h\nSIZE 4 4 4 1 2 4\nTYPE F F F U U F\nCOUNT 1 1 1 1 1 2\nPOINTS 4\n"
    cloud = read("a.pcd", f"{header}DATA {encoding}\n".encode() + body)
    assert list(cloud.vertex_fields) == list(fields)
    assert_holds(written(cloud), fields)


@pytest.mark.parametrize("point_format", [3, 7, 10])
def test_a_las_keeps_its_flags_times_extra_bytes_and_wide_colours(read, point_format):
    laspy = pytest.importorskip("laspy")
    survey = laspy.create(point_format=point_format)
    survey.add_extra_dim(laspy.ExtraBytesParams("pulse width", "u2", scales=np.array([0.5]), offsets=np.array([1.0])))
    survey.add_extra_dim(laspy.ExtraBytesParams("ray", "3i2"))
    survey.x, survey.y, survey.z = XYZ.values()
    fields = {"intensity": np.uint16([9, 60000, 7, 6]), "classification": np.uint8([2, 6, 2, 31])}
    fields |= {"return_number": np.uint8([1, 2, 3, 1]), "gps_time": 3e8 + np.arange(4) * 1e-6}
    for name, values in fields.items():
        survey[name] = values
    survey["pulse width"], survey["ray"] = np.array([1.5, 2, 3, 4]), np.arange(12).reshape(4, 3)
    survey.red = np.uint16([65535, 30001, 300, 0])
    survey.write(file := io.BytesIO())
    fields |= {"pulse_width": np.float64([1.5, 2, 3, 4]), "ray_2": np.int16([2, 5, 8, 11])}
    fields |= {"input_red": np.uint16([65535, 30001, 300, 0]), "red": np.uint8([255, 117, 1, 0])}
    assert_holds(written(read("a.las", file.getvalue())), fields)
