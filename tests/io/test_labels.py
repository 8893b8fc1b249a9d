import numpy as np
import pytest

from partwise.io.labels import label_from_name, parts_from_names
from partwise.shape import FaceTable, SceneNode, Shape


def labels(nodes, with_faces, groups=None):
    """The label of each face of `chair_07.glb`, which has one face for each entry of `with_faces`."""
    shape = Shape.from_arrays(
        np.eye(3),
        [[0, 1, 2]] * len(with_faces),
        nodes=FaceTable(tuple(SceneNode(*node) for node in nodes), np.array(with_faces)),
        groups=groups and FaceTable(tuple(groups), np.arange(len(groups))),
        name="chair_07.glb",
    )
    parts = parts_from_names(shape)
    return parts and [parts.parts[index].label for index in parts.part_of]


@pytest.mark.parametrize(
    "name",
    [
        *("leg", "leg.001", "leg_2", "leg 3", "leg-04", "leg1", "leg (2)", "leg_1.002"),
        *(
            "leg_Cube",
            "leg_Cube.001_Wood",
            "leg.001_Cube.004",
            "leg_Cylinder.002",
            "leg_leg.001",
            "leg.002_post.001",
            "Scene/leg_1",
        ),
    ],
)
def test_a_leg(name):
    assert label_from_name(name) == "leg"


@pytest.mark.parametrize(
    "name",
    [
        *("mesh0", "Cube.001", "Object_3", "default", "polySurface12", "pCube1", "pCubeShape1", "Node", "Scene"),
        *("RootNode", "geometry_0", "group1", "12", "", "Cube_Cube.001", "mesh1_mesh1-geometry", "Box001", "(null)"),
        "Mesh1 Group1 Model",
    ],
)
def test_nothing(name):
    assert label_from_name(name) is None


@pytest.mark.parametrize(
    ("name", "label"),
    [("Leg001", "Leg"), ("base/leg_2", "base/leg"), ("back_mesh", "back_mesh"), ("body", "body"), ("脚.001", "脚")],
)
def test_spelling_is_kept(name, label):
    assert label_from_name(name) == label


def test_nested_nodes_give_paths_below_the_shared_root():
    nodes = [("Scene",), ("armchair", 0), ("base", 1), ("Node", 2), ("leg", 3), ("leg_1", 4), ("seat", 1)]
    nodes += [("mesh0", 6), ("Cube", 1)]
    assert labels(nodes, [5, 7, 8]) == ["base/leg", "seat", None]


def test_a_node_with_faces_is_a_part_and_no_step_of_a_path():
    nodes = [("seat",), ("base", 0), ("leg", 1), ("foot", 2), ("mesh0", 2), ("back",)]
    assert labels(nodes, [0, 2, 3, 4, 5]) == ["seat", "base/leg", "base/foot", "base/leg", "back"]


def test_groups_lie_inside_objects():
    assert labels([("base",), ("seat",)], [0, 0, 1], ["leg", "base/bar", "mesh0"]) == ["base/leg", "base/bar", "seat"]


def test_spelt_out_paths_stay_whole():
    assert labels([("chair/seat",), ("chair/base/leg",)], [0, 1]) == ["chair/seat", "chair/base/leg"]


@pytest.mark.parametrize("nodes", [[("leg_1",), ("leg_2",)], [("mesh0",), ("mesh1",)], [("stool",), ("Cube", 0)]])
def test_names_that_distinguish_no_faces(nodes):
    assert labels(nodes, [0, 1]) is None
