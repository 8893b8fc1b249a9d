"""A file's own named nodes are kept, with their names."""

import json
from dataclasses import replace

import numpy as np
import pytest
import trimesh

import partwise
from partwise.export.glb import encode_glb
from partwise.io.parts_file import encode_parts, is_corrected
from partwise.segmentation.nodes import named_nodes
from partwise.shape import FaceTable, Material, SceneNode, Shape

TOP, LEGS = ((0, 0.8, 0), (1, 0.9, 1)), [((x, 0, z), (x + 0.1, 0.8, z + 0.1)) for x in (0, 0.9) for z in (0, 0.9)]


def with_nodes(shape, nodes, of_box):
    nodes = tuple(node if isinstance(node, SceneNode) else SceneNode(node) for node in nodes)
    return replace(shape, groups=None, nodes=FaceTable(nodes, np.repeat(of_box, 6)))


@pytest.fixture(scope="module")
def stool(boxes):
    """Its top is in two halves, which are flush, and its four legs are one node."""
    halves = ((0, 0.8, 0), (0.5, 0.9, 1)), ((0.5, 0.8, 0), (1, 0.9, 1))
    return with_nodes(boxes([*halves, *LEGS]), ["top-left", "plateau é", "legs"], [0, 1, 2, 2, 2, 2])


@pytest.fixture(scope="module")
def parts(stool):
    return partwise.split(stool)


def names_by_box(parts):
    return [parts.name_of(part) for part in parts.part_of[::6]]


def test_nodes_keep_their_names_and_finer_parts_take_them_as_prefixes(parts):
    assert names_by_box(parts)[:2] == ["top-left", "plateau é"]
    assert sorted(names_by_box(parts)[2:]) == [f"legs_part_{number}" for number in (1, 2, 3, 4)]


def test_the_level_with_as_many_parts_as_nodes_is_the_nodes_also_after_saving(parts, tmp_path):
    (path := tmp_path / "stool.parts.json").write_bytes(encode_parts(parts))
    assert not is_corrected(saved := partwise.read_parts(path))
    assert names_by_box(saved.at(3)) == ["top-left", "plateau é", *["legs"] * 4]
    assert names_by_box(saved.at(1)) == ["part_1"] * 6


def test_pieces_nest_under_their_node_in_a_glb(stool, parts, tmp_path):
    data = encode_glb(stool, parts)
    nodes = json.loads(data[20 : 20 + int.from_bytes(data[12:16], "little")])["nodes"]
    (legs,) = (node for node in nodes if node["name"] == "legs")
    assert [nodes[child]["name"] for child in legs["children"]] == [f"legs_part_{number}" for number in (1, 2, 3, 4)]


def test_a_glbs_node_keeps_its_pivot_when_it_is_split(stool, tmp_path):
    (path := tmp_path / "given.glb").write_bytes(encode_glb(stool, partwise.split(stool, 3)))
    given = partwise.read_shape(path)
    (path := tmp_path / "again.glb").write_bytes(encode_glb(given, partwise.split(given)))
    again = partwise.read_shape(path)
    assert np.allclose(np.unique(again.vertices.round(5), axis=0), np.unique(stool.vertices, axis=0))
    (legs,) = (index for index, node in enumerate(again.nodes.items) if node.name == "legs")
    assert again.rig.offsets[legs, :3, 3] == pytest.approx([0.5, 0.4, 0.5])


@pytest.mark.parametrize(
    "names",
    [
        ("Cube.001", "Cylinder.002"),
        ("Object_2", "Object_3"),
        ("mesh1_mesh1-geometry", "pCube12"),
        ("polySurface3", "ID44"),
        ("part_1", "part_2"),
        ("5f3a9c0e7b1d4e88", "defaultMaterial"),
        ("", "chair"),
    ],
)
def test_names_that_a_program_gave_mean_nothing(boxes, names):
    assert named_nodes(with_nodes(boxes([TOP, LEGS[0]]), names, [0, 1])) is None


def test_a_node_for_each_material_belongs_to_its_parent_and_equal_names_are_numbered(boxes):
    nodes = ["Wheel", SceneNode("Wheel_Rubber_0", 0), SceneNode("Object_4", 0), "Wheel", "車体", "Cube"]
    shape = with_nodes(boxes([TOP, *LEGS]), nodes, [1, 2, 3, 4, 5])
    found = named_nodes(replace(shape, materials=FaceTable((Material("Rubber"),), np.zeros(30, int))))
    assert (found.items, found.of_face[::6].tolist()) == (("Wheel_1", "Wheel_2", "車体"), [0, 0, 1, 2, -1])


def test_numbering_skips_names_that_are_taken_or_reserved(boxes):
    shape = with_nodes(boxes([TOP, *LEGS]), ["Wheel", "Wheel", "Wheel_1", "invalid", "Würfel.001"], range(5))
    assert named_nodes(shape).items == ("Wheel_2", "Wheel_3", "Wheel_1", "invalid_1")


@pytest.mark.filterwarnings("error")
def test_a_node_may_touch_nothing(boxes):
    apart = [((3 * x, 0, 0), (3 * x + 1, 1, 1)) for x in range(3)]
    assert names_by_box(partwise.split(with_nodes(boxes(apart), ["ant", "bee", "cat"], range(3)))) == [
        "ant",
        "bee",
        "cat",
    ]


def test_pieces_from_several_children_share_their_named_nodes_pivot_and_axes(boxes, tmp_path):
    scene, pivot = trimesh.Scene(), trimesh.transformations.euler_matrix(0.3, 0.5, 0)
    pivot[:3, 3] = 1, 2, 3
    scene.graph.update("Door", matrix=pivot)
    for name, parent, x in ("Cube.001", "Door", 2), ("Cube.002", "Door", 5), ("Wall", None, 20):
        offset = trimesh.transformations.translation_matrix([x, 0, 0])
        scene.add_geometry(trimesh.creation.box(), name, parent_node_name=parent, transform=offset)
    scene.export(path := tmp_path / "door.glb")
    given = partwise.read_shape(path)
    path.write_bytes(encode_glb(given, partwise.split(given)))
    again = partwise.read_shape(path)
    (door,) = (index for index, node in enumerate(again.nodes.items) if node.name == "Door")
    assert np.allclose(again.rig.offsets[door], pivot, atol=1e-6)
    assert np.allclose(np.sort(again.vertices[again.corners], 0), np.sort(given.vertices[given.corners], 0), atol=1e-5)


def test_one_surface_in_numbered_chunks_has_no_nodes():
    grid = np.arange(900).reshape(30, 30)
    quads = np.stack([grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]], axis=2).reshape(-1, 4)
    vertices = np.column_stack([*np.divmod(np.arange(900), 30), np.zeros(900)])
    groups = FaceTable(("statue_0", "statue_1"), (np.arange(len(quads)) > 400) * 1)
    assert named_nodes(Shape.from_arrays(vertices, quads, groups=groups)) is None
