from io import BytesIO

import numpy as np
import pytest
import trimesh

from partwise.export.colours import part_colours
from partwise.export.ply import encode_ply
from partwise.geometry.grouping import sizes_to_starts
from partwise.io.loading import read_shape
from partwise.parts import Part, Parts, Source
from partwise.shape import Shape


def random_parts(shape, rng):
    return Parts((Part(),) * 300, rng.integers(300, size=shape.element_count), Source.from_shape(shape))


def encoded(shape, parts):
    return encode_ply(shape, parts.part_of, np.array(part_colours(parts)))


def read_back(shape, parts, folder):
    (folder / "a.ply").write_bytes(encoded(shape, parts))
    return read_shape(folder / "a.ply")


@pytest.mark.parametrize("largest", [3, 6, 400])
def test_polygons_and_map_coordinates_read_back_exactly(tmp_path, largest):
    rng = np.random.default_rng(largest)
    sizes = rng.integers(3, largest + 1, size=20)
    shape = Shape(rng.normal(size=(30, 3)) + 5.6e6, rng.integers(30, size=sizes.sum()), sizes_to_starts(sizes), up="z")
    read = read_back(shape, random_parts(shape, rng), tmp_path)
    assert read.predicted
    for field in "vertices", "corners", "face_starts":
        np.testing.assert_array_equal(getattr(read, field), getattr(shape, field))


@pytest.mark.parametrize(("kind", "name"), [(np.float32, b"float"), (np.float64, b"double")])
def test_a_cloud_keeps_its_normals_and_invalid_points_in_the_smallest_exact_type(tmp_path, kind, name):
    rng = np.random.default_rng(0)
    points, normals = rng.normal(size=(2, 9, 3)).astype(kind)
    points[[2, 5], 0] = np.nan, np.inf
    cloud = Shape.from_points(points, normals)
    read = read_back(cloud, random_parts(cloud, rng), tmp_path)
    assert b"property " + name + b" x\n" in (tmp_path / "a.ply").read_bytes()
    np.testing.assert_array_equal([read.vertices, read.normals], [points, normals])


@pytest.mark.parametrize("element", ["vertex", "face"])
def test_another_reader_finds_the_parts_and_colours(element):
    rng, ball = np.random.default_rng(0), trimesh.creation.icosphere(1)
    shape = Shape.from_arrays(ball.vertices, ball.faces) if element == "face" else Shape.from_points(ball.vertices)
    parts = random_parts(shape, rng)
    read = trimesh.load(BytesIO(encoded(shape, parts)), file_type="ply", process=False)
    assert read.metadata["_ply_raw"][element]["data"]["part"].tolist() == parts.part_of.tolist()
    colours = read.visual.face_colors if element == "face" else read.colors
    np.testing.assert_array_equal(colours[:, :3], np.array(part_colours(parts))[parts.part_of])
