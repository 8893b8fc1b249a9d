"""PCD, LAS and LAZ."""

import struct

import numpy as np
import pytest

from partwise.io.loading import read_shape

POINTS = [[612345.001, 5412345.002, 3], [612346.5, 5412347, 4], [612340, 5412340.25, -5], [612341, 5412341, 6]]
NORMALS = [[0, 0, 1], [0, -1, 0], [1, 0, 0], [0, 0, -1]]
COLOURS = [[255, 0, 0], [12, 200, 31], [0, 0, 0], [1, 2, 3]]
ENCODINGS = "ascii", "binary", "binary_compressed"


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_organised_pcd(write, as_pcd, encoding):
    points = [[np.nan] * 3, *POINTS[1:]]
    cloud = read_shape(write("a.pcd", as_pcd(encoding, points, NORMALS, COLOURS)))
    assert np.array_equal(cloud.vertices, points, equal_nan=True)
    assert (cloud.normals.tolist(), cloud.colours[:, :3].tolist()) == (NORMALS, COLOURS)


def test_pcd_with_a_short_header_and_an_integer_colour(write):
    text = "FIELDS x y z rgba\r\nTYPE F F F U\r\nWIDTH 1\r\nDATA ascii\r\n1  2\t3 4278256131\r\n"
    cloud = read_shape(write("a.pcd", text))
    assert (cloud.vertices.tolist(), cloud.colours.tolist()) == ([[1, 2, 3]], [[1, 2, 3, 255]])


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("count", "cause"), [(3, "false count"), (19_000_000, "declares"), (10**12, "more than")])
def test_false_pcd_counts(write, refusal, as_pcd, encoding, count, cause):
    data = as_pcd(encoding, POINTS, NORMALS, COLOURS).replace(b"POINTS 4", b"POINTS %d" % count)
    assert cause in refusal(write("a.pcd", data))


@pytest.mark.parametrize(("name", "point_format", "scale"), [("a.las", 2, 1), ("a.laz", 3, 257), ("a.LAZ", 7, 257)])
def test_las_keeps_map_coordinates(write, as_las, name, point_format, scale):
    cloud = read_shape(write(name, as_las(POINTS, np.array(COLOURS) * scale, point_format, name != "a.las")))
    assert np.abs(cloud.vertices - POINTS).max() < 1e-6
    assert (cloud.colours[:, :3].tolist(), cloud.up) == (COLOURS, "z")


@pytest.mark.parametrize(
    ("compressed", "place", "count", "cause"),
    [
        (False, 107, 3, "false count"),
        (False, 107, 5, "cut short"),
        (False, 100, 2**32 - 1, "false counts"),
        (True, 107, 2, "does not hold"),
        (True, 107, 5, "does not hold"),
        (True, 107, 2**32 - 1, "more than"),
    ],
)
def test_false_las_counts(write, refusal, as_las, capfd, compressed, place, count, cause):
    data = bytearray(as_las(POINTS, COLOURS, 2, compressed))
    struct.pack_into("<I", data, place, count)
    assert cause in refusal(write("a.las", data))
    assert capfd.readouterr() == ("", "")


def test_without_the_extra_it_says_what_to_install(write, refusal, as_las, as_pcd, monkeypatch):
    files = write("a.las", as_las(POINTS, COLOURS, 2)), write("a.pcd", as_pcd(ENCODINGS[2], POINTS, NORMALS, COLOURS))
    monkeypatch.setattr("partwise.errors.find_spec", lambda name: None)
    assert all("pip install '.[scans]'" in refusal(path) for path in files)
