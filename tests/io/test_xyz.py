"""Which columns of a text table are the points, with a header or without."""

import numpy as np
import pytest

from partwise.errors import PartwiseError
from partwise.io.loading import read_shape
from partwise.io.xyz import is_point_table

RNG, COUNT = np.random.default_rng(0), 40
POINTS = RNG.uniform(0, 9, (COUNT, 3)).round(3)
NORMALS = (lambda vectors: vectors / np.linalg.norm(vectors, axis=1, keepdims=True))(RNG.normal(size=(COUNT, 3))).round(
    3
)
BYTES, FRACTIONS = RNG.integers(256, size=(COUNT, 3)), RNG.random((COUNT, 3)).round(3)
NUMBERS, SHUFFLED = np.arange(1, COUNT + 1), RNG.permutation(900)[:COUNT] + 1000
SORTED = POINTS[np.lexsort(POINTS.T[::-1])]
GRID = np.column_stack([*np.indices((8, 5)).reshape(2, -1) * [[1], [0.5]], POINTS[:, 2]])
WORDS = ["CURB", "TOP OF BANK", "TREE 12", "IP #4"] * (COUNT // 4)


def table(*blocks, separator=",", spell="{:.3f}".format):
    columns = [column for block in blocks for column in np.array(block).reshape(COUNT, -1).T]
    cells = [map(spell if column.dtype.kind == "f" else str, column) for column in columns]
    return "".join(separator.join(row) + "\n" for row in zip(*cells, strict=True))


@pytest.mark.parametrize(
    ("header", "before", "metres"),
    [
        ('"Result","Points:0","Points:1","Points:2"', FRACTIONS[:, 0], None),
        (
            "Structured Coordinates:0,Structured Coordinates:1,Structured Coordinates:2,Points_0,Points_1,Points_2",
            BYTES,
            None,
        ),
        ("intensity,Points_m_XYZ:0,Points_m_XYZ:1,Points_m_XYZ:2", BYTES[:, 0], 1),
        ("%time,field.pose.position.x,field.pose.position.y,field.pose.position.z", NUMBERS, None),
        ("vx,vy,vz,PosX,PosY,PosZ", FRACTIONS, None),
        ("Punkt,Rechtswert,Hochwert,Höhe", SHUFFLED, None),
        ("Punto,Este (m),Norte (m),Cota (m)", SHUFFLED, 1),
        ("No,E,N,H", SHUFFLED, None),
        ("Nr,X-Koordinate [mm],Y-Koordinate [mm],Z-Koordinate [mm]", NUMBERS, 0.001),
        ("t,x/µm,y/µm,z/µm", FRACTIONS[:, 0], 1e-6),
        ("t,x,y,z\ns,cm,cm,cm", FRACTIONS[:, 0], 0.01),
        ("id,Easting (US ft),Northing (US ft),Elevation (ft)", NUMBERS, 1200 / 3937),
        ("lon,lat,x_in,y_in,z_in", FRACTIONS[:, :2], 0.0254),
        (",0,1,2", NUMBERS, None),
        ("id,name,450,550,x,y,z", np.column_stack([NUMBERS, BYTES]), None),
        ("# time,x,y,z", FRACTIONS[:, 0], None),
        ("# columns: time x [m] y [m] z [m]", FRACTIONS[:, 0], 1),
    ],
)
def test_a_header_gives_the_columns_and_the_unit(write, header, before, metres):
    cloud = read_shape(write("a.csv", f"{header}\n{table(before, POINTS)}"))
    assert (cloud.vertices.tolist(), cloud.metres_per_unit) == (POINTS.tolist(), metres)


@pytest.mark.parametrize(
    ("header", "blocks"),
    [
        ("Normals:0,Normals:1,Normals:2,RGB:0,RGB:1,RGB:2,Points:0,Points:1,Points:2", (NORMALS, BYTES, POINTS)),
        ("//X,Y,Z,Rf,Gf,Bf,Nx,Ny,Nz", (POINTS, BYTES / 255, NORMALS)),
        ('"X","Y","Z","Red","Green","Blue","NormalX","NormalY","NormalZ"', (POINTS, BYTES, NORMALS)),
    ],
)
def test_named_normals_and_colours(write, header, blocks):
    cloud = read_shape(write("a.txt", f"{header}\n{table(*blocks, spell=str)}"))
    assert (cloud.vertices.tolist(), cloud.normals.tolist()) == (POINTS.tolist(), NORMALS.tolist())
    assert (cloud.colours[:, :3].tolist(), cloud.vertex_fields) == (BYTES.tolist(), {})


def test_other_columns_are_kept_by_name_and_text_is_named(write):
    gaps = ["", *map(str, FRACTIONS[1:, 0])]
    cloud = read_shape(
        write("a.csv", "Point,x,y,z,Code,Scalar field\n" + table(SHUFFLED, POINTS, WORDS[:3] * 13 + ["A"], gaps))
    )
    assert list(cloud.vertex_fields) == ["Point", "Scalar field"] and cloud.notes == ("left out the text in Code",)
    np.testing.assert_array_equal(cloud.vertex_fields["Point"], SHUFFLED.astype(np.int32), strict=True)
    np.testing.assert_array_equal(cloud.vertex_fields["Scalar field"], [np.nan, *FRACTIONS[1:, 0]])


def test_heights_are_put_in_the_unit_of_x_and_y(write):
    cloud = read_shape(write("a.csv", "x [m],y [m],z [mm]\n" + table(POINTS)))
    np.testing.assert_allclose(cloud.vertices, POINTS * [1, 1, 0.001])


LAYOUTS = {
    "numbers": ([NUMBERS], POINTS, []),
    "numbers as floats": ([NUMBERS / 1], POINTS, [FRACTIONS[:, 0]]),
    "survey": ([SHUFFLED], POINTS, [WORDS]),
    "named points": ([[f"P{number}" for number in NUMBERS]], POINTS, [WORDS]),
    "some named points": ([["CP1", *map(str, SHUFFLED[1:])]], POINTS, []),
    "numbers and a colour": ([NUMBERS], POINTS, [BYTES]),
    "seconds": ([NUMBERS / 10 - 1], (POINTS - 4).round(3), []),
    "numbers and seconds": ([NUMBERS, NUMBERS / 10], (POINTS - 4).round(3), [BYTES[:, 0]]),
    "unix time": ([1.7e9 + np.sort(FRACTIONS[:, 0])], POINTS, []),
    "dates": ([[f"2024-05-01 12:00:{second:02}" for second in NUMBERS]], POINTS, []),
    "normals": ([NORMALS], POINTS, []),
    "intensity": ([], POINTS, [FRACTIONS[:, 0]]),
    "sorted": ([], SORTED, []),
    "sorted with a class": ([], SORTED, [BYTES[:, 0]]),
    "sorted with colours": ([], SORTED, [FRACTIONS]),
    "sorted about 0": ([], (SORTED - 4).round(3), [FRACTIONS[:, 0]]),
    "grid": ([], GRID, [FRACTIONS[:, 0]]),
    "grid by rows": ([], GRID[np.argsort(GRID[:, 1], kind="stable")], [FRACTIONS[:, 0]]),
    "line": ([], np.column_stack([NUMBERS, POINTS[:, 1:]]), []),
    "whole millimetres": ([], (POINTS * 1000).round().astype(int), [FRACTIONS[:, 0]]),
    "unit sphere": ([], NORMALS, [BYTES]),
    "unit sphere with an intensity": ([], NORMALS, [FRACTIONS[:, 0], BYTES]),
    "numbers and whole millimetres": ([NUMBERS / 1], BYTES, [BYTES[:, :2]]),
}


@pytest.mark.parametrize("separator", ",\t ")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_values_give_the_columns(write, layout, separator):
    before, points, after = LAYOUTS[layout]
    cloud = read_shape(write("a.txt", table(*before, points, *after, separator=separator)))
    assert cloud.vertices.tolist() == points.tolist()
    assert any("--columns" in note for note in cloud.notes) == bool(before)
    assert (cloud.normals is not None) == (layout == "normals")


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (table(np.sort(FRACTIONS[:, 0]), POINTS), "2,3,4"),
        (table(NUMBERS / 10, POINTS), "2,3,4"),
        (table(BYTES[:, 0] % 3, POINTS), "2,3,4"),
        (table(BYTES[:, :2] % 7, POINTS), "3,4,5"),
        (table(BYTES, POINTS), "4,5,6"),
        (table(["wall"] * COUNT, POINTS), "2,3,4"),
        (table(POINTS, *[FRACTIONS] * 5), "1,2,3"),
        ("Druck,Wärme,A [mm],B [mm],C [mm]\n" + table(FRACTIONS[:, :2], POINTS), "a, B [mm],5"),
        ("time,x,y\n" + table(POINTS), "time,x,y"),
        ("time,acc_x,acc_y,acc_z\n" + table(NUMBERS, POINTS), "acc_x,acc_y,acc_z"),
    ],
    ids=range(10),
)
def test_unclear_columns_are_refused_until_they_are_given(write, refusal, text, columns):
    assert "--columns" in refusal(path := write("a.csv", text))
    assert read_shape(path, columns=columns).vertices.tolist() == POINTS.tolist()


