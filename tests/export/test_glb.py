import json
import struct
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

from partwise.errors import PartwiseError
from partwise.export.colours import label_colours
from partwise.export.glb import encode_glb
from partwise.io.appearance import material_from_gltf, srgb_to_linear
from partwise.io.gltf import read_gltf
from partwise.io.parts_file import encode_parts
from partwise.io.results import load_result
from partwise.parts import MadeBy, MergeTree, Part, Parts, Source
from partwise.shape import FaceTable, Material, Shape, Texture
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
    scene = scene_of(encode_glb(shape, Parts((Part(),) * 7, part_of, Source.from_shape(shape))))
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
        expected = [*srgb_to_linear(label_colours(parts)[part.label]), 1]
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
    parts = Parts((Part("quad"), Part("nothing"), Part("dot")), np.array([0, 2], np.uint8), Source.from_shape(shape))
    glb = encode_glb(shape, parts)
    assert tree_of(document_of(glb)) == {"quad": None, "dot": None}
    assert scene_of(glb).geometry["quad"].area == pytest.approx(2)
    np.testing.assert_array_equal(placed_triangles(scene_of(glb), "dot"), [[[2, 0, 0]] * 3])


def test_a_part_beyond_float32_is_refused(boxes):
    shape, parts = boxes(["a"])
    with pytest.raises(PartwiseError, match="too large"):
        encode_glb(replace(shape, vertices=shape.vertices * 1e40), parts)


def picture(kind, colour="red"):
    Image.new("RGB", (4, 4), colour).save(file := BytesIO(), kind)
    return file.getvalue()


def read_back(*arguments, **options):
    return read_gltf(encode_glb(*arguments, **options), Path("a.glb"))


@pytest.mark.parametrize("seed", range(3))
def test_every_corner_keeps_its_attributes_and_like_corners_share_a_vertex(seed):
    rng = np.random.default_rng(seed)
    normals = rng.normal(size=(3, 3)).astype(np.float32)
    kind = rng.integers(3, size=(3, 3000))
    bumpy = material_from_gltf("a", {"normalTexture": {"index": 0, "texCoord": 1}}, lambda _: Texture(picture("PNG")))
    shape = Shape.from_arrays(
        rng.normal(size=(30, 3)),
        rng.integers(30, size=(1000, 3)),
        corner_normals=(normals / np.linalg.norm(normals, axis=1, keepdims=True))[kind[0]],
        tangents=np.array([[1, 0, 0, 1], [0, 1, 0, -1], [0, 0, 1, 1]], np.float32)[kind[0]],
        uvs=rng.random((3, 2))[kind[1]],
        extra_uvs=rng.random((3, 2))[kind[1]],
        colours=rng.integers(256, size=(3, 4), dtype=np.uint8)[kind[2]],
        materials=FaceTable((bumpy,), np.zeros(1000, int)),
    )
    copy = read_back(shape, Parts((Part(),), np.zeros(1000, int), Source.from_shape(shape)))
    np.testing.assert_allclose(copy.vertices[copy.corners], shape.vertices[shape.corners], atol=1e-6)
    for name, values in shape.attributes.items():
        np.testing.assert_allclose(copy.attributes[name], values, atol=1e-6)
    assert len(copy.vertices) == len(np.unique(np.vstack([shape.corners, kind]), axis=1).T)


def test_a_part_has_a_primitive_for_each_material_and_each_image_comes_once(boxes):
    png, oak = picture("PNG"), (0.5, 0.25, 0, 0.5)
    items = Material("oak", oak, png), Material("ash", texture=png), Material("elm", texture=picture("TGA", "blue"))
    items += Material("secret", texture=b"a private file"), Material("web", texture=picture("WEBP"))
    shape, parts = boxes(["a", "b"], materials=FaceTable(items, np.repeat([1, 0, 2, 3, 4, -1], 4)))
    glb = encode_glb(shape, parts)
    document, copy = document_of(glb), read_back(shape, parts)
    assert [len(mesh["primitives"]) for mesh in document["meshes"]] == [3, 3]
    assert [image["mimeType"] for image in document["images"]] == ["image/png", "image/png", "image/webp"]
    assert document["extensionsRequired"] == ["EXT_texture_webp"] and b"private" not in glb
    assert [material.name for material in copy.materials.items] == ["ash", "oak", "elm", "secret", "web", "plain"]
    assert (copy.materials.items[1].colour, copy.materials.items[1].texture) == (oak, png)
    assert Image.open(BytesIO(copy.materials.items[2].texture)).getpixel((0, 0)) == (0, 0, 255)
    assert document["materials"][1]["alphaMode"] == "BLEND"
    assert "TEXCOORD_0" in document["meshes"][0]["primitives"][0]["attributes"]  # A texture demands some.


