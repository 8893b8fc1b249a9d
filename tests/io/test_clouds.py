import json

import numpy as np
import pytest

from partwise.errors import PartwiseError
from partwise.io.datasets import find_examples
from partwise.io.loading import read_shape

POINTS = [[612345.0625, -2.5, 3.0], [0.5, 1.25, -7.0], [4.0, 0.125, 6.5]]
NORMALS = [[0.0, 0.0, -1.0], [0.6, 0.8, 0.0], [0.0, 1.0, 0.0]]
COLOURS = [[255, 0, 0], [12, 200, 31], [0, 0, 0]]


def table(*blocks, separator=" ", spell=str):
    rows = ([value for part in row for value in part] for row in zip(*blocks, strict=True))
    return "".join(separator.join(map(spell, row)) + "\n" for row in rows)


def comma(value):
    return str(value).replace(".", ",")


PLAIN = table(POINTS, NORMALS)


@pytest.mark.parametrize(
    "text",
    [
        *(table(POINTS, NORMALS, separator=mark) for mark in (" ", "   ", "\t", " \t", ",", ", ", " , ", ";", "; ")),
        *(table(POINTS, NORMALS, separator=mark, spell=comma) for mark in (" ", "\t", ";")),
        table(POINTS, NORMALS, separator=",", spell=lambda value: f'"{comma(value)}"'),
        table(POINTS, NORMALS, spell="{:+.10E}".format),
        table(POINTS, COLOURS, NORMALS),
        table(POINTS, NORMALS, COLOURS),
        table(POINTS, NORMALS, [["wall"]] * 3),
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        "3\n" + PLAIN,
        "//X Y Z Nx Ny Nz\n3\n" + PLAIN,
        "Scan of the hall\n# units: m\n\n" + PLAIN.replace("\n", " # checked\n\n"),
        "# each line is x y z and a normal\n" + PLAIN,
        "# x y z\n" + PLAIN,
        "Columns: x y z and normal\n" + PLAIN,
        table(POINTS, NORMALS, separator=";").replace("\n", ";\n;;;\n"),
        "id;NX;NY;NZ;X (m);Y (m);Z (m)\n" + table([["a"], ["b"], ["c"]], NORMALS, POINTS, separator=";"),
        ",x,y,z,nx,ny,nz\n" + table([[0], [1], [2]], POINTS, NORMALS, separator=","),
        "x,y,z,a,b,c\n" + table(POINTS, NORMALS, separator=","),
    ],
)
def test_every_spelling_of_xyz_reads_the_same(write, text):
    cloud = read_shape(write("a.xyz", text))
    assert (cloud.vertices.tolist(), cloud.normals.tolist()) == (POINTS, NORMALS)


@pytest.mark.parametrize("colours", [COLOURS, np.eye(3).tolist(), (np.array(COLOURS) / 255).tolist(), [[0, 0, 0]] * 3])
def test_colours_are_not_normals(write, colours):
    cloud = read_shape(write("a.pts", table(POINTS, colours)))
    assert cloud.vertices.tolist() == POINTS and cloud.normals is None


def test_a_scanners_invalid_points_keep_their_places(write):
    cloud = read_shape(write("a.csv", "nan nan nan nan nan nan\n" + PLAIN + "inf 0 0 0 0 0\n"))
    assert cloud.is_finite.tolist() == [False, True, True, True, False]
    assert cloud.normals[1:4].tolist() == NORMALS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table(POINTS, separator=",", spell=comma), "decimal commas"),
        ("x,y,z\n" + table(POINTS, separator=",", spell=comma), "decimal commas"),
        ("4\n" + PLAIN, "is cut short"),
        ("2\n" + PLAIN, "false count"),
        ("# note\n1 2 3\n\n4 5\n", "line 4 has fewer than 3"),
        ("1 2\n4 5 6\n", "line 1 has fewer than 3"),
        ("1 2 3\n4 five 6\n", "line 2 has 'five'"),
        ("1.5,,3,4\n", "line 1 has ''"),
        ("1\t2\t3\t9\n1\t\t3\t9\n", "line 2 has ''"),
        ("1\nwater\nO 0.0 0.0 0.0\n", "words where x should be"),
        ("n/a 2 3\n4 5 6\n", "line 1 has 'n/a'"),
        ("1;2;3\n#DIV/0!;5;6\n", "line 2 has '#DIV/0!'"),
        ("x y z\n", "no lines that start with x, y and z"),
        ("nan 0 0\n", "finite"),
        ("1 2 3\n4 5 6\n\0\0\0", "zero bytes"),
    ],
)
def test_bad_xyz_names_its_cause(write, refusal, text, cause):
    assert cause in refusal(write("a.xyz", text))


