import json
import struct
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
import trimesh

from partwise.errors import PartwiseError
from partwise.export.colours import label_colours, to_linear
from partwise.export.glb import encode_glb
from partwise.parts import MadeBy, Part, Parts, Source
from partwise.shape import Shape
from partwise.version import __version__


def document_of(glb):
    assert struct.unpack_from("<4sII", glb) == (b"glTF", 2, len(glb))
    length, kind = struct.unpack_from("<I4s", glb, 12)
    assert kind == b"JSON" and length % 4 == 0 and len(glb) % 4 == 0
    return json.loads(glb[20 : 20 + length])


def scene_of(glb):
    return trimesh.load_scene(BytesIO(glb), "glb", process=False)


def placed_triangles(scene, name):
    transform, geometry = scene.graph[name]
    return scene.geometry[geometry].triangles @ transform[:3, :3].T + transform[:3, 3]


def tree_of(document, nodes=None):
    nodes = [document["nodes"][index] for index in nodes or document["scenes"][0]["nodes"]]
    return {node["name"]: tree_of(document, node["children"]) if "children" in node else None for node in nodes}


def test_nodes_follow_the_label_paths(boxes):
    labels = ["chair/base/leg", "chair/seat", "chair/base/leg", "cushion", None, "stool/base/leg"]
    glb = encode_glb(*boxes(labels))
    assert tree_of(document_of(glb)) == {
        "chair": {"base": {"box_0": None, "box_2": None}, "box_1": None},
        "box_3": None,
        "box_4": None,
        "stool": {"base": {"box_5": None}},
    }
    assert scene_of(glb).graph.transforms.parents["box_1"] == "chair"


@pytest.mark.parametrize("seed", range(5))
def test_each_part_keeps_its_triangles_even_at_map_coordinates(seed):
    rng = np.random.default_rng(seed)
    vertices = rng.normal(size=(40, 3)) + rng.uniform(1e6, 9e6, 3)
    faces, part_of = rng.integers(40, size=(100, 3)), rng.permutation(100) % 7
    shape = Shape.from_arrays(vertices, faces)
    scene = scene_of(encode_glb(shape, Parts((Part(),) * 7, part_of, Source.of(shape))))
    for part in range(7):
        expected = vertices[faces[part_of == part]]
        np.testing.assert_allclose(placed_triangles(scene, f"part_{part}"), expected, rtol=0, atol=1e-6)
        centre = (expected.min(axis=(0, 1)) + expected.max(axis=(0, 1))) / 2
        np.testing.assert_allclose(scene.graph[f"part_{part}"][0][:3, 3], centre, rtol=0, atol=1e-6)


@pytest.mark.parametrize(("up", "expected"), [("x", [-2, 1, 3]), ("y", [1, 2, 3]), ("z", [1, 3, -2])])
def test_a_known_frame_becomes_y_up_metres(boxes, up, expected):
    glb = encode_glb(*boxes(["a"], [[1000, 2000, 3000]], up=up, metres_per_unit=0.001))
    assert tree_of(document_of(glb)) == {"mesh": {"box_0": None}}
    np.testing.assert_allclose(scene_of(glb).bounds.mean(axis=0), expected)


def test_predictions_are_marked_and_a_persons_work_is_not(boxes):
    shape, parts = boxes(["chair/leg"])
    assert "extras" not in document_of(encode_glb(shape, parts))["scenes"][0]
    guess = Part("leg_1", "chair/leg", np.float32(0.5))
    document = document_of(encode_glb(shape, replace(parts, parts=(guess,), made_by=MadeBy("label", "chair"))))
    assert document["asset"]["generator"] == f"partwise {__version__}"
    assert document["scenes"][0]["extras"] == {"made_by": {"command": "label", "model": "chair"}}
    assert document["nodes"][0]["extras"] == {"label": "chair/leg", "confidence": 0.5}


def test_materials_are_the_label_colours(boxes):
    shape, parts = boxes(["leg", None, "seat", "leg"])
    document = document_of(encode_glb(shape, parts))
    for part, mesh in zip(parts.parts, document["meshes"], strict=True):
        material = document["materials"][mesh["primitives"][0]["material"]]
        expected = [*to_linear(label_colours(parts)[part.label]), 1]
        assert material["pbrMetallicRoughness"]["baseColorFactor"] == pytest.approx(expected, abs=1e-5)
        assert material["doubleSided"]


def test_uvs_survive_seams_and_gaps(boxes):
    uvs = np.random.default_rng(0).random((3, 36, 2))
    uvs[1, :3] = uvs[2] = np.nan
    glb = encode_glb(*boxes(["a", "b", "c"], uvs=uvs.reshape(-1, 2)))
    textured = ["TEXCOORD_0" in mesh["primitives"][0]["attributes"] for mesh in document_of(glb)["meshes"]]
    assert textured == [True, True, False]
    for part in range(2):
        mesh = scene_of(glb).geometry[f"box_{part}"]
        np.testing.assert_allclose(mesh.visual.uv[mesh.faces.ravel()], np.nan_to_num(uvs[part]), atol=1e-6)


def test_polygons_faces_with_no_area_and_parts_with_no_faces():
    vertices = np.array([[0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0], [np.nan] * 3])
    shape = Shape(vertices, np.array([0, 1, 2, 3, 1, 1, 1]), np.array([0, 4, 7]))
    parts = Parts((Part("quad"), Part("nothing"), Part("dot")), np.array([0, 2], np.uint8), Source.of(shape))
    glb = encode_glb(shape, parts)
    assert tree_of(document_of(glb)) == {"quad": None, "dot": None}
    assert scene_of(glb).geometry["quad"].area == pytest.approx(2)
    np.testing.assert_array_equal(placed_triangles(scene_of(glb), "dot"), [[[2, 0, 0]] * 3])


def test_a_part_beyond_float32_is_refused(boxes):
    shape, parts = boxes(["a"])
    with pytest.raises(PartwiseError, match="too large"):
        encode_glb(replace(shape, vertices=shape.vertices * 1e40), parts)
