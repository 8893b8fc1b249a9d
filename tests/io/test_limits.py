"""What is refused before it is read, and what a folder is searched for."""

import os
import struct

import pytest

from partwise.errors import PartwiseError
from partwise.io import parsing
from partwise.io.datasets import find_shape_files
from partwise.io.loading import read_shape
from partwise.nn.store import read_header

PLY_VERTICES = "ply\nformat ascii 1.0\nelement vertex 3\nproperty float x\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.xyz", "unread\n" * 3 + "1 2 oops\n" * 3),
        ("a.off", "OFF 1 3 0\noops"),
        ("a.ply", PLY_VERTICES + "end_header\noops"),
        ("a.ply", PLY_VERTICES + "element face 3\nproperty list uchar int vertex_index\nend_header\noops"),
        ("a.stl", "solid\n" + "endloop\n" * 3),
        ("a.stl", bytes(80) + struct.pack("<I", 3) + b"\xff" * 150),
        ("a.obj", "v 0 0 0\n" + "f 1 1 1\n" * 3),
    ],
)
def test_too_many_elements(write, refusal, monkeypatch, name, content):
    monkeypatch.setattr(parsing, "MAX_ELEMENTS", 2)
    assert "more than 2 " in refusal(write(name, content))


@pytest.mark.parametrize("read", [read_shape, read_header])
def test_a_huge_file_and_a_pipe_are_not_opened(write, refusal, tmp_path, monkeypatch, read):
    monkeypatch.setattr(parsing, "MAX_BYTES", 5)
    assert "the limit is" in refusal(write("huge.xyz", "1 2 3\n"), read)
    os.mkfifo(tmp_path / "pipe.obj")
    assert "pipe" in refusal(tmp_path / "pipe.obj", read)


@pytest.mark.parametrize("name", ["a.FBX", "a.usd", "a.usda", "a.usdc", "a.usdz", "a.blend"])
def test_formats_to_export_as_glb(write, refusal, tmp_path, name):
    assert "export it as GLB" in refusal(write(name, "x"))
    with pytest.raises(PartwiseError, match="export them as GLB"):
        find_shape_files(tmp_path)


def test_a_folder_gives_the_csv_files_that_are_clouds(write, tmp_path):
    clouds = {"bare.csv": "# a scan\n1.5,2,3\n", "named.CSV": "Hall\nid;X;Y;Z\na;1;2;3\n", "spoilt.csv": "x,y,z\n1,2\n"}
    others = {"a.parts.csv": "x,y,z\n1,2,3\n", "sizes.csv": "id,w,h\n1,2,3\n", "notes.csv": "1,chair,3\n", "no.csv": ""}
    for name, text in (clouds | others).items():
        write(name, text)
    assert [path.name for path in find_shape_files(tmp_path)] == list(clouds)