def test_given_columns_override_the_header_and_must_exist(write):
    path = write("a.csv", "x,y,z,a,b,c\n" + table(POINTS, FRACTIONS))
    cloud = read_shape(path, columns=["y", "x", "3", "a", "b", "c"])
    assert (cloud.vertices.tolist(), cloud.normals.tolist()) == (POINTS[:, [1, 0, 2]].tolist(), FRACTIONS.tolist())
    for columns, cause in ("x y", "x, y and z"), ("x y w", "no column 'w'"), ("0 1 2", "no column"), ("x y 1", "twice"):
        with pytest.raises(PartwiseError, match=cause):
            read_shape(path, columns=columns.split())


@pytest.mark.parametrize("header", ["", "x,y,z\n", "Longitude,Latitude,Altitude\n", "x (deg),y (deg),z (m)\n"])
def test_degrees_are_refused_by_name(write, refusal, header):
    text = table(POINTS * [1e-4, 1e-4, 1] + [8, 47, 400], spell=str)
    assert "longitude and latitude" in refusal(write("a.csv", header + text))


@pytest.mark.parametrize(
    "text",
    [
        '"1,234,567.5","2,345",987\n1,2,3.25\n',
        '"1.234.567,5",2.345,987\n1,2,"3,25"\n',
        "1,234,567.5\t2,345\t987\n1\t2\t3.25\n",
        "1,234,567.5 2,345 987\n1 2 3.25\n",
        "1.234.567,5;2.345;987\n1;2;3,25\n",
        "1 234 567,5;2\u00a0345;987\n1;2;3,25\n",
        "1'234'567.5;2'345;987\n1;2;3.25\n",
    ],
)
def test_thousands_separators(write, text):
    assert read_shape(write("a.csv", text)).vertices.tolist() == [[1234567.5, 2345, 987], [1, 2, 3.25]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('x,y,z\n987,5,6\n"1,234",5,6\n', "line 3 has '1,234', whose comma"),
        ("1,234\t5\t6\n987\t5\t6\n", "line 1 has '1,234', whose comma"),
        ("1,234;5.678;6,000\n", "comma"),
        ("x,y,z\n987.5,5.5,6.5\n1,234.5,5.5,6.5\n", "line 3 has 4 columns"),
        ("1,234.5,2,345.5,6.5\n1,334.5,2,445.5,7.5\n", "thousands"),
        ("0,5;2.5;3\n", "both decimal commas and points"),
    ],
)
def test_commas_that_could_mean_two_things_are_refused(write, refusal, text, cause):
    assert cause in refusal(write("a.csv", text))