def test_a_gltf_material_passes_through(boxes):
    moved = {"index": 0, "extensions": {"KHR_texture_transform": {"rotation": 1}}}
    given = {"name": "velvet", "alphaMode": "MASK", "extensions": {"KHR_materials_sheen": {"sheenColorTexture": moved}}}
    velvet = material_from_gltf("velvet", given, lambda _: Texture(picture("JPEG"), '{"wrapS": 33071}'))
    document = document_of(
        encode_glb(*boxes(["a", "b"], materials=FaceTable((velvet,), np.repeat([0, -1], 12)), name="a.GLB"))
    )
    assert (document["materials"], document["textures"]) == ([given], [{"source": 0, "sampler": 0}])
    assert document["samplers"] == [{"wrapS": 33071}]
    assert document["extensionsUsed"] == ["KHR_materials_sheen", "KHR_texture_transform"]
    assert "material" not in document["meshes"][1]["primitives"][0]


def test_part_colours_are_for_shapes_with_no_look_or_on_request(boxes):
    def names(shape, **options):
        return [material["name"] for material in document_of(encode_glb(shape, parts, **options))["materials"]]

    shape, parts = boxes(["a", "b"])
    named, red = (FaceTable((Material("m", colour),), np.zeros(24, int)) for colour in (None, (1, 0, 0, 1)))
    grey, scan = np.full((72, 4), 192, np.uint8), np.arange(288).reshape(72, 4).astype(np.uint8)
    assert names(replace(shape, materials=red)) == ["m"] and names(replace(shape, colours=scan)) == ["plain"]
    assert names(replace(shape, materials=named)) == names(replace(shape, colours=grey)) == ["a", "b"]
    assert read_back(replace(shape, materials=red, colours=scan), parts, by_part=True).colours is None
    assert names(read_back(*boxes(["old", "older"]))) == ["a", "b"]


def test_a_triangle_with_no_normals_among_others_is_flat(boxes):
    shape, parts = boxes(["a"])
    normals = np.tile(np.float32([0, 0, 2]), (36, 1))
    normals[:3], normals[3] = np.nan, 0
    copy, flat = read_back(replace(shape, corner_normals=normals), parts), trimesh.creation.box().face_normals
    np.testing.assert_allclose(copy.corner_normals, [*flat[[0, 0, 0, 1]], *[[0, 0, 1]] * 32])


def test_a_cloud_keeps_its_colours_and_normals():
    colours = np.arange(256, dtype=np.uint8).repeat(4).reshape(-1, 4)
    cloud = Shape.from_points(colours[:, :3], np.tile([0, 3, 0], (256, 1)), colours=colours)
    copy = read_back(cloud, Parts((Part(),) * 2, np.arange(256) // 128, Source.from_shape(cloud)))
    assert np.array_equal(copy.colours, colours) and (copy.normals == [0, 1, 0]).all()


@pytest.mark.parametrize(("material", "has_tree"), [(np.arange(12) < 5, True), (np.arange(12) % 2, False)])
def test_a_merge_tree_outlives_its_source_unless_materials_reorder_the_faces(boxes, tmp_path, material, has_tree):
    items = Material("red", (1, 0, 0, 1)), Material("blue", (0, 0, 1, 1))
    shape, _ = boxes(["a"], materials=FaceTable(items, material.astype(int)))
    tree = MergeTree(np.arange(12) // 6, np.array([[0, 1]]), np.array([0.9]))
    parts = Parts.from_tree(tree, 1, Source.from_shape(shape), MadeBy("split"))
    (path := tmp_path / "gone.parts.json").write_bytes(encode_parts(parts))
    path.with_suffix(".glb").write_bytes(encode_glb(shape, parts))
    copy, found, *_ = load_result(path)
    assert (found.tree is not None) == has_tree
    assert np.array_equal(copy.vertices[copy.corners], shape.vertices[shape.corners]) == has_tree
