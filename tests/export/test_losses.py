"""Whatever a format cannot hold is named in one line."""

import json
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import partwise
from partwise.parts import Part, Parts, Source
from partwise.shape import FaceTable, Material, Shape, Texture

TRIANGLE = Shape.from_arrays(np.eye(3), [[0, 1, 2]], uvs=np.eye(3)[:, :2])


def image(colour):
    Image.new("RGB", (1, 1), colour).save(file := BytesIO(), "PNG")
    return file.getvalue()


@pytest.fixture
def lines(tmp_path):
    def save(shape, *formats, **options):
        notes, parts = [], Parts((Part("a"),), np.zeros(shape.element_count, int), Source.from_shape(shape))
        partwise.save(shape, parts, tmp_path / "a", to=formats, told=notes.append, force=True, **options)
        return notes

    return save


def test_textures(lines):
    surface = {"baseColorTexture": {"index": 0}}
    definition = {"pbrMetallicRoughness": surface, "occlusionTexture": {"index": 1}}
    maps = Texture(image("red")), Texture(image("grey"))
    rich, plain = Material("m", None, maps[0].image, json.dumps(definition), maps), Material("m", None, maps[0].image)
    shape = replace(TRIANGLE, materials=FaceTable((rich,), np.zeros(1, int)))
    assert lines(shape, "glb", "obj", "ply", "csv") == [
        "OBJ leaves out the input's texture maps that an MTL has no place for",
        "PLY leaves out the input's materials and textures",
    ]
    assert lines(shape, "obj", "ply", part_colours=True) == []
    assert lines(replace(shape, materials=FaceTable((plain,), np.zeros(1, int))), "obj") == []


def test_a_clouds_fields_and_missing_points(lines):
    cloud = Shape.from_points([*np.eye(3), [np.nan] * 3], vertex_fields={"intensity": np.arange(4.0)})
    assert lines(cloud, "ply", "glb") == [
        "GLB leaves out the input's points with no position (1), fields (intensity), which --to ply keeps"
    ]


def test_what_the_reader_left_out_comes_first_and_a_bare_mesh_loses_nothing(lines):
    assert lines(replace(TRIANGLE, notes=("left out its lines",)), "glb", "obj", "ply", "stl") == [
        "mesh: left out its lines"
    ]