def test_three_decimals_after_a_comma_are_no_thousands(write):
    assert read_shape(write("a.csv", "id;x;y;z\n7;1,234;12,500;100,000\n")).vertices.tolist() == [[1.234, 12.5, 100]]


def test_the_suffix_says_what_three_more_columns_are(write):
    text = table(POINTS, np.eye(3)[NUMBERS % 3], separator=" ")
    assert read_shape(write("a.xyzrgb", text)).colours[0].tolist() == [0, 255, 0, 255]
    assert read_shape(write("a.xyzn", text)).normals[0].tolist() == [0, 1, 0]
    assert read_shape(write("a.txt", table(POINTS, BYTES / 255))).colours[:, :3].tolist() == BYTES.tolist()


@pytest.mark.parametrize(
    "text",
    [
        '"nx","x","y","z"\n"#DIV/0!",0.5,2,3\n1,4,5,6\n',
        "name,x,y,z\nIP #4,0.5,2,3 # checked\nIP #5,4,5,6\nTotal,4.5,7,9\n",
        "% x y z\n0.5 2 3;\n4 5 6;\n",
        "Laser scan data export\n0.5,2,3,7\n4,5,6,7\n",
    ],
)
def test_no_point_is_taken_for_a_remark_and_no_remark_for_a_point(write, text):
    assert read_shape(write("a.csv", text)).vertices.tolist() == [[0.5, 2, 3], [4, 5, 6]]


