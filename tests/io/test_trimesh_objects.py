import io

import numpy as np
import pytest
import trimesh
from PIL import Image

from partwise.errors import PartwiseError
from partwise.io.labels import parts_from_names
from partwise.io.loading import shape_from_trimesh
from partwise.shape import Material, SceneNode


def stool():
    scene = trimesh.Scene()
    scene.graph.update("base", matrix=trimesh.transformations.translation_matrix([0, 0, 5]))
    scene.add_geometry(trimesh.creation.box(), node_name="leg_1", geom_name="box", parent_node_name="base")
    scene.graph.update("leg_2", "base", matrix=np.diag([-2.0, 1, 1, 1]), geometry="box")
    scene.add_geometry(trimesh.creation.box(), node_name="seat")
    return scene


def test_a_mesh_keeps_its_faces():
    box = trimesh.creation.box()
    box.units = "mm"
    shape = shape_from_trimesh(box)
    assert shape.corners.tolist() == box.faces.ravel().tolist()
    assert shape.vertices.tolist() == box.vertices.tolist()
    assert shape.metres_per_unit == pytest.approx(0.001)


def test_a_scene_keeps_nodes_instances_and_outward_faces():
    shape = shape_from_trimesh(stool())
    assert shape.nodes.items == (SceneNode("base"), SceneNode("leg_1", 0), SceneNode("leg_2", 0), SceneNode("seat"))
    assert shape.nodes.of_face.tolist() == [1] * 12 + [2] * 12 + [3] * 12
    mirrored = trimesh.Trimesh(shape.vertices, shape.corners.reshape(-1, 3)[12:24])
    assert mirrored.volume == pytest.approx(2)
    assert mirrored.bounds.tolist() == [[-1, -0.5, 4.5], [1, 0.5, 5.5]]
    assert [part.label for part in parts_from_names(shape).parts] == ["base/leg", "base/leg", "seat"]


@pytest.mark.parametrize("extras", [{}, {"made_by": {"command": "label"}}])
def test_a_scene_from_a_result_glb_is_predicted(extras):
    glb = stool().export(file_type="glb", tree_postprocessor=lambda tree: tree["scenes"][0].update(extras=extras))
    shape = shape_from_trimesh(trimesh.load(io.BytesIO(glb), file_type="glb"))
    assert (shape.predicted, shape.up) == (bool(extras), "y")


def test_colours_given_normals_and_the_base_texture_are_kept():
    mesh = trimesh.Trimesh(np.eye(3), [[2, 0, 1]], vertex_colors=np.eye(3, dtype=np.uint8) * 9, process=False)
    shape = shape_from_trimesh(mesh)
    assert shape.colours[0].tolist() == [0, 0, 9, 255] and shape.corner_normals is None
    mesh.vertex_normals, mesh.visual = np.eye(3), trimesh.visual.TextureVisuals(np.eye(3, 2))
    shape = shape_from_trimesh(mesh)
    assert shape.corner_normals[0].tolist() == [0, 0, 1] and shape.materials.items == (Material("material_0"),)
    mesh.visual = trimesh.visual.TextureVisuals(np.eye(3, 2), image=Image.new("RGB", (2, 2), "red"))
    assert Image.open(io.BytesIO(shape_from_trimesh(mesh).materials.items[0].texture)).getpixel((0, 0)) == (255, 0, 0)


def test_a_point_cloud_is_a_cloud():
    cloud = shape_from_trimesh(trimesh.PointCloud(np.eye(3)))
    assert cloud.is_cloud and cloud.vertices.tolist() == np.eye(3).tolist()


@pytest.mark.parametrize("thing", [None, trimesh.Scene(), trimesh.Trimesh()])
def test_anything_else_is_refused(thing):
    with pytest.raises(PartwiseError, match=r"expected a trimesh|no faces"):
        shape_from_trimesh(thing)
