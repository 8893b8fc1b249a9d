import numpy as np

from partwise.export.obj import encode_obj
from partwise.shape import FaceTable, Shape


def lines_of(shape):
    return encode_obj(shape).decode().splitlines()


def test_coordinates_read_back_exactly():
    vertices = np.random.default_rng(0).normal(size=(3, 3)) * [1e-9, 1, 1e7]
    *written, face = lines_of(Shape.from_arrays(vertices, [[0, 1, 2]]))
    np.testing.assert_array_equal(np.loadtxt(written, usecols=(1, 2, 3)), vertices)
    assert face == "f 1 2 3"


def test_polygons_keep_their_order_across_groups():
    corners, starts = np.array([0, 1, 2, 3, 0, 1, 2, 1, 2, 3, 3, 2, 0]), np.array([0, 4, 7, 10, 13])
    shape = Shape(np.zeros((4, 3)), corners, starts, groups=FaceTable(("leg", "seat"), np.array([1, 0, -1, 1])))
    assert lines_of(shape)[4:] == [
        "g seat",
        "f 1 2 3 4",
        "g leg",
        "f 1 2 3",
        "g default",
        "f 2 3 4",
        "g seat",
        "f 4 3 1",
    ]


def test_group_names_become_distinct_single_words():
    names = ("left leg", "left\nleg", "#1\\", "", "default", "Füße", "left_leg.001")
    shape = Shape.from_arrays(np.eye(3), [[0, 1, 2]] * 7, groups=FaceTable(names, np.arange(7)))
    written = [line.removeprefix("g ") for line in lines_of(shape)[3::2]]
    assert written == ["left_leg", "left_leg.001", "_1_", "group", "default.001", "Füße", "left_leg.001.001"]
