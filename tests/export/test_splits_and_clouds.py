"""Results with no labels, and clouds, in the GLB and the picture."""

from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
import trimesh

from partwise.export.colours import UNLABELLED_COLOUR, part_colours
from partwise.export.glb import encode_glb
from partwise.export.png import legend_rows
from partwise.export.rendering import render_views
from partwise.io.loading import read_shape
from partwise.parts import Part, Parts, Source
from partwise.shape import Shape

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def small_views(monkeypatch):
    monkeypatch.setattr("partwise.export.rendering._MAX_VIEW_SIZE", (160, 160))


@pytest.fixture
def balls():
    """One in front of the other, far from the origin, and then a point with no position."""
    directions = np.random.default_rng(0).normal(size=(2, 1000, 3))
    points = directions / np.linalg.norm(directions, axis=2, keepdims=True) + [[[0, 0, 2]], [[0, 0, 0]]] + 5e6
    cloud = Shape.from_points([*points.reshape(-1, 3), [np.nan] * 3])
    parts = (Part("front"), Part("rear"), Part("invalid"))
    return cloud, Parts(parts, np.repeat([0, 1, 2], [1000, 1000, 1]), Source.from_shape(cloud))


def area_in(view, colour):
    shade = np.asarray(view) / np.array(colour)
    return ((np.ptp(shade, axis=2) < 0.04) & (shade.min(axis=2) > 0.4)).sum()


def test_with_no_labels_each_part_has_its_own_colour_in_the_legend_and_the_glb(boxes):
    _, parts = boxes([None] * 400)
    colours = part_colours(parts)
    assert len({UNLABELLED_COLOUR, *colours}) == 401
    assert [(row.text, row.colour) for row in legend_rows(parts)] == [(f"box_{i}", c) for i, c in enumerate(colours)]
    scene = trimesh.load(BytesIO(encode_glb(*boxes([None] * 20))), file_type="glb")
    assert len({tuple(mesh.visual.material.baseColorFactor) for mesh in scene.geometry.values()}) == 20


def test_beside_labelled_parts_the_unlabelled_stay_grey(boxes):
    assert part_colours(boxes([None, "leg", None])[1])[::2] == [UNLABELLED_COLOUR] * 2


def test_a_clouds_glb_has_a_node_of_points_a_part(balls, tmp_path):
    cloud, parts = balls
    (path := tmp_path / "a.glb").write_bytes(encode_glb(cloud, parts))
    pieces = trimesh.load(path).geometry
    assert {name: type(piece) for name, piece in pieces.items()} == dict.fromkeys(["front", "rear"], trimesh.PointCloud)
    read = read_shape(path)
    assert read.is_cloud and read.predicted
    np.testing.assert_allclose(read.vertices, cloud.vertices[:-1], rtol=0, atol=1e-6)


def test_near_dots_hide_far_ones_and_an_outlier_does_not_shrink_them(balls):
    cloud, parts = balls
    with_outlier = replace(cloud, vertices=np.nan_to_num(cloud.vertices))
    front, rear, invalid = part_colours(parts)
    assert invalid == UNLABELLED_COLOUR
    for shape in cloud, with_outlier:
        first, second = render_views(shape, parts)
        assert area_in(first, front) > 1.3 * area_in(first, rear) > 2000
        assert area_in(second, rear) > 1.3 * area_in(second, front) > 2000


@pytest.mark.parametrize("points", [np.zeros((1, 3)), np.ones((9, 3)), np.outer(range(9), [0, 1, 0]), np.eye(3)])
def test_a_point_a_line_and_a_flat_cloud_are_drawn(points):
    cloud = Shape.from_points(points)
    parts = Parts((Part(),), np.zeros(len(points), int), Source.from_shape(cloud))
    assert all(np.asarray(view).min() < 128 for view in render_views(cloud, parts))