def test_whole_numbers_between_commas_are_read_where_they_can_mean_one_thing(write):
    for text in "1,2,3\n", "x,y,z,r,g,b\n1,2,3,4,5,6\n":
        assert read_shape(write("a.xyz", text)).vertices.tolist() == [[1, 2, 3]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("separator", " ,;\t")
def test_damaged_xyz_gives_a_cloud_or_one_line(write, separator):
    data = (separator.join("xyzabc") + "\n" + table(POINTS, NORMALS, separator=separator)).encode()
    rng = np.random.default_rng(0)
    for place in rng.integers(len(data), size=400):
        path = write("a.xyz", data[:place] + bytes([rng.choice(list(b'\n\xff\t -/.9e#,;"'))]) + data[place + 1 :])
        try:
            assert read_shape(path).is_cloud
        except PartwiseError as error:
            assert "\n" not in str(error)


def ply_header(encoding, names, more=""):
    properties = "".join(f"property double {name}\n" for name in names.split())
    return f"ply\nformat {encoding} 1.0\nelement vertex 3\n{properties}{more}end_header\n"


@pytest.mark.parametrize("names", ["x y z nx ny nz", "x y z normal_x normal_y normal_z"])
def test_ply_normals(write, names):
    binary = ply_header("binary_big_endian", names).encode() + np.hstack([POINTS, NORMALS]).astype(">f8").tobytes()
    for content in ply_header("ascii", names) + PLAIN, binary:
        cloud = read_shape(write("a.ply", content))
        assert (cloud.vertices.tolist(), cloud.normals.tolist()) == (POINTS, NORMALS)


def test_obj_normals(write):
    text = table([["v"]] * 3, POINTS) + table([["vn"]] * 3, NORMALS)
    assert read_shape(write("a.obj", text)).normals.tolist() == NORMALS


def test_a_mesh_that_cannot_be_read_is_not_taken_for_a_cloud(write, refusal):
    strips = ply_header("ascii", "x y z", "element tristrips 1\nproperty list int int vertex_indices\n")
    assert "strips" in refusal(write("a.ply", strips + table(POINTS) + "3 0 1 2\n"))
    assert not read_shape(
        write("a.ply", strips.replace("tristrips", "range_grid") + table(POINTS) + "1 0\n")
    ).face_count
    assert "free-form" in refusal(write("a.obj", table([["v"]] * 3, POINTS) + "curv 0 1 1 2 3\n"))
    assert "cut short" in refusal(write("a.obj", table([["v"]] * 3, POINTS) + "vt 0 1\n"))


def test_a_cloud_with_a_parts_file_is_an_example(write, tmp_path):
    for name in "a.xyz", "bare.xyz":
        write(name, PLAIN)
    write("a.parts.ply", "our own result")
    write("notes.csv", "not,a,cloud")
    parts = {"source": {"element": "point"}, "parts": [{"id": 0, "label": "top"}], "part_of": [0, 0, 0]}
    write("a.parts.json", json.dumps(parts))
    skips = []
    (example,) = find_examples([tmp_path], skipped=lambda path, reason: skips.append(path.name))
    assert (example.shape.name, example.shape.is_cloud, skips) == ("a.xyz", True, ["notes.csv", "bare.xyz"])


@pytest.mark.parametrize(
    "text",
    [
        "PointID,Easting,Northing,Elevation\n1,0.5,2,3\n2,4,5,6\n",
        "id;x_m;y_m;z_m\n1;0,5;2;3\n2;4;5;6\n",
        "name,class,x,y,z\nP1,wall,0.5,2,3\nP2,7,4,5,6\n",
        "1\n0.5 2 3\n1\n4 5 6\n",
    ],
)
def test_a_surveys_columns_and_several_scans(write, text):
    assert read_shape(write("a.csv", text)).vertices.tolist() == [[0.5, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("text", ["0,1,2\n0.5,2,3\n", "".join(f"{n},0.5,2,3\n" for n in range(5))])
def test_numbering_is_not_taken_for_coordinates(write, text):
    with pytest.raises(PartwiseError, match="name the columns x, y and z"):
        read_shape(write("a.csv", text))
