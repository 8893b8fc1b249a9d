import subprocess
import sys
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from partwise.export.colours import label_colours
from partwise.export.formats import ENCODERS
from partwise.export.rendering import render_views
from partwise.parts import Part, Parts, Source
from partwise.shape import Shape

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def small_views(monkeypatch):
    monkeypatch.setattr("partwise.export.rendering._MAX_VIEW_SIZE", (160, 160))


def shows(view, colour):
    """(H, W): where the view has some lit shade of the colour."""
    shade = np.asarray(view) / np.array(colour)
    return (np.ptp(shade, axis=2) < 0.04) & (shade.min(axis=2) > 0.6)


def test_the_picture_is_white_with_a_swatch_for_each_label(boxes):
    shape, parts = boxes(["chair/leg", "chair/seat", None])
    picture = np.asarray(Image.open(BytesIO(ENCODERS["png"](shape, parts)), formats=["PNG"]))
    assert (picture[[0, -1]] == 255).all() and (picture[:, [0, -1]] == 255).all()
    for colour in label_colours(parts).values():
        assert (picture[:, -250:] == colour).all(axis=2).sum() > 250


def test_the_front_view_looks_from_plus_z_and_the_rear_from_behind(boxes):
    shape, parts = boxes(["front", "rear"], [[0, 0, 1], [0, 0, 0]])
    areas = [[shows(view, each).sum() for each in label_colours(parts).values()] for view in render_views(shape, parts)]
    assert areas[0][0] > 1.5 * areas[0][1] > 0
    assert areas[1][1] > 1.5 * areas[1][0] > 0


@pytest.mark.parametrize(("up", "top"), [(None, [0, 2, 0]), ("z", [0, 0, 2]), ("x", [2, 0, 0])])
def test_up_is_up(boxes, up, top):
    shape, parts = boxes(["top", "bottom"], [top, [0, 0, 0]], up=up)
    view = render_views(shape, parts)[0]
    upper, lower = (np.nonzero(shows(view, colour))[0] for colour in label_colours(parts).values())
    assert upper.max() < lower.min()


def test_winding_doubled_faces_place_and_size_change_nothing(boxes):
    shape, parts = boxes(["a", "b"])
    faces = shape.corners.reshape(-1, 3)
    vertices = np.vstack([shape.vertices * 8 + 4e6, [np.nan] * 3])
    other = Shape.from_arrays(vertices, np.vstack([faces[:, ::-1], faces]))
    doubled = replace(parts, part_of=np.tile(parts.part_of, 2))
    for plain, odd in zip(render_views(shape, parts), render_views(other, doubled), strict=True):
        assert np.abs(np.asarray(plain, int) - np.asarray(odd, int)).mean() < 0.01


def test_an_outline_divides_instances_of_one_label(boxes):
    shape, two = boxes(["leg", "leg"], [[0, 0, 0], [1, 0, 0]])
    one = replace(two, part_of=np.zeros(24, int))
    darkened = np.asarray(render_views(shape, one)[0], int) - np.asarray(render_views(shape, two)[0], int)
    assert 50 < (darkened.max(axis=2) > 40).sum() < 500


def test_parts_that_coincide_do_not_speckle(boxes):
    shape, parts = boxes(["a", "b"], [[0, 0, 0], [1e-7, -1e-7, 1e-7]])
    view = render_views(shape, parts)[0]
    assert min(shows(view, colour).sum() for colour in label_colours(parts).values()) == 0


@pytest.mark.parametrize("vertices", [np.zeros((3, 3)), np.outer(range(3), [0, 1, 0]), np.eye(3) * [1, 0, 1]])
def test_a_point_a_line_and_a_flat_shape_get_a_picture(vertices):
    shape = Shape.from_arrays(vertices, [[0, 1, 2]])
    picture = Image.open(BytesIO(ENCODERS["png"](shape, Parts((Part(),), np.zeros(1, int), Source.from_shape(shape)))))
    assert max(picture.size) < 1000


def test_a_glb_or_a_ply_imports_no_other_writer(tmp_path):
    code = f"""
import sys, numpy as np, partwise
from partwise.parts import Source
shape = partwise.Shape.from_arrays(np.eye(3), [[0, 1, 2]])
parts = partwise.Parts((partwise.Part(),), np.zeros(1, int), Source.from_shape(shape))
partwise.save(shape, parts, {str(tmp_path / "a")!r}, to=["glb", "ply"])
others = [f"partwise.export.{{name}}" for name in ("obj", "stl", "csv", "step", "png", "html")]
assert not {{"PIL", "trimesh", *others}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