def test_windows_nans_are_no_comments(write):
    cloud = read_shape(write("a.xyz", "1 2 3 -1.#IND00 1.#QNAN -nan(ind)\n4 5 6 0 0 -1\n".encode("utf-16")))
    np.testing.assert_array_equal([cloud.vertices, cloud.normals], [[[1, 2, 3], [4, 5, 6]], [[np.nan] * 3, [0, 0, -1]]])


ESRI_GRID = "ncols 3\nnrows 40\nxllcorner 0\nyllcorner 0\ncellsize 1\n" + table(POINTS, separator=" ")


@pytest.mark.parametrize(
    ("name", "text", "is_cloud"),
    [
        ("a.txt", table(POINTS, FRACTIONS, separator=" ") * 20, True),
        ("a.asc", "# Geomagic Studio 2012\n" + table(POINTS, separator=" "), True),
        ("a.txt", ("x\ty\tz\n" + table(POINTS, separator="\t") * 20).encode("utf-16"), True),
        ("a.csv", table(SHUFFLED, POINTS, WORDS), True),
        ("a.csv", "Points:0,Points:1,Points:2\n1,2,3\n", True),
        ("README.txt", "Each line is\nx y z\n1.5 2.5 3.5\nand so on.\n", False),
        ("labels.txt", "1\n2\n2\n" * 9, False),
        ("synsetoffset2category.txt", "Airplane\t02691156\nBag\t02773838\n" * 9, False),
        ("faces.txt", table(BYTES, separator=" "), False),
        ("pose.txt", "1.0 0.0 0.0 0.5\n" * 4, False),
        ("prices.csv", "open,high,low\n" + table(POINTS), False),
        ("dem.asc", ESRI_GRID, False),
        ("key.asc", "-----BEGIN PGP SIGNATURE-----\n\niQEzBAAB\n", False),
        ("empty.txt", "", False),
    ],
    ids=range(14),
)
def test_only_clouds_are_taken_from_a_folder(write, name, text, is_cloud):
    assert is_point_table(write(name, text)) == is_cloud


def test_a_grid_of_heights_is_refused_by_name(write, refusal):
    assert "grid of heights" in refusal(write("a.asc", ESRI_GRID))
