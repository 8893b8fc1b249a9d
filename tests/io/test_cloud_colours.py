"""Colours in each usual spelling, and PLY and PCD as Windows programs write them."""

import numpy as np
import pytest

from partwise.io.appearance import to_rgba8
from partwise.io.loading import read_shape

COLOURS = [[200, 40, 30], [20, 90, 220], [140, 0, 1], [0, 0, 0]]
PACKED = (np.array(COLOURS) @ [1 << 16, 1 << 8, 1]).astype("<u4")
OPAQUE = PACKED | 0xFF000000  # As floats, the first is a quiet NaN and the third a signalling one.
CHANNELS = np.array(COLOURS, "u1")


def as_pcd(names, values, declared=None):
    """Binary, or text in which the values are `declared` to have that type."""
    values, kind = values.reshape(4, -1), np.dtype(declared or values.dtype)
    count = len(names.split())
    header = f"FIELDS x y z {names}\nSIZE 4 4 4{f' {kind.itemsize}' * count}\n"
    header += f"TYPE F F F{f' {kind.kind.upper()}' * count}\nCOUNT 1 1 1{f' {values.shape[1] // count}' * count}\n"
    if declared:
        return f"{header}POINTS 4\nDATA ascii\n" + "".join(f"1 2 3 {' '.join(map(str, row))}\n" for row in values)
    return f"{header}POINTS 4\nDATA binary\n".encode() + b"".join(bytes(12) + row.tobytes() for row in values)


SPELLINGS = [
    *(as_pcd(name, OPAQUE.view(kind)) for name in ("rgb", "rgba") for kind in ("f4", "u4", "i4")),
    *(as_pcd("rgb", values) for values in (PACKED.view("f4"), PACKED.astype("f4"), OPAQUE.astype("f8"))),
    *(as_pcd("rgb", values, "f4") for values in (PACKED, OPAQUE, OPAQUE.view("i4"), OPAQUE / 1, PACKED.view("f4"))),
    as_pcd("rgba", OPAQUE, "u4"),
    as_pcd("rgb", CHANNELS),
    as_pcd("r g b", CHANNELS),
    as_pcd("r g b", CHANNELS / 255, "f4"),
    as_pcd("red green blue", CHANNELS.astype("u2") * 256),
    as_pcd("rgb", PACKED, "u4").encode("utf-16"),
]


@pytest.mark.parametrize("content", SPELLINGS, ids=range(len(SPELLINGS)))
def test_pcd_colours(write, content):
    cloud = read_shape(write("a.pcd", content))
    assert cloud.colours.tolist() == [[*colour, 255] for colour in COLOURS]
    assert (cloud.vertex_fields, cloud.notes) == ({}, ())


def test_pcd_colours_that_text_has_rounded_or_lost(write):
    rounded = read_shape(write("a.pcd", as_pcd("rgb", np.array(["4.2108e+06"] * 4), "f4")))
    assert rounded.colours[0].tolist() == [0x80, 0x80, 0xE0, 255]
    lost = read_shape(write("a.pcd", as_pcd("rgb", OPAQUE.view("f4"), "f4")))
    assert lost.colours[1, :3].tolist() == COLOURS[1] and "nan for the colour of 2 points" in lost.notes[0]


@pytest.mark.parametrize("white", [1, 255])
@pytest.mark.parametrize("brightness", [1.01, 2.5, 300, 1e9])
def test_a_bright_point_is_white_and_darkens_no_other(white, brightness):
    channels = np.array(COLOURS * 50 + [[255 * brightness] * 3]) / 255 * white
    assert to_rgba8(channels)[:, :3].tolist() == COLOURS * 50 + [[255] * 3]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_text_ply_from_windows(write, encoding):
    floats = "".join(f"property float {name}\n" for name in ("x", "y", "z", "nx", "ny", "nz"))
    bytes_ = "".join(f"property uchar diffuse_{name}\n" for name in ("red", "green", "blue"))
    body = "0,5 1 2 -1,#IND00 1,#QNAN0 0 200 40 30\n1,25 0 0 0 0 1 20 90 220\n"
    text = f"ply\nformat ascii 1.0\nelement vertex 2\n{floats}{bytes_}end_header\n{body}".replace("\n", "\r\n")
    cloud = read_shape(write("a.ply", text.encode(encoding)))
    assert (cloud.vertices.tolist(), cloud.colours[:, :3].tolist()) == ([[0.5, 1, 2], [1.25, 0, 0]], COLOURS[:2])
    np.testing.assert_array_equal(cloud.normals, [[np.nan, np.nan, 0], [0, 0, 1]])
